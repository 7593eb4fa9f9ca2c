from banditsweep.algorithms.algorithm import NeuralAlgorithm
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.epsilon import Epsilon
from banditsweep.settings import log_range, setting


class NeuralEpsilon(NeuralAlgorithm):
    """ε-greedy: a uniform arm with probability ε, and otherwise argmax f.

    Source: a baseline of the adaptive-noise paper.
    """

    class Settings(ModelSettings):
        epsilon: float = setting(
            0.01, "Probability of a uniform arm", ge=0, le=1, search=log_range(1e-3, 0.3, 21)
        )

    def compose(self, settings: Settings, game: Game) -> Policy:
        return Epsilon(Neural(settings, game), game, settings.epsilon)
