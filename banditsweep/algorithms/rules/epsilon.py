"""ε-greedy."""

import math

from banditsweep.algorithms.kernels.arrays import Doubles
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.policy import Game, Round
from banditsweep.algorithms.rules.greedy import Greedy


class Epsilon(Greedy):
    """A uniform arm with probability ε, or ε / √t if it `decays`."""

    epsilon: float
    decays: bool
    draws: Draws

    def __init__(self, model: Model, game: Game, epsilon: float, decays: bool = False) -> None:
        super().__init__(model, game)
        self.epsilon, self.decays, self.draws = epsilon, decays, game.draws("explore")

    @compiled
    def score(self, round: Round, scores: Doubles) -> None:
        if self.draws.uniform() < self.epsilon / (math.sqrt(round.number) if self.decays else 1):
            scores[:] = 0  # all tie
        else:
            self.model.predict(round, scores)
