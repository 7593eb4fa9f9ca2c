"""Ratings problems made from raw ratings: MovieLens, and the user's own file."""

from abc import abstractmethod
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from banditsweep.datasets.cache import Prepared, cached
from banditsweep.datasets.pairs import Pairs, PairSet, pair_arrays
from banditsweep.datasets.problem import Problem
from banditsweep.datasets.public.downloads import Mirror, RawFile
from banditsweep.datasets.userfile import UserFile
from banditsweep.errors import InputError
from banditsweep.seeding import generator
from banditsweep.settings import setting

RANK = 9
_LATER = (*PairSet.model_fields, "holdout", "above", "below")  # these play no part in reading the file


class RawRatings(PairSet):
    holdout: float = setting(
        0.5,
        "The share of ratings that make the rounds; features come from the rest. 0: both from all",
        ge=0,
        lt=1,
    )
    top_users: int = setting(2_000, "Keep this many of the most active users", gt=RANK, le=10_000_000)
    top_items: int = setting(10_000, "Keep this many of the most rated items", gt=RANK, le=10_000_000)
    above: float = setting(4.0, "A rating above this is high")
    below: float = setting(2.0, "A rating below this is low, and pays")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.below > self.above:
            raise ValueError(f"below = {self.below} must not exceed above = {self.above}")
        return self

    @abstractmethod
    def kept(self) -> Prepared:
        """The result of `reading.ratings.read_ratings`."""

    def load(self) -> Problem:
        kept = self.kept()
        self._check_scale(*kept.facts["range"])
        in_contents = type(self).model_fields.keys() - set(_LATER)
        recipe = self._fingerprint(kept.facts["contents"], without={*in_contents, *PairSet.model_fields})
        prepared = cached([recipe], lambda _: self._prepare(kept))
        fingerprint = self._fingerprint(kept.facts["contents"], without=in_contents)
        notes = kept.facts["notes"] + prepared.facts["notes"]
        return Pairs(prepared, self, fingerprint, notes, leaks=not self.holdout)

    def _check_scale(self, lowest: float, highest: float) -> None:
        if (lowest < 0 or highest > 5) and not {"above", "below"} <= self.model_fields_set:
            raise InputError(
                f"The ratings run from {lowest:g} to {highest:g}, but the defaults above = 4 and below = "
                "2 are for five stars. Set both above and below."
            )

    def _prepare(self, kept: Prepared) -> Prepared:
        user, item, rating = (kept.arrays[name] for name in ("user", "item", "rating"))
        users, items = kept.facts["users"], kept.facts["items"]
        if min(users, items) <= RANK:
            raise InputError(
                f"There are {users} users and {items} items, but features need {RANK + 1} of each."
            )
        sign = (rating > self.above).astype(np.int32) - (rating < self.below)
        entries = np.stack([user, item, sign], axis=1)
        held = held_out(len(entries), self.holdout)
        rounds = entries[held & (sign != 0)]
        known = entries[~held & (sign != 0)] if self.holdout else rounds
        low, high = (np.count_nonzero(rounds[:, 2] == kind) for kind in (-1, 1))
        if not (low and high and len(known)):
            raise InputError(
                "The ratings run from {:g} to {:g}. ".format(*kept.facts["range"])
                + f"Rounds would have {low:,} below {self.below:g} and {high:,} above {self.above:g}, and "
                f"features {len(known):,} of either kind, but each needs some. Change below, above or "
                "holdout."
            )
        origin = f"{len(known):,} others" if self.holdout else "the same ones"
        note = f"Rounds come from {low:,} low and {high:,} high ratings, and features from {origin}."
        return Prepared(pair_arrays(*svd_features(known, users, items), rounds), {"notes": [note]})


def held_out(count: int, holdout: float) -> np.ndarray:
    """Which ratings make the rounds. The split is blind to their values, and the same for every seed."""
    return generator(0, "holdout").random(count) < (holdout or 1)


def svd_features(entries: np.ndarray, users: int, items: int) -> tuple[np.ndarray, np.ndarray]:
    """[u / ‖u‖, 1] / √2 for each user and item, where u is its row of the 9 leading singular vectors."""
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import svds
    from threadpoolctl import threadpool_limits

    matrix = csr_array((entries[:, 2].astype(np.float64), (entries[:, 0], entries[:, 1])), (users, items))
    with threadpool_limits(1):  # the bits must not depend on the number of cores
        left, values, right = svds(matrix, RANK, v0=generator(0, "svd").standard_normal(min(users, items)))
    # A vector's sign is arbitrary, and so is all of one that has no singular value.
    signs = np.sign(left[np.abs(left).argmax(axis=0), np.arange(RANK)]) * (values > 1e-6 * values.max())

    def features(vectors: np.ndarray) -> np.ndarray:
        vectors = (vectors * signs)[:, np.argsort(-values)]
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        directions = vectors / np.where(lengths > 1e-10, lengths, np.inf)  # no ratings: 0, not rounding noise
        return np.hstack([directions, np.ones_like(lengths)]) / np.sqrt(2)

    return features(left), features(right.T)


class Ratings(RawRatings, UserFile):
    """As `movielens`, from your file: CSV, MovieLens's formats, Parquet, Excel or Yelp's review JSON."""

    user: str = setting("", "The users' column, if its name is unusual; its number, if there is no header")
    item: str = setting("", "The items' column, likewise")
    rating: str = setting("", "The ratings' column, likewise")

    def kept(self) -> Prepared:
        def prepare() -> Prepared:
            from banditsweep.datasets.reading.ratings import Layout, read_ratings

            layout = Layout(self.user, self.item, self.rating, self.decimal, self.charset, self.sheet)
            return read_ratings(self.path, layout, self.top_users, self.top_items)

        return self._cached(self._fingerprint(without=("path", *_LATER)), prepare)


_EDITIONS = {  # the file, and the SHA-256 of the zip that holds it
    "25m": ("ml-25m/ratings.csv", "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa"),
    "1m": ("ml-1m/ratings.dat", "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20"),
    "100k": ("ml-100k/u.data", "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229"),
    "small": (
        "ml-latest-small/ratings.csv",
        "696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
    ),
}


class MovieLens(RawRatings):
    """Find the one low-rated (user, film) pair among high-rated ones, from 10 + 10 SVD features.

    The paper takes features from the very ratings that pay, which leaks the answers. Here rounds come from a
    held-out share of the ratings and features from the rest, unless `holdout = 0`. No pair is shown
    twice, unless `repeat = true`.
    """

    edition: Literal["25m", "1m", "100k", "small"] = setting(
        "25m", "25m is the paper's, a download of 262 MB"
    )

    def files(self) -> list[RawFile]:
        member, sha256 = _EDITIONS[self.edition]
        url = f"https://files.grouplens.org/datasets/movielens/{member.partition('/')[0]}.zip"
        return [RawFile(f"movielens/{member}", None, (Mirror(url, member, sha256),))]

    def kept(self) -> Prepared:
        path = self.files()[0].locate()

        def prepare(_: Path) -> Prepared:
            from banditsweep.datasets.reading.ratings import Layout, read_ratings

            return read_ratings(path, Layout(), self.top_users, self.top_items)

        return cached([self._fingerprint(without=_LATER)], prepare, [path])
