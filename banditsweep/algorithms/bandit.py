"""Any algorithm outside a sweep, one decision at a time."""

import math
import operator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from banditsweep.algorithms.models.model import row_of
from banditsweep.algorithms.policy import DIVERGED, Round
from banditsweep.algorithms.registry import resolve
from banditsweep.datasets.problem import Encoding, Shape
from banditsweep.errors import InputError, suggest
from banditsweep.plugins.isolation import isolated

NO_ITEMS = np.zeros(0, int)
FIRST_ROOM = 1024  # rewards
CHECK_EVERY = 64  # rounds


class Bandit:
    """Given a trial's seed and rounds, a built-in algorithm chooses that trial's arms.

        bandit = Bandit("linucb", arms=3, features=5, alpha=0.5)
        arm = bandit.select(contexts)
        bandit.update(contexts[arm], arm, reward)

    Args:
        encoding: `per_arm`: `select` takes [arms, features], a row for each arm. `disjoint` or `shared`:
            it takes the one context of the round, [features].
        settings: The algorithm's, `[model]` ones included.
    """

    def __init__(
        self,
        algorithm: str,
        arms: int,
        features: int,
        *,
        encoding: Encoding = "per_arm",
        seed: int = 0,
        **settings: Any,
    ) -> None:
        if encoding not in ("per_arm", "disjoint", "shared"):
            raise InputError(
                f"encoding = {encoding!r}. {suggest(encoding, ['per_arm', 'disjoint', 'shared'])}"
            )
        if arms < 2 or features < 1 or seed < 0:
            raise InputError(
                f"arms must be at least 2, features 1 and seed 0; got {arms}, {features} and {seed}."
            )
        found = resolve(algorithm, Path.cwd())
        for name in settings.keys() - found.settings.model_fields:
            raise InputError(
                f"{algorithm} has no setting {name!r}. {suggest(name, found.settings.model_fields)}"
            )
        for name in settings:
            for rival in settings.keys() & found.settings.rivals_of(name):
                raise InputError(f"{name} and {rival} say the same thing in two ways. Remove one.")
        try:
            resolved = found.settings(**{n: list(v) if type(v) is tuple else v for n, v in settings.items()})
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{algorithm} {'.'.join(map(str, first['loc'][:1]))}: {first['msg']}") from None
        # Only the caller knows the rewards, so `update` checks them against the loss.
        shape = Shape(arms, features, encoding, one_pays=True, unit_rewards=True)
        found.check(resolved, shape)
        bounded = getattr(resolved, "loss", "squared") != "squared"
        self._unit_rewards = bounded and not getattr(resolved, "reward_scale", None)
        self._expected = (arms, features) if encoding == "per_arm" else (features,)
        self._algorithm, self._settings, self._shape = found, resolved, shape
        self._selected: Round | None = None
        self._updates = self._room = 0
        with self._isolated(borrows_generators=True):
            self._policy = found.build(resolved, shape, seed)

    def _isolated(self, borrows_generators: bool = False) -> AbstractContextManager[object]:
        if self._algorithm.plugin or self._algorithm.imports:
            return isolated(self._algorithm.imports, borrows_generators=borrows_generators)
        return nullcontext()

    def select(self, contexts: ArrayLike) -> int:
        """The arm to play. Calling it again before `update` abandons the earlier round."""
        given = np.array(contexts, np.float32, order="C")
        if given.shape != self._expected:
            raise InputError(f"select() takes contexts of shape {self._expected}, got {given.shape}.")
        if not np.isfinite(given).all():
            raise InputError("select() takes finite contexts, got NaN or infinity.")
        contexts = given.reshape(-1, self._shape.features)
        self._selected = round = Round(self._updates + 1, contexts, NO_ITEMS)
        with self._isolated():
            arm = self._policy.select(round)
        if arm == DIVERGED or (round.number % CHECK_EVERY == 0 and not self._policy.is_finite()):
            raise FloatingPointError(
                f"diverged by round {round.number}: scale the contexts or lower learning_rate"
            )
        return arm

    def update(self, context: ArrayLike, arm: int, reward: float) -> None:
        """The outcome of the round just selected. `context` is the played arm's; any arm may be the one."""
        policy, round, arms = self._policy, self._selected, self._shape.arms
        if round is None:
            raise InputError("update() must follow a select(), once.")
        if not 0 <= arm < arms:
            raise InputError(f"arm must be from 0 to {arms - 1}, got {arm}.")
        if not np.array_equal(np.asarray(context, np.float32), round.contexts[row_of(round, arm)]):
            raise InputError(f"update() takes the context that the last select() had for arm {arm}.")
        if not math.isfinite(reward) or (self._unit_rewards and not 0 <= reward <= 1):
            raise InputError(
                f"reward must be finite, and from 0 to 1 unless the loss is squared; got {reward}."
            )
        self._selected, self._updates = None, self._updates + 1
        if self._updates > self._room:
            self._room = max(2 * self._room, FIRST_ROOM)
            policy.make_room(self._room)
        learned = self._algorithm.as_learned(np.array(reward, float), None, self._settings)
        with self._isolated():
            if policy.update(round, operator.index(arm), float(learned)):
                policy.catch_up()
