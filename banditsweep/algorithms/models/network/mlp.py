"""The compiled network: its forward pass, its backward pass and its training step."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy import float32

from banditsweep.algorithms.kernels.arrays import (
    Doubles,
    Floats,
    Floats2,
    Floats3,
    FloatsView,
    Integers,
    Integers2,
    padded,
    zeros,
)
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.memory import as_matrix, copy
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.kernels.products import NO_FLOOR, Products, product
from banditsweep.algorithms.kernels.vectors import dot, transpose_square
from banditsweep.algorithms.models.network.architecture import Architecture
from banditsweep.algorithms.models.network.batch import Batch, cell
from banditsweep.algorithms.models.network.losses import Loss
from banditsweep.algorithms.models.network.network import Network
from banditsweep.algorithms.models.network.optimizers import OPTIMIZERS, Sgd
from banditsweep.algorithms.models.network.units import BIAS, GeneralUnits, Units
from banditsweep.algorithms.models.network.weights import Weights, laid_out, rows_of, without_padding
from banditsweep.algorithms.policy import Game

STRIP = 24  # rows of a matrix whose gradient or noise is formed at once; a multiple of every tile's height
SIDE = padded(1)


class Layer(Part):
    """A hidden layer, and what the latest passes have left in it."""

    weights: Weights
    units: Units
    below: Floats2  # the values of the layer below, if there is one
    values: Floats2  # [rows, outputs]
    # Each row's gradient in each of the weights' vectors. That in the bias is also that in the product.
    deltas: Floats3  # [vectors, rows, outputs]


class Mlp(Network):
    flat: Floats  # the parameters
    leader: Floats  # those of the network that this is a copy of
    hidden: list[Layer]
    head: Weights
    output_scale: float
    loss: Loss
    optimizer: Sgd
    products: Products
    is_idle: Integers2  # [blocks, inputs]: that row of the first layer has never had a reason to move
    strip: Floats
    transposed: Floats
    ones: Floats2  # [1, rows]
    kept = ("flat",)

    def __init__(
        self, architecture: Architecture, game: Game, name: str, rows: int, leader: "Mlp | None" = None
    ) -> None:
        """It can take batches of up to `rows` rows."""
        settings, widest = architecture.settings, padded(max(*architecture.hidden, architecture.outputs))
        self.flat, weights = laid_out(architecture)
        self.layers = without_padding(weights)
        if leader is None:
            self.leader = zeros(0)
            for views, values in zip(self.layers, architecture.start(game.seed, name), strict=True):
                for view, value in zip(views, values, strict=True):
                    if view is not None:
                        view[...] = value
            self.optimizer = OPTIMIZERS[settings.optimizer](architecture, self.flat)
        else:
            self.flat[:] = self.leader = leader.flat
        hidden, self.dropout = [Layer() for _ in architecture.hidden], game.draws(f"{name}/dropout")
        for layer, own in zip(hidden, weights, strict=False):
            layer.weights, layer.values = own, zeros(rows, padded(own.outputs))
            layer.deltas = zeros(len(own.vectors), rows, padded(own.outputs))
            layer.units = (
                Units()
                if settings.has_plain_units
                else GeneralUnits(settings, rows, own.outputs, self.dropout)
            )
        for below, layer in pairwise(hidden):
            layer.below = below.values
        self.hidden, self.head = hidden, weights[-1]
        self.output_scale, self.loss = architecture.output_scale, Loss(settings.loss)
        self.products = Products(max(widest, rows, architecture.features))
        self.strip, self.ones = zeros(STRIP * widest), np.ones((1, rows), float32)
        may_idle = not (settings.weight_decay or settings.regularization)
        self.is_idle = np.full((architecture.blocks, architecture.features), may_idle, int)
        self.transposed = zeros(max([0, *(each.matrix.size for each in weights[1:-1])]))

    @compiled
    def forward(self, batch: Batch, is_training: bool) -> None:
        """Fill each layer's `values`, and the batch's `outputs`."""
        products = self.products
        for index, layer in enumerate(self.hidden):
            weights = layer.weights
            inputs = (layer.below if index else batch.inputs)[: batch.rows, : layer.weights.inputs]
            floor = 0.0 if layer.units.is_relu else NO_FLOOR
            for block in range(len(weights.matrix)):
                first, last = rows_of(block, weights, batch)
                if first < last:
                    products.multiply(
                        layer.values[first:last],
                        inputs[first:last],
                        weights.matrix[block],
                        weights.vectors[BIAS],
                        floor,
                        products.ungated,
                    )
            layer.units.forward(layer.values[: batch.rows], weights.vectors, is_training)
        top, matrix, bias = self.hidden[-1].values, self.head.matrix[0], self.head.vectors[BIAS]
        scale, outputs = float32(self.output_scale), batch.outputs
        for row in range(batch.rows):
            if not batch.is_shared:
                outputs[row] = scale * (dot(top[row], matrix[0], top.shape[1]) + bias[0])
                continue
            first, last = (0, len(matrix)) if batch.every_arm else (batch.arms[row], batch.arms[row] + 1)
            for arm in range(first, last):
                outputs[cell(batch, row, arm)] = scale * (
                    dot(top[row], matrix[arm], top.shape[1]) + bias[arm]
                )

    @compiled
    def backward(self, batch: Batch) -> None:
        """Carry the batch's `errors` down into each layer's `deltas`."""
        products, rows = self.products, batch.rows
        above, matrix = batch.errors_by_output[:, :rows].T, self.head.matrix[0]
        for index in range(len(self.hidden) - 1, -1, -1):
            layer = self.hidden[index]
            weights, deltas = layer.weights, layer.deltas[BIAS][:rows]
            gate = layer.values if layer.units.is_relu else products.ungated
            products.multiply(deltas, above, matrix, products.zeros, NO_FLOOR, gate)
            layer.units.backward(layer.deltas, rows, weights.vectors)
            if index:
                _, inputs, outputs = weights.matrix.shape
                above, matrix = deltas[:, : weights.outputs], as_matrix(self.transposed, outputs, inputs)
                for row in range(0, inputs, SIDE):
                    for column in range(0, outputs, SIDE):
                        transpose_square(matrix, weights.matrix[0], row, column)

    @compiled
    def step(self, batch: Batch, rate: float, stored: int) -> None:
        self.forward(batch, True)
        self.loss.differentiate(batch, self.output_scale)
        self.backward(batch)
        self.optimizer.begin(rate, stored)
        rows, head = batch.rows, self.head
        for index, layer in enumerate(self.hidden):
            weights = layer.weights
            inputs = (layer.below if index else batch.inputs)[: batch.rows, : layer.weights.inputs]
            blocks, height, width = weights.matrix.shape
            for block in range(blocks):
                first, last = rows_of(block, weights, batch)
                start, deltas = weights.start + block * height * width, layer.deltas[BIAS][first:last]
                if index or height <= STRIP:
                    self.descend(start, inputs[first:last].T, deltas)
                else:
                    self.descend_unless_idle(start, inputs[first:last].T, deltas, self.is_idle[block])
            for vector in range(weights.first_vector, len(weights.vectors)):
                self.descend(
                    weights.start + weights.matrix.size + vector * width,
                    self.ones[:, :rows],
                    layer.deltas[vector][:rows],
                )
        self.descend(head.start, batch.errors_by_output[:, :rows], self.hidden[-1].values[:rows])
        if not head.first_vector:
            gradient = self.strip[: head.vectors.size]
            gradient[:] = 0
            for output in range(head.outputs):
                gradient[output] = dot(batch.errors_by_output[output], self.ones[0], rows)
            self.optimizer.take(head.start + head.matrix.size, gradient)
        self.optimizer.finish()

    @compiled
    def descend(self, start: int, left: FloatsView, right: Floats2) -> None:
        """Hand the optimiser `left · right`, which is the gradient in the parameters from `start` on."""
        products, width = self.products, right.shape[1]
        for first in range(0, len(left), STRIP):
            rows = left[first : first + STRIP]
            product(products, as_matrix(self.strip, len(rows), width), rows, right)
            self.optimizer.take(start + first * width, self.strip[: len(rows) * width])

    @compiled
    def descend_unless_idle(self, start: int, left: FloatsView, right: Floats2, is_idle: Integers) -> None:
        """An input that has only ever been 0, such as a corner pixel, leaves the optimiser nothing to do."""
        first = 0
        for row in range(len(left)):
            if is_idle[row]:
                for value in left[row]:
                    is_idle[row] &= value == 0
            if is_idle[row]:
                if first < row:
                    self.descend(start + first * right.shape[1], left[first:row], right)
                first = row + 1
        self.descend(start + first * right.shape[1], left[first:], right)

    @compiled
    def predict(self, batch: Batch, mean: Doubles) -> None:
        self.forward(batch, False)
        for arm in range(len(mean)):
            mean[arm] = batch.outputs[cell(batch, 0, arm)]

    @compiled
    def embed(self, batch: Batch, hidden: Floats2) -> None:
        self.forward(batch, False)
        for row in range(batch.rows):
            copy(hidden[row], self.hidden[-1].values[row])

    @compiled
    def last_loss(self, batch: Batch) -> float:
        return self.loss.mean(batch)

    @compiled
    def perturb(self, sigma: float, everything: bool, draws: Draws) -> None:
        for index in range(len(self.hidden) + everything):
            is_head = index == len(self.hidden)
            weights = self.head if is_head else self.hidden[index].weights
            rows, width = (weights.outputs, weights.inputs) if is_head else (weights.inputs, weights.outputs)
            matrix = as_matrix(
                self.flat[weights.start :], len(weights.matrix) * rows, weights.matrix.shape[2]
            )
            self.add_noise(matrix, width, sigma, draws)
            if everything:
                self.add_noise(weights.vectors[weights.first_vector :], weights.outputs, sigma, draws)

    @compiled
    def add_noise(self, matrix: Floats2, width: int, sigma: float, draws: Draws) -> None:
        """To the first `width` columns."""
        for first in range(0, len(matrix), STRIP):
            noise = as_matrix(self.strip, min(STRIP, len(matrix) - first), width)
            draws.fill_normal(self.strip[: noise.size])
            for row in range(len(noise)):
                numbers = matrix[first + row]
                for column in range(width):
                    numbers[column] += float32(sigma) * noise[row, column]

    @compiled
    def follow(self, share: float) -> None:
        own, leader, rest = self.flat, self.leader, float32(1 - share)
        for index in range(len(own)):
            own[index] = leader[index] - rest * (leader[index] - own[index])

    def embedding_size(self) -> int:
        return self.head.inputs

    def kept_values(self) -> dict[str, Any]:
        learning = () if len(self.leader) else ("optimizer", "is_idle", "dropout")
        return super().kept_values() | {name: getattr(self, name) for name in learning}

    def parameters(self) -> np.ndarray:
        return np.concatenate([part.ravel() for layer in self.layers for part in layer if part is not None])

    def is_finite(self) -> bool:
        return self.optimizer.is_finite()
