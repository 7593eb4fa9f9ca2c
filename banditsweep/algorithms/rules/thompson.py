"""Thompson sampling."""

from banditsweep.algorithms.kernels.arrays import Doubles
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.policy import Game, Round
from banditsweep.algorithms.rules.greedy import Greedy


class Thompson(Greedy):
    """A draw from the model's posterior, widened by `scale`."""

    scale: float
    draws: Draws
    kept = ("draws",)
    is_sampling = True

    def __init__(self, model: Model, game: Game, scale: float = 1.0) -> None:
        super().__init__(model, game)
        self.scale, self.draws = scale, game.draws("scores")

    @compiled
    def score(self, round: Round, scores: Doubles) -> None:
        self.model.draw(round, self.scale, self.draws, scores)
