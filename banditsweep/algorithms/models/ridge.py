"""Ridge regression in float64, updated a sample at a time with no inversion."""

import math

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles, Doubles2, Floats, Integers, padded, zeros
from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.memory import copy
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.kernels.products import DoubleProducts
from banditsweep.algorithms.kernels.vectors import add_scaled, dot
from banditsweep.algorithms.models.model import draw_each_arm, row_of
from banditsweep.algorithms.models.regression import Regression, heads_of
from banditsweep.algorithms.policy import Round
from banditsweep.datasets.problem import Shape


class Ridge(Regression):
    """Keeps a square root R of the inverse design matrix, A⁻¹ = RᵀR, by Potter's update. Then
    xᵀA⁻¹x = ‖Rx‖² cannot turn negative on badly scaled features, and Rᵀξ is a draw from N(0, A⁻¹).
    """

    # Row j has, for each head in turn, column j of R and then θⱼ. So xᵀ times it is each head's Rx and θᵀx.
    table: Doubles2  # [size, heads × stride]
    rows: Doubles2  # [arms, size]: the contexts, with any intercept
    results: Doubles2  # [arms, stride]
    results_in_a_row: Doubles2  # the same, as [1, arms × stride]
    noise: Floats
    counts: Integers  # [heads]: samples seen
    residuals: Doubles  # [heads]: yᵀy − θᵀAθ
    products: DoubleProducts
    kept = ("table", "counts", "residuals")

    def __init__(self, shape: Shape, ridge: float, intercept: bool) -> None:
        self.features, self.heads = features, heads = shape.features, heads_of(shape)
        self.ridge, size = ridge, features + intercept
        stride = padded(size + 1, np.float64)
        self.table = zeros(size, heads * stride, dtype=np.float64)
        self.by_head = self.table.reshape(size, heads, stride)
        row, head, number = self.by_head.strides
        np.ndarray((size, heads), float, self.table, strides=(row + number, head)).fill(
            ridge**-0.5
        )  # diagonals
        self.rows, self.results = np.empty((shape.arms, size)), zeros(shape.arms, stride, dtype=np.float64)
        self.rows.fill(1)
        self.results_in_a_row = self.results.reshape(1, -1)
        self.deviation, self.noise = np.zeros(shape.arms), zeros(size)
        self.counts, self.residuals = np.zeros(heads, int), np.zeros(heads)
        self.products = DoubleProducts(size, heads * stride)

    @compiled
    def predict(self, round: Round, mean: Doubles) -> None:
        self.estimate(round, mean)

    @compiled
    def estimate(self, round: Round, mean: Doubles) -> None:
        rows, results, contexts = self.rows, self.results, round.contexts
        size, stride = rows.shape[1], results.shape[1]
        for row in range(len(contexts)):
            for feature in range(self.features):
                rows[row, feature] = contexts[row, feature]
        if self.heads == 1:
            self.products.multiply(results, rows, self.table)
        elif len(contexts) == 1:
            self.products.multiply(self.results_in_a_row, rows[:1], self.table)
        else:
            for arm in range(len(rows)):
                own = self.table[:, arm * stride : (arm + 1) * stride]
                self.products.multiply(results[arm : arm + 1], rows[arm : arm + 1], own)
        for arm in range(len(results)):
            mean[arm] = results[arm, size]
            self.deviation[arm] = math.sqrt(dot(results[arm], results[arm], size))

    @compiled
    def draw(self, round: Round, scale: float, draws: Draws, drawn: Doubles) -> None:
        if self.heads > 1:  # which are independent
            draw_each_arm(self, round, scale, draws, drawn)
            return
        table, noise, theta, size = self.table, self.results[0], self.results[1], len(self.table)
        draws.fill_normal(self.noise)
        for index in range(size):
            noise[index] = self.noise[index]
        for index in range(size):
            theta[index] = table[index, size] + scale * dot(table[index], noise, size)
        for arm in range(len(drawn)):
            total = theta[self.features] if size > self.features else 0.0
            drawn[arm] = total + dot(theta, round.contexts[arm], self.features)

    @compiled
    def observe(self, round: Round, arm: int, reward: float) -> bool:
        _add(self, arm if self.heads > 1 else 0, round.contexts[row_of(round, arm)], reward, 1.0)
        return True

    @compiled
    def add(self, head: int, context: Floats, reward: float, weight: float) -> float:
        return _add(self, head, context, reward, weight)

    @compiled
    def fade(self, share: float) -> None:
        """All of A is scaled, and the ridge is then made up with a sample along each axis."""
        size, stride, growth = len(self.table), self.results.shape[1], 1 / math.sqrt(share)
        for head in range(self.heads):
            for index in range(size):
                for place in range(head * stride, head * stride + size):
                    self.table[index, place] *= growth
            for index in range(size):
                copy(self.results[0], self.table[index][head * stride :])
                _rank_one(self, head, 0.0, self.ridge * (1 - share))

    @compiled
    def clear(self, head: int) -> None:
        stride = self.results.shape[1]
        for index in range(len(self.table)):
            self.table[index, head * stride : (head + 1) * stride] = 0
            self.table[index, head * stride + index] = self.ridge**-0.5
        self.counts[head], self.residuals[head] = 0, 0

    def restart(self, head: int, moments: np.ndarray, count: int, ridge: float) -> None:
        """Start a head again from the upper triangle of [x, y]ᵀ[x, y], summed over `count` samples."""
        from scipy.linalg import lapack

        size = len(self.table)
        lower, failed = lapack.dpotrf(moments[:size, :size].T + ridge * np.eye(size), lower=True)
        root = lower * np.nan if failed else lapack.dtrtri(lower, lower=True)[0]
        whitened = root @ moments[:size, size]
        self.by_head[:, head, :size], self.by_head[:, head, size] = root.T, whitened @ root
        self.counts[head], self.residuals[head] = count, max(moments[size, size] - whitened @ whitened, 0)

    def parameters(self) -> np.ndarray:
        return self.by_head[:, :, len(self.table)].T.ravel()

    def is_finite(self) -> bool:
        return math.isfinite(self.by_head[:, :, len(self.table)].sum())

    @staticmethod
    def bytes_needed(shape: Shape) -> int:
        return 8 * (shape.features + 9) * (heads_of(shape) * (shape.features + 3) + 2 * shape.arms)


@inline
def _add(model: Ridge, head: int, context: np.ndarray, reward: float, weight: float) -> float:
    for feature in range(model.features):
        model.rows[0, feature] = context[feature]
    stride = model.results.shape[1]
    model.products.multiply(
        model.results[:1], model.rows[:1], model.table[:, head * stride : (head + 1) * stride]
    )
    model.counts[head] += 1
    return _rank_one(model, head, reward, weight)


@inline
def _rank_one(model: Ridge, head: int, reward: float, weight: float) -> float:
    """The first of `results` holds the sample's Rx and θᵀx."""
    size, spread, step = len(model.table), model.results[0], model.results[1]
    error, total = spread[size] - reward, 1 + weight * dot(spread, spread, size)
    if total <= 0:  # rounding has left less in A than is to be taken out
        return total
    step[:] = 0
    add_scaled(step, weight / (total + math.sqrt(total)), spread)
    step[size] = weight * error / total
    for index in range(size):
        column = model.table[index][head * len(spread) : (head + 1) * len(spread)]
        gain = dot(column, spread, size)  # (A⁻¹x)ⱼ
        if gain:
            add_scaled(column, -gain, step)
    model.residuals[head] += weight * error * error / total
    return total
