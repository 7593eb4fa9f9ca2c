"""A stack's random numbers. Each trial gets those of its own seed, whatever else is in the stack."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from statistics import NormalDist

import numpy as np

from banditsweep.algorithms.parts.backend import Array, Backend
from banditsweep.seeding import generator

Sampler = Callable[[np.random.Generator, int], np.ndarray]


def uniforms(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.random(count, dtype=np.float32)


def normals(rng: np.random.Generator, count: int) -> np.ndarray:
    """Box–Muller on whole arrays, which is twice as fast as numpy's one-at-a-time sampler."""
    pairs = (count + 1) // 2
    draws = rng.bit_generator.random_raw(pairs).view(np.int32).astype(np.float32).reshape(2, pairs)
    radius, angle = draws
    radius = np.abs(radius)
    radius += 0.5
    radius *= 2.0**-31
    np.log(radius, out=radius)
    radius *= -2.0
    np.sqrt(radius, out=radius)
    angle *= math.pi * 2.0**-31
    np.cos(angle, out=draws[0])
    np.sin(angle, out=angle)
    draws *= radius
    return draws.reshape(-1)[:count]


@cache
def _normal_quantiles() -> np.ndarray:
    quantiles = np.array([NormalDist().inv_cdf((level + 0.5) / 2**16) for level in range(2**16)])
    return (quantiles / quantiles.std()).astype(np.float32)


def tabled_normals(rng: np.random.Generator, count: int) -> np.ndarray:
    """One of 65,536 equally likely quantiles: three times faster again, but never beyond 4.3 deviations."""
    levels = rng.bit_generator.random_raw(-(-count // 4)).view(np.uint16)[:count]
    draws = np.empty(count, np.float32)
    for start in range(0, count, 16_384):  # `take` widens its indices, which should stay in the cache
        part = slice(start, start + 16_384)
        _normal_quantiles().take(levels[part], out=draws[part], mode="wrap")
    return draws


class Draws:
    """Named streams. Numbers are drawn in blocks, once for each distinct seed."""

    def __init__(self, xp: Backend, seeds: Sequence[int]) -> None:
        self.xp = xp
        self.trials = len(seeds)
        slots: dict[int, int] = {}
        self._slot = np.array([slots.setdefault(seed, len(slots)) for seed in seeds])
        self.seeds = list(slots)
        self._streams: dict[tuple[object, ...], Iterator[Array]] = {}

    def generators(self, purpose: str) -> list[np.random.Generator]:
        """One for each distinct seed."""
        return [generator(seed, purpose) for seed in self.seeds]

    def spread(self, by_seed: Sequence[np.ndarray], axis: int = 1) -> np.ndarray:
        """Join one array for each distinct seed into one with a trial axis."""
        if self.trials == 1:
            return np.expand_dims(by_seed[0], axis)
        joined = np.stack(by_seed, axis)
        return joined if len(by_seed) == self.trials else joined.take(self._slot, axis)

    def normal(self, purpose: str, *shape: int) -> Array:
        """The next standard normal draws for `purpose`: float32 [trials, *shape]."""
        return self._next(normals, purpose, shape)

    def tabled_normal(self, purpose: str, *shape: int) -> Array:
        """As `normal`, for noise that is only ever felt in sums of many draws."""
        return self._next(tabled_normals, purpose, shape)

    def uniform(self, purpose: str, *shape: int) -> Array:
        """The next draws from [0, 1) for `purpose`: float32 [trials, *shape]."""
        return self._next(uniforms, purpose, shape)

    def gamma(self, purpose: str, shape: Array) -> Array:
        """Gamma(shape, 1) for float64 shapes of at least 1, given as [trials, n].

        Marsaglia and Tsang's method with a fixed number of proposals, so that a stream's position does
        not depend on what was drawn. All four are refused less than once in 100,000 draws.
        """
        xp = self.xp
        normal, uniform = self.normal(purpose, 4, shape.shape[1]), self.uniform(purpose, 4, shape.shape[1])
        scale = shape[:, None] - 1 / 3
        root = 1 + normal / xp.sqrt(9 * scale)
        cube = root * root * root
        accepted = xp.log(uniform) < 0.5 * normal * normal + scale * (1 - cube + xp.log(cube))
        drawn = 1.0
        for proposal in range(4):
            drawn = xp.where(accepted[:, proposal], cube[:, proposal], drawn)
        return scale[:, 0] * drawn

    def tie_keys(self, arms: int) -> Iterator[Array]:
        for block in self._blocks(uniforms, "ties", (arms,)):
            yield from self.xp.tie_keys(block)

    def _next(self, sampler: Sampler, purpose: str, shape: tuple[int, ...]) -> Array:
        key = (sampler, purpose, shape)
        if (stream := self._streams.get(key)) is None:
            blocks = self._blocks(sampler, f"{purpose}/{sampler.__name__}{list(shape)}", shape)
            stream = self._streams[key] = (draw for block in blocks for draw in self.xp.put(block))
        return next(stream)

    def _blocks(self, sampler: Sampler, purpose: str, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        size = math.prod(shape)
        length = max(1, min(512, 8192 // size))  # from the shape alone, so the stack cannot shift a stream
        generators = self.generators(purpose)
        while True:
            yield self.spread([sampler(rng, length * size).reshape(length, *shape) for rng in generators])
