from collections.abc import Mapping
from typing import Any

from banditsweep.algorithms.algorithm import NeuralAlgorithm
from banditsweep.algorithms.models.corrected import corrected
from banditsweep.algorithms.models.network.architecture import Architecture
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.algorithms.rules.greedy import Greedy
from banditsweep.datasets.problem import Shape
from banditsweep.settings import log_range, setting


class EENet(NeuralAlgorithm):
    """Two networks: f₁ learns the reward, f₂ learns r − f₁ from f₁'s gradient. Plays argmax f₁ + f₂.

    f₂'s input is f₁'s gradient at decision time, scaled to length 1 and reduced to `projection` numbers.
    f₂ has the shared model's settings, with the squared loss. Beside a network of your own, it has one
    hidden layer of `width` units.

    Source: Ban, Yan, Banerjee and He (2022), with their linear decision rule. The reduction is a fixed
    random projection, so that an input means the same in every round.
    """

    class Settings(ModelSettings):
        projection: int = setting(10, "Size of f₂'s input", ge=1, le=4096, search=[3, 10, 30])
        weight: float = setting(1.0, "Weight of f₂ in the sum", ge=0, search=log_range(0.03, 2.0, 7))

        @classmethod
        def search_under(cls, known: Mapping[str, Any]) -> dict[str, Any]:
            idle = "projection" if known.get("weight") == 0 else ""
            return {name: space for name, space in super().search_under(known).items() if name != idle}

    def compose(self, settings: Settings, game: Game) -> Policy:
        return Greedy(corrected(Neural(settings, game), settings.projection, settings.weight), game)

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        explorer = Neural.bytes_needed(
            settings.with_built_in_network(), Shape(shape.arms, settings.projection, "per_arm"), rounds
        )
        sides = 4 * (settings.projection + 16) * sum(map(sum, Architecture(settings, shape).sizes))
        return super().bytes_needed(settings, shape, rounds) + explorer + sides
