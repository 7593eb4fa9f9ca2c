"""Data sets from OpenML, each a table in an ARFF file."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from banditsweep.datasets.cache import Prepared, cached
from banditsweep.datasets.problem import Problem
from banditsweep.datasets.public.downloads import Mirror, RawFile
from banditsweep.datasets.table import ANSWERS, Table, Tabular
from banditsweep.errors import InputError
from banditsweep.settings import setting

API = "https://www.openml.org/api/v1/json"


@dataclass(frozen=True)
class _Reply(RawFile):
    """The API's JSON. No checksum is published, so it is kept if it has what is `needed`."""

    needed: tuple[str, ...]  # its one key, and those within that

    def read(self) -> Any:
        return self._part(self.contents(self.locate()))

    def _part(self, data: bytes) -> Any:
        try:
            outer = json.loads(data)[self.needed[0]]
            return {key: outer[key] for key in self.needed[1:]} | outer
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"it is not OpenML's {self.needed[0]}") from None

    def _verify(self, data: bytes) -> None:
        self._part(data)

    def _receive(self, mirror: Mirror, scratch: Path) -> Path:
        try:
            return super()._receive(mirror, scratch)
        except OSError as error:
            reply = getattr(error, "response", None)
            if reply is None or reply.status_code not in (404, 412):  # 412 stands for any error of its own
                raise
            raise InputError(
                f"OpenML has no usable data set with that id: {mirror.url} answers "
                f"{' '.join(reply.text.split())[:200]!r}. Give the number of a data set, not of a task."
            ) from None


@dataclass(frozen=True)
class _Arff(RawFile):
    md5: str

    def checked_path(self) -> Path:
        path = self.locate()
        cached([self.md5], lambda _: Prepared({}, {"bytes": len(self.contents(path))}), [path])  # only once
        return path

    def _verify(self, data: bytes) -> None:
        if (found := hashlib.md5(data, usedforsecurity=False).hexdigest()) != self.md5:
            raise ValueError(f"its MD5 is {found}, not {self.md5}")


class OpenML(Tabular):
    """A data set from openml.org, read as a table. Its default target is the right arm."""

    id: int = setting(..., "The data set's number, as in openml.org/d/61", ge=1)

    def _files(self) -> tuple[_Reply, _Reply, _Arff]:
        def reply(name: str, address: str, *needed: str) -> _Reply:
            return _Reply(
                f"openml/{self.id}/{name}.json", None, (Mirror(f"{API}/{address}/{self.id}"),), needed
            )

        description = reply("description", "data", "data_set_description", "name", "url", "md5_checksum")
        about = description.read()
        data = _Arff(f"openml/{self.id}/data.arff", None, (Mirror(about["url"]),), about["md5_checksum"])
        return description, reply("features", "data/features", "data_features", "feature"), data

    def files(self) -> list[RawFile]:
        return list(self._files())

    def load(self) -> Problem:
        from banditsweep.datasets.reading.grid import plain

        description, features, data = self._files()
        about, columns = description.read(), features.read()["feature"]
        settings = {name: value for name, value in self if name != "id"}
        if not any(settings[key] for key in ANSWERS):
            settings |= self._target([each for each in columns if each["is_target"] == "true"], about["name"])
        named = {plain(name) for names in self.model_copy(update=settings).roles().values() for name in names}
        marked = [
            each["name"] for each in columns if "true" in (each["is_ignore"], each["is_row_identifier"])
        ]
        ignored = [name for name in marked if plain(name) not in named]
        settings["drop"] = self.drop + ignored
        problem = Table(path=str(data.checked_path()), **settings).load()
        status = f", which is {about['status']}" if about.get("status", "active") != "active" else ""
        problem.notes[:0] = [
            f"OpenML's {about['name']!r}{status}.",
            *(f"OpenML's {key}: {about[key]}" for key in ("warning", "error") if key in about),
            *[f"Left out, as OpenML says: {', '.join(map(repr, ignored))}."] * bool(ignored),
        ]
        return problem

    def _target(self, targets: list[dict[str, str]], title: str) -> dict[str, Any]:
        names = [each["name"] for each in targets]
        if not names:
            raise InputError(f"OpenML's {title!r} has no default target. Name a column in correct_arm.")
        if any(each["data_type"] not in ("nominal", "string") for each in targets):
            raise InputError(
                f"OpenML's {title!r} is for regression: its target, {names[0]!r}, is numeric. "
                "Choose another id; or, if those values are classes or payoffs, set correct_arm or rewards."
            )
        return {"correct_arm": names[0]} if len(names) == 1 else {"rewards": names}
