"""A user's plain class, with `select` and `update` on numpy arrays, as a policy."""

import operator
from typing import Any

import numpy as np

from banditsweep.algorithms.policy import Game, Policy, Round
from banditsweep.seeding import generator
from banditsweep.settings import Settings

GIVEN = ("arms", "features", "rng")


class PlainPolicy(Policy):
    def __init__(self, kind: Any, settings: Settings, game: Game) -> None:
        shape = game.shape
        self._arms, self._disjoint = shape.arms, shape.encoding == "disjoint"
        self._features = shape.features * (shape.arms if self._disjoint else 1)
        self._diagonal = np.arange(shape.arms)
        rng = generator(game.seed, "plug-in")
        self._own = kind(arms=shape.arms, features=self._features, rng=rng, **settings.model_dump())

    def select(self, round: Round) -> int:
        rows = np.zeros((self._arms, self._features), np.float32)  # its own copy, to keep or to edit
        if self._disjoint:
            rows.reshape(self._arms, self._arms, -1)[self._diagonal, self._diagonal] = round.contexts
        else:
            rows[...] = round.contexts
        choice = self._own.select(rows)
        try:
            arm = operator.index(choice)
        except TypeError:
            arm = -1
        if not 0 <= arm < self._arms:
            code = self._own.select.__code__
            raise ValueError(
                f"select() returned {choice!r} in round {round.number}; it must return an integer from 0 to "
                f"{self._arms - 1} ({code.co_filename}, line {code.co_firstlineno})"
            )
        return arm

    def update(self, round: Round, arm: int, reward: float) -> bool:
        given = round.contexts
        if self._disjoint:
            context = np.zeros(self._features, np.float32)
            context[arm * given.size : (arm + 1) * given.size] = given[0]
        else:
            context = given[arm if len(given) > 1 else 0].copy()
        self._own.update(context, arm, float(reward))
        return False

    def diagnostics(self) -> dict[str, float]:
        named = self._own.diagnostics() if hasattr(self._own, "diagnostics") else {}
        return {name: float(value) for name, value in named.items()}
