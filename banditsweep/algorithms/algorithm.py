"""An algorithm as a sweep sees it: its settings, what it can run on, and how to make a policy of it."""

import inspect
from collections.abc import Hashable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from banditsweep import settings as declared
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.datasets.problem import Shape
from banditsweep.datasets.rewards import RewardScale
from banditsweep.errors import InputError
from banditsweep.plugins import Plugin


class Algorithm:
    """A named algorithm is a subclass whose docstring is its entry in `list` and the docs."""

    Settings: ClassVar[type[declared.Settings]] = declared.Settings
    # Raise it, here or in a subclass, when the same settings would choose other arms.
    revision: ClassVar[int] = 2
    records: ClassVar[tuple[str, ...]] = ()  # what `record` may ask for
    imports: ClassVar[tuple[str, ...]] = ()  # slow libraries that only a worker should load
    contextual: ClassVar[bool] = True
    has_network: ClassVar[bool] = False  # else it stays on the CPU under any device
    plugin: Plugin | None = None

    def __init__(self, use: str) -> None:
        self.use = use

    def compose(self, settings: Any, game: Game) -> Policy:
        """Its rule on its model."""
        raise NotImplementedError

    def build(self, settings: Any, shape: Shape, seed: int, device: str = "cpu") -> Policy:
        return self.compose(settings, Game(shape, seed))

    @property
    def settings(self) -> type[declared.Settings]:
        return self.Settings

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.__doc__ or "")

    @property
    def revisions(self) -> str:
        """Its own and those of the classes that it builds on, so that raising any of them counts."""
        return ".".join(
            str(vars(kind)["revision"]) for kind in type(self).__mro__ if "revision" in vars(kind)
        )

    @cached_property
    def fingerprint(self) -> str:
        """Its name, or the hash of a plug-in's syntax trees, with its revisions."""
        return f"{self.plugin.fingerprint if self.plugin else self.use}@{self.revisions}"

    def as_learned(self, rewards: np.ndarray, scale: RewardScale | None, settings: Any) -> np.ndarray:
        """The problem's rewards, in the units that its policy learns from."""
        return scale.centred(rewards).astype(np.float32) if scale else rewards

    def check(self, settings: Any, shape: Shape) -> None:
        """Raise `InputError` if it cannot run on this shape. Builds a plug-in once, so it may be slow."""

    def diagnostics(self, settings: Any, shape: Shape) -> set[str]:
        """The names that `record` may ask of it."""
        return set(self.records)

    def check_key(self, settings: Any) -> Hashable:
        """Settings with equal keys get the same answers from `check` and `diagnostics`."""
        return repr([bool(value) if type(value) is float else value for value in vars(settings).values()])

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        """Roughly what its policy holds at the end."""
        return 16 * (shape.items + shape.arms)


class NeuralAlgorithm(Algorithm):
    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    records: ClassVar[tuple[str, ...]] = ("parameters", "loss")
    has_network = True

    def build(self, settings: Any, shape: Shape, seed: int, device: str = "cpu") -> Policy:
        return self.compose(settings, Game(shape, seed, device, settings.forced_rounds(shape)))

    def as_learned(self, rewards: np.ndarray, scale: RewardScale | None, settings: Any) -> np.ndarray:
        if settings.reward_scale:  # which is stated in the user's units
            return rewards / settings.reward_scale
        if scale and settings.loss == "logistic":
            return scale.bounded(rewards)
        return super().as_learned(rewards, scale, settings)

    def check(self, settings: Any, shape: Shape) -> None:
        if settings.loss == "softmax" and not shape.one_pays:
            raise InputError(
                'loss = "softmax" needs exactly one arm to pay in each round. Use loss = "squared" here.'
            )
        if settings.loss == "logistic" and not (shape.unit_rewards or settings.reward_scale):
            raise InputError(
                'loss = "logistic" needs rewards between 0 and 1. Use loss = "squared" here, or set '
                "reward_scale to the largest reward."
            )

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        return Neural.bytes_needed(settings, shape, rounds) + 8 * shape.items
