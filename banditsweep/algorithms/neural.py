"""The base of every neural algorithm: one network, one trainer, and hooks for the exploration rule."""

from typing import Any, ClassVar

import numpy as np

from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.parts.learner import Learner
from banditsweep.algorithms.parts.network import Layout
from banditsweep.algorithms.parts.pulls import Pulls
from banditsweep.algorithms.parts.variance import GradientVariance
from banditsweep.algorithms.policy import Load, Policy, Trials
from banditsweep.datasets.problem import Shape
from banditsweep.datasets.rewards import RewardScale


class NeuralPolicy(Policy):
    """Plays the arm with the highest score. Override `scores`, `target` or `after_fit` to explore.

    Attributes, beside those of `Policy`:
        pulls: [trials, arms], how often each of this round's arms has been pulled.
        played_pulls: [trials, 1], in `target` and `after_fit`: the played arm's count, this pull included.
        variance: [trials, arms], NeuralUCB's s². Set `uses_variance = True` to have it computed; a
            setting named `ridge` is its prior, which is otherwise 1.
        model: The networks. `model.network.layers` are views of their parameters, to read or change.
    """

    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    records: ClassVar[tuple[str, ...]] = ("parameters", "loss")
    imports: ClassVar[tuple[str, ...]] = ("torch",)
    uses_variance: ClassVar[bool] = False
    uses_pulls: ClassVar[bool] = True

    def __init__(self, trials: Trials) -> None:
        super().__init__(trials)
        self._trials = trials
        self.model = self.new_model("model", extra=self.stored_columns())
        self.models = [self.model]
        self.counter = Pulls(self)
        self._forced_rounds = trials.settings[0].forced_rounds(self.shape)
        if self.uses_variance:
            ridge = self.xp.zeros(self.trials, 1) + getattr(self.settings, "ridge", 1.0)
            self._variance = GradientVariance(self.model, ridge)

    def scores(self, predicted: Array) -> Array:
        """From the network's outputs, [trials, arms], the scores whose highest is played."""
        return predicted

    def target(self, arm: Array, reward: Array) -> Array:
        """The reward to store and train on: [trials, 1]."""
        return reward

    def after_fit(self, arm: Array) -> None:
        """Called after each fit, with the arm just played."""

    @property
    def pulls(self) -> Array:
        return self.counter.of_round(self.counter.counts)

    def stored_columns(self) -> dict[str, int]:
        """What `learn` stores beside the context and the target, with the widths."""
        return {}

    def new_model(self, name: str, extra: dict[str, int] | None = None) -> Learner:
        trials = self._trials
        return Learner(self.shape, trials.settings, trials.seeds, self.draws, trials.rounds, name, extra)

    def as_learned(self, rewards: np.ndarray, scale: RewardScale | None) -> np.ndarray:
        if self.settings.reward_scale:  # which is stated in the user's units
            scale = None
        elif scale and self.settings.loss == "logistic":
            rewards, scale = scale.bounded(rewards), None
        return super().as_learned(rewards, scale)

    def select(self, contexts: Array, items: Array | None) -> Array:
        self.contexts, self.counter.items = contexts, items
        predicted = self.model.predict(contexts)
        if self.uses_variance:
            self.variance = self._variance.compute()
        self.last_scores = scores = self.scores(predicted)
        if scores.shape != predicted.shape:
            raise ValueError(f"scores() must return [trials, arms], {predicted.shape}, got {scores.shape}")
        arm = self.best(scores)
        if self.round <= self._forced_rounds:
            arm[...] = (self.round - 1) % self.arms
        return arm

    def update(self, arm: Array, reward: Array) -> None:
        if self.uses_pulls:
            self.played_pulls = self.counter.add(arm)
        if self.uses_variance:
            self._variance.add(arm, self.of_arm)
        self.learn(arm, reward / scale if (scale := self.settings.reward_scale) else reward)

    def learn(self, arm: Array, reward: Array) -> None:
        self.model.store(arm, self.target(arm, reward))
        if self.model.fit():
            self.after_fit(arm)

    def state(self) -> list[Array]:
        # A rule may score an arm as infinite on purpose, but never as NaN.
        return [self.last_scores.clip(-1, 1), *(array for model in self.models for array in model.state())]

    def diagnostics(self) -> dict[str, Array]:
        return {"loss": self.model.last_loss()}

    def parameters(self) -> Array:
        return self.model.actor.parameters[:, : self.model.layout.parameters]

    @property
    def gradient_steps(self) -> Array:
        return sum(model.optimizer.steps for model in self.models)

    @classmethod
    def refusal(cls, settings: Any, shape: Shape) -> str | None:
        if settings.loss == "softmax" and not shape.one_pays:
            return 'loss = "softmax" needs exactly one arm to pay in each round. Use loss = "squared" here.'
        if settings.loss == "logistic" and not (shape.unit_rewards or settings.reward_scale):
            return (
                'loss = "logistic" needs rewards between 0 and 1. Use loss = "squared" here, or set '
                "reward_scale to the largest reward."
            )
        return None

    @classmethod
    def networks(cls, settings: Any) -> int:
        return 1

    @classmethod
    def trains_on_whole_rounds(cls, settings: Any) -> bool:
        return settings.loss == "softmax"

    @classmethod
    def load(cls, settings: Any, shape: Shape, rounds: int) -> Load:
        layout = Layout(settings, shape)
        stored, early = settings.samples_after(rounds), min(rounds, settings.early_rounds)

        def fit_steps(round: int) -> int:
            return (
                settings.pass_steps(settings.samples_after(round))
                if settings.steps == "pass"
                else settings.steps
            )

        early_steps = early / settings.early_train_every * fit_steps(early // 2)
        steps = (
            early_steps + (rounds - early) / settings.train_every * fit_steps((early + rounds) // 2)
        ) / rounds

        arms = 1 if shape.encoding == "shared" else shape.arms
        whole = cls.trains_on_whole_rounds(settings)
        rows = settings.batch_size * (arms if whole else 1)
        products = (
            layout.parameters - (layout.blocks - 1) * layout.features * layout.sizes[0][1]
        )  # for one row
        units = sum(outputs for _, outputs in layout.sizes)
        acting = (arms * (products / 15_000 + units / 1500) + layout.row / 8000) * (1 + 3 * cls.uses_variance)
        step = rows * (products / (6000 if layout.blocks > 1 else 12_000) + units / 1500) + layout.row / 1200

        sample = layout.inputs * (arms if whole and shape.encoding == "per_arm" else 1) + 6
        buffers = 8 * (rows + 3 * arms) * units + 24 * settings.batch_size * sample
        hot = buffers + 4 * layout.row * (4 + 2 * cls.uses_variance + 2 * bool(settings.regularization))
        held = hot + 24 * layout.row + 4 * stored * sample + 48 * fit_steps(rounds) * settings.batch_size
        count = cls.networks(settings)
        return Load(
            count * (35 + 50 * steps),
            count * (1 + acting + steps * step),
            count * held + 4 * shape.items,
            count * hot,
        )
