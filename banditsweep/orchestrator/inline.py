"""`--workers 0`: trials run in the driver's own thread, where a debugger reaches them."""

import math
import time
from collections.abc import Callable, Sequence

from banditsweep.engine.trial import Trial
from banditsweep.orchestrator.attempt import Attempt
from banditsweep.orchestrator.messages import Advanced, Capacity, Event, Job, Node


class InlinePool:
    def __init__(self, on_advance: Callable[[Advanced], None]) -> None:
        self._on_advance = on_advance
        self._attempt: Attempt | None = None
        self._reported = 0.0

    def submit(self, job: Job, trials: Sequence[Trial]) -> None:
        self._attempt, self._reported = Attempt(job, trials, self._report), time.monotonic()

    def poll(self, timeout: float) -> list[Event]:
        if self._attempt is None:
            return [Capacity((Node(cpus=1, gpus=1, memory=math.inf),))]
        end, self._attempt = self._attempt.run(), None
        return [end]

    def close(self) -> None:
        self._attempt = None

    def _report(self) -> None:
        attempt, now = self._attempt, time.monotonic()
        if attempt and (attempt.news or now - self._reported >= attempt.job.report_every):
            self._reported = now
            self._on_advance(attempt.report())
