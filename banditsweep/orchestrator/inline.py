"""`--workers 0`: stacks run in the driver's own thread, where a debugger reaches them."""

import math
import time
from collections.abc import Callable

from banditsweep.datasets.problem import Problem
from banditsweep.engine.trial import Stack
from banditsweep.orchestrator.attempt import attempt, warm_up
from banditsweep.orchestrator.messages import Advanced, Capacity, Event, Job, Node


class InlinePool:
    def __init__(self, on_advance: Callable[[Advanced], None]) -> None:
        self._on_advance = on_advance
        self._next: tuple[Job, Stack, Problem] | None = None

    def submit(self, job: Job, stack: Stack, problem: Problem) -> None:
        self._next = job, stack, problem

    def poll(self, timeout: float) -> list[Event]:
        if self._next is None:
            return [Capacity((Node(cpus=1, gpus=1, memory=math.inf),))]
        (job, stack, problem), self._next = self._next, None
        warm_up(stack)
        start = reported = time.monotonic()

        def progress(rounds: int) -> None:
            nonlocal reported
            if (now := time.monotonic()) - reported >= job.report_every:
                reported = now
                self._on_advance(Advanced(job.id, rounds, now - start))

        return [attempt(job, stack, problem, progress)]

    def close(self) -> None:
        self._next = None
