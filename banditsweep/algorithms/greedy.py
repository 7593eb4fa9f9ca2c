from banditsweep.algorithms.algorithm import NeuralAlgorithm
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.greedy import Greedy


class NeuralGreedy(NeuralAlgorithm):
    """Plays argmax f and never explores on purpose.

    The control that the adaptive-noise paper lacks: what a rule gains over this is what its exploration
    is worth.
    """

    def compose(self, settings: ModelSettings, game: Game) -> Policy:
        return Greedy(Neural(settings, game), game)
