"""The user's own simulator: `(rng, n, **settings) -> (contexts, expected rewards)`."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import astuple
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from banditsweep.datasets.generated import MAX_REWARD, NOISE_HELP, Draws, with_noise
from banditsweep.datasets.problem import MAX_ARMS, Block, DataSet, Problem, Shape, sampled_rewards
from banditsweep.datasets.rewards import RESCALE_HELP, RewardScale
from banditsweep.errors import InputError
from banditsweep.hashing import file_hash, hash_of
from banditsweep.plugins import Plugin, Reads, explain, settings_of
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
_CONTRACT = "(contexts [n, arms, features], expected rewards [n, arms])"


class Simulator(DataSet):
    plugin: ClassVar[Plugin]
    arguments: ClassVar[list[str]]  # the settings that go to the function

    reward_noise: float = setting(0.0, NOISE_HELP, ge=0, le=MAX_REWARD)
    reward_draw: Literal["gaussian", "bernoulli"] = setting(
        "gaussian", "bernoulli: an arm pays 1 with its expected reward as the probability, else 0"
    )
    rescale_rewards: bool = setting(True, RESCALE_HELP, neutral=False)

    def used(self) -> dict[str, Any]:
        idle = "rescale_rewards" if self.reward_draw == "bernoulli" else ""
        return {name: value for name, value in super().used().items() if name != idle}

    def load(self) -> Problem:
        if self.reward_draw == "bernoulli" and self.reward_noise:
            raise InputError(
                f'reward_noise = {self.reward_noise} has no place beside "bernoulli". Remove one.'
            )
        used = self.for_id()
        if isinstance(path := used.get("path"), str) and Path(path).is_file():
            used["path"] = file_hash(Path(path))
        fingerprint = hash_of(self.plugin.fingerprint, self.revision, used)
        arguments = self.model_dump(include=set(self.arguments))
        bernoulli, rescales = self.reward_draw == "bernoulli", "rescale_rewards" in used
        with isolated():
            return Simulated(self.plugin, arguments, self.reward_noise, bernoulli, rescales, fingerprint)


def simulator(given: str | Plugin, base: Path) -> type[DataSet]:
    """The settings class of the function that is given, or named."""
    plugin = Plugin.find(given, base)
    use, function = plugin.use, plugin.load()
    parameters = inspect.signature(function).parameters if callable(function) else {}
    if inspect.isclass(function) or len(parameters) < 2:
        raise InputError(f"{use} must be a function (rng, n, **settings) that returns {_CONTRACT}.")
    first_two, rest = list(parameters)[:2], list(parameters)[2:]
    for name in {"rounds", "use", *Simulator.model_fields}.intersection(rest):
        raise InputError(
            f"{use} has an argument {name!r}, which is a key of every simulator's entry. Rename it."
        )
    kind: Any = settings_of(function, skip=[*first_two, "world", "first_round"], base=Simulator)
    kind.plugin, kind.arguments = plugin, rest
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
        fingerprint: str,
    ) -> None:
        self.plugin, self.arguments, self.noise, self.bernoulli = plugin, arguments, noise, bernoulli
        self._reward_type: Any = np.float64 if rescales else np.float32  # 32 bits lose the cents of a million
        copy = self._copy()
        contexts, expected = self._caller(copy, 0)(PROBE_ROUNDS)
        _, arms, features = contexts.shape
        if not 2 <= arms <= MAX_ARMS or not features:
            raise InputError(
                f"{plugin.use} gave {arms:,} arms and {features:,} features. "
                f"It must give 2 to {MAX_ARMS:,} arms and at least one feature."
            )
        self.shape = Shape(arms, features, "per_arm", unit_rewards=bernoulli or rescales)
        if not all(map(np.array_equal, (contexts, expected), self._caller(copy, 0)(PROBE_ROUNDS))):
            raise InputError(
                f"{plugin.use} gave different rounds for the same seed, so algorithms could not be compared. "
                "Draw everything from its first argument, not from np.random, and keep no state between "
                "calls."
            )
        first = next(
            self._blocks(copy, 0)
        )  # what it gives shows a change in any file or library that it reads
        self.fingerprint = hash_of(fingerprint, first.contexts, first.expected)
        if rescales:
            sample = sampled_rewards(lambda seed: self._blocks(copy, seed))
            self.reward_scale = RewardScale.of(sample, may_clip=False)
            self.fingerprint = hash_of(self.fingerprint, astuple(self.reward_scale))

    def blocks(self, seed: int) -> Iterator[Block]:
        return self._blocks(self._copy(), seed)

    def _blocks(self, copy: Copy, seed: int) -> Iterator[Block]:
        if not self.bernoulli:
            return with_noise(self._draws(copy, seed), self.noise, seed)
        rng = generator(seed, "reward noise")
        return (
            Block(contexts, expected, (rng.random(expected.shape) < expected).astype(np.float32))
            for contexts, expected in self._draws(copy, seed)
        )

    def describe(self, rounds: int, seeds: Sequence[int]) -> list[str]:
        return [*self._redrawing(rounds), *(self.reward_scale.describe() if self.reward_scale else ())]

    def _redrawing(self, rounds: int) -> list[str]:
        """Hidden weights drawn from `rng` change with every block, which looks just like a hard problem."""
        size = self.shape.block_rounds
        if rounds <= size or "world" in inspect.signature(self.plugin.load()).parameters:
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

    def _draws(self, copy: Copy, seed: int) -> Draws:
        call, wanted = (
            self._caller(copy, seed),
            (self.shape.block_rounds, self.shape.arms, self.shape.features),
        )
        while True:
            contexts, expected = call(wanted[0])
            if contexts.shape != wanted:
                raise InputError(
                    f"{self.plugin.use} gave contexts of shape {contexts.shape}, not {wanted} as before. "
                    "Keep the numbers of arms and features fixed."
                )
            yield contexts, expected

    def _copy(self) -> Copy:
        """Of its code. Each trial's rounds come from a new one, since it may keep state from call to call."""
        free_old_copies()
        # What it draws from the global generators on import, or seeds them with, must touch no trial.
        with borrowed_generators(), Reads(self.plugin, self.arguments).watching() as reads:
            seed_global_generators(0)
            return self.plugin.load_afresh("d"), reads

    def _caller(
        self, copy: Copy, seed: int, rng: np.random.Generator | None = None
    ) -> Callable[[int], tuple[np.ndarray, np.ndarray]]:
        (function, reads), rng = copy, rng or generator(seed, "rounds")
        asked, done = list(inspect.signature(function).parameters)[2:], 0

        def call(rounds: int) -> tuple[np.ndarray, np.ndarray]:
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

    def _checked(self, result: Any, rounds: int) -> tuple[np.ndarray, np.ndarray]:
        rule = f"{self.plugin.use} must return {_CONTRACT}"
        try:
            with np.errstate(over="ignore"):  # copies, since the function may reuse its buffers
                contexts, expected = (
                    np.asarray(part).astype(kind, "C", "same_kind")
                    for part, kind in zip(result, (np.float32, self._reward_type), strict=True)
                )
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"{rule}, two arrays of numbers, but gave a {type(result).__name__}: {error}"
            ) from None
        if contexts.ndim != 3 or len(contexts) != rounds or expected.shape != contexts.shape[:2]:
            raise InputError(
                f"{rule}, but for n = {rounds} gave shapes {contexts.shape} and {expected.shape}."
            )
        for name, values in (("contexts", contexts), ("expected rewards", expected)):
            if not (sound := np.abs(values) <= np.finfo(np.float32).max).all():
                raise InputError(f"{rule}, all finite in float32, but its {name} hold {values[~sound][0]}.")
        if self.bernoulli and (outside := expected[(expected < 0) | (expected > 1)]).size:
            raise InputError(
                f'{self.plugin.use} gave an expected reward of {outside[0]:g}, but under "bernoulli" it is a '
                "probability. Keep it between 0 and 1."
            )
        return contexts, expected
