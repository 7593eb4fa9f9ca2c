"""Problems in which an arm is a (user, item) pair, and the one low-rated pair of a round pays 1."""

from collections.abc import Iterator, Sequence

import numpy as np

from banditsweep.datasets.cache import Prepared
from banditsweep.datasets.problem import MAX_ARMS, Block, DataSet, Problem, Shape
from banditsweep.errors import InputError
from banditsweep.seeding import generator
from banditsweep.settings import setting


class PairSet(DataSet):
    """The settings that all ratings problems share."""

    arms: int = setting(10, "Pairs in a round, of which one pays", ge=2, le=MAX_ARMS)
    zipf: float = setting(
        0.0, "Above 0, a round has one user: the r-th most active with probability ∝ r^−zipf", ge=0, le=100
    )


def pair_arrays(users: np.ndarray, items: np.ndarray, entries: np.ndarray) -> dict[str, np.ndarray]:
    """Lay out features [users, 10] and [items, 10], and `entries` [pairs, (user, item, ±1)], for `Pairs`."""
    user, item, sign = entries[np.lexsort((entries[:, 1], entries[:, 0], entries[:, 2]))].T
    return {
        "features": np.concatenate([items, users], dtype=np.float32),
        "pairs": np.stack([user + len(items), item], axis=1).astype(np.int32),  # rows of `features`
        "counts": np.stack([np.bincount(user[sign == kind], minlength=len(users)) for kind in (-1, 1)]),
    }


class Pairs(Problem):
    """Pairs are drawn with replacement from a group: all of them, or under `zipf` those of one user."""

    def __init__(
        self, prepared: Prepared, arms: int, zipf: float, fingerprint: str, notes: Sequence[str] = ()
    ) -> None:
        self.features, self.pairs = prepared.arrays["features"], prepared.arrays["pairs"]
        counts = prepared.arrays["counts"]  # [low and high, users]; `pairs` is sorted in the same way
        items = len(self.features) - counts.shape[1]
        self.shape = Shape(
            arms, 2 * self.features.shape[1], "per_arm", items, one_pays=True, unit_rewards=True
        )
        self.fingerprint, self.notes, self.zipf = fingerprint, list(notes), zipf
        if not zipf:
            counts = counts.sum(axis=1, keepdims=True)
        starts = counts.cumsum().reshape(counts.shape) - counts
        by_activity = np.argsort(-counts.sum(axis=0), kind="stable")
        groups = by_activity[counts[:, by_activity].all(axis=0)]
        if not len(groups):
            raise InputError(
                "zipf needs users with both a low and a high rating, and there is none. Remove zipf."
            )
        self.starts, self.counts = starts[:, groups], counts[:, groups]
        weights = np.cumsum(np.arange(1.0, len(groups) + 1) ** -zipf)
        self.law = weights / weights[-1]

    def blocks(self, seed: int) -> Iterator[Block]:
        rounds, arms = self.shape.block_rounds, self.shape.arms
        paying, others = generator(seed, "paying pairs"), generator(seed, "other pairs")
        each = np.arange(rounds)
        while True:
            group, low, place = self._paying(paying, rounds)
            chosen = (others.random((rounds, arms)) * self.counts[1, group, None]).astype(np.intp)
            chosen += self.starts[1, group, None]
            chosen[each, place] = low
            pairs = self.pairs.take(chosen, axis=0)
            expected = np.zeros((rounds, arms), np.float32)
            expected[each, place] = 1
            contexts = self.features.take(pairs, axis=0).reshape(rounds, arms, -1)
            yield Block(contexts, expected, items=pairs[:, :, 1])

    def _paying(self, rng: np.random.Generator, rounds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each round's group, paying pair and its place. The first two are the same at any `arms`."""
        for_group, for_pair, for_place = rng.random((rounds, 3)).T
        group = self.law.searchsorted(for_group, side="right")
        low = self.starts[0, group] + (for_pair * self.counts[0, group]).astype(np.intp)
        return group, low, (for_place * self.shape.arms).astype(np.intp)

    def describe(self, rounds: int, seeds: Sequence[int]) -> list[str]:
        rng, seen = generator(seeds[0], "paying pairs"), np.zeros(len(self.pairs), bool)
        for start in range(0, rounds, 65_536):
            seen[self._paying(rng, min(65_536, rounds - start))[1]] = True
        users = f" of {len(self.law):,} users with both kinds of rating" if self.zipf else ""
        repeats = (
            f"Rounds draw from {self.counts[0].sum():,} paying pairs{users}: with seed {seeds[0]}, "
            f"{rounds - seen.sum():,} of {rounds:,} rounds repeat an earlier one's."
        )
        return [*self.notes, repeats]
