from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.neural import NeuralPolicy
from banditsweep.algorithms.parts.backend import Array
from banditsweep.settings import log_range, setting


class NPR(NeuralPolicy):
    """Perturbed rewards: greedy, and each fit trains on every stored reward plus fresh N(0, σ²).

    A sample keeps its noise through one fit. Noise is drawn only for the samples that the fit uses.

    Source: Jia, Zhang, Zhou, Gu and Wang (2022).
    """

    class Settings(ModelSettings):
        sigma: float = setting(
            0.1, "Standard deviation of the noise", ge=0, varies=True, search=log_range(0.01, 1.0, 21)
        )

    uses_pulls = False

    def stored_columns(self) -> dict[str, int]:
        return {"sigma": 1, "noise": 1}

    def learn(self, arm: Array, reward: Array) -> None:
        self.model.store(arm, reward, sigma=self.settings.sigma)
        self.model.fit()
