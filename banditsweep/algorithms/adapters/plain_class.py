"""A user's plain class, with `select` and `update` on numpy arrays, as a policy."""

import inspect
import operator
from collections.abc import Collection
from types import SimpleNamespace
from typing import Any

import numpy as np

from banditsweep.algorithms.policy import Game, Policy, Round, offer_of
from banditsweep.errors import InputError
from banditsweep.plugins import arguments_of
from banditsweep.seeding import generator
from banditsweep.settings import Settings

IF_NAMED = ("rounds", "encoding", "reward_range")
GIVEN = ("arms", "features", "rng", *IF_NAMED)


def check_select(kind: type, named: Collection[str], has_offers: bool, choose: int) -> None:
    """Raises `InputError` unless the arguments that its `select` has `named` let it play such rounds."""
    if has_offers and "available" not in named:
        raise InputError(
            f"Not every arm is on offer, and {kind.__name__}.select() takes no `available`. Give it an "
            "argument of that name, which gets a bool for each arm."
        )
    if choose > 1 and "choose" not in named:
        raise InputError(
            f"A round plays {choose} arms, and {kind.__name__}.select() takes no `choose`. Give it an "
            "argument of that name, and return a list of so many."
        )


class PlainPolicy(Policy):
    def __init__(self, kind: Any, settings: Settings, game: Game) -> None:
        shape = game.shape
        self._arms, self._disjoint = shape.arms, shape.encoding == "disjoint"
        self._has_intercept = bool(getattr(kind, "uses_intercept", False))
        self._block = shape.features + self._has_intercept
        self._features = self._block * (shape.arms if self._disjoint else 1)
        self._diagonal = np.arange(shape.arms)
        told, named = {}, arguments_of(kind)
        for name, value in zip(IF_NAMED, (game.rounds, shape.encoding, game.reward_range), strict=True):
            if name in named and value is not None:
                told[name] = value
            elif name in named and named[name].default is inspect.Parameter.empty:
                raise InputError(f"{kind.__name__} asks for {name}. Give it as {name}=….")
        rng = generator(game.seed, "plug-in")
        own = kind(arms=shape.arms, features=self._features, rng=rng, **told, **settings.model_dump())
        if bool(getattr(own, "uses_intercept", False)) != self._has_intercept:
            raise InputError(
                "uses_intercept decides `features`, so it must be set on the class, before __init__."
            )
        self._holder = SimpleNamespace(own=own)  # a restored state puts another in its place
        self._named = arguments_of(own.select).keys() & {"available", "choose"}

    def _contexts(self, round: Round) -> np.ndarray:
        given = round.contexts
        return np.hstack([given, np.ones((len(given), 1), np.float32)]) if self._has_intercept else given

    def _rows(self, round: Round) -> np.ndarray:
        rows = np.zeros((self._arms, self._features), np.float32)  # its own copy, to keep or to edit
        if self._disjoint:
            rows.reshape(self._arms, self._arms, -1)[self._diagonal, self._diagonal] = self._contexts(round)
        else:
            rows[...] = self._contexts(round)
        return rows

    def select(self, round: Round) -> int:
        if self._named or len(round.offered):
            return self._chosen(round, 1)[0]
        return self._checked(self._holder.own.select(self._rows(round)), round)

    def select_several(self, round: Round, arms: np.ndarray) -> int:
        arms[:] = chosen = self._chosen(round, len(arms))
        return chosen[-1]

    def _chosen(self, round: Round, count: int) -> list[int]:
        own, offered, named = self._holder.own, round.offered, self._named
        check_select(type(own), named, "available" not in named and not offered.all(), count)
        given: dict[str, Any] = {"choose": count} if "choose" in named else {}
        if "available" in named:
            given["available"] = offer_of(round, self._arms)
        choice = own.select(self._rows(round), **given)
        several = choice.tolist() if hasattr(choice, "tolist") else choice
        arms = [self._checked(each, round) for each in (several if np.iterable(several) else [several])]
        if not len(set(arms)) == len(arms) == count or (len(offered) and not all(map(offered.item, arms))):
            on_offer = np.flatnonzero(offer_of(round, self._arms)).tolist()
            raise self._fault(choice, round, f"{count} of the arms on offer, {on_offer}")
        return arms

    def _checked(self, choice: Any, round: Round) -> int:
        try:
            arm = operator.index(choice)
        except TypeError:
            arm = -1
        if not 0 <= arm < self._arms:
            raise self._fault(choice, round, f"an integer from 0 to {self._arms - 1}")
        return arm

    def _fault(self, choice: Any, round: Round, wanted: str) -> ValueError:
        code = self._holder.own.select.__code__
        return ValueError(
            f"select() returned {choice!r} in round {round.number}; it must return {wanted} "
            f"({code.co_filename}, line {code.co_firstlineno})"
        )

    def update(self, round: Round, arm: int, reward: float) -> bool:
        given = self._contexts(round)
        if self._disjoint:
            context = np.zeros(self._features, np.float32)
            context[arm * self._block : (arm + 1) * self._block] = given[0]
        else:
            context = given[arm if len(given) > 1 else 0].copy()
        self._holder.own.update(context, int(arm), float(reward))
        return False

    def expected(self, round: Round) -> np.ndarray:
        own = self._holder.own
        if not hasattr(own, "predict"):
            raise InputError(
                f"{type(own).__name__} has no predict(contexts). Add one that gives a reward for each arm."
            )
        return self._for_each_arm("predict", round)

    def probabilities(self, round: Round) -> np.ndarray | None:
        is_told = callable(getattr(self._holder.own, "probabilities", None)) and not len(round.offered)
        return self._for_each_arm("probabilities", round) if is_told else None

    def _for_each_arm(self, method: str, round: Round) -> np.ndarray:
        values = np.asarray(getattr(self._holder.own, method)(self._rows(round)), float)
        if values.shape != (self._arms,):
            raise InputError(
                f"{method}() must return a number for each of {self._arms} arms; got shape {values.shape}."
            )
        return values

    def own_objects(self) -> list[Any]:
        return [self._holder]

    def diagnostics(self) -> dict[str, float]:
        own = self._holder.own
        return (
            {name: float(value) for name, value in own.diagnostics().items()}
            if hasattr(own, "diagnostics")
            else {}
        )
