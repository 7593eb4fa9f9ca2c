"""Problems in which a round is a row of a table."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from banditsweep.datasets.cache import Prepared
from banditsweep.datasets.preprocessing import Preprocessing
from banditsweep.datasets.problem import Block, Encoding, OneContext, Problem, Shape, one_pays
from banditsweep.datasets.rewards import RewardScale
from banditsweep.datasets.scaling import Hint, Scaling, principal_axes, project, scale
from banditsweep.errors import InputError
from banditsweep.seeding import generator
from banditsweep.settings import setting

SCALING_HELP = (
    "robust: tames wild values and rare categories; standard: mean 0, sd 1; quantile: normal scores; "
    "max: all over the largest value; unit: each row to length 1; none"
)
ORDINAL_HELP = "Give a category as its number in alphabetical order, not one-hot"
# A short run should not pay for shuffling half a million rows, so this many are drawn before the rest.
FIRST_DRAW = 4_096
WIDEST = 20_000  # principal components need a matrix of features × features


class RowSet(OneContext):
    """The settings that all tables share."""

    scaling: Scaling = setting("standard", SCALING_HELP)
    repeat: bool = setting(False, "After the last row, shuffle again and go on")
    components: int = setting(
        0, "After scaling, keep this many principal components; 0 keeps the features", ge=0
    )

    def prepared(
        self,
        features: np.ndarray,
        payoffs: np.ndarray,
        facts: dict[str, Any],
        raw: dict[str, Any],
        hints: Sequence[Hint] = (),
    ) -> Prepared:
        """For `Rows`, from unscaled [rows, …, features] and either labels or rewards.

        `raw` says how a raw row became these features: see `Preprocessing`. `hints` are as for `scale`.
        """
        if self.components > features.shape[-1]:
            raise InputError(
                f"components = {self.components}, but there are only {features.shape[-1]} features."
            )
        if self.components and features.shape[-1] > WIDEST:
            raise InputError(
                f"components takes at most {WIDEST:,} dense features, and there are {features.shape[-1]:,}. "
                "Drop some, or save them as a sparse file."
            )
        scaled, fitted = scale(features.reshape(-1, features.shape[-1]), self.scaling, hints)
        arrays = {"labels" if payoffs.ndim == 1 else "rewards": payoffs, "fitted": fitted}
        if self.components:
            arrays["mean"], arrays["axes"] = axes = principal_axes(scaled, self.components)
            with threadpool_limits(1):
                scaled = project(scaled, *axes)
        facts = facts | {"preprocessing": raw | {"scaling": self.scaling}}
        return Prepared(arrays | {"features": scaled.reshape(*features.shape[:-1], -1)}, facts)


def reward_facts(rewards: np.ndarray, rescales: bool) -> tuple[np.ndarray, dict[str, Any]]:
    """The user's [rows, arms] as `Rows` takes them, and what it has to know of them."""
    scale = asdict(RewardScale.of(rewards, may_clip=True)) if rescales else None
    rewards = rewards if rescales else rewards.astype(np.float32)
    return rewards, {"reward_scale": scale, "unit_rewards": bool(rewards.min() >= 0 and rewards.max() <= 1)}


class Rows(Problem):
    """Rows in a seeded shuffle, without replacement.

    `prepared` holds `features` [rows, features] and either `labels` [rows] or `rewards` [rows, arms].
    """

    is_shuffled = True

    def __init__(
        self,
        prepared: Prepared,
        encoding: Encoding,
        repeat: bool,
        fingerprint: str,
        notes: Sequence[str] = (),
    ) -> None:
        self.features = prepared.arrays["features"]
        self.labels = prepared.arrays.get("labels")
        self.rewards = prepared.arrays.get("rewards")
        self.arm_names = prepared.facts["arms"]
        fitted = {
            name: each
            for name, each in prepared.arrays.items()
            if name not in ("features", "labels", "rewards")
        }
        self.preprocessing = Preprocessing(prepared.facts["preprocessing"], fitted)
        self.notes = list(notes)
        self.fingerprint = fingerprint
        self.length = None if repeat else len(self.features)
        if scale := prepared.facts.get("reward_scale"):
            self.reward_scale = RewardScale(**scale)
            self.notes += self.reward_scale.describe()
        self.shape = Shape(
            len(self.arm_names),
            self.features.shape[-1],
            encoding,
            one_pays=self.labels is not None,
            unit_rewards=bool(scale) or prepared.facts.get("unit_rewards", True),
        )

    @cached_property
    def reward_range(self) -> tuple[float, float]:
        return (0.0, 1.0) if self.rewards is None else (float(self.rewards.min()), float(self.rewards.max()))

    @cached_property
    def pays_0_or_1(self) -> bool:
        return self.rewards is None or bool(((self.rewards == 0) | (self.rewards == 1)).all())

    def in_order(self) -> Problem:
        other = copy.copy(self)
        other.is_shuffled = False
        return other

    def blocks(self, seed: int) -> Iterator[Block]:
        size = self.shape.block_rounds
        waiting = np.empty(0, np.int64)
        for rows in self._order(seed):
            waiting = np.concatenate([waiting, rows])
            while len(waiting) >= size:
                yield self._block(waiting[:size])
                waiting = waiting[size:]
        if len(waiting):
            yield self._block(waiting)

    def _order(self, seed: int) -> Iterator[np.ndarray]:
        rng, count = generator(seed, "rows"), len(self.features)
        if self.is_shuffled:
            first = rng.choice(count, min(count, FIRST_DRAW), replace=False)
            yield first
            yield rng.permutation(np.delete(np.arange(count), first))
        else:
            yield np.arange(count)
        while self.length is None:
            yield rng.permutation(count) if self.is_shuffled else np.arange(count)

    def _block(self, rows: np.ndarray) -> Block:
        if self.rewards is not None:
            return Block(self.features.take(rows, axis=0), self.rewards.take(rows, axis=0))
        assert self.labels is not None
        return Block(self.features.take(rows, axis=0), one_pays(self.labels.take(rows), self.shape.arms))

    def describe(self, rounds: int, seeds: Sequence[int]) -> list[str]:
        count = len(self.features)
        if self.length is None and rounds > count:
            return [
                *self.notes,
                f"There are {count:,} rows, so {rounds - count:,} of {rounds:,} rounds repeat one.",
            ]
        return self.notes

    def caveats(self, rounds: int) -> list[str]:
        return ["Rows repeat, so memorising them lowers regret."] if rounds > len(self.features) else []


def encode_categories(codes: np.ndarray, count: int, ordinal: bool) -> np.ndarray:
    """Category numbers [rows] as features [rows, 1 or count]."""
    return codes[:, None] if ordinal else codes[:, None] == np.arange(count)
