"""Time that a process spends getting ready, as in compiling. It counts towards no trial's time or limit."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Preparation:
    """Notes what the thread that is `watching` prepares. Another thread may read `seconds`."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self.tell = tell
        self._spent: tuple[float, float | None] = 0.0, None  # the seconds so far, and when more began

    @property
    def seconds(self) -> float:
        spent, since = self._spent
        return spent if since is None else spent + time.monotonic() - since

    @contextmanager
    def watching(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Preparation | None] = ContextVar("preparation", default=None)


@contextmanager
def under_way() -> Iterator[None]:
    if (watcher := _current.get()) is None:
        yield
        return
    watcher._spent = watcher.seconds, time.monotonic()
    try:
        yield
    finally:
        watcher._spent = watcher.seconds, None


def announce(what: str) -> None:
    """Say what the user is waiting for."""
    if watcher := _current.get():
        watcher.tell(what)
