"""Problems in which an arm is a (user, item) pair, and the one low-rated pair of a round pays 1."""

from collections.abc import Iterator, Sequence

import numpy as np

from banditsweep.datasets.cache import Prepared
from banditsweep.datasets.problem import MAX_ARMS, Block, DataSet, Problem, Shape, one_pays
from banditsweep.errors import InputError
from banditsweep.manifest import FEATURES_LEAK, PAIRS_REPEAT
from banditsweep.seeding import generator
from banditsweep.settings import setting

REPEAT_HELP = "Draw pairs with replacement, as the EAD/EAP paper does. That rewards memorising them"
Choices = Iterator[tuple[np.ndarray, np.ndarray]]  # by block: rows of `pairs` [rounds, arms]; which arm pays


class PairSet(DataSet):
    """The settings that all ratings problems share."""

    arms: int = setting(10, "Pairs in a round, of which one pays", ge=2, le=MAX_ARMS)
    zipf: float = setting(
        0.0, "Above 0, a round has one user: the r-th most active with probability ∝ r^−zipf", ge=0, le=100
    )
    repeat: bool = setting(False, REPEAT_HELP, neutral=True)


def pair_arrays(users: np.ndarray, items: np.ndarray, entries: np.ndarray) -> dict[str, np.ndarray]:
    """Lay out features [users, 10] and [items, 10], and `entries` [pairs, (user, item, ±1)], for `Pairs`."""
    user, item, sign = entries[np.lexsort((entries[:, 1], entries[:, 0], entries[:, 2]))].T
    return {
        "features": np.concatenate([items, users], dtype=np.float32),
        "pairs": np.stack([user + len(items), item], axis=1).astype(np.int32),  # rows of `features`
        "counts": np.stack([np.bincount(user[sign == kind], minlength=len(users)) for kind in (-1, 1)]),
    }


class Pairs(Problem):
    """A round's pairs come from one group: all of them, or under `zipf` those of one user."""

    ending = "where its pairs run out"

    def __init__(
        self,
        prepared: Prepared,
        settings: PairSet,
        fingerprint: str,
        notes: Sequence[str] = (),
        leaks: bool = False,
    ) -> None:
        arms, self.zipf, self.repeat = settings.arms, settings.zipf, settings.repeat
        self.features, self.pairs = prepared.arrays["features"], prepared.arrays["pairs"]
        counts = prepared.arrays["counts"]  # [low and high, users]; `pairs` is sorted in the same way
        items = len(self.features) - counts.shape[1]
        self.shape = Shape(
            arms, 2 * self.features.shape[1], "per_arm", items, one_pays=True, unit_rewards=True
        )
        self.fingerprint, self.notes, self.leaks = fingerprint, list(notes), leaks
        if not self.zipf:
            counts = counts.sum(axis=1, keepdims=True)
        starts = counts.cumsum().reshape(counts.shape) - counts
        by_activity = np.argsort(-counts.sum(axis=0), kind="stable")
        groups = by_activity[counts[:, by_activity].all(axis=0)]
        if not len(groups):
            raise InputError(
                "zipf needs users with both a low and a high rating, and there is none. Remove zipf."
            )
        self.starts, self.counts = starts[:, groups], counts[:, groups]
        weights = np.cumsum(np.arange(1.0, len(groups) + 1) ** -self.zipf)
        self.law = weights / weights[-1]
        self.capacity = np.minimum(self.counts[0], self.counts[1] // (arms - 1))  # rounds with no pair twice
        self.length = None if self.repeat else int(self.capacity.sum())
        if self.length == 0:
            raise InputError(
                f"A round needs {arms - 1:,} high ratings{' of one user' * bool(self.zipf)}, and there are "
                f"at most {self.counts[1].max():,}. Use fewer arms, or set repeat = true."
            )

    def blocks(self, seed: int) -> Iterator[Block]:
        for chosen, place in (self._with_repeats if self.repeat else self._once_each)(seed):
            pairs = self.pairs.take(chosen, axis=0)
            contexts = self.features.take(pairs, axis=0).reshape(*chosen.shape, -1)
            yield Block(contexts, one_pays(place, self.shape.arms), items=pairs[:, :, 1])

    def _once_each(self, seed: int) -> Choices:
        size, others = self.shape.block_rounds, self.shape.arms - 1
        low = self._dealt(generator(seed, "paying pairs"), 0, 1)
        high = self._dealt(generator(seed, "other pairs"), 1, others)
        order, places = self._turns(generator(seed, "users")), generator(seed, "places")
        for start in range(0, len(order), size):
            turns = order[start : start + size]
            chosen, each = np.hstack([high[turns], low[turns]]), np.arange(len(turns))
            place = places.integers(others + 1, size=len(turns))
            chosen[each, -1], chosen[each, place] = chosen[each, place], low[turns, 0]
            yield chosen, place

    def _dealt(self, rng: np.random.Generator, kind: int, hand: int) -> np.ndarray:
        """Each group's pairs of one kind, shuffled and dealt out to its rounds: [length, hand]."""
        groups = zip(self.starts[kind], self.counts[kind], self.capacity, strict=True)
        dealt = [start + rng.permutation(count)[: rounds * hand] for start, count, rounds in groups if rounds]
        return np.concatenate(dealt, dtype=np.int32).reshape(-1, hand)

    def _turns(self, rng: np.random.Generator) -> np.ndarray:
        """The order of the dealt rounds, each drawn by Zipf's law among the groups that have any left.

        That is the order in which they arrive if each group's come as a Poisson process at its own rate.
        """
        arrivals = [
            np.log(rng.standard_exponential(rounds).cumsum()) + self.zipf * np.log(rank)
            for rank, rounds in enumerate(self.capacity, 1)
        ]
        return np.argsort(np.concatenate(arrivals), kind="stable")

    def _with_repeats(self, seed: int) -> Choices:
        rounds, arms = self.shape.block_rounds, self.shape.arms
        paying, others = generator(seed, "paying pairs"), generator(seed, "other pairs")
        while True:
            group, low, place = self._paying(paying, rounds)
            chosen = (others.random((rounds, arms)) * self.counts[1, group, None]).astype(np.intp)
            chosen += self.starts[1, group, None]
            chosen[np.arange(rounds), place] = low
            yield chosen, place

    def _paying(self, rng: np.random.Generator, rounds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each round's group, paying pair and its place. The first two are the same at any `arms`."""
        for_group, for_pair, for_place = rng.random((rounds, 3)).T
        group = self.law.searchsorted(for_group, side="right")
        low = self.starts[0, group] + (for_pair * self.counts[0, group]).astype(np.intp)
        return group, low, (for_place * self.shape.arms).astype(np.intp)

    def describe(self, rounds: int, seeds: Sequence[int]) -> list[str]:
        notes = [*self.notes, *[FEATURES_LEAK] * self.leaks]
        if not self.repeat:
            return notes
        rng, seen = generator(seeds[0], "paying pairs"), np.zeros(len(self.pairs), bool)
        for start in range(0, rounds, 65_536):
            seen[self._paying(rng, min(65_536, rounds - start))[1]] = True
        users = f" of {len(self.law):,} users with both kinds of rating" if self.zipf else ""
        repeats = (
            f"Rounds draw from {self.counts[0].sum():,} paying pairs{users}: with seed {seeds[0]}, "
            f"{rounds - seen.sum():,} of {rounds:,} rounds repeat an earlier one's."
        )
        return [*notes, repeats]

    def caveats(self, rounds: int) -> list[str]:
        return [PAIRS_REPEAT] * self.repeat + [FEATURES_LEAK] * self.leaks
