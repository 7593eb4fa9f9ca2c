"""SquareCB's inverse gap weighting."""

import math

from banditsweep.algorithms.kernels.arrays import Doubles
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.policy import Game, Round
from banditsweep.algorithms.rules.greedy import Greedy


class InverseGap(Greedy):
    """An arm whose expected reward is a gap below the best has probability 1 / (K + γ √t gap)."""

    gamma: float
    rewards: Doubles  # [arms]
    draws: Draws

    def __init__(self, model: Model, game: Game, gamma: float) -> None:
        super().__init__(model, game)
        self.gamma, self.rewards, self.draws = gamma, self.scores.copy(), game.draws("gap weighting")

    @compiled
    def score(self, round: Round, scores: Doubles) -> None:
        self.model.predict(round, scores)
        arms, rewards, best = len(scores), self.rewards, -math.inf
        for arm in range(arms):
            rewards[arm] = scores[arm]
        self.model.as_rewards(rewards)
        for reward in rewards:
            best = max(best, reward)
        # Propose a uniform arm and accept it with K times its probability; if not, the best arm stands.
        proposed = self.draws.below(arms)
        if (
            self.draws.uniform() * (arms + self.gamma * math.sqrt(round.number) * (best - rewards[proposed]))
            < arms
        ):
            scores[proposed] = math.inf
