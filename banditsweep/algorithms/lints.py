from typing import Any, ClassVar

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.algorithms.models.diagonal_ridge import DiagonalRidge
from banditsweep.algorithms.models.ridge import LinearSettings, Ridge
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.thompson import Thompson
from banditsweep.datasets.problem import Shape
from banditsweep.settings import log_range, setting


class LinTS(Algorithm):
    """Linear Thompson sampling: plays argmax θᵀx for θ drawn from N(θ̂, ν²A⁻¹).

    Source: Agrawal and Goyal (2013), with ν as a free setting.
    """

    class Settings(LinearSettings):
        nu: float = setting(0.25, "Scale of the draw", ge=0, search=log_range(0.01, 1.0, 7))

    records = ("parameters",)
    model: ClassVar[type[Ridge | DiagonalRidge]] = Ridge

    def compose(self, settings: Settings, game: Game) -> Policy:
        return Thompson(self.model(game.shape, settings.ridge, settings.intercept), game, settings.nu)

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        return self.model.bytes_needed(shape)
