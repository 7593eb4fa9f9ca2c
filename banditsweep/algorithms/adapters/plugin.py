"""The user's own algorithm: a plain class, or a subclass of `NeuralPolicy`."""

import inspect
import re
from collections.abc import Callable, Hashable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from banditsweep.algorithms.adapters.neural_policy import HookedRule, NeuralPolicy
from banditsweep.algorithms.adapters.plain_class import GIVEN, PlainPolicy
from banditsweep.algorithms.algorithm import Algorithm, NeuralAlgorithm
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.policy import Game, Policy, Round
from banditsweep.datasets.problem import Shape
from banditsweep.datasets.rewards import RewardScale
from banditsweep.errors import InputError
from banditsweep.plugins import Plugin, Reads, explain, settings_of
from banditsweep.plugins.isolation import isolated, seed_global_generators
from banditsweep.seeding import generator
from banditsweep.settings import Settings

Found = TypeVar("Found")


def find(use: str, base: Path) -> Algorithm:
    plugin = Plugin.find(use, base)
    kind = plugin.load()
    name = getattr(kind, "__name__", repr(kind))
    if not inspect.isclass(kind):
        raise InputError(f"{name} is not a class. An algorithm is a class with select() and update().")
    if issubclass(kind, Algorithm | Policy):
        raise InputError(
            f"{name} extends a built-in algorithm, which has no hooks. Subclass banditsweep.NeuralPolicy."
        )
    if issubclass(kind, NeuralPolicy):
        if not issubclass(
            kind.Settings, next(each for each in kind.__mro__[1:] if issubclass(each, NeuralPolicy)).Settings
        ):
            raise InputError(
                f"{name}.Settings must extend its parent's: write class Settings(NeuralPolicy.Settings)."
            )
        return OwnRule(use, plugin)
    for method in ("select", "update"):
        if not callable(getattr(kind, method, None)):
            raise InputError(
                f"{name} has no {method}(). It needs select(contexts) and update(context, arm, reward)."
            )
    return OwnClass(use, plugin)


class _Own(Algorithm):
    """It pickles with the plug-in's source, so a worker needs no file."""

    plugin: Plugin

    def __init__(self, use: str, plugin: Plugin) -> None:
        self.use, self.plugin = use, plugin

    def __getstate__(self) -> dict[str, Any]:
        return {"use": self.use, "plugin": self.plugin}

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.plugin.load().__doc__ or "")

    @cached_property
    def imports(self) -> tuple[str, ...]:  # type: ignore[override]
        """torch must be there to be seeded, even if only a method imports it."""
        statement = re.compile(r"^\s*(import|from)\s.*\btorch\b", re.MULTILINE)
        return ("torch",) * any(statement.search(each.source or "") for each in self.plugin.modules.values())

    def fresh_class(self, seed: int) -> Any:
        """From a new copy of its code, so that no earlier trial in this process can have left a trace."""
        seed_global_generators(seed)
        kind = self.plugin.load_afresh("a")
        seed_global_generators(seed)  # again, since many scripts seed them on import
        return kind

    def check(self, settings: Any, shape: Shape) -> None:
        super().check(settings, shape)
        self._probe(settings, shape, lambda _: None, "cannot be built")

    def diagnostics(self, settings: Any, shape: Shape) -> set[str]:
        """Its names are known only by asking it, after one made-up round."""
        if getattr(self.plugin.load(), "diagnostics", NeuralPolicy.diagnostics) is NeuralPolicy.diagnostics:
            return set(self.records)
        contexts = generator(0, "made-up round").random((shape.contexts, shape.features), dtype=np.float32)

        def ask(policy: Policy) -> set[str]:
            policy.make_room(1)
            round = Round(1, contexts, np.zeros(shape.arms, int))
            policy.update(round, max(policy.select(round), 0), 1.0)
            return {*self.records, *policy.diagnostics()}

        return self._probe(settings, shape, ask, "failed in a round played to list its diagnostics")

    def _probe(self, settings: Any, shape: Shape, ask: Callable[[Policy], Found], failure: str) -> Found:
        """Watched like a trial, since a library may keep what it reads now for the trials to come."""
        try:
            with Reads(self.plugin).watching(), isolated(self.imports):
                return ask(self.build(settings, shape, 0))
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.use} {failure}: {explain(error)}") from error


class OwnRule(_Own, NeuralAlgorithm):
    @property
    def settings(self) -> type[Settings]:
        return self.plugin.load().Settings

    def compose(self, settings: Any, game: Game) -> Policy:
        # Settings of its own too, since a hook may edit a list among them.
        return HookedRule(self.fresh_class(game.seed)(settings.model_copy(deep=True), game))

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        return Neural.bytes_needed(settings, shape, rounds, copies=3)


class OwnClass(_Own):
    revisions = "1"  # its arms owe nothing to the built-in rules and models

    @cached_property
    def settings(self) -> type[Settings]:
        return settings_of(self.plugin.load(), GIVEN)

    def compose(self, settings: Any, game: Game) -> Policy:
        return PlainPolicy(self.fresh_class(game.seed), settings, game)

    def as_learned(self, rewards: np.ndarray, scale: RewardScale | None, settings: Any) -> np.ndarray:
        return rewards

    def check_key(self, settings: Any) -> Hashable:
        return repr(settings)

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        """Its rows alone: the rest is unknown."""
        return 8 * shape.arms * shape.features * (shape.arms if shape.encoding == "disjoint" else 1)
