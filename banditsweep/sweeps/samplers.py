"""Samplers hand out points in generations. What they give depends on their seed and on what they are told."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, product
from typing import Any, Generic, Protocol, TypeVar

from banditsweep.seeding import generator
from banditsweep.sweeps.schema import Tuning
from banditsweep.sweeps.space import Dimension, identity

GENERATION = 8  # TPE's points between two looks at the results; fixed, so that workers change nothing
_PATIENCE = 2_000  # draws in a row that bring no new valid point before a space counts as used up
_TPE_PATIENCE = 3  # such proposals by TPE before a random draw steps in


class Scored(Protocol):
    @property
    def regret(self) -> float | None: ...


Point = TypeVar("Point", bound=Scored)
Accept = Callable[[dict[str, Any]], Point | None]  # None for values that break a rule


def generations(space: dict[str, Dimension], tuning: Tuning, accept: Accept[Point]) -> Iterator[list[Point]]:
    """Distinct valid points. A generation must have its results before the next is asked for."""
    if tuning.sampler == "grid":
        combinations = product(*(dimension.grid() for dimension in space.values()))
        points = (accept(dict(zip(space, values, strict=True))) for values in combinations)
        yield [point for point in points if point is not None]
        return
    draws = _Draws(space, accept, tuning)
    if tuning.sampler == "tpe":
        yield from _tpe(space, tuning, draws)
        return
    drawn: list[Point] = []
    while len(drawn) < tuning.trials and (found := draws.next_new()):
        drawn.append(found[1])
    yield drawn


class _Draws(Generic[Point]):
    """Turns places in the unit cube into points, each once."""

    def __init__(self, space: dict[str, Dimension], accept: Accept[Point], tuning: Tuning) -> None:
        self._space = space
        self._accept = accept
        self._seen: set[tuple[Any, ...]] = set()
        self._places = (_sobol if tuning.sampler == "qmc" else _uniform)(len(space), tuning.sampler_seed)

    def point(self, place: list[float]) -> Point | None:
        values = {name: self._space[name].at(unit) for name, unit in zip(self._space, place, strict=True)}
        if (key := tuple(map(identity, values.values()))) in self._seen:
            return None
        self._seen.add(key)
        return self._accept(values)

    def next_new(self) -> tuple[list[float], Point] | None:
        for _ in range(_PATIENCE + 5 * len(self._seen)):
            place = next(self._places)
            if (point := self.point(place)) is not None:
                return place, point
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


def _tpe(space: dict[str, Dimension], tuning: Tuning, draws: _Draws[Point]) -> Iterator[list[Point]]:
    """Optuna's TPE on the unit cube, where a list of numbers keeps its order and a failure is the worst."""
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    sizes = {name: dimension.size or 0 for name, dimension in space.items() if not dimension.ordered}
    cube: dict[str, BaseDistribution] = dict.fromkeys(space, FloatDistribution(0, 1))
    cube |= {name: CategoricalDistribution(range(size)) for name, size in sizes.items()}
    with quiet_optuna():
        sampler = optuna.samplers.TPESampler(
            seed=tuning.sampler_seed, n_startup_trials=GENERATION, multivariate=True, constant_liar=True
        )
        study = optuna.create_study(sampler=sampler)

    def ask() -> tuple[optuna.Trial, Point] | None:
        for _ in range(_TPE_PATIENCE):
            trial = study.ask(cube)
            drawn = trial.params
            place = [(drawn[name] + 0.5) / sizes[name] if name in sizes else drawn[name] for name in space]
            if (point := draws.point(place)) is not None:
                return trial, point
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
        if not (found := draws.next_new()):
            return None
        units = zip(space, found[0], strict=True)
        study.enqueue_trial(
            {name: int(unit * sizes[name]) if name in sizes else unit for name, unit in units}
        )
        return study.ask(cube), found[1]

    for first in count(0, GENERATION):
        asked: list[tuple[optuna.Trial, Point]] = []
        while len(asked) < min(GENERATION, tuning.trials - first) and (pair := ask()):
            asked.append(pair)
        yield [point for _, point in asked]
        if len(asked) < GENERATION:
            return
        with quiet_optuna():
            for trial, point in asked:
                study.tell(trial, float("inf") if point.regret is None else point.regret)
