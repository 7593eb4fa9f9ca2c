"""What a table compares and a search tunes for: one number from each trial, and which way is better."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from banditsweep.outcome import Recording


class Measure(NamedTuple):
    name: str = "regret"  # or a recorded diagnostic's
    last: int | None = None  # only so many last rounds count
    maximize: bool = False

    @property
    def is_regret(self) -> bool:
        return self.name == "regret"

    @property
    def sign(self) -> int:
        """Times a value, lower is better."""
        return -1 if self.maximize else 1

    @property
    def best(self) -> str:
        return "highest" if self.maximize else "lowest"

    @property
    def noun(self) -> str:
        if not self.last:
            return self.name
        rounds = "round" if self.last == 1 else f"{self.last:,} rounds"
        return (
            f"regret of the last {rounds}"
            if self.is_regret
            else f"{self.name} averaged over the last {rounds}"
        )

    @property
    def title(self) -> str:
        return "cumulative regret" if self == REGRET else self.noun

    def of(self, regrets: np.ndarray, recordings: Mapping[str, Recording], rounds: int) -> float:
        """Of a trial's first `rounds`. NaN if it recorded nothing there."""
        first = max(0, rounds - (self.last or rounds))
        if self.is_regret:
            return float(regrets[first:rounds].sum(dtype=np.float64))
        if (recording := recordings.get(self.name)) is None:
            return math.nan
        values = recording.values[first // recording.every : rounds // recording.every, 0]
        values = values if self.last else values[-1:]
        return float(values.mean(dtype=np.float64)) if len(values) else math.nan


REGRET = Measure()
