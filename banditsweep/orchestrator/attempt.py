"""Playing one task's trials in this process, with whatever goes wrong turned into an event."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from banditsweep.engine.playing import play
from banditsweep.engine.trial import Trial
from banditsweep.machine import Machine
from banditsweep.orchestrator.backlog import TASK_SECONDS
from banditsweep.orchestrator.messages import Advanced, Finished, Job, Lost
from banditsweep.orchestrator.options import MB
from banditsweep.outcome import Outcome
from banditsweep.plugins import explain
from banditsweep.preparation import Preparation

# Past either of these, the trials that have not begun go back to the driver.
MOST_SECONDS = 3 * TASK_SECONDS
MOST_BYTES = 32 * MB  # of outcomes


class Attempt:
    """One thread may `run` it while another asks for its `report`. Its times leave out compiling."""

    def __init__(
        self, job: Job, trials: Sequence[Trial], on_progress: Callable[[], None] = lambda: None
    ) -> None:
        self.job, self._trials, self._on_progress = job, trials, on_progress
        self.outcomes: list[Outcome] = []
        self.news = ""  # for the next report
        self._preparation = Preparation(self._tell)
        self._start = time.monotonic()
        self._rounds = 0
        self._trial_start = self.advanced = 0.0  # in `seconds`

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start - self._preparation.seconds

    @property
    def trial_seconds(self) -> float:
        return self.seconds - self._trial_start

    def report(self) -> Advanced:
        news, self.news = self.news, ""
        return Advanced(self.job.id, self._rounds, self.seconds, self.trial_seconds, news)

    def run(self) -> Finished | Lost:
        held = 0
        try:
            with self._preparation.watching():
                for outcome in play(self._trials, "cuda" if self.job.gpu else "cpu", self._advance):
                    self._trial_start = self.seconds
                    self.outcomes.append(outcome)
                    self._advance(0)
                    if (held := held + outcome.nbytes) > MOST_BYTES or self._trial_start > MOST_SECONDS:
                        break
        except (Exception, SystemExit) as error:
            return Lost(self.job.id, "raised", explain(error))
        return Finished(self.job.id, self.outcomes, self.seconds, _machine(self.job.gpu))

    def _advance(self, rounds: int) -> None:
        self._rounds, self.advanced = len(self.outcomes) * self._trials[0].setup.rounds + rounds, self.seconds
        self._on_progress()

    def _tell(self, news: str) -> None:
        self.news = news
        self._on_progress()


@cache
def _machine(gpu: bool) -> Machine:
    if not gpu:
        return Machine.here()
    import torch

    return replace(Machine.here(), hardware=torch.cuda.get_device_name())
