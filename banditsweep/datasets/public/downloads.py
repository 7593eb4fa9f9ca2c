"""Public data files: found in `BANDITSWEEP_DATA` or the cache, else downloaded and checked."""

import gzip
import hashlib
import os
import shutil
import sys
import uuid
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from banditsweep.datasets.cache import workspace
from banditsweep.errors import InputError
from banditsweep.hashing import cache_folder, hash_of

TIMEOUT_SECONDS = 30
_PACKINGS = {b"\x1f\x8b": ".gz", b"\x1f\x9d": ".Z"}
_DAMAGE = (OSError, EOFError, ValueError, KeyError, zlib.error, zipfile.BadZipFile)


@dataclass(frozen=True)
class Mirror:
    """One place that serves a file."""

    url: str
    member: str | None = None  # the file's name inside it, if it is a zip
    sha256: str | None = None  # of the download as served


@dataclass(frozen=True)
class RawFile:
    name: str  # its place in the data folder, less any `.gz` or `.Z`
    sha256: str | None  # of its decompressed contents, since mirrors recompress; None if each has its own
    mirrors: tuple[Mirror, ...]

    def locate(self) -> Path:
        """Its path on this machine, after a download if need be."""
        return self._on_disk() or self._download()

    def contents(self, path: Path) -> bytes:
        """The decompressed bytes of a copy, which must be those published."""
        try:
            return self._checked(path)
        except _DAMAGE as error:
            raise InputError(
                f"{path} is not the published file: {error}. Delete it to download it again, or replace "
                f'it from {self.mirrors[0].url}. For data of your own, set use = "table" or "ratings".'
            ) from None

    def _checked(self, path: Path) -> bytes:
        data = path.read_bytes()
        packing = _PACKINGS.get(data[:2])
        if packing == ".gz":
            data = gzip.decompress(data)
        elif packing == ".Z":
            from unlzw3 import unlzw

            data = unlzw(data)
        self._verify(data)
        return data

    def _verify(self, data: bytes) -> None:
        _compare(hashlib.sha256(data).hexdigest(), self.sha256)

    def _on_disk(self) -> Path | None:
        copies = (folder / (self.name + end) for folder in _folders() for end in ("", *_PACKINGS.values()))
        return next(filter(Path.is_file, copies), None)

    def _download(self) -> Path:
        if os.environ.get("BANDITSWEEP_OFFLINE", "").lower() not in ("", "0", "false"):
            raise InputError(
                f"{self.name} is missing, and BANDITSWEEP_OFFLINE forbids downloads. " + self._by_hand()
            )
        failures = []
        with workspace(hash_of(self.name)[:32]) as scratch:
            if path := self._on_disk():  # another run fetched it while this one waited
                return path
            for mirror in self.mirrors:
                try:
                    good = self._receive(mirror, scratch)
                except InputError:
                    raise
                except _DAMAGE as error:
                    failures.append(f"  {mirror.url}: {error}\n")
                else:
                    return self._keep(good)
        raise InputError(f"Could not download {self.name}:\n{''.join(failures)}{self._by_hand()}")

    def _receive(self, mirror: Mirror, scratch: Path) -> Path:
        import pooch

        print(f"Downloading {mirror.url}", file=sys.stderr)
        path = scratch / "download"
        download = pooch.HTTPDownloader(
            progressbar=sys.stderr.isatty(), chunk_size=1 << 16, timeout=TIMEOUT_SECONDS
        )
        download(mirror.url, str(path), None)
        _compare(pooch.file_hash(str(path)), mirror.sha256)
        if mirror.member:
            with zipfile.ZipFile(path) as archive:
                path = Path(archive.extract(mirror.member, scratch / "unzipped"))
        if self.sha256 or not mirror.sha256:
            self._checked(path)
        return path

    def _keep(self, good: Path) -> Path:
        with good.open("rb") as file:
            name = self.name + _PACKINGS.get(file.read(2), "")
        *preferred, fallback = _folders()
        for folder in preferred:
            try:
                return _install(good, folder / name)
            except OSError:  # the data folder may be read-only
                continue
        return _install(good, fallback / name)

    def _by_hand(self) -> str:
        mirror = self.mirrors[0]
        served = mirror.member or mirror.url
        ending = next((end for end in _PACKINGS.values() if served.endswith(end)), "")
        what = f"{mirror.member} from the zip at {mirror.url}" if mirror.member else mirror.url
        return (
            f"Get {what} and save it as {_folders()[0] / (self.name + ending)}, "
            f"or set BANDITSWEEP_DATA to a folder that holds {self.name + ending}."
        )


def _folders() -> list[Path]:
    named = os.environ.get("BANDITSWEEP_DATA")
    return [*([Path(named).expanduser()] if named else []), cache_folder() / "raw"]


def _compare(found: str, expected: str | None) -> None:
    if expected and found != expected:
        raise ValueError(f"its SHA-256 is {found}, not {expected}")


def _install(good: Path, target: Path) -> Path:
    """Copy, then rename: the cache may be on another disk, and readers must never meet half a file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        shutil.copyfile(good, draft)
        return draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
