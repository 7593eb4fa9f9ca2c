from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.algorithms.models.means import SampleMeans
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.noise import ScoreNoise
from banditsweep.algorithms.rules.schedule import ALPHA, BETA, ZETA, NoiseSettings, Schedule, noise_level
from banditsweep.settings import log_range


class NoisyMean(Algorithm):
    """Ignores the context: plays argmax of each arm's sample mean plus N(0, σ²), with the σ of `ead`.

    An arm that was never pulled has mean 0 and, under the adaptive schedule, σ = β.

    Source: the test bed of Figure 4 in the adaptive-noise paper, which gives no constants.
    """

    class Settings(NoiseSettings):
        alpha: float = noise_level(0.01, ALPHA)
        beta: float = noise_level(1.0, BETA, [1.0, 3.0, 10.0])
        zeta: float = noise_level(1.0, ZETA, log_range(0.2, 5.0, 9))

    contextual = False

    def compose(self, settings: Settings, game: Game) -> Policy:
        schedule = Schedule.of(settings, game)
        return ScoreNoise(SampleMeans(schedule.pulls), game, schedule)
