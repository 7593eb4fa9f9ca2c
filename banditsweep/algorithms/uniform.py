from typing import Any

from banditsweep.algorithms.algorithm import Algorithm
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.greedy import Greedy


class Random(Algorithm):
    """Plays every arm with equal probability."""

    contextual = False

    def compose(self, settings: Any, game: Game) -> Policy:
        return Greedy(Model(), game)  # all arms tie
