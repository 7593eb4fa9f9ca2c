"""Ridge regression that keeps only the diagonal of the design matrix A."""

import math

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles, Doubles2, Floats, zeros
from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.kernels.vectors import dot
from banditsweep.algorithms.models.model import draw_each_arm, row_of
from banditsweep.algorithms.models.regression import Regression, heads_of
from banditsweep.algorithms.policy import Round
from banditsweep.datasets.problem import Shape


class DiagonalRidge(Regression):
    theta: Doubles2  # [heads, size]; the last is the intercept's, if there is one
    inverse: Doubles2  # of A's diagonal, likewise
    squares: Doubles2  # [arms, features], of the contexts
    drawn_theta: Doubles
    noise: Floats
    kept = ("theta", "inverse")

    def __init__(self, shape: Shape, ridge: float, intercept: bool) -> None:
        self.features, size = shape.features, shape.features + intercept
        self.heads, self.ridge = heads_of(shape), ridge
        self.theta = np.zeros((self.heads, size))
        self.inverse = np.full((self.heads, size), 1 / ridge)
        self.squares, self.deviation = np.zeros((shape.arms, shape.features)), np.zeros(shape.arms)
        self.drawn_theta, self.noise = np.zeros(size), zeros(size)

    @compiled
    def predict(self, round: Round, mean: Doubles) -> None:
        self.estimate(round, mean)

    @compiled
    def estimate(self, round: Round, mean: Doubles) -> None:
        features, contexts, squares = self.features, round.contexts, self.squares
        for row in range(len(contexts)):
            for feature in range(features):
                squares[row, feature] = np.float64(contexts[row, feature]) ** 2
        for arm in range(len(mean)):
            head, row = (arm, 0) if len(self.theta) > 1 else (0, arm)
            theta, inverse = self.theta[head], self.inverse[head]
            total, variance = (theta[features], inverse[features]) if len(theta) > features else (0.0, 0.0)
            mean[arm] = total + dot(theta, contexts[row], features)
            self.deviation[arm] = math.sqrt(variance + dot(inverse, squares[row], features))

    @compiled
    def draw(self, round: Round, scale: float, draws: Draws, drawn: Doubles) -> None:
        if len(self.theta) > 1:  # the heads are independent
            draw_each_arm(self, round, scale, draws, drawn)
            return
        features, theta, noise = self.features, self.drawn_theta, self.noise
        draws.fill_normal(noise)
        for index in range(len(theta)):
            theta[index] = self.theta[0, index] + scale * math.sqrt(self.inverse[0, index]) * noise[index]
        for arm in range(len(drawn)):
            drawn[arm] = (theta[features] if len(theta) > features else 0.0) + dot(
                theta, round.contexts[arm], features
            )

    @compiled
    def observe(self, round: Round, arm: int, reward: float) -> bool:
        _add(self, arm if self.heads > 1 else 0, round.contexts[row_of(round, arm)], reward, 1.0)
        return True

    @compiled
    def add(self, head: int, context: Floats, reward: float, weight: float) -> float:
        if weight >= 0:
            _add(self, head, context, reward, weight)
            return 1.0
        least, inverse = 1.0, self.inverse[head]
        for index in range(len(inverse)):
            x = np.float64(context[index]) if index < self.features else 1.0
            least = min(least, 1 + weight * inverse[index] * x * x)
        if least > 0:
            _add(self, head, context, reward, weight)
        return least

    @compiled
    def fade(self, share: float) -> None:
        for head in range(self.heads):
            theta, inverse = self.theta[head], self.inverse[head]
            for index in range(len(theta)):
                shrink = 1 / (share + (1 - share) * self.ridge * inverse[index])
                theta[index] *= share * shrink
                inverse[index] *= shrink

    @compiled
    def clear(self, head: int) -> None:
        self.theta[head], self.inverse[head] = 0, 1 / self.ridge

    def parameters(self) -> np.ndarray:
        return self.theta.ravel()

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.theta).all())

    @staticmethod
    def bytes_needed(shape: Shape) -> int:
        return 24 * (shape.features + 1) * (shape.arms + 1)


@inline
def _add(model: DiagonalRidge, head: int, context: np.ndarray, reward: float, weight: float) -> None:
    theta, inverse, features = model.theta[head], model.inverse[head], model.features
    for index in range(len(theta)):
        x = np.float64(context[index]) if index < features else 1.0
        shrink = 1 / (1 + weight * inverse[index] * x * x)
        theta[index] = (theta[index] + weight * inverse[index] * reward * x) * shrink
        inverse[index] *= shrink
