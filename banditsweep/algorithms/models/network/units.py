"""What follows a hidden layer's product: layer norm, the activation and dropout, in that order."""

import math

from numpy import float32

from banditsweep.algorithms.kernels.arrays import Floats, Floats2, Floats3, padded, zeros
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.kernels.vectors import dot
from banditsweep.algorithms.models.network.activations import ACTIVATIONS, activate
from banditsweep.algorithms.models.settings import ModelSettings

BIAS, GAIN, SHIFT = range(3)  # a layer's vectors of parameters
EPSILON = 1e-5  # under the root of layer norm, as in torch


class Units(Part):
    """ReLU alone, which the products apply as they store their results. So nothing is left to do."""

    is_relu: bool

    def __init__(self) -> None:
        self.is_relu = True

    @compiled
    def forward(self, values: Floats2, vectors: Floats2, is_training: bool) -> None:
        """From the product to the layer's values, in place."""

    @compiled
    def backward(self, deltas: Floats3, rows: int, vectors: Floats2) -> None:
        """From the derivatives at the values, in `deltas[0]`, to each row's gradient in each of `vectors`."""


class GeneralUnits(Units):
    activation: int
    dropout: float
    has_norm: bool
    slopes: Floats2  # [rows, width] of the activation, times dropout's factor
    standard: Floats2  # [rows, width]: each row less its mean, over its deviation
    inverse_deviations: Floats  # [rows]
    ones: Floats
    uniform: Floats  # [width]
    draws: Draws

    def __init__(self, settings: ModelSettings, rows: int, width: int, draws: Draws) -> None:
        self.activation, self.dropout = ACTIVATIONS.index(settings.activation), settings.dropout
        self.has_norm, self.draws = settings.layer_norm, draws
        self.slopes, self.standard = zeros(rows, padded(width)), zeros(rows, padded(width))
        self.inverse_deviations, self.ones, self.uniform = zeros(rows), zeros(width) + 1, zeros(width)

    @compiled
    def forward(self, values: Floats2, vectors: Floats2, is_training: bool) -> None:
        width, activation, uniform = len(self.ones), self.activation, self.uniform
        dropout = float32(self.dropout)
        for row in range(len(values)):
            z, slopes, standard = values[row], self.slopes[row], self.standard[row]
            if self.has_norm:
                mean = dot(z, self.ones, width) / float32(width)
                for unit in range(width):
                    standard[unit] = z[unit] - mean
                inverse = float32(1 / math.sqrt(dot(standard, standard, width) / width + EPSILON))
                self.inverse_deviations[row] = inverse
                for unit in range(width):
                    standard[unit] *= inverse
                    z[unit] = standard[unit] * vectors[GAIN, unit] + vectors[SHIFT, unit]
            for unit in range(width):
                z[unit], slopes[unit] = activate(activation, z[unit])
            if is_training and dropout:
                self.draws.fill_uniform(uniform)
                for unit in range(width):
                    factor = float32(uniform[unit] >= dropout) * (float32(1) / (float32(1) - dropout))
                    z[unit], slopes[unit] = z[unit] * factor, slopes[unit] * factor

    @compiled
    def backward(self, deltas: Floats3, rows: int, vectors: Floats2) -> None:
        width = len(self.ones)
        for row in range(rows):
            delta, slopes, standard = deltas[BIAS, row], self.slopes[row], self.standard[row]
            for unit in range(len(delta)):
                delta[unit] *= slopes[unit]
            if self.has_norm:
                for unit in range(width):
                    deltas[SHIFT, row, unit] = delta[unit]
                    deltas[GAIN, row, unit] = delta[unit] * standard[unit]
                    delta[unit] *= vectors[GAIN, unit]
                mean = dot(delta, self.ones, width) / float32(width)
                along = dot(delta, standard, width) / float32(width)
                inverse = self.inverse_deviations[row]
                for unit in range(width):
                    delta[unit] = inverse * (delta[unit] - mean - along * standard[unit])
