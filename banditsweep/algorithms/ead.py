from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.neural import NeuralPolicy
from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.parts.noise import ALPHA, BETA, ZETA, NoiseSettings, noise_level, noise_scale
from banditsweep.settings import log_range, setting


class EAD(NeuralPolicy):
    """Adaptive noise on the rewards: greedy on a network that learns from r + N(0, σ²).

    After a pull, σ = max(α, min(ζ / ln(t + 1), β)), where t counts that arm's pulls, this one included.

    Source: Algorithm 1 of the adaptive-noise paper. Its box could also mean fresh noise at every fit; we
    draw it once and store it with the reward, unless `redraw` is set.
    """

    class Settings(NoiseSettings, ModelSettings):
        alpha: float = noise_level(0.01, ALPHA, [0.0001])
        beta: float = noise_level(0.1, BETA, [2.0])
        zeta: float = noise_level(0.1, ZETA, log_range(0.003, 1.0, 21))
        redraw: bool = setting(False, "Draw each stored reward's noise afresh at every fit")

    records = (*NeuralPolicy.records, "sigma")

    def stored_columns(self) -> dict[str, int]:
        return {"sigma": 1, "noise": 1} if self.settings.redraw else {}

    def learn(self, arm: Array, reward: Array) -> None:
        self.sigma = noise_scale(self, self.played_pulls)
        if self.settings.redraw:
            self.model.store(arm, reward, sigma=self.sigma)
        else:
            self.model.store(arm, reward + self.sigma * self.normal("reward noise", 1))
        self.model.fit()

    def diagnostics(self) -> dict[str, Array]:
        return {**super().diagnostics(), "sigma": self.sigma}
