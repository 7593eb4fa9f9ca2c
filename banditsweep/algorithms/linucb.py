from typing import Any, ClassVar

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.algorithms.models.diagonal_ridge import DiagonalRidge
from banditsweep.algorithms.models.ridge import LinearSettings, Ridge
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.ucb import Ucb
from banditsweep.datasets.problem import Shape
from banditsweep.settings import log_range, setting


class LinUCB(Algorithm):
    """Ridge regression with an upper confidence bound: plays argmax θᵀx + α √(xᵀA⁻¹x).

    Source: Li, Chu, Langford and Schapire (2010). The benchmark adds its `eps` to A at every update,
    which we do not copy.
    """

    class Settings(LinearSettings):
        alpha: float = setting(1.0, "Width of the bound", ge=0, search=log_range(0.03, 3.0, 7))

    records = ("parameters",)
    model: ClassVar[type[Ridge | DiagonalRidge]] = Ridge

    def compose(self, settings: Settings, game: Game) -> Policy:
        return Ucb(self.model(game.shape, settings.ridge, settings.intercept), game, settings.alpha)

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        return self.model.bytes_needed(shape)
