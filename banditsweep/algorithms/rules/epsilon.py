"""ε-greedy."""

import math

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.policy import Game, Round, offer_of
from banditsweep.algorithms.rules.greedy import Greedy


class Epsilon(Greedy):
    """A uniform arm with probability ε, or ε / √t if it `decays`."""

    epsilon: float
    decays: bool
    draws: Draws
    kept = ("draws",)

    def __init__(self, model: Model, game: Game, epsilon: float, decays: bool = False) -> None:
        super().__init__(model, game)
        self.epsilon, self.decays, self.draws = epsilon, decays, game.draws("explore")

    @compiled
    def epsilon_in(self, round: Round) -> float:
        return self.epsilon / (math.sqrt(round.number) if self.decays else 1)

    @compiled
    def score(self, round: Round, scores: Doubles) -> None:
        if self.draws.uniform() < self.epsilon_in(round):
            scores[:] = 0  # all tie
        else:
            self.model.predict(round, scores)

    def chances(self, round: Round) -> np.ndarray:
        self.model.predict(round, self.scores)
        epsilon, offered = self.epsilon_in(round), offer_of(round, len(self.scores))
        return epsilon * offered / offered.sum() + (1 - epsilon) * self.choice.chances(round, self.scores)
