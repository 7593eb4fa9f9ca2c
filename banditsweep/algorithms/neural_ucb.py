from collections.abc import Mapping
from typing import Any

from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.neural import NeuralPolicy
from banditsweep.algorithms.parts.backend import Array
from banditsweep.settings import log_range, setting


class NeuralUCB(NeuralPolicy):
    """Plays argmax f + νs, where s² = ridge · gᵀZ⁻¹g / m and g is the gradient of f in the parameters.

    Z starts at ridge · I and gains g gᵀ / m of each played arm; as in both publications, only its
    diagonal is kept.

    Source: Zhou, Li and Gu (2020). Their code has no 1 / m and multiplies s² by ν, so its (λ, ν) is
    `ridge` = λ / m and `nu` = √(mν) here.
    """

    class Settings(ModelSettings):
        nu: float = setting(1.0, "Weight of s", ge=0, varies=True, search=log_range(0.01, 10.0, 7))
        ridge: float = setting(
            0.01, "Where the diagonal of Z starts", gt=0, varies=True, search=[0.001, 0.01, 0.1]
        )

        @classmethod
        def search_under(cls, known: Mapping[str, Any]) -> dict[str, Any]:
            idle = "ridge" if known.get("nu") == 0 else ""
            return {name: space for name, space in super().search_under(known).items() if name != idle}

    records = (*NeuralPolicy.records, "deviation")
    uses_variance = True
    uses_pulls = False

    def scores(self, predicted: Array) -> Array:
        return predicted + self.settings.nu * self.xp.sqrt(self.variance)

    def diagnostics(self) -> dict[str, Array]:
        return {**super().diagnostics(), "deviation": self.xp.sqrt(self.variance).mean(axis=1, keepdims=True)}
