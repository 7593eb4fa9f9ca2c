from banditsweep.algorithms.linear import LinearAlgorithm, LinearSettings
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.ucb import Ucb
from banditsweep.settings import log_range, setting


class LinUCB(LinearAlgorithm):
    """Ridge regression with an upper confidence bound: plays argmax θᵀx + α √(xᵀA⁻¹x).

    Source: Li, Chu, Langford and Schapire (2010). The benchmark adds its `eps` to A at every update,
    which we do not copy.
    """

    class Settings(LinearSettings):
        alpha: float = setting(1.0, "Width of the bound", ge=0, search=log_range(0.03, 3.0, 7))

    def compose(self, settings: Settings, game: Game) -> Policy:
        return Ucb(self.model(settings, game.shape), game, settings.alpha)
