"""Any algorithm outside a sweep, one decision at a time."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from banditsweep.algorithms.isolation import isolated
from banditsweep.algorithms.parts.backend import Backend
from banditsweep.algorithms.policy import Trials
from banditsweep.algorithms.registry import resolve
from banditsweep.datasets.problem import Encoding, Shape
from banditsweep.errors import InputError, suggest


class Bandit:
    """A stack of one. Given a trial's seed and rounds, a built-in algorithm chooses that trial's arms.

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
        try:
            resolved = found.settings(**settings)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{algorithm} {'.'.join(map(str, first['loc'][:1]))}: {first['msg']}") from None
        # Only the caller knows the rewards, so `update` checks them against the loss.
        shape = Shape(arms, features, encoding, one_pays=True, unit_rewards=True)
        found.check(resolved, shape)
        bounded = getattr(resolved, "loss", "squared") != "squared"
        self._unit_rewards = bounded and not getattr(resolved, "reward_scale", None)
        self._expected = (arms, features) if encoding == "per_arm" else (features,)
        self._selected: np.ndarray | None = None
        with isolated(found.policy):
            self._policy = found.policy(Trials(shape, [resolved], [seed], 1024, Backend()))

    def select(self, contexts: ArrayLike) -> int:
        """The arm to play. Calling it again before `update` abandons the earlier round."""
        given = np.array(contexts, np.float32)
        if given.shape != self._expected:
            raise InputError(f"select() takes contexts of shape {self._expected}, got {given.shape}.")
        if not np.isfinite(given).all():
            raise InputError("select() takes finite contexts, got NaN or infinity.")
        policy = self._policy
        policy.round += self._selected is None
        self._selected = given.reshape(-1, policy.shape.features)
        with isolated(type(policy)):
            arm = policy.select(self._selected[None], None)
        if policy.round % 64 == 0 and not all(np.isfinite(array).all() for array in policy.state()):
            raise FloatingPointError(
                f"diverged by round {policy.round}: scale the contexts or lower learning_rate"
            )
        return int(arm[0])

    def update(self, context: ArrayLike, arm: int, reward: float) -> None:
        """The outcome of the round just selected. `context` is the played arm's; any arm may be the one."""
        policy = self._policy
        if self._selected is None:
            raise InputError("update() must follow a select(), once.")
        if not 0 <= arm < policy.arms:
            raise InputError(f"arm must be from 0 to {policy.arms - 1}, got {arm}.")
        if not np.array_equal(np.asarray(context, np.float32), self._selected[arm % len(self._selected)]):
            raise InputError(f"update() takes the context that the last select() had for arm {arm}.")
        if not math.isfinite(reward) or (self._unit_rewards and not 0 <= reward <= 1):
            raise InputError(
                f"reward must be finite, and from 0 to 1 unless the loss is squared; got {reward}."
            )
        self._selected = None
        with isolated(type(policy)):
            policy.update(np.array([arm]), np.array([[reward]], np.float32))
