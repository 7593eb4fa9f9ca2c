from banditsweep.algorithms.models.gradient_variance import with_variance
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.neural_ucb import NeuralUCB
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.thompson import Thompson


class NeuralTS(NeuralUCB):
    """Draws each arm's score from N(f, ν²s²), with the s of `neural_ucb`.

    Source: Zhang, Zhou, Li and Gu (2021). Their code's constants convert as for `neural_ucb`.
    """

    def compose(self, settings: NeuralUCB.Settings, game: Game) -> Policy:
        return Thompson(with_variance(Neural(settings, game), settings.ridge), game, settings.nu)
