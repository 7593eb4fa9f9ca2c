"""The user's own simulator: `(rng, n, **settings) -> (contexts, expected rewards)`."""

import inspect
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from banditsweep.datasets.conditions import MAX_REWARD, NOISE_HELP
from banditsweep.datasets.generated import with_noise
from banditsweep.datasets.offers import counted
from banditsweep.datasets.problem import (
    ENCODING_HELP,
    MAX_ARMS,
    Block,
    DataSet,
    Encoding,
    Problem,
    Shape,
    sampled_rewards,
)
from banditsweep.datasets.rewards import RESCALE_HELP, RewardScale
from banditsweep.errors import InputError
from banditsweep.hashing import file_hash, hash_of
from banditsweep.plugins import Plugin, Reads, arguments_of, explain, settings_of
from banditsweep.plugins.isolation import (
    borrowed_generators,
    free_old_copies,
    isolated,
    seed_global_generators,
)
from banditsweep.seeding import generator
from banditsweep.settings import setting

Copy = tuple[Callable[..., Any], Reads]  # of the function, with what its modules have read
PROBE_ROUNDS = 3
_CONTRACT = (
    "(contexts [n, arms, features] or [n, features], expected rewards [n, arms]), and may add the arms on "
    "offer as bools [n, arms]"
)


class Simulator(DataSet):
    plugin: ClassVar[Plugin]
    arguments: ClassVar[list[str]]  # the settings that go to the function

    reward_noise: float = setting(0.0, NOISE_HELP, ge=0, le=MAX_REWARD)
    reward_draw: Literal["gaussian", "bernoulli"] = setting(
        "gaussian", "bernoulli: an arm pays 1 with its expected reward as the probability, else 0"
    )
    rescale_rewards: bool = setting(True, RESCALE_HELP, neutral=False)
    encoding: Literal["disjoint", "shared"] = setting(
        "disjoint", f"With one context a round. {ENCODING_HELP}"
    )

    def _own_names(self) -> Collection[str]:
        return ["reward_noise", *self.arguments]  # its rewards are rescaled with their noise

    def _beside_arguments(self, name: str) -> Any:
        """An argument of the same name leaves ours at its default."""
        return Simulator.model_fields[name].default if name in self.arguments else getattr(self, name)

    def used(self) -> dict[str, Any]:
        idle = ["rescale_rewards"] * (self.reward_draw == "bernoulli")
        idle += ["encoding"] * ("encoding" not in {*self.model_fields_set, *self.arguments})
        return {name: value for name, value in super().used().items() if name not in idle}

    def load(self) -> Problem:
        noise, encoding = map(self._beside_arguments, ("reward_noise", "encoding"))
        if self.reward_draw == "bernoulli" and noise:
            raise InputError(
                f'reward_noise = {noise} has no place beside "bernoulli". Remove one, or use flip.'
            )
        used = self.for_id()
        if "encoding" not in self.arguments:
            used.pop("encoding", None)  # it counts only once the contexts are seen to need one
        if isinstance(path := used.get("path"), str) and Path(path).is_file():
            used["path"] = file_hash(Path(path))
        fingerprint = hash_of(self.plugin.fingerprint, self.revision, used)
        arguments = self.model_dump(include=set(self.arguments))
        bernoulli, rescales = self.reward_draw == "bernoulli", "rescale_rewards" in used
        with isolated():
            return Simulated(self.plugin, arguments, noise, bernoulli, rescales, encoding, fingerprint)


def simulator(given: str | Plugin, base: Path) -> type[DataSet]:
    """The settings class of the function that is given, or named."""
    plugin = Plugin.find(given, base)
    use, function = plugin.use, plugin.load()
    parameters = arguments_of(function) if callable(function) else {}
    if inspect.isclass(function) or len(parameters) < 2:
        raise InputError(f"{use} must be a function (rng, n, **settings) that returns {_CONTRACT}.")
    first_two, rest = list(parameters)[:2], list(parameters)[2:]
    for name in {"rounds", "use", "reward_draw", "rescale_rewards"}.intersection(rest):
        raise InputError(
            f"{use} has an argument {name!r}, which is a key of every simulator's entry. Rename it."
        )
    kind: Any = settings_of(function, skip=[*first_two, "world", "first_round"], base=Simulator)
    kind.plugin, kind.arguments = plugin, list(inspect.get_annotations(kind))
    return kind


