"""Models that ignore the context: how often each arm has been pulled, and what it has paid."""

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles, Integers
from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.policy import Round
from banditsweep.datasets.problem import Shape


class Pulls(Part):
    """Counts by the arm's identity (its class, or its item), or by its place in the round's list."""

    counts: Integers  # [identities]
    by_item: bool
    kept = ("counts",)

    def __init__(self, shape: Shape, count: str = "identity") -> None:
        self.by_item = by_item = bool(shape.items) and count != "position"
        self.counts = np.zeros(shape.items if by_item else shape.arms, int)

    @compiled
    def add(self, round: Round, arm: int) -> int:
        """Count a pull, and return the arm's count with it."""
        self.counts[identity(self, round, arm)] += 1
        return self.counts[identity(self, round, arm)]


@inline
def identity(pulls: Pulls, round: Round, arm: int) -> int:
    index = round.items[arm] if pulls.by_item else arm
    if not 0 <= index < len(pulls.counts):
        raise IndexError("an item's number is beyond the problem's items")
    return index


class SampleMeans(Model):
    """An arm that was never pulled has mean 0."""

    pulls: Pulls
    means: Doubles  # [identities]
    kept = ("pulls", "means")

    def __init__(self, pulls: Pulls) -> None:
        self.pulls, self.means = pulls, np.zeros(len(pulls.counts))

    @compiled
    def predict(self, round: Round, mean: Doubles) -> None:
        for arm in range(len(mean)):
            mean[arm] = self.means[identity(self.pulls, round, arm)]

    @compiled
    def observe(self, round: Round, arm: int, reward: float) -> bool:
        index = identity(self.pulls, round, arm)
        self.means[index] += (reward - self.means[index]) / self.pulls.add(round, arm)
        return True
