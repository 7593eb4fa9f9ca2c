from banditsweep.algorithms.neural_ucb import NeuralUCB
from banditsweep.algorithms.parts.backend import Array


class NeuralTS(NeuralUCB):
    """Draws each arm's score from N(f, ν²s²), with the s of `neural_ucb`.

    Source: Zhang, Zhou, Li and Gu (2021). Their code's constants convert as for `neural_ucb`.
    """

    def scores(self, predicted: Array) -> Array:
        return predicted + self.settings.nu * self.xp.sqrt(self.variance) * self.normal("scores", self.arms)
