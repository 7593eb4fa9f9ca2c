"""What the round loop asks of a stack of policies."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from banditsweep import settings as declared
from banditsweep.algorithms.parts.backend import Array, Backend
from banditsweep.algorithms.parts.draws import Draws
from banditsweep.datasets.problem import Shape
from banditsweep.datasets.rewards import RewardScale


@dataclass(frozen=True)
class Trials:
    """The trials that one policy object plays in lockstep."""

    shape: Shape
    settings: Sequence[Any]  # one `Settings` each; they differ only where a setting is marked `varies`
    seeds: Sequence[int]
    rounds: int  # only sizes buffers: no choice may depend on it
    xp: Backend


@dataclass(frozen=True)
class Load:
    """Roughly what a round costs, on average, and what a trial holds."""

    stack_micros: float
    trial_micros: float
    trial_bytes: float
    hot_bytes: float  # the part that every round touches, which should fit in the cache


class Policy:
    """Every array has a leading trial axis, and no row may affect another.

    Attributes:
        settings: Each setting by name. One marked `varies` is an array [trials, 1].
        round: The current round, from 1.
        xp: numpy, or torch on a GPU.
        normal, uniform: `normal("purpose", n)` is the next [trials, n] draws from the trials' own seeds.
    """

    Settings: ClassVar[type[declared.Settings]] = declared.Settings
    revision: ClassVar[int] = 1  # raise it when the same settings would choose other arms
    records: ClassVar[tuple[str, ...]] = ()  # what `record` may ask for
    imports: ClassVar[tuple[str, ...]] = ()  # slow libraries that only a worker should load
    contextual: ClassVar[bool] = True

    def __init__(self, trials: Trials) -> None:
        xp, first = trials.xp, trials.settings[0]
        self.xp, self.shape, self.trials, self.arms = xp, trials.shape, len(trials.seeds), trials.shape.arms
        self.settings = SimpleNamespace(**dict(first))
        for name in first.varying():
            column = np.array([[getattr(each, name)] for each in trials.settings], np.float32)
            setattr(self.settings, name, xp.put(column))
        self.round = 0
        self.draws = Draws(xp, trials.seeds)
        self.normal, self.uniform = self.draws.normal, self.draws.uniform
        self._tie_keys = self.draws.tie_keys(self.arms)
        self._first_arm = xp.arange(self.trials) * self.arms

    def select(self, contexts: Array, items: Array | None) -> Array:
        """An arm for each trial, as int64 [trials].

        `contexts` is [trials, arms, features], or [trials, 1, features] where the arms share one.
        `items` is [trials, arms] where arms have an identity apart from their place.
        """
        raise NotImplementedError

    def update(self, arm: Array, reward: Array) -> None:
        """Learn from the round just selected; `reward` is [trials, 1]."""

    def as_learned(self, rewards: np.ndarray, scale: RewardScale | None) -> np.ndarray:
        """A block of the problem's rewards, in the units that `update` takes."""
        return (scale.centred(rewards) if scale else rewards).astype(np.float32, copy=False)

    def best(self, scores: Array) -> Array:
        """Each trial's highest-scoring arm, with ties broken at random."""
        return self.xp.argmax(scores, next(self._tie_keys))

    def of_arm(self, values: Array, arm: Array) -> Array:
        """Each trial's entry for its arm: [trials, n] of [trials, arms, n]; [trials, 1] of [trials, arms]."""
        if values.ndim == 2:
            return values.take(self._first_arm + arm)[:, None]
        if values.shape[1] == 1:
            return values[:, 0]
        return self.xp.rows(values.reshape(-1, values.shape[2]), self._first_arm + arm)

    def state(self) -> list[Array]:
        """Arrays [trials, …] that are finite unless a trial has diverged."""
        return []

    def diagnostics(self) -> dict[str, Array]:
        """Named numbers for `record`, each [trials, 1]. It must not draw or change anything."""
        return {}

    def parameters(self) -> Array:
        """For `record`, where `records` has it: [trials, parameters]."""
        raise NotImplementedError

    @property
    def gradient_steps(self) -> Array:
        """[trials], each None if it is unknown."""
        return np.zeros(self.trials, int)

    @classmethod
    def refusal(cls, settings: Any, shape: Shape) -> str | None:
        """Why these settings cannot run on this shape, if they cannot."""
        return None

    @classmethod
    def runs_alone(cls, settings: Any) -> bool:
        return False

    @classmethod
    def load(cls, settings: Any, shape: Shape, rounds: int) -> Load:
        return Load(12, 0.2 + 0.01 * shape.arms, 8 * shape.items, 100 * shape.arms)
