"""One search: it hands out points, takes back results, halves the field at each rung and names a winner."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from banditsweep.engine.trial import Setup, Trial
from banditsweep.errors import InputError
from banditsweep.settings import Settings
from banditsweep.sweeps.file.schema import Tuning
from banditsweep.sweeps.file.smoke import SMOKE_POINTS
from banditsweep.sweeps.file.space import Dimension
from banditsweep.sweeps.plan.ids import trials_of
from banditsweep.sweeps.search.history import History, Recall
from banditsweep.sweeps.search.samplers import generations

Told = dict[str, float | str]  # by trial id: the study's measure, or why it failed


@dataclass(frozen=True, slots=True, eq=False)
class Point:
    """One set of values at one horizon, on each tuning seed."""

    values: dict[str, Any]  # of the searched settings, as the space gave them
    trials: list[Trial]
    results: Told
    sign: int = 1  # of its measure

    @property
    def setup(self) -> Setup:
        return self.trials[0].setup

    @property
    def finished(self) -> bool:
        return all(trial.id in self.results for trial in self.trials)

    @property
    def error(self) -> str | None:
        return next(
            (told for trial in self.trials if isinstance(told := self.results.get(trial.id), str)), None
        )

    @property
    def mean(self) -> float | None:
        """Over the seeds; None while unfinished, or if any failed."""
        values = [told for trial in self.trials if isinstance(told := self.results.get(trial.id), float)]
        return math.fsum(values) / len(values) if len(values) == len(self.trials) else None

    @property
    def cost(self) -> float | None:
        """Lower is better."""
        return None if (mean := self.mean) is None else self.sign * mean


def planned_points(space: dict[str, Dimension], tuning: Tuning) -> int:
    """The most points that a search can have, without expanding it."""
    if tuning.sampler == "grid":
        return math.prod(dimension.size or 1 for dimension in space.values())
    return tuning.trials


def field_sizes(points: int, rungs: list[int], keep: float | None) -> list[int]:
    """How many points run at each rung. By default the share kept makes every rung cost the same."""
    sizes = [points]
    for short, long in pairwise(rungs):
        kept = math.ceil(sizes[-1] * (keep or short / long) - 1e-9)
        sizes.append(min(sizes[-1], max(2, kept)))
    return sizes


class Study:
    def __init__(
        self, space: dict[str, Dimension], tuning: Tuning, rungs: list[int], seeds: list[int], smoke: bool
    ) -> None:
        self.space = space
        self.tuning = tuning
        self.rungs = rungs
        self.seeds = seeds
        self.points: list[Point] = []  # in the order asked
        self.dropped: list[str] = []  # trials that no rung will go on from; the plan empties it
        self.skipped = 0
        self.first_refusal = ""  # why the first skipped point was skipped
        self.started = False
        self.open = True
        self.winner: Point | None = None
        self.fallback: dict[str, Any] | None = None  # where all points tie: the values to run in its place
        self.error: str | None = None
        self._smoke = smoke
        self._size = planned_points(space, tuning)
        self._later_sizes: list[int] = []  # of the further rungs that have begun

    def search(
        self, setup_of: Callable[[dict[str, Any], int], Setup], results: Told, device: str, history: History
    ) -> Iterator[list[Point]]:
        """Batches of points. All of a batch's trials must be in `results` before the next is asked for.

        Args:
            setup_of: Makes a setup from values and a horizon, or raises `InputError` if they are invalid.
        """
        self.started = True

        known: set[str] = set()
        sign = self.tuning.criterion.sign

        def trials_at(setup: Setup, rounds: int) -> list[Trial]:
            return trials_of(
                replace(setup, rounds=rounds, may_go_on=rounds < self.rungs[-1]), self.seeds, device
            )

        def trials(values: dict[str, Any]) -> list[Trial]:
            return trials_at(setup_of(values, self.rungs[0]), self.rungs[0])

        def ids_of(values: dict[str, Any]) -> list[str]:
            with suppress(InputError):
                return [trial.id for trial in trials(values)]
            return []

        def accept(values: dict[str, Any]) -> Point | None:
            try:
                point = Point(values, trials(values), results, sign)
            except InputError as error:
                self.skipped += 1
                self.first_refusal = self.first_refusal or str(error)
                return None
            if point.trials[0].id in known:  # it differs from another only in a setting that is not in use
                return None
            known.add(point.trials[0].id)
            return point

        recall = Recall(self, history if self.tuning.sampler == "tpe" else list, ids_of)
        for batch in generations(self.space, self.tuning, accept, recall):
            if self._smoke:
                batch = batch[:: max(1, math.ceil(len(batch) / SMOKE_POINTS))]
            self.points += batch
            if self.tuning.sampler != "tpe":
                self._size = len(self.points)
            yield batch
        self._size = len(self.points)

        ranked = _ranked(self.points)
        is_tie = _all_tie(ranked)
        for rung, rounds in enumerate(self.rungs[1:], 1):
            size = len(ranked) if is_tie else self.sizes()[rung]  # a tie gives no ground to drop any
            self._later_sizes.append(size)
            waiting, ranked = ranked, []
            while waiting and not ranked:  # if all that were kept fail, the next best get their turn
                kept, waiting = set(waiting[:size]), waiting[size:]
                batch = [
                    replace(point, trials=trials_at(point.setup, rounds))
                    for point in self.points
                    if point in kept
                ]
                self.points += batch
                yield batch
                ranked = _ranked(batch)
            self.dropped += [trial.id for point in waiting for trial in point.trials]
            is_tie = is_tie and _all_tie(ranked)
        if is_tie:
            usual = self._defaults(ranked[0])
            is_safe = all(point.error is None for point in self.points) and ids_of(usual)
            self.fallback, self.open = usual if is_safe else ranked[0].values, False
        elif ranked:
            self.winner, self.open = ranked[0], False
        elif self.points:
            self.fail(f"every point of its search failed. The last said: {self.points[-1].error}")
        else:
            self.fail(f"no point of its search is allowed: {self.first_refusal}")

    def fail(self, reason: str) -> None:
        self.error, self.open, self.started = reason, False, True

    def sizes(self) -> list[int]:
        """The points at each rung; at most that many, until the first rung is all known."""
        size = min(self._size, SMOKE_POINTS) if self._smoke else self._size
        *earlier, last = size, *self._later_sizes
        return earlier + field_sizes(last, self.rungs[len(earlier) :], self.tuning.keep)

    def to_come(self) -> Iterator[tuple[int, int]]:
        """Each horizon, with the number of its trials that have not been handed out."""
        for rounds, size in zip(self.rungs, self.sizes(), strict=True) if self.open else ():
            if (left := size - sum(point.setup.rounds == rounds for point in self.points)) > 0:
                yield rounds, left * len(self.seeds)

    @cached_property
    def edges(self) -> list[str]:
        """Of a closed study: the settings that won at an end of their range that could be moved."""
        if self.winner is None:
            return []
        cls, sampled = type(self.winner.setup.settings), self.tuning.sampler != "grid"
        return [
            name
            for name, value in self.winner.values.items()
            if self.space[name].is_edge(value, sampled)
            and name in self.winner.setup.settings.used()
            and not _is_limit(cls, name, value)
            and not self._is_flat(name, self.winner.values)
        ]

    def _defaults(self, first: Point) -> dict[str, Any]:
        """Each searched setting's default, or else, if its space does not span that, its value in `first`."""
        fields = type(first.setup.settings).model_fields
        defaults = {name: fields[name].get_default(call_default_factory=True) for name in self.space}
        return first.values | {
            name: value for name, value in defaults.items() if self.space[name].spans(value)
        }

    def _is_flat(self, name: str, won: dict[str, Any]) -> bool:
        """Whether another value of this one setting did exactly as well, so that a tie put it there."""
        line = [
            point
            for point in self.points
            if point.setup.rounds == self.rungs[0] and point.values | {name: won[name]} == won
        ]
        mean = next(point.mean for point in line if point.values is won)
        return sum(point.mean == mean for point in line) > 1


def _ranked(points: list[Point]) -> list[Point]:
    """Those that did not fail, best first. Of equals, the first asked leads, as in Optuna."""
    scored = [(cost, index) for index, point in enumerate(points) if (cost := point.cost) is not None]
    return [points[index] for _, index in sorted(scored)]


def _all_tie(ranked: list[Point]) -> bool:
    return len(ranked) > 1 and ranked[0].mean == ranked[-1].mean


def _is_limit(cls: type[Settings], name: str, value: Any) -> bool:
    limits = cls.model_fields[name].metadata
    return any(getattr(limit, side, None) == value for limit in limits for side in ("ge", "le"))
