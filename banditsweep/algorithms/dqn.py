import math
from typing import Any

from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.neural import NeuralPolicy
from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.parts.learner import Minibatch
from banditsweep.algorithms.parts.network import Layout, Network
from banditsweep.algorithms.parts.passes import Pass
from banditsweep.algorithms.policy import Trials
from banditsweep.datasets.problem import Shape
from banditsweep.settings import log_range, setting


class DQN(NeuralPolicy):
    """Q-learning: trains f towards r + discount · max f⁻ over the next round's arms, and is ε-greedy.

    f⁻ is a copy of f, renewed every `target_every` rounds. ε falls as `epsilon` / √t. A round is stored
    once the next one's contexts are known, so the schedule of fits runs one round late.

    Source: Mnih et al. (2015), a baseline of the adaptive-noise paper, which does not say what the next
    state is.
    """

    class Settings(ModelSettings):
        discount: float = setting(
            0.1, "Weight of the next round's value", ge=0, lt=1, varies=True, search=[0.1, 0.5, 0.9]
        )
        epsilon: float = setting(
            1.0,
            "Probability of a uniform arm in round 1",
            ge=0,
            le=1,
            varies=True,
            search=log_range(0.01, 1.0, 7),
        )
        target_every: int = setting(100, "Rounds between renewals of the target network", ge=1)

    uses_pulls = False

    def __init__(self, trials: Trials) -> None:
        super().__init__(trials)
        self.frozen = Network(self.xp, self.model.layout, trials.seeds, "model")
        self._full_pass = Pass(self.frozen, self.settings.batch_size, every_arm=True)
        self._waiting: tuple[Array, Array, Array] | None = None
        self.model.retarget = self._bootstrap

    def stored_columns(self) -> dict[str, int]:
        rows = self.arms if self.shape.encoding == "per_arm" else 1
        return {"following": rows * Layout(self._trials.settings[0], self.shape).inputs}

    def scores(self, predicted: Array) -> Array:
        epsilon = self.settings.epsilon / math.sqrt(self.round)
        return predicted * (self.uniform("explore", 1) >= epsilon)  # all tie when exploring

    def learn(self, arm: Array, reward: Array) -> None:
        if self._waiting is not None:
            last_arm, last_reward, inputs = self._waiting
            following = self.model.acting.inputs.reshape(self.trials, -1)
            self.model.store(last_arm, last_reward, inputs=inputs, following=following)
            self.model.fit()
        self._waiting = arm, reward, self.model.sample(arm) + 0
        if self.round % self.settings.target_every == 0:
            self.frozen.parameters[...] = self.model.network.parameters

    def _bootstrap(self, batch: Minibatch) -> Array:
        full = batch.samples == self.settings.batch_size
        frozen = self._full_pass if full else Pass(self.frozen, batch.samples, every_arm=True)
        values = frozen.forward(batch.columns["following"].reshape(self.trials, -1, self.model.layout.inputs))
        best = self.xp.amax(values, axis=2, keepdims=True)
        return batch.columns["target"] + self.settings.discount[:, :, None] * best

    @classmethod
    def refusal(cls, settings: Any, shape: Shape) -> str | None:
        if settings.loss != "squared":
            return 'dqn learns values that exceed 1, so it needs loss = "squared". Set that in its own entry.'
        return None

    @classmethod
    def trains_on_whole_rounds(cls, settings: Any) -> bool:
        return True
