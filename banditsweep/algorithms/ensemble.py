from typing import Any

from banditsweep.algorithms.algorithm import NeuralAlgorithm
from banditsweep.algorithms.models.ensemble import Members
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.thompson import Thompson
from banditsweep.datasets.problem import Shape
from banditsweep.settings import log_range, setting


class Ensemble(NeuralAlgorithm):
    """Ensemble sampling: one of several networks, drawn each round, plays its argmax.

    Every network learns from every round, from a start of its own and with reward noise of its own,
    which is drawn once.

    Source: Lu and Van Roy (2017). `record` follows the first network.
    """

    class Settings(ModelSettings):
        members: int = setting(5, "Networks", ge=1, le=1000)
        sigma: float = setting(
            0.1,
            "Standard deviation of each network's reward noise",
            ge=0,
            search=log_range(0.01, 1.0, 21),
        )

    def compose(self, settings: Settings, game: Game) -> Policy:
        names = ["model", *(f"member {index}" for index in range(1, settings.members))]
        return Thompson(Members([Neural(settings, game, name) for name in names], game, settings.sigma), game)

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        return settings.members * Neural.bytes_needed(settings, shape, rounds)
