"""A network whose training is a chain of Langevin steps, so that its parameters are a posterior draw."""

import math

from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game


class Langevin(Neural):
    temperature: float
    draws: Draws
    kept = ("draws",)

    def __init__(self, settings: ModelSettings, game: Game, temperature: float) -> None:
        super().__init__(settings, game)
        self.temperature, self.draws = temperature, game.draws("parameter noise")

    @compiled
    def after_step(self, rate: float) -> None:
        # A step of `rate` on the mean loss is one of rate / n on the sum.
        self.network.perturb(math.sqrt(2 * self.temperature * rate / self.replay.stored), True, self.draws)
