"""Problems that are drawn afresh, a block at a time, and never run out."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import starmap
from typing import Literal

import numpy as np

from banditsweep.datasets.conditions import MAX_REWARD, NOISE_HELP
from banditsweep.datasets.problem import MAX_ARMS, Block, DataSet, OneContext, Problem, Shape
from banditsweep.errors import InputError
from banditsweep.seeding import generator
from banditsweep.settings import setting

Draws = Iterator[tuple[np.ndarray, np.ndarray]]  # contexts and expected rewards, as in `Block`


class Generated(DataSet):
    noise: float

    @abstractmethod
    def shape(self) -> Shape: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, rounds: int) -> Draws:
        """One seed's blocks of `rounds` rounds, without end."""

    def load(self) -> Problem:
        return Stream(self, self.shape(), self._fingerprint())


@dataclass(eq=False)
class Stream(Problem):
    source: Generated
    shape: Shape
    fingerprint: str

    def blocks(self, seed: int) -> Iterator[Block]:
        draws = self.source.draw(generator(seed, "rounds"), self.shape.block_rounds)
        return with_noise(starmap(Block, draws), self.source.noise, generator(seed, "reward noise"))


def with_noise(blocks: Iterator[Block], noise: float, rng: np.random.Generator) -> Iterator[Block]:
    """Add Gaussian noise from a stream of its own, so that `noise` leaves the rounds as they are."""
    for block in blocks:
        if noise:
            paid = block.paid
            block = replace(
                block, rewards=paid + noise * _normals(rng, paid.shape).astype(paid.dtype, copy=False)
            )
        yield block


def _normals(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Standard normals in float32 by Box and Muller's method, which vectorises and numpy's does not."""
    count = int(np.prod(shape))
    bits = rng.bit_generator.random_raw((count + 1) // 2).view(np.uint32).reshape(2, -1)
    bits >>= 8
    bits |= 1  # odd 24-bit numbers: exact in float32, and neither 0 nor 2²⁴
    radius, angle = values = bits.view(np.int32).astype(np.float32)
    radius *= 2.0**-24
    np.log(radius, out=radius)
    radius *= -2
    np.sqrt(radius, out=radius)
    angle *= 2 * np.pi * 2.0**-24
    cosine = np.cos(angle)
    np.sin(angle, out=angle)
    angle *= radius
    radius *= cosine
    return values.reshape(-1)[:count].reshape(shape)


class Synthetic(Generated):
    """Each arm's context x is uniform on the unit sphere, as is a hidden a, which each seed draws once."""

    arms: int = setting(10, "Arms in a round", ge=2, le=MAX_ARMS)
    features: int = setting(20, "Length of a context", ge=1, le=100_000)
    reward: Literal["linear", "quadratic", "cosine"] = setting(
        "linear", "The expected reward: aᵀx, 10(aᵀx)² or cos(3aᵀx)"
    )
    noise: float = setting(0.1, NOISE_HELP, ge=0, le=MAX_REWARD)

    def shape(self) -> Shape:
        return Shape(self.arms, self.features, "per_arm")

    def draw(self, rng: np.random.Generator, rounds: int) -> Draws:
        hidden = _on_sphere(rng, (self.features,))
        while True:
            contexts = _on_sphere(rng, (rounds, self.arms, self.features))
            expected = np.einsum("raf,f->ra", contexts, hidden)
            if self.reward == "quadratic":
                expected = 10 * expected**2
            elif self.reward == "cosine":
                expected = np.cos(3 * expected)
            yield contexts, expected


def _on_sphere(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    points = _normals(rng, shape)
    points /= np.sqrt(np.einsum("...f,...f->...", points, points))[..., None]
    return points


class Wheel(Generated, OneContext):
    """The wheel of Riquelme et al. (2018): x is uniform in the unit disc, and there are 5 arms.

    Arm 0 pays 1.2. The others pay 1.0, but for the arm of x's quadrant, which pays 50 where ‖x‖ ≥ δ.
    """

    delta: float = setting(0.9, "δ: the nearer to 1, the rarer the large reward", ge=0, le=1)
    noise: float = setting(0.01, NOISE_HELP, ge=0, le=MAX_REWARD)

    def shape(self) -> Shape:
        return Shape(5, 2, self.encoding)

    def draw(self, rng: np.random.Generator, rounds: int) -> Draws:
        # Row 0 is for the inner disc, rows 1 to 4 for the rim's quadrants, anticlockwise.
        payoffs = np.where(np.eye(5), 50, 1).astype(np.float32)
        payoffs[:, 0] = 1.2
        while True:
            area, turn = rng.random((2, rounds))
            radius, angle = np.sqrt(area), 2 * np.pi * turn
            contexts = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1, dtype=np.float32)
            yield contexts, payoffs.take((radius >= self.delta) * (1 + (4 * turn).astype(np.intp)), axis=0)


class Gaussian(Generated):
    """No context: each arm pays its mean plus noise. Policies see one feature, which is always 1."""

    means: list[float] = setting(
        [0.2, -0.85, 1.55, 0.3, 1.2, -1.5, -0.2, -1.0, 0.9, -0.6],
        "Each arm's expected reward",
        min_length=2,
        max_length=MAX_ARMS,
    )
    noise: float = setting(1.0, NOISE_HELP, ge=0, le=MAX_REWARD)

    def shape(self) -> Shape:
        if (largest := max(map(abs, self.means))) > MAX_REWARD:
            raise InputError(
                f"means must lie within ±{MAX_REWARD:g}, but one is {largest:g}. Scale them down."
            )
        unit_rewards = not self.noise and all(0 <= mean <= 1 for mean in self.means)
        return Shape(len(self.means), 1, "disjoint", unit_rewards=unit_rewards)

    def draw(self, rng: np.random.Generator, rounds: int) -> Draws:
        block = np.ones((rounds, 1), np.float32), np.tile(np.array(self.means, np.float32), (rounds, 1))
        while True:
            yield block
