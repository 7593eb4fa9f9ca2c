"""Several models that disagree, as a posterior to draw from."""

from typing import Any

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.policy import Game, Round


class Members(Model):
    """Each learns from every reward, plus N(0, σ²) of its own. A draw is one member's prediction."""

    members: list[Model]
    sigma: float
    noise: Draws
    kept = ("noise",)

    def __init__(self, members: list[Model], game: Game, sigma: float) -> None:
        self.members = self.inner = members
        self.sigma, self.noise = sigma, game.draws("reward noise")

    @compiled
    def draw(self, round: Round, scale: float, draws: Draws, drawn: Doubles) -> None:
        self.members[draws.below(len(self.members))].predict(round, drawn)

    @compiled
    def observe(self, round: Round, arm: int, reward: float) -> bool:
        has_fit = False
        for member in self.members:
            has_fit |= member.observe(round, arm, reward + self.sigma * self.noise.normal())
        return has_fit

    def expected(self, round: Round, mean: np.ndarray) -> np.ndarray:
        return np.mean([member.expected(round, mean.copy()) for member in self.members], axis=0)

    def kept_values(self) -> dict[str, Any]:
        return super().kept_values() | {f"members.{index}": each for index, each in enumerate(self.members)}
