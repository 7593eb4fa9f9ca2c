"""What the user's code read in a trial, as the store keeps it, and whether that still holds."""

import json
import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from banditsweep.engine.trial import Setup
from banditsweep.errors import InputError
from banditsweep.outcome import Inputs
from banditsweep.plugins import Plugin, packages
from banditsweep.plugins.reads import ABSENT, CHANGED, REWRITTEN, state_of
from banditsweep.plugins.sources import is_shared

NONE = "{}"  # of a trial in which none of the user's code ran


class InputsChanged(InputError):
    """Two trials of one run have met different contents of a file."""


class InputLedger:
    """For one run. Paths are kept relative, so that a project can be moved or copied with its results."""

    def __init__(self, base: Path, plugins: Sequence[Plugin]) -> None:
        self._roots = {"files": base.resolve(), "working": Path.cwd()}
        self._folders = {_key(plugin): self._relative(plugin.folder) for plugin in plugins}
        self._held: dict[Path, str] = {}
        self._seen = {NONE}
        self._file, self._package = cache(state_of), cache(packages.on_disk)
        for name in {name for plugin in plugins for name in plugin.imports} & sys.modules.keys():
            self._check_loaded(name)

    def text(self, setup: Setup, inputs: Inputs | None, earlier: str = "") -> str:
        """The store's `inputs` column. `earlier` is that of the shorter trial that this one went on from."""
        if inputs is None:
            return NONE
        record = {"code": {_key(each): self._folders[_key(each)] for each in setup.plugins}}
        record["packages"] = inputs.packages
        projects = [self._roots["files"], *(each.folder for each in setup.plugins)]
        for name, state in inputs.files.items():
            path, working = Path(name), self._roots["working"]
            # Code may well have made an absolute path from the working folder, if it lies nowhere else.
            if path.is_relative_to(working) and not any(map(path.is_relative_to, projects)):
                path = path.relative_to(working)
            root, name = (
                ("files", self._relative(path)) if path.is_absolute() else ("working", path.as_posix())
            )
            record.setdefault(root, {})[name] = state
        for key, states in json.loads(earlier or NONE).items():
            now = record.get(key, {})
            record[key] = states | now
            for name in (
                name
                for name in states.keys() & now.keys()
                if key in self._roots and states[name] != now[name]
            ):
                record[key][name] = REWRITTEN if REWRITTEN in (states[name], now[name]) else CHANGED
        return json.dumps(record, sort_keys=True, separators=(",", ":"))

    def change(self, text: str) -> str:
        """Why a stored trial of this sweep's code no longer counts; empty if it does."""
        record = json.loads(text or NONE)
        code = record.get("code", {})
        if not code.keys() <= self._folders.keys():
            return ""
        if "files" in record and any(folder != self._folders[key] for key, folder in code.items()):
            return "the code is now in another folder, where it may find other files"
        for path, name, state in self._files(text):
            if state == REWRITTEN:
                return f"{name} was both read and changed in them"
            if (now := self._file(path)) != state:
                return (
                    f"{name} {'is gone' if now == ABSENT else 'is new' if state == ABSENT else 'has changed'}"
                )
        for name, state in record.get("packages", {}).items():
            if name in sys.modules:
                self._check_loaded(name)
            if (now := self._package(name)) != state:
                return f"the package {name} has changed from {state} to {now}"
        return ""

    def hold(self, text: str) -> None:
        """Note that such a trial counts in this run. Raises `InputsChanged` if it clashes with another."""
        if text in self._seen:
            return
        for path, name, state in self._files(text):
            if state == CHANGED or (state != REWRITTEN and self._held.setdefault(path, state) != state):
                raise InputsChanged(f"{name} changed during the run")
        self._seen.add(text)

    def _files(self, text: str) -> list[tuple[Path, str, str]]:
        record = json.loads(text or NONE)
        return [
            (Path(os.path.normpath(root / name)), name, state)
            for kind, root in self._roots.items()
            for name, state in record.get(kind, {}).items()
        ]

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._roots["files"])).as_posix()

    def _check_loaded(self, name: str) -> None:
        if not is_shared(name) and packages.as_imported(name) != self._package(name):
            raise InputError(
                f"The package {name} has changed since this Python imported it, so trials would run its old "
                "code. Restart Python, and run the sweep again."
            )


def _key(plugin: Plugin) -> str:
    return plugin.fingerprint[:16]
