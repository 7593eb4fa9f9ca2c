"""An algorithm as a sweep sees it: its settings, what it can run on, and how to make a policy of it."""

import copy
import inspect
from collections.abc import Callable, Hashable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from banditsweep import settings as declared
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.own_network import OwnNetwork, with_networks
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Policy, Round
from banditsweep.datasets.problem import Encoding, Problem, Shape
from banditsweep.datasets.rewards import RewardScale
from banditsweep.errors import InputError
from banditsweep.plugins import Plugin, Reads, explain
from banditsweep.plugins.isolation import isolated, seed_global_generators
from banditsweep.seeding import generator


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
    networks: Mapping[str, OwnNetwork | None] = {}  # that its settings may choose, if any is the user's
    told: frozenset[str] = frozenset()  # which of `rounds` and `reward_range` its `Game` needs

    def __init__(self, use: str) -> None:
        self.use = use

    def compose(self, settings: Any, game: Game) -> Policy:
        """Its rule on its model."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        """It pickles with any plug-in's source, so a worker needs no file."""
        return {name: value for name, value in vars(self).items() if name in ("use", "plugin", "networks")}

    def game(self, problem: Problem, rounds: int, seed: int = 0, device: str = "cpu") -> Game:
        reward_range = problem.reward_range if "reward_range" in self.told else None
        return Game(
            problem.shape,
            seed,
            device,
            rounds=rounds if "rounds" in self.told else None,
            reward_range=reward_range,
        )

    def build(self, settings: Any, game: Game) -> Policy:
        return self.compose(settings, game)

    def plugins_under(self, settings: Any) -> list[Plugin]:
        """The user's code that its policy runs."""
        network = settings.own_network if self.networks else None
        return [each for each in (self.plugin, network and network.plugin) if each]

    def imports_under(self, settings: Any) -> tuple[str, ...]:
        return self.imports + ("torch",) * any(each.uses_torch for each in self.plugins_under(settings))

    def watching(self, settings: Any, within: ExitStack) -> Reads:
        """Enter the watch on what that code reads."""
        plugins: list[Any] = self.plugins_under(settings)
        values = settings.model_dump(warnings=False)
        first, *_ = (within.enter_context(Reads(each, values).watching()) for each in plugins or [None])
        return first  # which gathers those within it

    @cached_property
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

    def as_paid(self, learned: np.ndarray, scale: RewardScale | None, settings: Any) -> np.ndarray:
        """The way back from `as_learned`."""
        return scale.centre + scale.spread * learned if scale else learned

    def serves(self, encoding: Encoding) -> bool:
        return True

    def check(self, settings: Any, game: Game) -> None:
        """Raise `InputError` if it cannot play such a game. Builds a plug-in once, so it may be slow."""

    def diagnostics(self, settings: Any, game: Game) -> set[str]:
        """The names that `record` may ask of it."""
        return set(self.records)

    def check_key(self, settings: Any) -> Hashable:
        """Settings with equal keys get the same answers from `check` and `diagnostics`."""
        return repr([bool(value) if type(value) is float else value for value in vars(settings).values()])

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        """Roughly what its policy holds at the end."""
        return 16 * (shape.items + shape.arms)

    def may_need_whole_rounds(self, settings: Any) -> bool:
        """Whether its policy may learn from the contexts of arms that were not played."""
        return False

    def probe[Found](self, settings: Any, game: Game, ask: Callable[[Policy], Found], failure: str) -> Found:
        """Ask a policy something before any trial. Raises `InputError`, which starts with `failure`.

        It is watched like a trial, since a library may keep what it reads now for the trials to come.
        """
        try:
            with isolated(self.imports_under(settings)), ExitStack() as watch:
                self.watching(settings, watch)
                seed_global_generators(0)
                return ask(self.build(settings, replace(game, seed=0)))
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{failure}: {error if isinstance(error, InputError) else explain(error)}"
            ) from error


def play_made_up_rounds(policy: Policy, shape: Shape, rounds: int) -> None:
    policy.make_room(rounds)
    rng = generator(0, "made-up round")
    for number in range(1, rounds + 1):
        round = Round(
            number, rng.random((shape.contexts, shape.features), np.float32), np.zeros(shape.arms, int)
        )
        if policy.update(round, max(policy.select(round), 0), 1.0):
            policy.catch_up()


class NeuralAlgorithm(Algorithm):
    Settings: ClassVar[type[ModelSettings]] = ModelSettings
    records: ClassVar[tuple[str, ...]] = ("parameters", "loss")
    has_network = True

    def with_networks(self, networks: Mapping[str, OwnNetwork | None]) -> Self:
        """For a sweep that may choose any of these, by its names for them. None is a built-in one."""
        if not any(networks.values()):
            return self
        other = copy.copy(self)
        other.networks = networks
        other.settings  # noqa: B018 (raises if an argument cannot be a setting)
        return other

    @cached_property
    def settings(self) -> type[ModelSettings]:
        base = self.plugin.load().Settings if self.plugin else self.Settings
        return with_networks(base, self.networks) if self.networks else base

    def build(self, settings: Any, game: Game) -> Policy:
        in_torch = game.in_torch or game.device != "cpu" or bool(settings.own_network)
        return self.compose(
            settings, replace(game, in_torch=in_torch, forced=settings.forced_rounds(game.shape))
        )

    def imports_under(self, settings: Any) -> tuple[str, ...]:
        return super().imports_under(settings) + ("torch",) * bool(settings.own_network)

    def as_learned(self, rewards: np.ndarray, scale: RewardScale | None, settings: Any) -> np.ndarray:
        if settings.reward_scale:  # which is stated in the user's units
            return rewards / settings.reward_scale
        if scale and settings.loss == "logistic":
            return scale.bounded(rewards)
        return super().as_learned(rewards, scale, settings)

    def as_paid(self, learned: np.ndarray, scale: RewardScale | None, settings: Any) -> np.ndarray:
        if settings.reward_scale:
            return learned * settings.reward_scale
        if scale and settings.loss == "logistic":
            return scale.low + (scale.high - scale.low) * learned
        return super().as_paid(learned, scale, settings)

    def check(self, settings: Any, game: Game) -> None:
        shape = game.shape
        if settings.loss == "softmax" and not shape.one_pays:
            raise InputError(
                'loss = "softmax" needs exactly one arm to pay in each round, with no flip or reward_noise. '
                'Use loss = "squared" here.'
            )
        if settings.loss == "logistic" and not (shape.unit_rewards or settings.reward_scale):
            raise InputError(
                'loss = "logistic" needs rewards between 0 and 1, which noise can carry them past. Use '
                'loss = "squared" here, or set reward_scale to the largest reward.'
            )
        if settings.own_network:
            eager = settings.model_copy(update={"train_every": 1, "early_rounds": 0, "steps": 1})
            failure = (
                f"{self.use} cannot use the network {settings.network} under the {shape.encoding} encoding"
            )
            self.probe(eager, game, lambda policy: play_made_up_rounds(policy, shape, 2), failure)

    def may_need_whole_rounds(self, settings: Any) -> bool:
        return settings.loss == "softmax"

    def bytes_needed(self, settings: Any, shape: Shape, rounds: int) -> int:
        return Neural.bytes_needed(settings, shape, rounds) + 8 * shape.items
