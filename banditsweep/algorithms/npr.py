from banditsweep.algorithms.algorithm import NeuralAlgorithm
from banditsweep.algorithms.models.means import Pulls
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.noise import FreshRewardNoise
from banditsweep.algorithms.rules.schedule import Schedule
from banditsweep.settings import log_range, setting


class NPR(NeuralAlgorithm):
    """Perturbed rewards: greedy, and each fit trains on every stored reward plus fresh N(0, σ²).

    A sample keeps its noise through one fit. Noise is drawn only for the samples that the fit uses.

    Source: Jia, Zhang, Zhou, Gu and Wang (2022).
    """

    class Settings(ModelSettings):
        sigma: float = setting(0.1, "Standard deviation of the noise", ge=0, search=log_range(0.01, 1.0, 21))

    def compose(self, settings: Settings, game: Game) -> Policy:
        return FreshRewardNoise(
            Neural(settings, game), game, Schedule(Pulls(game.shape), settings.sigma, settings.sigma)
        )
