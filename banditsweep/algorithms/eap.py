from typing import Literal

from banditsweep.algorithms.algorithm import NeuralAlgorithm
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.noise import ParameterNoise
from banditsweep.algorithms.rules.schedule import ALPHA, BETA, ZETA, NoiseSettings, Schedule, noise_level
from banditsweep.errors import InputError
from banditsweep.settings import log_range, setting


class EAP(NeuralAlgorithm):
    """Adaptive noise on the parameters: greedy, with N(0, σ²) added to the weights after each fit.

    σ is the played arm's, by the same rule as in `ead`. The noise stays, and training goes on from there.

    Source: Algorithm 2 of the adaptive-noise paper. Its box perturbs before the fit and its section 4.2
    after; we follow the section. `variance = "summed"` is what the authors' code does.
    """

    class Settings(NoiseSettings, ModelSettings):
        alpha: float = noise_level(0.0005, ALPHA, [0.00001])
        beta: float = noise_level(0.05, BETA, [0.2])
        zeta: float = noise_level(0.005, ZETA, log_range(0.0001, 0.1, 21))
        layers: Literal["hidden", "all"] = setting(
            "hidden", "Perturb the hidden layers' weights, or every parameter"
        )
        variance: Literal["pulled", "summed"] = setting(
            "pulled", "The played arm's σ², or the sum of σ² over every arm pulled so far"
        )

    records = (*NeuralAlgorithm.records, "sigma")

    def compose(self, settings: Settings, game: Game) -> Policy:
        everything, is_summed = settings.layers == "all", settings.variance == "summed"
        model = Neural(settings, game)
        if settings.own_network and not everything and not model.network.hidden_weights():
            raise InputError(
                'it learns no weights before its last layer, so none would get noise. Set layers = "all".'
            )
        return ParameterNoise(model, game, Schedule.of(settings, game), everything, is_summed)
