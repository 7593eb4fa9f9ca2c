"""Runs a user's plain class, with `select` and `update` on numpy arrays, as a stack of one."""

import operator
from typing import Any, ClassVar

import numpy as np

from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.policy import Load, Policy, Trials
from banditsweep.datasets.problem import Shape
from banditsweep.datasets.rewards import RewardScale
from banditsweep.seeding import generator

GIVEN = ("arms", "features", "rng")


class PlainPolicy(Policy):
    """It runs alone because it may use the global random generators, which are seeded for it."""

    wrapped: ClassVar[type]

    def __init__(self, trials: Trials, wrapped: type | None = None) -> None:
        super().__init__(trials)
        [seed], [settings], shape = trials.seeds, trials.settings, trials.shape
        self._disjoint = shape.encoding == "disjoint"
        self._features = shape.features * (shape.arms if self._disjoint else 1)
        self._diagonal = np.arange(shape.arms)
        self._answers = list(self.xp.arange(shape.arms)[:, None])
        self.policy = (wrapped or self.wrapped)(
            arms=shape.arms, features=self._features, rng=generator(seed, "plug-in"), **settings.model_dump()
        )

    def as_learned(self, rewards: np.ndarray, scale: RewardScale | None) -> np.ndarray:
        return rewards

    def select(self, contexts: Array, items: Array | None) -> Array:
        self._contexts = given = self.xp.host(contexts)[0]
        rows = np.zeros((self.arms, self._features), np.float32)  # its own copy, to keep or to edit
        if self._disjoint:
            rows.reshape(self.arms, self.arms, -1)[self._diagonal, self._diagonal] = given
        else:
            rows[...] = given
        choice = self.policy.select(rows)
        try:
            self._arm = operator.index(choice)
        except TypeError:
            self._arm = -1
        if not 0 <= self._arm < self.arms:
            code = self.policy.select.__code__
            raise ValueError(
                f"select() returned {choice!r} in round {self.round}; it must return an integer from 0 to "
                f"{self.arms - 1} ({code.co_filename}, line {code.co_firstlineno})"
            )
        return self._answers[self._arm]

    def update(self, arm: Array, reward: Array) -> None:
        given = self._contexts
        if self._disjoint:
            context = np.zeros(self._features, np.float32)
            context[self._arm * given.size : (self._arm + 1) * given.size] = given[0]
        else:
            context = given[self._arm if len(given) > 1 else 0].copy()
        self.policy.update(context, self._arm, reward.item())

    def diagnostics(self) -> dict[str, Array]:
        named = self.policy.diagnostics() if hasattr(self.policy, "diagnostics") else {}
        return {name: self.xp.put(np.array([[float(value)]])) for name, value in named.items()}

    @property
    def gradient_steps(self) -> Array:
        return np.array([None])

    @classmethod
    def runs_alone(cls, settings: Any) -> bool:
        return True

    @classmethod
    def load(cls, settings: Any, shape: Shape, rounds: int) -> Load:
        numbers = shape.arms * shape.features * (shape.arms if shape.encoding == "disjoint" else 1)
        return Load(10, 100 + numbers / 1000, 8 * numbers, 8 * numbers)  # its own work is a guess
