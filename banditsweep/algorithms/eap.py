from typing import Literal

from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.neural import NeuralPolicy
from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.parts.noise import ALPHA, BETA, ZETA, NoiseSettings, noise_level, noise_scale
from banditsweep.algorithms.policy import Trials
from banditsweep.settings import log_range, setting


class EAP(NeuralPolicy):
    """Adaptive noise on the parameters: greedy, with N(0, σ²) added to the weights after each fit.

    σ is the played arm's, by the same rule as in `ead`. The noise stays, and training goes on from there.
    For a layer of 2¹⁸ weights or more, where drawing is most of the work, each draw is one of 65,536
    equally likely normal quantiles.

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

    records = (*NeuralPolicy.records, "sigma")

    def __init__(self, trials: Trials) -> None:
        super().__init__(trials)
        hidden = [layer.weight.reshape(self.trials, -1) for layer in self.model.network.layers[:-1]]
        whole = self.model.network.parameters[:, : self.model.layout.parameters]
        self._perturbed = hidden if self.settings.layers == "hidden" else [whole]
        self.sigma = self.xp.zeros(self.trials, 1)

    def after_fit(self, arm: Array) -> None:
        if self.settings.variance == "summed":
            counts = self.counter.counts
            variances = noise_scale(self, counts) ** 2 * (counts > 0)
            self.sigma = self.xp.sqrt(variances.sum(axis=1, keepdims=True))
        else:
            self.sigma = noise_scale(self, self.played_pulls)
        for index, weights in enumerate(self._perturbed):
            draw = self.normal if weights.shape[1] < 2**18 else self.draws.tabled_normal
            noise = draw(f"parameter noise {index}", weights.shape[1])
            noise *= self.sigma
            weights += noise

    def diagnostics(self) -> dict[str, Array]:
        return {**super().diagnostics(), "sigma": self.sigma}
