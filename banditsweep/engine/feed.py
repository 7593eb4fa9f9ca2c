"""A seed's rounds as the loop takes them, kept for the next trial with that seed."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from typing import NamedTuple

import numpy as np

from banditsweep.datasets.problem import Problem
from banditsweep.plugins import Reads

KEPT_BYTES = 32 << 20


class Rounds(NamedTuple):
    """A block, checked: compiled code trusts these shapes."""

    contexts: np.ndarray  # float32 [rounds, arms or 1, features]
    items: np.ndarray  # int64 [rounds, arms or 0]
    offered: np.ndarray  # bool [rounds, arms or 0]
    due: np.ndarray  # int64 [rounds]; or empty, where a round has one reward and it comes at once
    expected: np.ndarray  # float64 [rounds, arms]
    paid: np.ndarray


class Feed:
    """Each pass over it gives the same rounds. It makes them once, if it `is_shared` and they are few."""

    def __init__(self, problem: Problem, seed: int, is_shared: bool) -> None:
        self.problem, self.seed, self._is_shared = problem, seed, is_shared
        self._kept: list[Rounds] = []
        self._source: Iterator[Rounds] | None = None
        self._reads = Reads(None) if problem.plugin else None

    def __iter__(self) -> Iterator[Rounds]:
        if self._source is None or not self._is_shared:
            self._source, self._kept = _checked(self.problem, self.seed), []
        if self._reads:
            with self._reads.watching():
                pass  # which makes a simulator's files count for every trial that gets its rounds
        return chain(self._kept[:], iter(self._next, None))

    def _next(self) -> Rounds | None:
        assert self._source is not None
        is_shared, self._is_shared = self._is_shared, False  # so it stays if the source raises
        with self._reads.watching() if self._reads else nullcontext():
            rounds = next(self._source, None)
        if is_shared and rounds and len(self._kept) * sum(each.nbytes for each in rounds) < KEPT_BYTES:
            self._kept.append(rounds)
            self._is_shared = True
        return rounds


def _checked(problem: Problem, seed: int) -> Iterator[Rounds]:
    shape, done = problem.shape, 0
    for block in problem.blocks(seed):
        size = len(block.expected)
        offered = np.empty(0, bool) if block.offered is None else np.ascontiguousarray(block.offered, bool)
        due = np.arange(done + 1, done + 1 + size * (shape.choose > 1)) if block.due is None else block.due
        done += size
        expected = np.ascontiguousarray(block.expected, float).reshape(size, shape.arms)
        items = np.empty(0, int) if block.items is None else np.ascontiguousarray(block.items, int)
        yield Rounds(
            np.ascontiguousarray(block.contexts, np.float32).reshape(size, shape.contexts, shape.features),
            items.reshape(size, shape.arms if shape.items else 0),
            offered.reshape(size, shape.arms * shape.has_offers),
            due,
            expected,
            expected
            if block.rewards is None
            else np.ascontiguousarray(block.rewards, float).reshape(expected.shape),
        )