class Simulated(Problem):
    plugin: Plugin

    def __init__(
        self,
        plugin: Plugin,
        arguments: dict[str, Any],
        noise: float,
        bernoulli: bool,
        rescales: bool,
        encoding: Encoding,
        fingerprint: str,
    ) -> None:
        self.plugin, self.arguments, self.noise, self.bernoulli = plugin, arguments, noise, bernoulli
        self._reward_type: Any = np.float64 if rescales else np.float32  # 32 bits lose the cents of a million
        copy = self._copy()
        probe = self._caller(copy, 0)(PROBE_ROUNDS)
        arms, features = probe.expected.shape[1], probe.contexts.shape[-1]
        if not 2 <= arms <= MAX_ARMS or not features:
            raise InputError(
                f"{plugin.use} gave {arms:,} arms and {features:,} features. "
                f"It must give 2 to {MAX_ARMS:,} arms and at least one feature."
            )
        encoding, has_offers = encoding if probe.contexts.ndim == 2 else "per_arm", probe.offered is not None
        self.shape = Shape(
            arms, features, encoding, unit_rewards=bernoulli or rescales, has_offers=has_offers
        )
        self._layout = _layout(probe)
        if not all(map(np.array_equal, _given(probe), _given(self._caller(copy, 0)(PROBE_ROUNDS)))):
            raise InputError(
                f"{plugin.use} gave different rounds for the same seed, so algorithms could not be compared. "
                "Draw everything from its first argument, not from np.random, and keep no state between "
                "calls."
            )
        # What it gives shows a change in any file or library that it reads.
        first = _given(next(self._blocks(copy, 0)))
        self.fingerprint = hash_of(fingerprint, *first, *[encoding] * (encoding != "per_arm"))
        if rescales:
            sample = sampled_rewards(lambda seed: self._blocks(copy, seed))
            self.reward_scale = RewardScale.of(sample, may_clip=False)
            self.fingerprint = hash_of(self.fingerprint, astuple(self.reward_scale))

    def blocks(self, seed: int) -> Iterator[Block]:
        return self._blocks(self._copy(), seed)

    def _blocks(self, copy: Copy, seed: int) -> Iterator[Block]:
        blocks, rng = self._draws(copy, seed), generator(seed, "reward noise")
        if not self.bernoulli:
            return with_noise(blocks, self.noise, rng)
        return (
            replace(each, rewards=(rng.random(each.expected.shape) < each.expected).astype(np.float32))
            for each in blocks
        )

    def describe(self, rounds: int, seeds: Sequence[int]) -> list[str]:
        return [*self._redrawing(rounds), *(self.reward_scale.describe() if self.reward_scale else ())]

    def _redrawing(self, rounds: int) -> list[str]:
        """Hidden weights drawn from `rng` change with every block, which looks just like a hard problem."""
        size = self.shape.block_rounds
        if rounds <= size or "world" in arguments_of(self.plugin.load()):
            return []
        rng = generator(0, "rounds")
        with suppress(InputError), warnings.catch_warnings(action="ignore"):
            self._caller(self._copy(), 0, rng)(0)
        if rng.random() == generator(0, "rounds").random():
            return []
        return [
            f"{self.plugin.use} draws something from rng once a call, so it changes every {size:,} rounds. "
            "If that should stay fixed, as hidden weights do, add an argument `world` and draw it from there."
        ]

    def _draws(self, copy: Copy, seed: int) -> Iterator[Block]:
        call = self._caller(copy, seed)
        while True:
            if _layout(block := call(self.shape.block_rounds)) != self._layout:
                raise InputError(
                    f"{self.plugin.use} gave rounds of shapes {_layout(block)}, not {self._layout} as "
                    "before. Keep the numbers of arms and features fixed."
                )
            yield block

    def _copy(self) -> Copy:
        """Of its code. Each trial's rounds come from a new one, since it may keep state from call to call."""
        free_old_copies()
        # What it draws from the global generators on import, or seeds them with, must touch no trial.
        with borrowed_generators(), Reads(self.plugin, self.arguments).watching() as reads:
            seed_global_generators(0)
            return self.plugin.load_afresh("d"), reads

    def _caller(
        self, copy: Copy, seed: int, rng: np.random.Generator | None = None
    ) -> Callable[[int], Block]:
        (function, reads), rng = copy, rng or generator(seed, "rounds")
        asked, done = list(arguments_of(function))[2:], 0

        def call(rounds: int) -> Block:
            nonlocal done
            arguments = deepcopy(self.arguments)
            if "world" in asked:  # the same draws in every call, for what a seed keeps fixed
                arguments["world"] = generator(seed, "world")
            if "first_round" in asked:
                arguments["first_round"] = done + 1
            done += rounds
            try:
                with reads.watching():
                    result = function(rng, rounds, **arguments)
            except (Exception, SystemExit) as error:
                raise InputError(f"{self.plugin.use} failed. {explain(error)}") from None
            return self._checked(result, rounds)

        return call

    def _checked(self, result: Any, rounds: int) -> Block:
        rule = f"{self.plugin.use} must return {_CONTRACT}"
        try:
            with np.errstate(over="ignore"):  # copies, since the function may reuse its buffers
                contexts, expected, *rest = map(np.asarray, result)
                contexts = contexts.astype(np.float32, "C", "same_kind")
                expected = expected.astype(self._reward_type, "C", "same_kind")
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{rule}, but gave a {type(result).__name__}: {error}") from None
        if (
            not (expected.ndim == 2 and len(expected) == rounds)
            or contexts.shape[:-1] not in (expected.shape, (rounds,))
            or [each.shape for each in rest] not in ([], [expected.shape])
        ):
            shapes = " and ".join(str(each.shape) for each in (contexts, expected, *rest))
            raise InputError(f"{rule}, but for n = {rounds} gave shapes {shapes}.")
        offered = rest[0].astype(bool, "C") if rest else None
        if offered is not None and not ((rest[0] == offered).all() and counted(offered).all()):
            raise InputError(f"{rule}: true or false for each arm, with at least one on offer in each round.")
        if offered is not None:  # what the others would pay may be any placeholder
            expected = np.where(offered, expected, 0)
        for name, values in (("contexts", contexts), ("expected rewards", expected)):
            if not (sound := np.abs(values) <= np.finfo(np.float32).max).all():
                raise InputError(f"{rule}, all finite in float32, but its {name} hold {values[~sound][0]}.")
        if self.bernoulli and (outside := expected[(expected < 0) | (expected > 1)]).size:
            raise InputError(
                f'{self.plugin.use} gave an expected reward of {outside[0]:g}, but under "bernoulli" it is a '
                "probability. Keep it between 0 and 1."
            )
        return Block(contexts, expected, offered=offered)


def _given(block: Block) -> list[np.ndarray]:
    """What the function returned."""
    return [each for each in (block.contexts, block.expected, block.offered) if each is not None]


def _layout(block: Block) -> list[tuple[int, ...]]:
    return [each.shape[1:] for each in _given(block)]
