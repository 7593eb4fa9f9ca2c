"""SquareCB's inverse gap weighting."""

import math

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.policy import Game, Round, is_offered
from banditsweep.algorithms.rules.greedy import Greedy


class InverseGap(Greedy):
    """An arm whose expected reward is a gap below the best has probability 1 / (K + γ √t gap)."""

    gamma: float
    shares: Doubles  # [arms]
    draws: Draws
    kept = ("draws",)

    def __init__(self, model: Model, game: Game, gamma: float) -> None:
        super().__init__(model, game)
        self.gamma, self.shares, self.draws = gamma, self.scores.copy(), game.draws("gap weighting")

    @compiled
    def weigh(self, round: Round, scores: Doubles) -> int:
        """Predict, and put the inverse of each arm's probability in `shares`. Returns K, those on offer."""
        self.model.predict(round, scores)
        shares, best, count = self.shares, -math.inf, 0
        for arm in range(len(scores)):
            shares[arm] = scores[arm]
        self.model.as_rewards(shares)
        for arm in range(len(scores)):
            if is_offered(round, arm):
                best, count = max(best, shares[arm]), count + 1
        for arm in range(len(scores)):
            shares[arm] = count + self.gamma * math.sqrt(round.number) * (best - shares[arm])
        return count

    @compiled
    def score(self, round: Round, scores: Doubles) -> None:
        # Propose a uniform arm and accept it with K times its probability; if not, the best arm stands.
        count = self.weigh(round, scores)
        proposed = self.draws.below(count)
        for arm, offered in enumerate(round.offered):
            proposed += arm <= proposed and not offered
        if self.draws.uniform() * self.shares[proposed] < count:
            scores[proposed] = math.inf

    def chances(self, round: Round) -> np.ndarray:
        self.weigh(round, self.scores)
        own = np.array([1 / share if is_offered(round, arm) else 0 for arm, share in enumerate(self.shares)])
        return own + (1 - own.sum()) * self.choice.chances(round, self.scores)
