from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.parts.noise import ALPHA, BETA, ZETA, NoiseSettings, noise_level, noise_scale
from banditsweep.algorithms.parts.pulls import Pulls
from banditsweep.algorithms.policy import Policy, Trials
from banditsweep.settings import log_range


class NoisyMean(Policy):
    """Ignores the context: plays argmax of each arm's sample mean plus N(0, σ²), with the σ of `ead`.

    An arm that was never pulled has mean 0 and, under the adaptive schedule, σ = β.

    Source: the test bed of Figure 4 in the adaptive-noise paper, which gives no constants.
    """

    class Settings(NoiseSettings):
        alpha: float = noise_level(0.01, ALPHA)
        beta: float = noise_level(1.0, BETA, [1.0, 3.0, 10.0])
        zeta: float = noise_level(1.0, ZETA, log_range(0.2, 5.0, 9))

    contextual = False

    def __init__(self, trials: Trials) -> None:
        super().__init__(trials)
        self.counter = Pulls(self)
        self.means = self.xp.zeros(*self.counter.counts.shape, dtype="float64")

    def select(self, contexts: Array, items: Array | None) -> Array:
        counter = self.counter
        counter.items = items
        sigma = noise_scale(self, counter.of_round(counter.counts))
        return self.best(counter.of_round(self.means) + sigma * self.normal("scores", self.arms))

    def update(self, arm: Array, reward: Array) -> None:
        means, cells = self.means.reshape(-1), self.counter.cells(arm)
        means[cells] += (reward[:, 0] - means[cells]) / self.counter.add(arm)[:, 0]
