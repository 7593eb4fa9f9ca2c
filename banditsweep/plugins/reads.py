"""What the user's code reads as it runs. A stored trial counts only for as long as that stays the same."""

import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from banditsweep.errors import InputError
from banditsweep.hashing import file_hash, hash_of
from banditsweep.outcome import Inputs
from banditsweep.plugins import audit, packages
from banditsweep.plugins.packages import ABSENT
from banditsweep.plugins.sources import FILE_NAME, PRIVATE_PREFIX, is_shared

if TYPE_CHECKING:
    from banditsweep.plugins.plugin import Plugin

# In place of a hash, for a file that did not hold still. Neither ever matches a file.
CHANGED = "changed"  # somebody else changed it under the trial
REWRITTEN = "rewritten"  # the trial did, or may have
# Native code opens files out of Python's sight. With these at hand, a file that the source names counts.
NATIVE_READERS = frozenset(
    {"cv2", "duckdb", "h5py", "lightgbm", "netCDF4", "onnxruntime", "subprocess", "xgboost"}
)
NATIVE_FORMATS = (".h5", ".hdf5", ".nc", ".arrow", ".safetensors", ".pt", ".pth", ".pt2", ".ckpt")
SQL_WRITING = re.compile(
    r"\b(insert|replace)\s+(or\s+\w+\s+)?into\b|\bupdate\s+\S+\s+set\b|create\s+table|to_sql", re.I
)
CLOCK_TICK = 0.02  # seconds by which a file's time may lag

# What may outlive a trial, in a library or in `sys.modules`, counts for the plug-in's later trials too.
_kept_files: dict[str, set[str]] = defaultdict(set)
_kept_outputs: dict[str, set[Path]] = defaultdict(set)  # such as the file of a logging handler
_kept_modules: dict[str, set[str]] = defaultdict(set)


def state_of(path: Path) -> str:
    """The hash of a file. For `folder/*.csv`, that of the names of such files."""
    try:
        if path.name.startswith("*") and not path.exists():
            names = (each.name for each in path.parent.glob(path.name))
            return hash_of(sorted(name for name in names if not name.startswith((".", "__pycache__"))))[:16]
        if not path.is_file():
            return ABSENT
        state, log = file_hash(path), path.with_name(f"{path.name}-wal")  # SQLite's latest changes
        return (hash_of(state, file_hash(log)) if log.is_file() and log.stat().st_size else state)[:16]
    except (InputError, OSError, ValueError):
        return ABSENT


@dataclass(slots=True)
class _File:
    name: str  # relative, if the code left it to the working folder; else absolute
    state: str  # when first met
    is_opened: bool = False  # else it is only named


