"""A policy that lives outside a trial: built, kept apart from the process, asked, saved and restored."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, Self

import numpy as np

from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.state import parts_of
from banditsweep.algorithms.policy import EVERY_ARM
from banditsweep.engine.desk import Desk
from banditsweep.engine.recipe import Recipe
from banditsweep.engine.saving import Keeper, Saved
from banditsweep.errors import InputError
from banditsweep.plugins import explain
from banditsweep.plugins.isolation import (
    generator_states,
    isolated,
    seed_global_generators,
    set_generator_states,
)
from banditsweep.plugins.own_state import Unsaveable


class Player:
    def __init__(self, recipe: Recipe, saved: Saved | None = None) -> None:
        algorithm, settings, game = recipe.algorithm, recipe.settings, recipe.game
        self.recipe, self._imports = recipe, algorithm.imports_under(settings)
        # The user's code and torch use the global random generators, and libraries' threads.
        self.is_isolated = bool(algorithm.plugins_under(settings)) or game.in_torch
        self._imports += ("torch",) * game.in_torch
        with isolated(self._imports) if self.is_isolated else nullcontext():
            if self.is_isolated:
                seed_global_generators(game.seed)
            self.policy = algorithm.build(settings, game)
            self._keeper, self.desk = Keeper(self.policy), Desk(self.policy, game.shape)
            if saved:
                self._keeper.restore(saved)
                self.desk.decisions, self.desk.rewards = saved.counts["decisions"], saved.counts["rewards"]
                self.desk.selected[...] = saved.counts.get("contexts", np.nan)
            self._generators = generator_states() if self.is_isolated else {}

    @classmethod
    def from_bytes(cls, data: bytes, source: str, trust: bool) -> Self:
        saved = Saved.from_bytes(data, source)
        if (code := saved.recipe.get("code")) and not trust:
            raise InputError(
                f"{source} holds Python code, which loading would run. If you trust its maker, pass "
                "trust=True."
            )
        try:
            return cls(Recipe.read(saved.recipe), saved)
        except Exception as error:
            fault = "cannot be built from its code" if code else "is damaged"
            raise InputError(f"{source} {fault}. {explain(error)}") from error

    def to_bytes(self) -> bytes:
        desk = self.desk
        try:
            with self._isolation():
                saved = self._keeper.save(desk.decisions, desk.rewards)
        except Unsaveable as error:
            raise InputError(f"{self.recipe.algorithm.use} cannot be saved or copied: {error}") from None
        counts = saved.counts | {"contexts": desk.selected}
        return replace(saved, counts=counts, recipe=self.recipe.written()).to_bytes()

    @contextmanager
    def playing(self, available: Any, items: Any) -> Iterator[None]:
        """Within it the desk has this offer and these items, and the policy may be called."""
        desk, shape = self.desk, self.recipe.game.shape
        if (items is None) == bool(shape.items):
            raise InputError(
                "items= is for a policy that was kept from ratings, which needs it in every call."
            )
        if shape.items:
            given = np.asarray(items)
            if given.shape != (shape.arms,) or not _are_below(given, shape.items):
                raise InputError(
                    f"items must be a number below {shape.items:,} for each of {shape.arms} arms."
                )
            desk.items[:] = given
        desk.offered = EVERY_ARM if available is None else _offer(available, shape.arms)
        try:
            with self._isolation():
                yield
        finally:
            desk.offered = EVERY_ARM

    def catch_up(self) -> None:
        with isolated(self._imports, borrows_generators=False):
            self.policy.catch_up()

    def expected(self, rounds: np.ndarray, items: Any) -> np.ndarray:
        """[rounds, arms], from the contexts of each."""
        return self._for_each(rounds, None, items, lambda: self.policy.expected(self.desk.next_round()))

    def probabilities(self, rounds: np.ndarray, available: Any, items: Any, draws: int) -> np.ndarray:
        # The user's `select` may change anything, so it is a copy that is asked.
        other = Player.from_bytes(self.to_bytes(), "Its copy", trust=True) if self._keeper.own else self

        def shares() -> np.ndarray:
            exact = other.policy.probabilities(other.desk.next_round())
            return other._tally(draws) / draws if exact is None else exact

        return other._for_each(rounds, available, items, shares)

    def _for_each(
        self, rounds: np.ndarray, available: Any, items: Any, ask: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """Afterwards all random streams are as they were."""
        streams = [(each, each.position) for each in parts_of(self.policy) if isinstance(each, Draws)]
        generators, answers = self._generators, np.empty((len(rounds), self.recipe.game.shape.arms))
        try:
            with self.playing(available, items):
                for contexts, answer in zip(rounds, answers, strict=True):
                    self.desk.contexts[...] = contexts
                    answer[:] = ask()
        finally:
            self._generators = generators
            for stream, position in streams:
                stream.position = position
        return answers

    def _tally(self, draws: int) -> np.ndarray:
        counts, own = np.zeros(self.recipe.game.shape.arms), self._keeper.own
        if own is None:
            self.desk.tally(draws, counts)
            return counts
        before = own.dump(generators := list[Any]())
        for _ in range(draws):
            self.desk.tally(1, counts)
            own.load(before, generators)
        return counts

    def _isolation(self) -> AbstractContextManager[None]:
        return self._with_own_generators() if self.is_isolated else nullcontext()

    @contextmanager
    def _with_own_generators(self) -> Iterator[None]:
        with isolated(self._imports):
            set_generator_states(self._generators)
            try:
                yield
            finally:
                self._generators = generator_states()


def _are_below(numbers: np.ndarray, count: int) -> bool:
    return numbers.dtype.kind in "iu" and bool(((numbers >= 0) & (numbers < count)).all())


def _offer(available: Any, arms: int) -> np.ndarray:
    given = np.array(list(available) if isinstance(available, set | frozenset) else available)
    offered = np.zeros(arms, bool)
    if given.dtype == bool and given.shape == (arms,):
        offered = given
    elif given.ndim == 1 and _are_below(given, arms):
        offered[given] = True
        offered &= offered.sum() == len(given)  # else it may be meant as a 0 or 1 for each arm
    if not offered.any():
        raise InputError(
            f"available must be different arms from 0 to {arms - 1}, or {arms} bools, with at least one arm "
            f"on offer; got {available!r}."
        )
    return offered
