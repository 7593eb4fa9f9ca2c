"""A step on the parameters: the penalty, clipping, weight decay, then the optimiser, as in `torch.optim`.

A new optimiser is a subclass here, a name in `ModelSettings` and a line in `in_torch/gpu.py`.
"""

import math

import numpy as np
from numpy import float32

from banditsweep.algorithms.kernels.arrays import Floats, zeros
from banditsweep.algorithms.kernels.memory import copy
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.kernels.vectors import dot
from banditsweep.algorithms.models.network.architecture import Architecture

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
# Smaller moments count as nothing. They would decay into denormals, which many processors are slow at.
TINY = float32(1e-30)


class Sgd(Part):
    """The gradient comes a strip at a time, and is applied while that is still in the cache."""

    parameters: Floats
    start: Floats  # θ₀, under `regularization`
    held: Floats  # the whole gradient, under `clip_norm`
    regularization: float  # mλ
    clip_norm: float
    weight_decay: float
    steps: int
    rate: float  # these two are of the step under way
    penalty: float
    kept = ("steps", "start")

    def __init__(self, architecture: Architecture, parameters: np.ndarray) -> None:
        settings = architecture.settings
        self.regularization = architecture.width * settings.regularization
        self.parameters, self.clip_norm = parameters, settings.clip_norm
        self.weight_decay = settings.weight_decay
        self.start, self.held = (
            zeros(len(parameters) * bool(n)) for n in (self.regularization, self.clip_norm)
        )
        self.start[:] = parameters[: len(self.start)]

    @compiled
    def step(self, gradient: Floats, rate: float, stored: int) -> None:
        """With the whole gradient at once."""
        self.begin(rate, stored)
        self.take(0, gradient)
        self.finish()

    @compiled
    def begin(self, rate: float, stored: int) -> None:
        self.steps += 1
        self.rate, self.penalty = rate, 2 * self.regularization / stored

    @compiled
    def take(self, first: int, gradient: Floats) -> None:
        """The gradient of the mean loss in the parameters from `first` on. It is overwritten."""
        if self.penalty:
            penalty, now, start = float32(self.penalty), self.parameters[first:], self.start[first:]
            for index in range(len(gradient)):
                gradient[index] += penalty * (now[index] - start[index])
        if self.clip_norm:
            copy(self.held[first:], gradient)
        else:
            self.apply(first, gradient, 1.0)

    @compiled
    def finish(self) -> None:
        if self.clip_norm:
            norm = math.sqrt(dot(self.held, self.held, len(self.held)))
            self.apply(0, self.held, min(self.clip_norm / (norm + 1e-6), 1.0))

    @compiled
    def apply(self, first: int, gradient: Floats, scale: float) -> None:
        parameters, rate, decay = self.parameters[first:], float32(self.rate), float32(self.weight_decay)
        for index in range(len(gradient)):
            parameters[index] -= rate * (float32(scale) * gradient[index] + decay * parameters[index])

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.parameters).all())


class Adam(Sgd):
    means: Floats
    squares: Floats
    step_size: float  # with the corrections of both moments' bias, for `corrected_steps`
    epsilon: float
    corrected_steps: int
    kept = ("means", "squares")

    def __init__(self, architecture: Architecture, parameters: np.ndarray) -> None:
        super().__init__(architecture, parameters)
        self.means, self.squares = zeros(len(parameters)), zeros(len(parameters))

    @compiled
    def apply(self, first: int, gradient: Floats, scale: float) -> None:
        if self.corrected_steps != self.steps:
            root = math.sqrt(1 - BETA2**self.steps)
            self.step_size, self.epsilon = self.rate * root / (1 - BETA1**self.steps), EPSILON * root
            self.corrected_steps = self.steps
        parameters, means, squares = self.parameters[first:], self.means[first:], self.squares[first:]
        step_size, epsilon, decay = float32(self.step_size), float32(self.epsilon), float32(self.weight_decay)
        for index in range(len(gradient)):
            slope = float32(scale) * gradient[index] + decay * parameters[index]
            mean = float32(BETA1) * means[index] + float32(1 - BETA1) * slope
            square = float32(BETA2) * squares[index] + float32(1 - BETA2) * slope * slope
            means[index] = mean = float32(0) if abs(mean) < TINY else mean
            squares[index] = square = TINY if square < TINY else square
            parameters[index] -= step_size * mean / (np.sqrt(square) + epsilon)

    def is_finite(self) -> bool:
        """An infinite second moment would freeze a parameter without showing in it."""
        return super().is_finite() and bool(np.isfinite(self.squares).all())


OPTIMIZERS = {"sgd": Sgd, "adam": Adam}
