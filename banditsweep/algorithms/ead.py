from banditsweep.algorithms.algorithm import NeuralAlgorithm
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.noise import FreshRewardNoise, RewardNoise
from banditsweep.algorithms.rules.schedule import ALPHA, BETA, ZETA, NoiseSettings, Schedule, noise_level
from banditsweep.settings import log_range, setting


class EAD(NeuralAlgorithm):
    """Adaptive noise on the rewards: greedy on a network that learns from r + N(0, σ²).

    After a pull, σ = max(α, min(ζ / ln(t + 1), β)), where t counts that arm's pulls, this one included.

    Source: Algorithm 1 of the adaptive-noise paper. Its box could also mean fresh noise at every fit; we
    draw it once and store it with the reward, unless `redraw` is set.
    """

    class Settings(NoiseSettings, ModelSettings):
        alpha: float = noise_level(0.01, ALPHA, [0.0001])
        beta: float = noise_level(0.1, BETA, [2.0])
        zeta: float = noise_level(0.1, ZETA, log_range(0.003, 1.0, 21))
        redraw: bool = setting(False, "Draw each stored reward's noise afresh at every fit")

    records = (*NeuralAlgorithm.records, "sigma")

    def compose(self, settings: Settings, game: Game) -> Policy:
        rule = FreshRewardNoise if settings.redraw else RewardNoise
        return rule(Neural(settings, game), game, Schedule.of(settings, game))
