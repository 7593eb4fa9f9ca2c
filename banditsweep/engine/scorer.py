"""Keeps what a policy must not see: each reward as it was paid, and each round's regret."""

import numpy as np

from banditsweep.algorithms.kernels.arrays import Arms2, Doubles, Doubles2, Flags2, Floats
from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.part import Part, compiled


class Scorer(Part):
    rewards: Floats  # [rounds × choose]
    regrets: Floats  # [rounds]
    reward: float  # their sums
    regret: float
    best: Doubles  # [choose]: a round's highest expected rewards on offer, falling
    chosen: Doubles  # those of its played arms, likewise

    def __init__(self, rounds: int, choose: int) -> None:
        self.rewards, self.regrets = np.empty(rounds * choose, np.float32), np.empty(rounds, np.float32)
        self.best, self.chosen = np.empty(choose), np.empty(choose)

    @compiled
    def add(self, first: int, arms: Arms2, offered: Flags2, expected: Doubles2, paid: Doubles2) -> None:
        best, chosen, choose = self.best, self.chosen, arms.shape[1]
        for index in range(len(arms)):
            gap, values, is_all = 0.0, expected[index], offered.shape[1] == 0
            if choose == 1:
                top = -np.inf
                for arm in range(len(values)):
                    value = values[arm] if is_all or offered[index, arm] else -np.inf
                    top = value if value > top else top
                gap = top - values[arms[index, 0]]
            else:
                best[:], chosen[:] = -np.inf, -np.inf
                for arm in range(len(values)):
                    _insert(best, values[arm] if is_all or offered[index, arm] else -np.inf)
                for arm in arms[index]:
                    _insert(chosen, values[arm])
                for place in range(choose):  # place by place, so that the best choice has exactly none
                    gap += best[place] - chosen[place]
            self.regrets[first + index] = regret = np.float32(gap)
            self.regret += np.float64(regret)
            for place in range(choose):
                self.rewards[(first + index) * choose + place] = reward = np.float32(
                    paid[index, arms[index, place]]
                )
                self.reward += np.float64(reward)


@inline
def _insert(falling: np.ndarray, value: float) -> None:
    """In its place, if it is above the last, which drops out."""
    place = len(falling)
    while place and falling[place - 1] < value:
        place -= 1
        if place + 1 < len(falling):
            falling[place + 1] = falling[place]
    if place < len(falling):
        falling[place] = value
