"""Ridge regression that keeps only the diagonal of the design matrix A."""

import math

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles, Doubles2, Floats, zeros
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.kernels.vectors import dot
from banditsweep.algorithms.models.model import Model, draw_each_arm, row_of
from banditsweep.algorithms.models.ridge import heads_of
from banditsweep.algorithms.policy import Round
from banditsweep.datasets.problem import Shape


class DiagonalRidge(Model):
    features: int
    theta: Doubles2  # [heads, size]; the last is the intercept's, if there is one
    inverse: Doubles2  # of A's diagonal, likewise
    squares: Doubles2  # [arms, features], of the contexts
    drawn_theta: Doubles
    noise: Floats
    kept = ("theta", "inverse")

    def __init__(self, shape: Shape, ridge: float, intercept: bool) -> None:
        self.features, size = shape.features, shape.features + intercept
        self.theta = np.zeros((heads_of(shape), size))
        self.inverse = np.full((heads_of(shape), size), 1 / ridge)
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
        head = arm if len(self.theta) > 1 else 0
        context, features = round.contexts[row_of(round, arm)], self.features
        theta, inverse = self.theta[head], self.inverse[head]
        for index in range(len(theta)):
            x = np.float64(context[index]) if index < features else 1.0
            shrink = 1 / (1 + inverse[index] * x * x)
            theta[index] = (theta[index] + inverse[index] * reward * x) * shrink
            inverse[index] *= shrink
        return True

    def parameters(self) -> np.ndarray:
        return self.theta.ravel()

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.theta).all())

    @staticmethod
    def bytes_needed(shape: Shape) -> int:
        return 24 * (shape.features + 1) * (shape.arms + 1)