class Reads:
    """Of one copy of a plug-in's modules. With no plug-in, it only gathers those watched within it."""

    def __init__(self, plugin: "Plugin | None", settings: Any = ()) -> None:
        self._plugin = plugin
        self._files: dict[Path, _File] = {}
        self._written: set[Path] = set()
        self._listed: set[str] = set()
        self._inner: set[Reads] = set()
        self._process_started = float("inf")
        if plugin:
            self._texts = set(_texts(settings))
            self._working = Path.cwd()
            audit.listen()
            with audit.watched_by(None):
                self._expect(plugin)

    @contextmanager
    def watching(self) -> Iterator[Self]:
        if (outer := audit.current()) not in (None, self):
            outer._inner.add(self)
        with audit.watched_by(self):
            yield self

    def is_current(self) -> bool:
        """Whether a copy that has read all this is as good as a new one."""
        with audit.watched_by(None):
            files = list(self._files.items())
            return all(path in self._written or state_of(path) == file.state for path, file in files)

    def inputs(self) -> Inputs | None:
        """Call it once the trial is over. None if none of the user's code ran."""
        parts = [part for part in self._parts() if part._plugin]
        if not parts:
            return None
        written = {path for part in parts for path in part._written}
        outputs = [_kept_outputs[part._plugin.package] for part in parts if part._plugin]
        files: dict[str, str] = {}
        for part in parts:
            for path, file in list(part._files.items()):
                is_output = not file.is_opened and any(path in kept for kept in outputs)
                if is_output or (path in written and file.state == ABSENT):
                    continue  # the code's own output
                if (now := state_of(path)) == file.state:
                    files.setdefault(file.name, now)
                elif file.is_opened or file.state != ABSENT:  # else native code has made it
                    is_own_doing = path in written or not file.is_opened or now == ABSENT
                    files[file.name] = REWRITTEN if is_own_doing else CHANGED
            files |= part._listings(written)
        return Inputs(files, {name: packages.as_imported(name) for part in parts for name in part._modules()})

    def on_read(self, path: str, *, may_be_kept: bool) -> None:
        if self._plugin is None or self._is_own(place := _absolute(path)):
            return
        if str(place) in self._plugin.files or (place.exists() and not place.is_file()):
            return
        if place.exists() and self._process_started - CLOCK_TICK < place.stat().st_ctime <= time.time():
            self._written.add(place)  # by a program that the code ran
            return
        self._note(path).is_opened = True
        if may_be_kept:
            _kept_files[self._plugin.package].add(path)

    def on_mention(self, path: str) -> None:
        if self._plugin is None:
            return
        parts = [Path(path)]
        if parts[0].is_dir():  # a partitioned table
            parts = sorted(parts[0].rglob("*"))
            self.on_listing(path)
        for part in parts:
            if part.is_file() and not self._is_own(_absolute(str(part))):
                self._note(str(part))

    def on_write(self, path: str) -> None:
        self._written.add(place := _absolute(path))
        if self._plugin:
            _kept_outputs[self._plugin.package].add(place)

    def on_probe(self, path: str) -> None:
        place = _absolute(path)
        if self._plugin and not (self._is_own(place) or place.is_dir() or str(place) in self._plugin.files):
            file = self._note(path)
            file.is_opened |= file.state == ABSENT  # that it is absent is all that there is to read

    def on_database(self, path: str, *, by_library: bool) -> None:
        """A connection does not say what it is for, so the source has to."""
        if self._plugin and path not in ("", ":memory:"):
            self.on_read(path, may_be_kept=by_library)
            if by_library or any(map(SQL_WRITING.search, self._plugin.sources)):
                self.on_write(path)

    def on_listing(self, folder: str) -> None:
        self._listed.add(folder)

    def on_import(self, name: str) -> None:
        if self._plugin:
            _kept_modules[self._plugin.package].add(name)

    def on_process(self) -> None:
        self._process_started = min(self._process_started, time.time())

    def _expect(self, plugin: "Plugin") -> None:
        """Note the files that it may use unseen."""
        for path in list(_kept_files[plugin.package]):
            self._note(path)
        reads_natively = not NATIVE_READERS.isdisjoint(plugin.imports)
        names = filter(FILE_NAME.fullmatch, plugin.texts)
        for text in self._texts | {name for name in names if reads_natively or name.endswith(NATIVE_FORMATS)}:
            for path in (text, str(plugin.folder / text)):
                # Unlike `Path.is_file`, this never raises on text that is no path.
                if os.path.isfile(path) and str(_absolute(path)) not in plugin.files:  # noqa: PTH113
                    self._note(path)

    def _is_own(self, place: Path) -> bool:
        """Whether the code has written it, or made a folder that it lies in."""
        return place in self._written or not self._written.isdisjoint(place.parents)

    def _note(self, path: str) -> _File:
        place = _absolute(path)
        is_relative = not Path(path).is_absolute() and Path.cwd() == self._working
        name = os.path.relpath(place) if is_relative else str(place)
        if place not in self._files:
            self._files[place] = _File(name, state_of(place))
        file = self._files[place]
        if not file.is_opened:
            file.name = name
        return file

    def _listings(self, written: set[Path]) -> dict[str, str]:
        """A new file in a folder that it listed counts, if it is of a kind that it read there."""
        states = {}
        for folder in list(self._listed):
            place = _absolute(folder)
            if not (self._is_own(place) or any(place in path.parents for path in written)):
                read = {p.suffix for p, file in self._files.items() if p.parent == place and file.is_opened}
                for pattern in (Path(folder, f"*{suffix}") for suffix in read or [""]):
                    states[str(pattern)] = state_of(pattern)
        return states

    def _modules(self) -> set[str]:
        """The packages that it has imported, or that it would if they were there."""
        assert self._plugin is not None
        plugin = self._plugin
        names = {*plugin.imports, *_kept_modules[plugin.package]}
        if "importlib" in plugin.imports:
            names |= {text.partition(".")[0] for text in (*plugin.texts, *self._texts)} & sys.modules.keys()
        installed_as = (
            {plugin.module.partition(".")[0]}
            if plugin.files and audit.is_the_systems(plugin.folder)
            else set()
        )
        return installed_as | {
            name
            for name in names
            if name and not is_shared(name) and not name.startswith(PRIVATE_PREFIX)
            if name in sys.modules or not packages.is_installed(name)
        }

    def _parts(self) -> Iterator["Reads"]:
        yield self
        for inner in self._inner:
            yield from inner._parts()


def _absolute(path: str) -> Path:
    """Links stay as they are, so that one that is pointed elsewhere counts as a change."""
    place = Path(path).absolute()
    return place.parent.resolve() / place.name if ".." in place.parts else place


def _texts(value: Any) -> Iterable[str]:
    """The strings in settings, at any depth."""
    if isinstance(value, str):
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [text for item in items for text in _texts(item)]
