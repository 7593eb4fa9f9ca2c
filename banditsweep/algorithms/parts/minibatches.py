"""Which stored samples each fit trains on. That depends on the seed and the schedule alone."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.parts.draws import Draws

Fit = tuple[int, Sequence[Array]]  # the round that it ends, and each step's replay rows: [trials, samples]


def plan_fits(settings: ModelSettings, draws: Draws, purpose: str) -> Iterator[Fit]:
    generators = draws.generators(purpose)
    if settings.steps == "pass":
        return _passes(settings, draws, generators)
    return _with_replacement(settings, settings.steps, draws, generators)


def _newest(settings: ModelSettings, rounds: np.ndarray, stored: np.ndarray) -> np.ndarray:
    return (rounds - 1 - np.arange(settings.newest_rows)) % stored


def _rows(draws: Draws, slots: np.ndarray) -> Array:
    slots *= draws.trials
    slots += np.arange(draws.trials)[:, None]
    return draws.xp.put(slots)


def _with_replacement(
    settings: ModelSettings, steps: int, draws: Draws, generators: list[np.random.Generator]
) -> Iterator[Fit]:
    schedule, size = settings.fit_rounds(), settings.batch_size
    # Each number takes one draw, so it makes no difference how many fits are planned at a time.
    ahead = max(1, min(8192, 131_072 // draws.trials) // (steps * size))
    while True:
        fits = list(islice(schedule, ahead))
        rounds = np.array(fits)[:, None, None, None]
        stored = np.minimum(rounds, settings.window or rounds)
        uniform = draws.spread([rng.random((ahead, steps, size)) for rng in generators], axis=2)
        uniform *= stored
        slots = uniform.astype(np.int64)  # [fits, steps, trials, samples]
        slots[..., : settings.newest_rows] = _newest(settings, rounds, stored)
        yield from zip(fits, _rows(draws, slots), strict=True)


def _passes(settings: ModelSettings, draws: Draws, generators: list[np.random.Generator]) -> Iterator[Fit]:
    fresh = settings.batch_size - settings.newest_rows
    for round in settings.fit_rounds():
        stored = settings.samples_after(round)
        order = draws.spread([rng.permutation(stored) for rng in generators], axis=0)
        newest = np.tile(_newest(settings, np.array(round), np.array(stored)), (draws.trials, 1))
        parts = (np.hstack([newest, order[:, start : start + fresh]]) for start in range(0, stored, fresh))
        yield round, [_rows(draws, slots) for slots in parts]
