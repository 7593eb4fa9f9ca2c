"""Drift: from period to period, the arms trade what they pay."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from banditsweep.datasets.problem import Block, Shape
from banditsweep.seeding import generator


def drifting(
    blocks: Iterator[Block], shape: Shape, every: int, is_gradual: bool, seed: int
) -> Iterator[Block]:
    """If it `is_gradual`, a round follows the next period's trade with a chance that rises from 0 to 1.

    An arm with a context of its own is known by that alone. So it takes its context along, and the features
    trade places too: what they meant for the reward no longer holds. A simulator's offers go along
    too, since it need not say what other arms pay.
    """
    is_per_arm = shape.encoding == "per_arm"
    arms = _Trades(shape.arms, generator(seed, "drift of arms"))
    features = _Trades(shape.features, generator(seed, "drift of features"))
    coins, done = generator(seed, "gradual drift"), 0
    for block in blocks:
        size = len(block.expected)
        first, start = divmod(done, every)
        since, done = np.arange(start, start + size), done + size
        period = since // every
        share = since / every - period
        followed = period + (coins.random(size) < share) if is_gradual else period
        count = int(period[-1]) + 1 + is_gradual
        orders = arms.between(first, first + count)
        expected = _reordered(block.expected, orders, followed)
        rewards, items, offered = (
            None if each is None else _reordered(each, orders, followed)
            for each in (block.rewards, block.items, block.offered)
        )
        if is_per_arm:
            places = orders[:, :, None] * shape.features + features.between(first, first + count)[:, None]
            contexts = _reordered(block.contexts.reshape(size, -1), places.reshape(count, -1), followed)
            yield Block(contexts.reshape(block.contexts.shape), expected, rewards, items, offered)
        elif (
            is_gradual and offered is None
        ):  # nothing shows which trade a round follows, so what is expected lies between them
            now, later = (_reordered(block.expected, orders, period + ahead) for ahead in (0, 1))
            between = now + share.astype(now.dtype).repeat(shape.arms).reshape(now.shape) * (later - now)
            yield replace(block, expected=between, rewards=expected if rewards is None else rewards)
        else:
            yield replace(block, expected=expected, rewards=rewards, offered=offered)


class _Trades:
    """An order of so many things for each period. The first is their own, and each trade moves them all."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self._rng, self._first, self._orders = rng, 0, np.arange(count)[None]

    def between(self, first: int, stop: int) -> np.ndarray:
        """[periods, count]. `first` never falls."""
        if self._first + len(self._orders) < stop:
            orders = list(self._orders)
            while self._first + len(orders) < stop:
                circle = self._rng.permutation(len(order := orders[-1].copy()))
                order[circle] = order[np.roll(circle, 1)]
                orders.append(order)
            self._orders = np.array(orders)
        self._first, self._orders = first, self._orders[first - self._first :]
        return self._orders[: stop - first]


def _reordered(values: np.ndarray, orders: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Each row of `values` in the order that `by` gives it."""
    places = orders.take(by, axis=0)
    places += _row_starts(*values.shape)
    return values.take(places, mode="wrap")  # which is the fastest


@lru_cache(maxsize=4)
def _row_starts(rows: int, width: int) -> np.ndarray:
    """In full, since broadcasting along a short axis is slow."""
    return np.arange(0, rows * width, width).repeat(width).reshape(rows, width)
