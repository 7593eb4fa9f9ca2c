"""What the linear algorithms share: their settings, and the model that those give."""

from typing import Any, ClassVar

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.algorithms.models.diagonal_ridge import DiagonalRidge
from banditsweep.algorithms.models.forgetting import Forgetting
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.models.ridge import Ridge
from banditsweep.datasets.problem import Shape
from banditsweep.settings import Settings, setting


class LinearSettings(Settings):
    ridge: float = setting(1.0, "The design matrix A starts at ridge · I", gt=0, search=[0.1, 1.0, 10.0])
    intercept: bool = setting(True, "Append a constant 1 to the context")
    discount: float = setting(
        1.0, "Each reward multiplies the weight of all earlier ones by this", ge=0.01, le=1, neutral=1.0
    )
    window: int = setting(0, "Learn from only so many latest rewards; 0 means all", ge=0, neutral=0)


class LinearAlgorithm(Algorithm):
    records = ("parameters",)
    regression: ClassVar[type[Ridge | DiagonalRidge]] = Ridge

    def model(self, settings: LinearSettings, shape: Shape) -> Model:
        regression = self.regression(shape, settings.ridge, settings.intercept)
        forgets = settings.window or settings.discount < 1
        return Forgetting(regression, settings.discount, settings.window) if forgets else regression

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        return self.regression.bytes_needed(shape) + min(rounds, settings.window) * (4 * shape.features + 16)
