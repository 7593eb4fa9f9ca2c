from dataclasses import replace
from typing import Any

from banditsweep.algorithms.algorithm import NeuralAlgorithm
from banditsweep.algorithms.models.last_layer import CHUNK, LastLayer
from banditsweep.algorithms.models.network.architecture import Architecture
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.ridge import Ridge
from banditsweep.algorithms.models.settings import ModelSettings, Steps
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.thompson import Thompson
from banditsweep.datasets.problem import Shape
from banditsweep.errors import InputError
from banditsweep.settings import log_range, setting


class NeuralLinear(NeuralAlgorithm):
    """Thompson sampling from a Bayesian linear regression on the network's last hidden layer, z.

    Λ = ZᵀZ + ridge · I and μ = Λ⁻¹Zᵀy. Each round draws σ² ~ InvGamma(a0 + n / 2, b0 + (yᵀy − μᵀΛμ) / 2),
    then β ~ N(μ, σ²Λ⁻¹), and plays argmax βᵀz. Arms that are classes have a regression each. After each
    fit z is recomputed for every stored sample, so its own defaults fit rarely and for longer.

    Source: Riquelme, Tucker and Snoek (2018), whose a0, b0 and ridge are 6, 6 and 0.25.
    """

    class Settings(ModelSettings):
        ridge: float = setting(0.25, "Prior precision", gt=0, search=[0.025, 0.25, 2.5])
        a0: float = setting(6.0, "Prior shape of σ²", ge=1)
        b0: float = setting(0.05, "Prior scale of σ²", gt=0, search=log_range(0.006, 6.0, 7))
        embedding: int | None = setting(
            None, "Adds a last hidden layer of this size to serve as z", ge=1, le=65_536
        )
        train_every: int = setting(100, "Rounds between fits", ge=1)
        steps: Steps = setting(50, ModelSettings.model_fields["steps"].description or "")

        def hidden_sizes(self) -> list[int]:
            return super().hidden_sizes() + ([self.embedding] if self.embedding else [])

    imports = ("scipy.linalg",)

    def compose(self, settings: Settings, game: Game) -> Policy:
        return Thompson(LastLayer(Neural(settings, game), settings.ridge, settings.a0, settings.b0), game)

    def check(self, settings: Any, game: Game) -> None:
        if (
            settings.embedding
            and settings.own_network
            and "embedding" not in settings.own_network.arguments.model_fields
        ):
            raise InputError(
                f"embedding cannot add a layer to {settings.network}. Remove it, or give the module an "
                "argument of that name, with no default."
            )
        super().check(settings, game)

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        size = Architecture(settings, shape).hidden[-1]
        refit = Architecture(settings, shape).bytes_needed(CHUNK, 1) + 64 * size * (size + CHUNK)
        return (
            super().bytes_needed(settings, shape, rounds)
            + Ridge.bytes_needed(replace(shape, features=size))
            + refit
        )
