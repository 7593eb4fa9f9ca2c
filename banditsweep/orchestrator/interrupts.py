"""Ctrl-C and SIGTERM both become `KeyboardInterrupt`, but never while a finished trial is half recorded."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self


class Interrupts:
    """While entered, handles those of the two signals that the program has no handler of its own for."""

    def __init__(self) -> None:
        self._before: dict[signal.Signals, Any] = {}
        self._is_deferring = False
        self._has_come = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                    self._before[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._is_deferring = True
        try:
            yield
        finally:
            self._is_deferring = False
        self.check()

    def check(self) -> None:
        """Raise if a signal has come, even one that a plug-in has swallowed."""
        if self._has_come:
            raise KeyboardInterrupt

    def _handle(self, *_: object) -> None:
        self._has_come = True
        if not self._is_deferring:
            raise KeyboardInterrupt
