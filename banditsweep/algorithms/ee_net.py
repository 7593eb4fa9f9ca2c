from collections.abc import Mapping
from typing import Any

from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.neural import NeuralPolicy
from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.parts.learner import Learner
from banditsweep.algorithms.parts.variance import GradientSketch
from banditsweep.algorithms.policy import Trials
from banditsweep.datasets.problem import Shape
from banditsweep.settings import log_range, setting


class EENet(NeuralPolicy):
    """Two networks: f₁ learns the reward, f₂ learns r − f₁ from f₁'s gradient. Plays argmax f₁ + f₂.

    f₂'s input is f₁'s gradient at decision time, scaled to length 1 and reduced to `projection` numbers.
    f₂ has the shared model's settings, with the squared loss.

    Source: Ban, Yan, Banerjee and He (2022), with their linear decision rule. The reduction is a fixed
    random projection, so that an input means the same in every round.
    """

    class Settings(ModelSettings):
        projection: int = setting(10, "Size of f₂'s input", ge=1, le=4096, search=[3, 10, 30])
        weight: float = setting(
            1.0, "Weight of f₂ in the sum", ge=0, varies=True, search=log_range(0.03, 2.0, 7)
        )

        @classmethod
        def search_under(cls, known: Mapping[str, Any]) -> dict[str, Any]:
            idle = "projection" if known.get("weight") == 0 else ""
            return {name: space for name, space in super().search_under(known).items() if name != idle}

    uses_pulls = False

    def __init__(self, trials: Trials) -> None:
        super().__init__(trials)
        self.sketch = GradientSketch(self.model, self.settings.projection)
        shape = Shape(self.arms, self.settings.projection, "per_arm")
        settings = [each.model_copy(update={"loss": "squared"}) for each in trials.settings]
        self.explorer = Learner(shape, settings, trials.seeds, self.draws, trials.rounds, "explorer")
        self.models.append(self.explorer)

    def scores(self, predicted: Array) -> Array:
        self._expected = self.model.loss.reward(predicted)
        return self._expected + self.settings.weight * self.explorer.predict(self.sketch.compute())

    def learn(self, arm: Array, reward: Array) -> None:
        self.explorer.store(arm, reward - self.of_arm(self._expected, arm))
        self.explorer.fit()
        super().learn(arm, reward)

    @classmethod
    def networks(cls, settings: Any) -> int:
        return 2
