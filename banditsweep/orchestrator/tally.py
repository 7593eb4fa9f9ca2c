"""Counting what a run has done, and telling of failures as they come."""

from collections import Counter

from banditsweep.engine.trial import Trial
from banditsweep.machine import Machine
from banditsweep.orchestrator.progress import Progress
from banditsweep.outcome import Outcome

ALL_ALIKE = 3  # so many first trials failing in one way suggest a fault common to all
ERRORS_SHOWN = 3  # for each algorithm and problem


class Tally:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._errors: dict[str, set[str]] = {}
        self._counts: Counter[str] = Counter()
        self._alike: Counter[tuple[str, str]] = Counter()
        self._common: set[str] = set()
        self.queued = self.computed = self.failed = self.diverged = self.reused = 0
        self.machines: set[Machine] = set()

    @property
    def known(self) -> int:
        return self.queued + self.reused

    def count(self, trial: Trial, outcome: Outcome, machine: Machine, is_reported: bool) -> None:
        self.computed += 1
        self._counts[trial.setup.label] += 1
        if outcome.error is None:
            self.machines.add(machine)
        elif outcome.diverged and not is_reported:
            self.diverged += 1
        else:
            self.failed += 1
            self._tell(trial, outcome.error)

    def summary(self) -> str:
        parts = [f"Computed {self.computed:,} trial{'s' * (self.computed != 1)}"]
        if self.failed:
            parts.append(f"{self.failed:,} failed")
        if self.diverged:
            parts.append(f"{self.diverged:,} of the search diverged")
        if self.reused:
            parts.append(f"{self.reused:,} were already done")
        return "; ".join(parts)

    def _tell(self, trial: Trial, error: str) -> None:
        shown = self._errors.setdefault(trial.setup.label, set())
        if error not in shown and len(shown) < ERRORS_SHOWN:
            shown.add(error)
            self._progress.say(f"Failed: {trial.setup.label}, seed {trial.seed}. {error}")
        label = trial.setup.label
        self._alike[label, error] += 1
        if self._alike[label, error] == self._counts[label] == ALL_ALIKE and error not in self._common:
            self._common.add(error)
            self._progress.say(
                f"The first {ALL_ALIKE} trials of {label} all failed in the same way, so the rest may too. "
                "The run goes on; Ctrl-C stops it and keeps what is finished."
            )
