"""Ridge regression that forgets: old rewards count for less, or not at all."""

import math
from typing import Any

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles, Floats2, Integers
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.memory import copy
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.kernels.state import Misfit
from banditsweep.algorithms.models.model import Model, row_of
from banditsweep.algorithms.models.network.replay import grown
from banditsweep.algorithms.models.regression import Regression
from banditsweep.algorithms.policy import Round

FADED = 0.9  # of the ridge, below which it is restored
WEAR = 64  # windows' worth of rounding errors, after which a head is summed again


class Forgetting(Model):
    """Each reward multiplies the weights of all earlier ones by `discount`, and only the last `window` count.

    Discounting all but the ridge would take d³ operations a round. So the ridge fades with the rest, which is
    a mere factor on A, and is restored whenever it has lost a tenth.
    """

    regression: Regression
    discount: float
    faded: float  # the true A over the regression's
    window: int
    added: int
    contexts: Floats2  # [slots, features]: the window's samples, of which a new one replaces the oldest
    heads: Integers  # [slots]
    rewards: Doubles
    wear: Doubles  # [heads]: how far taking samples out may have magnified rounding errors
    kept = ("regression", "faded", "added", "wear")

    def __init__(self, regression: Regression, discount: float, window: int) -> None:
        self.regression, self.discount, self.window, self.faded = regression, discount, window, 1.0
        self.inner, self.deviation, self.wear = [regression], regression.deviation, np.zeros(regression.heads)
        self.contexts = np.zeros((0, regression.features), np.float32)
        self.heads, self.rewards = np.zeros(0, int), np.zeros(0)

    def make_room(self, rewards: int) -> None:
        if (slots := min(rewards, self.window)) > len(self.heads):
            self.contexts, self.heads, self.rewards = (
                grown(each, slots) for each in (self.contexts, self.heads, self.rewards)
            )

    def kept_values(self) -> dict[str, Any]:
        stored = min(self.added, self.window)
        return super().kept_values() | {
            name: getattr(self, name)[:stored] for name in ("contexts", "heads", "rewards")
        }

    def on_restore(self) -> None:
        if min(self.added, self.window) > len(self.heads) or (self.heads >= len(self.wear)).any():
            raise Misfit("window")

    @compiled
    def predict(self, round: Round, mean: Doubles) -> None:
        self.regression.predict(round, mean)

    @compiled
    def estimate(self, round: Round, mean: Doubles) -> None:
        self.regression.estimate(round, mean)
        for arm in range(len(mean)):
            self.deviation[arm] *= 1 / math.sqrt(self.faded)

    @compiled
    def draw(self, round: Round, scale: float, draws: Draws, drawn: Doubles) -> None:
        self.regression.draw(round, scale / math.sqrt(self.faded), draws, drawn)

    @compiled
    def observe(self, round: Round, arm: int, reward: float) -> bool:
        head, context = arm if self.regression.heads > 1 else 0, round.contexts[row_of(round, arm)]
        self.faded *= self.discount
        if self.faded < FADED:
            self.regression.fade(self.faded)
            self.faded = 1.0
        self.regression.add(head, context, reward, 1 / self.faded)
        self.added += 1
        if not self.window:
            return True
        slot = (self.added - 1) % self.window
        if slot >= len(self.heads):
            raise IndexError("the window has not been given room for this sample")
        oldest = self.heads[slot]
        if self.added > self.window:
            weight = self.discount**self.window / self.faded
            left = self.regression.add(oldest, self.contexts[slot], self.rewards[slot], -weight)
            self.wear[oldest] += 1 / left if left > 0 else math.inf
        copy(self.contexts[slot], context)
        self.heads[slot], self.rewards[slot] = head, reward
        if self.wear[oldest] > WEAR * float(self.window):
            self.sum_again(oldest)
        return True

    @compiled
    def sum_again(self, head: int) -> None:
        self.regression.clear(head)
        self.wear[head], weight = 0, 1 / self.faded
        for age in range(self.window):
            slot = (self.added - 1 - age) % self.window
            if self.heads[slot] == head:
                self.regression.add(head, self.contexts[slot], self.rewards[slot], weight)
            weight *= self.discount
