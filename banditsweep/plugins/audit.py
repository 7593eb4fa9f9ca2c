"""Tells a watcher what the code on its thread opens, through Python's audit events."""

import os
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any, Protocol

from banditsweep.plugins.packages import RELEASED

PRIVATE_PREFIX = "_banditsweep_plugin_"  # of the packages that plug-ins are imported under
_READ_OR_WRITE = {"sqlite3.connect": os.O_RDWR, "ctypes.dlopen": os.O_RDONLY}
_LISTINGS = ("os.listdir", "os.scandir")
_PROCESSES = ("subprocess.Popen", "os.system")
_MENTION, _EXPANDERS = "banditsweep.path", ("pandas", "polars", "pyarrow")
_EVENTS = frozenset({"open", "os.rename", _MENTION, *_READ_OR_WRITE, *_LISTINGS, *_PROCESSES})


class Watcher(Protocol):
    def on_read(self, path: str, *, may_be_kept: bool) -> None:
        """`may_be_kept`: a library read it, and may not do so again for the next trial."""

    def on_mention(self, path: str) -> None:
        """A library is about to read or write it, and which is not known."""

    def on_write(self, path: str) -> None: ...

    def on_listing(self, folder: str) -> None: ...

    def on_import(self, name: str) -> None: ...

    def on_process(self) -> None: ...


# By thread: its watcher, and the threads that were there before it, which are none of its doing.
_watches: dict[threading.Thread, tuple[Watcher | None, list[threading.Thread]]] = {}


def current() -> Any:
    """This thread's own watcher."""
    return _watches.get(threading.current_thread(), [None])[0]


def _responsible() -> Watcher | None:
    """That, or else the watcher during whose watch this thread was started."""
    if (thread := threading.current_thread()) in _watches:
        return _watches[thread][0]
    return next((each for each, older in list(_watches.values()) if each and thread not in older), None)


@contextmanager
def watched_by(watcher: Watcher | None) -> Iterator[None]:
    thread = threading.current_thread()
    before, _watches[thread] = _watches.get(thread), (watcher, threading.enumerate())
    try:
        yield
    finally:
        if before:
            _watches[thread] = before
        else:
            del _watches[thread]


@cache
def listen() -> None:
    """A hook cannot be removed, so only a process that runs the user's code gets one."""
    _system_folders()
    sys.addaudithook(_hook)
    expand = os.path.expanduser

    # These libraries open files in native code, which raises no event. Each first expands the path's "~".
    @wraps(expand)
    def expanduser(path: Any) -> Any:
        expanded = expand(path)
        if _watches and str(sys._getframe(1).f_globals.get("__name__")).startswith(_EXPANDERS):
            sys.audit(_MENTION, expanded)
        return expanded

    os.path.expanduser = expanduser


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and (watcher := _responsible()) is not None:
        # What the watcher opens is its own business, and a bad path is for the caller to stumble on.
        with watched_by(None), suppress(OSError, ValueError):
            _tell(watcher, event, arguments, sys._getframe(1))


def _tell(watcher: Watcher, event: str, arguments: tuple[Any, ...], frame: FrameType) -> None:
    if event in _PROCESSES:
        watcher.on_process()
        return
    given = arguments[1] if event == "os.rename" else arguments[0]
    given = "." if given is None and event in _LISTINGS else given
    if not isinstance(given, str | bytes | os.PathLike):
        return
    path, callers = os.fsdecode(given), _callers(frame)
    modules = [str(each.f_globals.get("__name__")) for each in callers]
    packages = {name.partition(".")[0] for name in modules}
    if modules[-1:] == ["importlib"] and callers[-1].f_code.co_name == "import_module":
        watcher.on_import(callers[-1].f_locals["name"].partition(".")[0])
    if "linecache" in packages or "importlib.metadata" in modules or is_the_systems(path):
        return
    by_importer = any(name.startswith("importlib._bootstrap") for name in modules[:1])
    if event in _LISTINGS:
        if not by_importer:
            watcher.on_listing(path)
        return
    if event == _MENTION:
        watcher.on_mention(path)
        return
    flags = arguments[2] if event == "open" else _READ_OR_WRITE.get(event, os.O_WRONLY)
    if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_CREAT):
        path = source_from_cache(path) if "__pycache__" in path else path  # raises for all but bytecode
        others = packages - sys.stdlib_module_names - RELEASED.keys()
        watcher.on_read(path, may_be_kept=by_importer or bool(others))
    if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        watcher.on_write(path)


def _callers(frame: FrameType | None) -> list[FrameType]:
    """From the innermost out to the user's code, or ours."""
    found = []
    while frame and not str(frame.f_globals.get("__name__")).startswith((PRIVATE_PREFIX, "banditsweep.")):
        found.append(frame)
        frame = frame.f_back
    return found


def is_the_systems(path: str | Path) -> bool:
    """Installed packages count as wholes, and not file by file."""
    return f"{Path(path).absolute()}{os.sep}".startswith(_system_folders())


@cache
def _system_folders() -> tuple[str, ...]:
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    folders = [*libraries, Path(__file__).parents[1], "/proc", "/sys", "/etc", "/usr/lib", "/usr/share"]
    return tuple(f"{folder}{os.sep}" for folder in folders)
