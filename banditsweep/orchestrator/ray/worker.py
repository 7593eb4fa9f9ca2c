"""The body of a Ray task: one thread runs the stack, and this one reports on it and enforces limits."""

import faulthandler
import io
import os
import pickle
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path

import psutil

from banditsweep.datasets.problem import Problem
from banditsweep.engine.trial import Stack
from banditsweep.orchestrator.attempt import attempt, warm_up
from banditsweep.orchestrator.messages import Advanced, Event, Finished, Job, Lost
from banditsweep.orchestrator.options import overtime, size_text
from banditsweep.orchestrator.ray.shared_problem import Parcel

WATCH_EVERY = 0.05  # seconds
STALLED_AFTER = 30.0
# Code that holds the interpreter's lock starves the watching thread; a timer in C ends it this much later.
GRACE = 2.0
LIBRARY_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib")),
    str(Path(__file__).parents[2]),
)


class Printed(io.TextIOBase):
    """What a trial prints, on its way to the driver's standard error."""

    LIMIT = 20_000  # characters in one report

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._size = 0

    def write(self, text: str) -> int:
        if self._size < self.LIMIT:
            self._parts.append(text[: self.LIMIT])
        self._size += len(text)
        return len(text)

    def take(self) -> str:
        parts, size, self._parts, self._size = self._parts, self._size, [], 0
        return "".join(parts) + ("\n[more output was dropped]\n" if size > self.LIMIT else "")


_printed = Printed()
_opened: dict[str, Problem] = {}  # the last problem, since the next stack usually has the same


def work(job: Job, pickled_stack: bytes, parcel: Parcel) -> Iterator[Event]:
    """Yield `Advanced` any number of times, then `Finished` or `Lost`."""
    stack: Stack = pickle.loads(pickled_stack)
    if parcel.fingerprint not in _opened:
        _opened.clear()
        _opened[parcel.fingerprint] = parcel.open()
    with redirect_stdout(_printed), redirect_stderr(_printed):
        warm_up(stack)
        if job.time_limit:
            yield Advanced(job.id, 0, 0.0)
            faulthandler.dump_traceback_later(job.time_limit + GRACE, exit=True, file=2)
        try:
            yield from _watch(job, stack, _opened[parcel.fingerprint])
        finally:
            faulthandler.cancel_dump_traceback_later()


def _watch(job: Job, stack: Stack, problem: Problem) -> Iterator[Event]:
    process = psutil.Process()
    ends: list[Finished | Lost] = []
    rounds = 0
    start = reported = advanced = time.monotonic()

    def progress(finished: int) -> None:
        nonlocal rounds, advanced
        rounds, advanced = finished, time.monotonic()

    thread = threading.Thread(target=lambda: ends.append(attempt(job, stack, problem, progress)), daemon=True)
    thread.start()
    has_reported = False
    while thread.join(WATCH_EVERY) or thread.is_alive():  # type: ignore[func-returns-value]
        now = time.monotonic()
        if overrun := _overrun(job, process, now - start, thread):
            yield overrun
            # A thread cannot be stopped, so the process goes; the pause lets the message leave first.
            time.sleep(0.3)
            os._exit(1)
        if not has_reported or now - reported >= job.report_every:
            has_reported, reported = True, now
            where = _where(thread) if now - advanced > STALLED_AFTER else ""
            yield Advanced(job.id, rounds, now - start, where, _printed.take())
    end = ends[0] if ends else Lost(job.id, "raised", f"It raised a BaseException:\n{_printed.take()}")
    yield replace(end, printed=_printed.take())


def _overrun(job: Job, process: psutil.Process, seconds: float, thread: threading.Thread) -> Lost | None:
    if job.time_limit and seconds > job.time_limit:
        return Lost(job.id, "time", f"{overtime(job.time_limit)}, at {_where(thread)}", _printed.take())
    memory = process.memory_info()
    # Shared pages are the data sets and the libraries' code, which a node holds once.
    if memory.rss - getattr(memory, "shared", 0) > job.budget:
        cause = f"It outgrew a worker's memory budget of {size_text(job.budget)} (--memory)"
        return Lost(job.id, "memory", f"{cause}, at {_where(thread)}", _printed.take())
    return None


def _where(thread: threading.Thread) -> str:
    """The innermost line of the user's own code that the thread is in, or else its innermost line."""
    if (frame := sys._current_frames().get(thread.ident or 0)) is None:
        return "its end"
    lines = traceback.extract_stack(frame)
    line = ([line for line in lines if not line.filename.startswith((*LIBRARY_FOLDERS, "<"))] or lines)[-1]
    return f"{Path(line.filename).name}, line {line.lineno}: {line.line}"
