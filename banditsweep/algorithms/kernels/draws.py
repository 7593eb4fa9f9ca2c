"""Random draws. The n-th of a stream is a hash of its key and n, so its whole state is a count."""

import hashlib
import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import float32, int32, uint64

from banditsweep.algorithms.kernels.arrays import Floats
from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.functions import log, sin_and_cos
from banditsweep.algorithms.kernels.part import Part, compiled


@inline
def random_bits(key: int, position: int) -> uint64:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = uint64(key) + uint64(position) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return bits ^ (bits >> uint64(31))


@inline
def as_uniform(bits: uint64) -> float32:
    """Strictly between 0 and 1."""
    return (float32(int32(bits >> uint64(41))) + float32(0.5)) * float32(2.0**-23)


@inline
def as_index(bits: uint64, count: int) -> int:
    """Below `count`."""
    return int(np.int64(bits >> uint64(12)) * 2.0**-52 * count)


@inline
def as_normals(bits: uint64) -> tuple[float32, float32]:
    """Two, by Box and Muller's method: 31 bits give the radius, 31 the angle and one the sign."""
    uniform = (float32(int32(bits >> uint64(33))) + float32(0.5)) * float32(2.0**-31)
    radius = np.sqrt(abs(float32(2) * log(uniform)))
    radius = -radius if bits & uint64(1 << 31) else radius
    turn = float32(int32(bits & uint64(2**31 - 1))) * float32(2.0**-31) - float32(0.5)
    sine, cosine = sin_and_cos(turn * float32(math.pi))
    return radius * sine, radius * cosine


@inline
def next_bits(draws: "Draws") -> uint64:
    draws.position += 1
    return random_bits(draws.key, draws.position)


@lru_cache(maxsize=64)
def _key(seed: int, purpose: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}/{purpose}".encode(), digest_size=8).digest()) >> 1


class Draws(Part):
    """The stream of one seed for one purpose. Different purposes are independent."""

    key: int
    position: int  # draws made so far
    kept = ("position",)

    def __init__(self, seed: int, purpose: str) -> None:
        self.key = _key(seed, purpose)

    def __reduce__(self) -> Any:
        return Draws, (0, ""), (None, {"key": self.key, "position": self.position})

    @compiled
    def below(self, count: int) -> int:
        return as_index(next_bits(self), count)

    @compiled
    def uniform(self) -> float:
        return np.float64(as_uniform(next_bits(self)))

    @compiled
    def normal(self) -> float:
        return np.float64(as_normals(next_bits(self))[0])

    @compiled
    def fill_uniform(self, out: Floats) -> None:
        key, first = self.key, self.position + 1
        for index in range(len(out)):
            out[index] = as_uniform(random_bits(key, first + index))
        self.position += len(out)

    @compiled
    def fill_normal(self, out: Floats) -> None:
        key, first, pairs = self.key, self.position + 1, len(out) // 2
        for pair in range(pairs):
            out[uint64(2 * pair)], out[uint64(2 * pair + 1)] = as_normals(random_bits(key, first + pair))
        self.position += pairs
        if len(out) % 2:
            out[-1] = self.normal()

    @compiled
    def gamma(self, shape: float) -> float:
        """Gamma(shape, 1) for a shape of at least 1 (Marsaglia and Tsang, 2000)."""
        scale = shape - 1 / 3
        while True:
            normal = self.normal()
            cube = (1 + normal / math.sqrt(9 * scale)) ** 3
            if cube > 0 and math.log(self.uniform()) <= normal**2 / 2 + scale * (1 - cube + math.log(cube)):
                return scale * cube
