"""The body of a Ray task: one thread plays its trials, and this one reports on it and enforces limits."""

import faulthandler
import io
import math
import os
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import psutil

from banditsweep.datasets.problem import Problem
from banditsweep.orchestrator.attempt import Attempt
from banditsweep.orchestrator.messages import Event, Finished, Job, Lost, Mishap
from banditsweep.orchestrator.options import overtime, size_text
from banditsweep.orchestrator.ray.pickling import PickledProblem, unpickle_trials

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
_opened: dict[str, Problem] = {}  # the last problem, since the next task usually has the same


def work(job: Job, pickled_trials: bytes, problem: PickledProblem) -> Iterator[Event]:
    """Yield `Advanced` any number of times, then `Finished` or `Lost`."""
    if problem.fingerprint not in _opened:
        _opened.clear()
        _opened[problem.fingerprint] = problem.open()
    with redirect_stdout(_printed), redirect_stderr(_printed):
        trials = unpickle_trials(pickled_trials, _opened[problem.fingerprint])
        for module in (*trials[0].setup.imports, *["torch"] * job.gpu):
            import_module(module)  # which may hold the interpreter's lock for longer than `GRACE`
        try:
            yield from _watch(Attempt(job, trials), len(trials))
        finally:
            faulthandler.cancel_dump_traceback_later()


def _watch(attempt: Attempt, trials: int) -> Iterator[Event]:
    job, process, reported = attempt.job, psutil.Process(), -math.inf
    ends: list[Finished | Lost] = []
    thread = threading.Thread(target=lambda: ends.append(attempt.run()), daemon=True)
    if job.time_limit:
        yield attempt.report()
    _set_timer(attempt)
    thread.start()
    while thread.join(WATCH_EVERY) or thread.is_alive():  # type: ignore[func-returns-value]
        culprit = len(attempt.outcomes)
        if (overrun := _overrun(attempt, process)) and culprit == len(attempt.outcomes) < trials:
            yield Lost(job.id, overrun[0], f"{overrun[1]}, at {_where(thread)}", _printed.take(), culprit)
            # A thread cannot be stopped, so the process goes; the pause lets the message leave first.
            time.sleep(0.3)
            os._exit(1)
        _set_timer(attempt)
        if time.monotonic() - reported >= job.report_every:
            reported = time.monotonic()
            where = _where(thread) if attempt.seconds - attempt.advanced > STALLED_AFTER else ""
            yield replace(attempt.report(), where=where, printed=_printed.take())
    end = ends[0] if ends else Lost(job.id, "raised", f"It raised a BaseException:\n{_printed.take()}")
    yield replace(end, printed=_printed.take())


def _set_timer(attempt: Attempt) -> None:
    if limit := attempt.job.time_limit:
        faulthandler.dump_traceback_later(max(limit - attempt.trial_seconds, 0) + GRACE, exit=True, file=2)


def _overrun(attempt: Attempt, process: psutil.Process) -> tuple[Mishap, str] | None:
    job = attempt.job
    if job.time_limit and attempt.trial_seconds > job.time_limit:
        return "time", overtime(job.time_limit)
    memory = process.memory_info()
    # Shared pages are the data sets and the libraries' code, which a node holds once.
    if memory.rss - getattr(memory, "shared", 0) > job.budget:
        return "memory", f"It outgrew a worker's memory budget of {size_text(job.budget)} (--memory)"
    return None


def _where(thread: threading.Thread) -> str:
    """The innermost line of the user's own code that the thread is in, or else its innermost line."""
    if (frame := sys._current_frames().get(thread.ident or 0)) is None:
        return "its end"
    lines = traceback.extract_stack(frame)
    line = ([line for line in lines if not line.filename.startswith((*LIBRARY_FOLDERS, "<"))] or lines)[-1]
    return f"{Path(line.filename).name}, line {line.lineno}: {line.line}"
