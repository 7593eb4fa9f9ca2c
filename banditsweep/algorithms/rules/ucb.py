"""Optimism."""

from banditsweep.algorithms.kernels.arrays import Doubles
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.policy import Game, Round
from banditsweep.algorithms.rules.greedy import Greedy


class Ucb(Greedy):
    """The mean plus `weight` deviations."""

    weight: float

    def __init__(self, model: Model, game: Game, weight: float) -> None:
        super().__init__(model, game)
        self.weight = weight

    @compiled
    def score(self, round: Round, scores: Doubles) -> None:
        self.model.estimate(round, scores)
        for arm in range(len(scores)):
            scores[arm] += self.weight * self.model.deviation[arm]
