from collections.abc import Mapping
from typing import Any

from banditsweep.algorithms.algorithm import NeuralAlgorithm
from banditsweep.algorithms.models.gradient_variance import with_variance
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.ucb import Ucb
from banditsweep.datasets.problem import Shape
from banditsweep.settings import log_range, setting


class NeuralUCB(NeuralAlgorithm):
    """Plays argmax f + νs, where s² = ridge · gᵀZ⁻¹g / m and g is the gradient of f in the parameters.

    Z starts at ridge · I and gains g gᵀ / m of each played arm; as in both publications, only its
    diagonal is kept.

    Source: Zhou, Li and Gu (2020). Their code has no 1 / m and multiplies s² by ν, so its (λ, ν) is
    `ridge` = λ / m and `nu` = √(mν) here.
    """

    class Settings(ModelSettings):
        nu: float = setting(1.0, "Weight of s", ge=0, search=log_range(0.01, 10.0, 7))
        ridge: float = setting(0.01, "Where the diagonal of Z starts", gt=0, search=[0.001, 0.01, 0.1])

        @classmethod
        def search_under(cls, known: Mapping[str, Any]) -> dict[str, Any]:
            idle = "ridge" if known.get("nu") == 0 else ""
            return {name: space for name, space in super().search_under(known).items() if name != idle}

    records = (*NeuralAlgorithm.records, "deviation")

    def compose(self, settings: Settings, game: Game) -> Policy:
        return Ucb(with_variance(Neural(settings, game), settings.ridge), game, settings.nu)

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        return Neural.bytes_needed(settings, shape, rounds, copies=3)
