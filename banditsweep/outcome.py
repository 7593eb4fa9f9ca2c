"""What a finished trial amounts to: the round loop makes it and the store keeps it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Inputs(NamedTuple):
    """What the user's code read during a trial."""

    files: dict[str, str]  # hashes by path; a relative one is from the working folder
    packages: dict[str, str]  # versions by the name that is imported


@dataclass(slots=True)
class Recording:
    """A diagnostic, taken after rounds `every`, 2 × `every`, and so on."""

    every: int
    values: np.ndarray  # float32 [snapshots, width]; width is 1 for all but `parameters`
    sketched: bool = False  # a fixed linear projection of a longer vector, which keeps distances to about 1%


@dataclass(slots=True)
class Outcome:
    """A failed trial has an `error`, and neither totals nor curves."""

    error: str | None = None
    diverged: bool = False  # it failed because its numbers stopped being finite, and would again
    regret: float | None = None  # the float64 sums of `regrets` and `rewards`
    reward: float | None = None
    seconds: float | None = None  # of choosing and updating together
    select_seconds: float | None = None  # these two only for a `solo` trial
    update_seconds: float | None = None
    gradient_steps: int | None = None  # unknown for a plain class
    compiled: bool = True  # else it ran in the Python loop, whose time is not comparable
    arms: np.ndarray | None = None  # int32 [rounds × choose]: each round's, best first
    rewards: np.ndarray | None = None  # float32, of each of those, as observed
    regrets: np.ndarray | None = None  # float32 [rounds], from expected rewards
    recordings: dict[str, Recording] = field(default_factory=dict)
    inputs: Inputs | None = None  # where the user's code ran
    policy: bytes | None = None  # saved after the last round, if its setup asks for that

    @property
    def nbytes(self) -> int:
        size = 0 if self.arms is None else 3 * self.arms.nbytes + len(self.policy or b"")
        for each in self.recordings.values():
            size += each.values.nbytes
        return size

    def trace(self) -> bytes:
        """The arms and the recordings, to compare two runs exactly."""
        arrays = [] if self.arms is None else [self.arms, *(each.values for each in self.recordings.values())]
        return b"".join((array + 0).tobytes() for array in arrays)  # adding 0 makes −0.0 equal to 0.0
