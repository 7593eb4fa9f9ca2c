"""The user's own algorithm: a plain class, or a subclass of `NeuralPolicy`."""

import inspect
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from banditsweep.algorithms.adapters.neural_policy import HookedRule, NeuralPolicy, overrides
from banditsweep.algorithms.adapters.plain_class import GIVEN, PlainPolicy, check_select
from banditsweep.algorithms.algorithm import Algorithm, NeuralAlgorithm, play_made_up_rounds
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.policy import Game, Policy
from banditsweep.datasets.problem import Encoding, Shape
from banditsweep.datasets.rewards import RewardScale
from banditsweep.errors import InputError
from banditsweep.plugins import Plugin, arguments_of, settings_of
from banditsweep.plugins.isolation import seed_global_generators
from banditsweep.settings import Settings


def find(given: str | Plugin, base: Path) -> Algorithm:
    plugin = Plugin.find(given, base)
    use, kind = plugin.use, plugin.load()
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
        for hook in ("scores", "target", "extra_loss", "after_step", "after_fit"):
            wanted = arguments_of(getattr(NeuralPolicy, hook))
            try:
                inspect.Signature([*arguments_of(getattr(kind, hook)).values()]).bind(
                    *list(wanted)[
                        isinstance(inspect.getattr_static(kind, hook), staticmethod | classmethod) :
                    ]
                )
            except TypeError:
                raise InputError(f"{name}.{hook} must take ({', '.join(wanted)}).") from None
        return OwnRule(use, plugin)
    for method in ("select", "update"):
        if not callable(getattr(kind, method, None)):
            raise InputError(
                f"{name} has no {method}(). It needs select(contexts) and update(context, arm, reward)."
            )
    return OwnClass(use, plugin)


class _Own(Algorithm):
    plugin: Plugin

    def __init__(self, use: str, plugin: Plugin) -> None:
        self.use, self.plugin = use, plugin

    @property
    def description(self) -> str:
        return inspect.cleandoc(self.plugin.load().__doc__ or "")

    def fresh_class(self, seed: int) -> Any:
        """From a new copy of its code, so that no earlier trial in this process can have left a trace."""
        seed_global_generators(seed)
        kind = self.plugin.load_afresh("a")
        seed_global_generators(seed)  # again, since many scripts seed them on import
        return kind

    def check(self, settings: Any, game: Game) -> None:
        super().check(settings, game)
        self.probe(settings, game, lambda _: None, f"{self.use} cannot be built")

    def diagnostics(self, settings: Any, game: Game) -> set[str]:
        """Its names are known only by asking it, after one made-up round."""
        if getattr(self.plugin.load(), "diagnostics", NeuralPolicy.diagnostics) is NeuralPolicy.diagnostics:
            return set(self.records)

        def ask(policy: Policy) -> set[str]:
            play_made_up_rounds(policy, game.shape, 1)
            return {*self.records, *policy.diagnostics()}

        return self.probe(settings, game, ask, f"{self.use} failed in a round played to list its diagnostics")


class OwnRule(_Own, NeuralAlgorithm):
    @cached_property
    def _has_extra_loss(self) -> bool:
        return overrides(self.plugin.load(), "extra_loss")

    def imports_under(self, settings: Any) -> tuple[str, ...]:
        return super().imports_under(settings) + ("torch",) * self._has_extra_loss

    def compose(self, settings: Any, game: Game) -> Policy:
        game = replace(game, in_torch=game.in_torch or self._has_extra_loss)
        # Settings of its own too, since a hook may edit a list among them.
        return HookedRule(self.fresh_class(game.seed)(settings.model_copy(deep=True), game))

    def may_need_whole_rounds(self, settings: Any) -> bool:
        return True

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        return Neural.bytes_needed(settings, shape, rounds, copies=3, every_arm=self._has_extra_loss)


class OwnClass(_Own):
    revisions = "1"  # its arms owe nothing to the built-in rules and models

    @cached_property
    def settings(self) -> type[Settings]:
        return settings_of(self.plugin.load(), GIVEN)

    @cached_property
    def told(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset(arguments_of(self.plugin.load()).keys() & {"rounds", "reward_range"})

    def serves(self, encoding: Encoding) -> bool:
        return encoding != "shared" or "encoding" in arguments_of(self.plugin.load())

    def check(self, settings: Any, game: Game) -> None:
        if not self.serves(game.shape.encoding):
            raise InputError(
                f"{self.use} may be written for a row for each arm, and under the shared encoding all its "
                "rows "
                'would be equal. Set encoding = "disjoint" on the data set; or, if it tells arms apart by '
                "their numbers, add an argument `encoding` to its __init__."
            )
        kind = self.plugin.load()
        check_select(kind, arguments_of(kind.select), game.shape.has_offers, game.shape.choose)
        super().check(settings, game)

    def compose(self, settings: Any, game: Game) -> Policy:
        return PlainPolicy(self.fresh_class(game.seed), settings, game)

    def as_learned(self, rewards: np.ndarray, scale: RewardScale | None, settings: Any) -> np.ndarray:
        return rewards

    def as_paid(self, learned: np.ndarray, scale: RewardScale | None, settings: Any) -> np.ndarray:
        return learned

    def check_key(self, settings: Any) -> Hashable:
        return repr(settings)

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        """Its rows alone: the rest is unknown."""
        return 8 * shape.arms * shape.features * (shape.arms if shape.encoding == "disjoint" else 1)
