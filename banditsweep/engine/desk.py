"""One decision at a time, for `Bandit`. Arrays are fields here, as passing each one would cost as much as a
linear model's whole round.
"""

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles, Flags, Floats2, Integers
from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.memory import copy
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.policy import DIVERGED, EVERY_ARM, Policy, Round
from banditsweep.datasets.problem import Shape

# Answers other than an arm, or False for an update that is done and True for one that needs `catch_up`
NOT_FINITE, NEEDS_ROUND = -2, -3


class Desk(Part):
    policy: Policy
    contexts: Floats2  # as in a `Round`: those that are asked about
    selected: Floats2  # those of the latest decision
    played: Floats2  # [1, features]: an update's
    items: Integers
    offered: Flags
    decisions: int
    rewards: int
    owed: int  # arms that were chosen, and have had no reward yet
    needs_round: bool

    def __init__(self, policy: Policy, shape: Shape) -> None:
        self.policy, self.needs_round, self.offered = policy, policy.needs_whole_round, EVERY_ARM
        self.contexts, self.selected = np.full((2, shape.contexts, shape.features), np.nan, np.float32)
        self.played, self.items = (
            np.zeros((1, shape.features), np.float32),
            np.zeros(shape.arms * bool(shape.items), int),
        )

    def next_round(self) -> Round:
        return _next_round(self)

    @compiled
    def begin(self, choose: int) -> bool:
        """Make `contexts` those of a decision on so many arms, if they are finite."""
        if not _is_finite(self.contexts):
            return False
        self.decisions, self.owed = self.decisions + 1, self.owed + choose
        for row in range(len(self.contexts)):
            copy(self.selected[row], self.contexts[row])
        return True

    @compiled
    def select(self) -> int:
        round = _next_round(self)
        return self.policy.select(round) if self.begin(1) else NOT_FINITE

    @compiled
    def update(self, arm: int, reward: float, has_round: bool) -> int:
        """Of `played`, within `contexts` if it `has_round`."""
        contexts = self.contexts if has_round else self.played
        if not _is_finite(contexts):
            return NOT_FINITE
        if not has_round and len(self.selected) > 1:  # the latest decision's will do, if this is its reward
            is_latest = True
            for feature in range(contexts.shape[1]):
                is_latest &= self.selected[arm, feature] == contexts[0, feature]
            if is_latest:
                contexts = self.selected
            elif self.needs_round:
                return NEEDS_ROUND
        # A reward that came without a `select` stands for a decision too.
        self.decisions += self.owed == 0
        self.rewards, self.owed = self.rewards + 1, max(self.owed - 1, 0)
        return self.policy.update(Round(self.decisions, contexts, self.items, self.offered), arm, reward)

    @compiled
    def tally(self, draws: int, shares: Doubles) -> None:
        """Add to each arm its share of so many selections. They are no decisions."""
        round = _next_round(self)
        for _ in range(draws):
            arm = self.policy.select(round)
            shares[max(arm, 0)] += np.nan if arm == DIVERGED else 1.0


@inline
def _next_round(desk: Desk) -> Round:
    return Round(desk.decisions + 1, desk.contexts, desk.items, desk.offered)


@inline
def _is_finite(contexts: np.ndarray) -> bool:
    total = np.float32(0)
    for row in range(len(contexts)):
        for value in contexts[row]:
            total += value - value
    return bool(total == 0)
