"""Tells a watcher what the code on its thread opens, through Python's audit events."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from banditsweep.plugins.packages import RELEASED
from banditsweep.plugins.sources import PRIVATE_PREFIX, library_folders

_DATABASE, _MENTION, _PROBE = "sqlite3.connect", "banditsweep.mention", "banditsweep.probe"
_LISTINGS = ("os.listdir", "os.scandir")
_PROCESSES = ("subprocess.Popen", "os.system")
_EVENTS = {
    "open",
    "os.rename",
    "os.mkdir",
    "ctypes.dlopen",
    _DATABASE,
    _MENTION,
    _PROBE,
    *_LISTINGS,
    *_PROCESSES,
}


class Watcher(Protocol):
    def on_read(self, path: str, *, may_be_kept: bool) -> None:
        """`may_be_kept`: a library read it, and may not do so again for the next trial."""

    def on_mention(self, path: str) -> None:
        """A library is about to open it, or the files in it, unseen."""

    def on_probe(self, path: str) -> None:
        """The code asks whether it exists."""

    def on_database(self, path: str, *, by_library: bool) -> None: ...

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
    # pandas, polars and pyarrow open files in native code, which raises no event, but first expand any "~".
    _announce(os.path, "expanduser", _MENTION, ("pandas", "polars", "pyarrow"))
    # Nor does `if path.exists()`.
    for owner, name in ((os.path, "exists"), (os.path, "isfile"), (Path, "exists"), (Path, "is_file")):
        _announce(owner, name, _PROBE, (PRIVATE_PREFIX,))


def _announce(owner: Any, name: str, event: str, callers: tuple[str, ...]) -> None:
    """Make a function of a path raise `event` whenever it is called from one of those packages."""
    function = getattr(owner, name)

    @wraps(function)
    def announcing(path: Any, **options: Any) -> Any:
        if _watches and str(sys._getframe(1).f_globals.get("__name__")).startswith(callers):
            sys.audit(event, path)
        return function(path, **options)

    setattr(owner, name, announcing)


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
    if event == _DATABASE and path.startswith("file:"):
        path = unquote(urlsplit(path).path)
    modules = [str(each.f_globals.get("__name__")) for each in callers]
    functions = [each.f_code.co_name for each in callers]
    if (modules[-1:], functions[-1:]) == (["importlib"], ["import_module"]):
        watcher.on_import(callers[-1].f_locals["name"].partition(".")[0])
    if "linecache" in modules or "importlib.metadata" in modules or is_the_systems(path):
        return
    by_importer = any(name.startswith("importlib._bootstrap") for name in modules[:1])
    by_library = bool(
        {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - RELEASED.keys()
    )
    if event in _LISTINGS:
        if not by_importer:
            watcher.on_listing(path)
    elif event == _PROBE:
        watcher.on_probe(path)
    elif event == _DATABASE:
        watcher.on_database(path, by_library=by_library)
    elif event == _MENTION:
        is_writing = any(name.startswith(("write", "to_", "sink_")) for name in functions)
        (watcher.on_write if is_writing else watcher.on_mention)(os.path.expanduser(path))  # noqa: PTH111
    elif event == "os.rename" or event == "os.mkdir":
        if event == "os.rename" or not Path(path).exists():
            watcher.on_write(path)
    else:
        flags = arguments[2] if event == "open" else os.O_RDONLY
        if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_CREAT):
            path = source_from_cache(path) if "__pycache__" in path else path  # raises for all but bytecode
            watcher.on_read(path, may_be_kept=by_importer or by_library)
        if flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
            watcher.on_write(path)


def _callers(frame: FrameType | None) -> list[FrameType]:
    """From the innermost out to the user's code, or ours."""
    found = []
    while frame:
        if (module := str(frame.f_globals.get("__name__"))) != __name__:
            if module.startswith((PRIVATE_PREFIX, "banditsweep.")):
                break
            found.append(frame)
        frame = frame.f_back
    return found


def is_the_systems(path: str | Path) -> bool:
    """Installed packages count as wholes, and not file by file."""
    return f"{Path(path).absolute()}{os.sep}".startswith(_system_folders())


@cache
def _system_folders() -> tuple[str, ...]:
    folders = [
        *library_folders(),
        Path(__file__).parents[1],
        "/proc",
        "/sys",
        "/etc",
        "/usr/lib",
        "/usr/share",
    ]
    return tuple(f"{folder}{os.sep}" for folder in folders)
