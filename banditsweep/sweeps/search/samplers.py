"""Samplers hand out points in generations. What they give depends on their seed and on what they are told."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any, Protocol

from banditsweep.seeding import generator
from banditsweep.sweeps.file.schema import Tuning
from banditsweep.sweeps.file.space import Dimension, identity

GENERATION = 8  # TPE's points between two looks at the results; fixed, so that workers change nothing
_PATIENCE = 2_000  # draws in a row that bring no new valid point before a space counts as used up
_TPE_PATIENCE = 3  # such proposals by TPE before a random draw steps in


class Scored(Protocol):
    @property
    def values(self) -> dict[str, Any]: ...

    @property
    def cost(self) -> float | None: ...


# None for values that break a constraint, or repeat a trial
type Accept[Point] = Callable[[dict[str, Any]], Point | None]
# From the points so far and the number that are finished: the values that an earlier run asked for next,
# none if it ended there, or None if no run got that far.
type NextAsked[Point] = Callable[[list[Point], int], dict[str, Any] | None]


def generations[Point: Scored](
    space: dict[str, Dimension], tuning: Tuning, accept: Accept[Point], recall: NextAsked[Point]
) -> Iterator[list[Point]]:
    """Distinct valid points. A generation must have its results before the next is asked for."""
    if tuning.sampler == "grid":
        combinations = product(*(dimension.grid() for dimension in space.values()))
        points = (accept(dict(zip(space, values, strict=True))) for values in combinations)
        yield [point for point in points if point is not None]
        return
    draws = _Draws(space, accept, tuning)
    if tuning.sampler == "tpe":
        yield from _tpe(space, tuning, draws, recall)
        return
    drawn: list[Point] = []
    while len(drawn) < tuning.trials and (found := draws.next_new()):
        drawn.append(found)
    yield drawn


class _Draws[Point: Scored]:
    """Turns places in the unit cube into points, each once."""

    def __init__(self, space: dict[str, Dimension], accept: Accept[Point], tuning: Tuning) -> None:
        self._space = space
        self._accept = accept
        self._seen: set[tuple[Any, ...]] = set()
        self._places = (_sobol if tuning.sampler == "qmc" else _uniform)(len(space), tuning.sampler_seed)

    def point(self, place: list[float]) -> Point | None:
        return self.of(
            {name: self._space[name].at(unit) for name, unit in zip(self._space, place, strict=True)}
        )

    def of(self, values: dict[str, Any]) -> Point | None:
        if (key := tuple(map(identity, values.values()))) in self._seen:
            return None
        self._seen.add(key)
        return self._accept(values)

    def next_new(self) -> Point | None:
        for _ in range(_PATIENCE + 5 * len(self._seen)):
            if (point := self.point(next(self._places))) is not None:
                return point
        return None


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Optuna announces each new study and each experimental option. The user's own log level is kept."""
    import optuna

    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(level)


def _uniform(dimensions: int, seed: int) -> Iterator[list[float]]:
    rng = generator(seed, "search")
    while True:
        yield from rng.random((256, dimensions)).tolist()


def _sobol(dimensions: int, seed: int) -> Iterator[list[float]]:
    from scipy.stats import qmc

    sequence = qmc.Sobol(dimensions, rng=generator(seed, "search"))
    while True:
        yield from sequence.random(256).tolist()


def _tpe[Point: Scored](
    space: dict[str, Dimension], tuning: Tuning, draws: _Draws[Point], recall: NextAsked[Point]
) -> Iterator[list[Point]]:
    asked: list[Point] = []
    proposer = None
    for finished in range(0, tuning.trials, GENERATION):
        while len(asked) < min(finished + GENERATION, tuning.trials):
            values = recall(asked, finished)
            point = draws.of(values) if values else None
            if point is None and values != {}:
                proposer = proposer or _Proposer(space, tuning.sampler_seed, draws)
                point = proposer.next(asked, finished) or draws.next_new()
            if point is None:
                yield asked[finished:]
                return
            asked.append(point)
        yield asked[finished:]


class _Proposer[Point: Scored]:
    """Optuna's TPE on the unit cube, where a list of numbers keeps its order and a failure is the worst.

    A proposal depends on the seed and the points before it, and not on who proposed those. So a search goes
    on from recalled points just as it would have.
    """

    def __init__(self, space: dict[str, Dimension], seed: int, draws: _Draws[Point]) -> None:
        import optuna
        from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

        self._space, self._seed, self._draws = space, seed, draws
        self._sizes = {name: each.size or 0 for name, each in space.items() if not each.ordered}
        self._cube: dict[str, BaseDistribution] = dict.fromkeys(space, FloatDistribution(0, 1))
        self._cube |= {name: CategoricalDistribution(range(size)) for name, size in self._sizes.items()}
        with quiet_optuna():
            self._study = optuna.create_study()
        self._trials: list[optuna.Trial] = []  # one for each point
        self._told = 0

    def next(self, asked: list[Point], finished: int) -> Point | None:
        import optuna

        study, sizes = self._study, self._sizes
        with quiet_optuna():
            self._catch_up(asked, finished)
            seed = int(generator(self._seed, f"tpe point {len(asked)}").integers(2**32))
            study.sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=GENERATION, multivariate=True, constant_liar=True
            )
            for _ in range(_TPE_PATIENCE):
                trial = study.ask(self._cube)
                drawn = trial.params
                study.tell(trial, state=optuna.trial.TrialState.FAIL)  # which TPE ignores
                place = [(drawn[n] + 0.5) / sizes[n] if n in sizes else drawn[n] for n in self._space]
                if (point := self._draws.point(place)) is not None:
                    return point
        return None

    def _catch_up(self, asked: list[Point], finished: int) -> None:
        for point in asked[len(self._trials) :]:
            units = {name: self._space[name].unit(value) for name, value in point.values.items()}
            self._study.enqueue_trial(units | {name: int(units[name] * n) for name, n in self._sizes.items()})
            self._trials.append(self._study.ask(self._cube))
        for trial, point in zip(
            self._trials[self._told : finished], asked[self._told : finished], strict=True
        ):
            self._study.tell(trial, float("inf") if point.cost is None else point.cost)
        self._told = finished
