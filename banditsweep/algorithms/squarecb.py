from banditsweep.algorithms.algorithm import NeuralAlgorithm
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.inverse_gap import InverseGap
from banditsweep.settings import log_range, setting


class SquareCB(NeuralAlgorithm):
    """Inverse gap weighting: the worse an arm looks, the less often it is tried.

    With b = argmax f, arm a has probability 1 / (K + γ √t (f(b) − f(a))), and b has the rest.
    Under the logistic and softmax losses f is the predicted reward, not the logit.

    Source: Foster and Rakhlin (2020), with γ growing as √t so that no horizon is needed.
    """

    class Settings(ModelSettings):
        gamma: float = setting(30.0, "Higher is greedier", ge=0, search=log_range(1.0, 1000.0, 21))

    def compose(self, settings: Settings, game: Game) -> Policy:
        return InverseGap(Neural(settings, game), game, settings.gamma)
