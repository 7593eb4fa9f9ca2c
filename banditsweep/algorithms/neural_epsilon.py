from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.neural import NeuralPolicy
from banditsweep.algorithms.parts.backend import Array
from banditsweep.settings import log_range, setting


class NeuralEpsilon(NeuralPolicy):
    """ε-greedy: a uniform arm with probability ε, and otherwise argmax f.

    Source: a baseline of the adaptive-noise paper.
    """

    class Settings(ModelSettings):
        epsilon: float = setting(
            0.01, "Probability of a uniform arm", ge=0, le=1, varies=True, search=log_range(1e-3, 0.3, 21)
        )

    uses_pulls = False

    def scores(self, predicted: Array) -> Array:
        return predicted * (self.uniform("explore", 1) >= self.settings.epsilon)  # all tie when exploring
