"""A policy that lives outside a trial: built, kept apart from the process, asked, saved and restored."""

from collections.abc import Callable, Iterator, Set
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
                for name in ("decisions", "rewards", "owed"):
                    setattr(self.desk, name, saved.counts[name])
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
                saved = self._keeper.save(desk.decisions, desk.rewards, desk.owed)
        except Unsaveable as error:
            raise InputError(f"{self.recipe.algorithm.use} cannot be saved or copied: {error}") from None
        counts = saved.counts | {"contexts": desk.selected}
        return replace(saved, counts=counts, recipe=self.recipe.written()).to_bytes()

    @contextmanager
    def playing(self, available: Any, items: Any) -> Iterator[None]:
        """Within it the desk has this offer and these items, and the policy may be called."""
        self._set(_as_array(available), _as_array(items))
        try:
            with self._isolation():
                yield
        finally:
            self.desk.offered = EVERY_ARM

    def _set(self, available: np.ndarray | None, items: np.ndarray | None) -> None:
        shape = self.recipe.game.shape
        if (items is None) == bool(shape.items):
            raise InputError(
                "items= is for a policy that was kept from ratings, which needs it in every call."
            )
        if items is not None:
            if items.shape != (shape.arms,) or not _are_below(items, shape.items):
                raise InputError(
                    f"items must be a number below {shape.items:,} for each of {shape.arms} arms."
                )
            self.desk.items[:] = items
        self.desk.offered = EVERY_ARM if available is None else _offer(available, shape.arms)

    def catch_up(self) -> None:
        with self._isolation() if self.is_isolated else isolated(self._imports, borrows_generators=False):
            self.policy.catch_up()

    def expected(self, rounds: np.ndarray, items: Any) -> np.ndarray:
        """[rounds, arms], from the contexts of each."""
        return self._for_each(rounds, None, items, lambda: self.policy.expected(self.desk.next_round()))

    def probabilities(self, rounds: np.ndarray, available: Any, items: Any, draws: int) -> np.ndarray:
        def shares() -> np.ndarray:
            exact = self.policy.probabilities(self.desk.next_round())
            return self._tally(draws) / draws if exact is None else exact

        try:
            return self._for_each(rounds, available, items, shares)
        except Unsaveable as error:
            raise InputError(
                f"Sampling {self.recipe.algorithm.use} takes a copy of it, and {error}."
            ) from None

    def _for_each(
        self, rounds: np.ndarray, available: Any, items: Any, ask: Callable[[], np.ndarray]
    ) -> np.ndarray:
        """`available` and `items` are for all rounds, or a row for each. Random streams stay as they were."""
        streams = [(each, each.position) for each in parts_of(self.policy) if isinstance(each, Draws)]
        generators, answers = self._generators, np.empty((len(rounds), self.recipe.game.shape.arms))
        given = [_as_array(each) for each in (available, items)]
        if any(each is not None and each.ndim == 2 and len(each) != len(rounds) for each in given):
            raise InputError(
                f"available and items must have one row, or one for each of the {len(rounds):,} rounds."
            )
        try:
            with self._isolation():
                for index, contexts in enumerate(rounds):
                    if index == 0 or any(each is not None and each.ndim == 2 for each in given):
                        self._set(*(each if each is None or each.ndim < 2 else each[index] for each in given))
                    self.desk.contexts[...] = contexts
                    answers[index] = ask()
        finally:
            self._generators, self.desk.offered = generators, EVERY_ARM
            for stream, position in streams:
                stream.position = position
        return answers

    def _tally(self, draws: int) -> np.ndarray:
        counts, own = np.zeros(self.recipe.game.shape.arms), self._keeper.own
        if own is None:
            self.desk.tally(draws, counts)
            return counts
        with own.on_copies() as (has_changed, take_back):  # the user's `select` may change anything
            self.desk.tally(1, counts)
            if not has_changed():
                self.desk.tally(draws - 1, counts)
                if not has_changed():
                    return counts
            counts[:] = 0
            for _ in range(draws):
                take_back()
                self.desk.tally(1, counts)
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


def _as_array(given: Any) -> np.ndarray | None:
    try:
        return None if given is None else np.array(list(given) if isinstance(given, Set) else given)
    except ValueError:
        raise InputError(
            f"{given!r} has rows of different lengths. Give a bool for each arm in each."
        ) from None


def _offer(given: np.ndarray, arms: int) -> np.ndarray:
    offered = np.zeros(arms, bool)
    if given.dtype == bool and given.shape == (arms,):
        offered = given.copy()
    elif given.ndim == 1 and _are_below(given, arms):
        offered[given] = True
        offered &= offered.sum() == len(given)  # else it may be meant as a 0 or 1 for each arm
    if not offered.any():
        raise InputError(
            f"available must be different arms from 0 to {arms - 1}, or {arms} bools, with at least one arm "
            f"on offer; got {given.tolist()}."
        )
    return offered
