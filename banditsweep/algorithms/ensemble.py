from typing import Any

from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.neural import NeuralPolicy
from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.policy import Trials
from banditsweep.settings import log_range, setting


class Ensemble(NeuralPolicy):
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
            varies=True,
            search=log_range(0.01, 1.0, 21),
        )

    uses_pulls = False

    def __init__(self, trials: Trials) -> None:
        super().__init__(trials)
        self.models += [self.new_model(f"member {index}") for index in range(1, self.settings.members)]

    def scores(self, predicted: Array) -> Array:
        acting = self.xp.cast(self.uniform("member", 1) * len(self.models), "int64")
        for index, model in enumerate(self.models[1:], 1):
            predicted = self.xp.where(acting == index, model.predict(self.contexts), predicted)
        return predicted

    def learn(self, arm: Array, reward: Array) -> None:
        targets = reward + self.settings.sigma * self.normal("reward noise", len(self.models))
        for index, model in enumerate(self.models):
            model.store(arm, targets[:, index : index + 1])
            model.fit()

    @classmethod
    def networks(cls, settings: Any) -> int:
        return settings.members
