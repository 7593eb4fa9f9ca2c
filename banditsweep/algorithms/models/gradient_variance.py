"""NeuralUCB's deviation, from each arm's gradient g = ∇θ f."""

import math
from typing import Any

import numpy as np
from numpy import float32

from banditsweep.algorithms.kernels.arrays import Doubles, Floats, Floats2, padded, zeros
from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.memory import as_matrix
from banditsweep.algorithms.kernels.part import compiled
from banditsweep.algorithms.kernels.products import NO_FLOOR
from banditsweep.algorithms.kernels.vectors import dot
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.models.network.batch import Batch, cell
from banditsweep.algorithms.models.network.mlp import Mlp
from banditsweep.algorithms.models.network.units import BIAS
from banditsweep.algorithms.models.network.weights import Weights, laid_out, rows_of
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.policy import Round


def with_variance(model: Neural, ridge: float) -> "GradientVariance":
    if not model.game.in_torch:
        return CompiledVariance(model, ridge)
    from banditsweep.algorithms.models.in_torch.models import TorchVariance

    return TorchVariance(model, ridge)


class GradientVariance(Model):
    """s² = ridge · gᵀZ⁻¹g / m, where the diagonal Z starts at `ridge` and gains g² / m of each played arm."""

    model: Neural
    ridge: float
    design: Any  # mZ, laid out as the parameters are
    inverse: Any
    kept = ("model", "design")

    def __init__(self, model: Neural, ridge: float) -> None:
        self.model, self.ridge, self.inner = model, ridge, [model]
        self.deviation = np.zeros(model.game.shape.arms)

    @compiled
    def predict(self, round: Round, mean: Doubles) -> None:
        self.model.predict(round, mean)

    @compiled
    def as_rewards(self, mean: Doubles) -> None:
        self.model.as_rewards(mean)

    def on_restore(self) -> None:
        self.inverse[:] = 1 / self.design

    def diagnostics(self) -> dict[str, float]:
        return {**self.model.diagnostics(), "deviation": self.deviation.mean()}


class CompiledVariance(GradientVariance):
    """g is never formed. In one layer it is the outer product of the input and the delta, so sums over its
    entries factor into matrix products.
    """

    network: Mlp
    batch: Batch  # a sample for each arm
    designs: list[Weights]  # views, by layer
    inverses: list[Weights]
    squares: Floats
    sums: Floats
    delta_squares: Floats

    def __init__(self, model: Neural, ridge: float) -> None:
        super().__init__(model, ridge)
        architecture = model.architecture
        self.batch = Batch(architecture, model.game.shape.arms, every_arm=False)
        self.network = model.actor  # type: ignore[assignment]
        (self.design, self.designs), (self.inverse, self.inverses) = (
            laid_out(architecture) for _ in range(2)
        )
        self.design[:] = ridge * architecture.width
        self.on_restore()
        widest = padded(max(architecture.features, *architecture.hidden))
        self.squares, self.sums = zeros(len(self.deviation) * widest), zeros(len(self.deviation) * widest)
        self.delta_squares = zeros(widest)

    @compiled
    def estimate(self, round: Round, mean: Doubles) -> None:
        network, batch, products, total = self.network, self.batch, self.network.products, self.deviation
        batch.load_round(round, 0, len(mean))
        follow_outputs(network, batch)
        head, top = self.inverses[-1], network.hidden[-1].values
        for arm in range(len(mean)):
            mean[arm], output = batch.outputs[cell(batch, arm, arm)], arm if batch.is_shared else 0
            bias = 0.0 if head.first_vector else head.vectors[BIAS, output]
            total[arm] = network.output_scale**2 * (
                self.weighted_squares(top[arm], head.matrix[0, output]) + bias
            )
        for index, layer in enumerate(network.hidden):
            inverse = self.inverses[index]
            inputs = (layer.below if index else batch.inputs)[: batch.rows, : layer.weights.inputs]
            squares = as_matrix(self.squares, len(mean), inverse.inputs)
            sums = as_matrix(self.sums, len(mean), inverse.matrix.shape[2])
            for arm in range(len(mean)):
                _square(squares[arm], inputs[arm])
            bias_row = products.zeros if inverse.first_vector else inverse.vectors[BIAS]
            for block in range(len(inverse.matrix)):
                first, last = rows_of(block, inverse, batch)
                products.multiply(
                    sums[first:last],
                    squares[first:last],
                    inverse.matrix[block],
                    bias_row,
                    NO_FLOOR,
                    products.ungated,
                )
            for arm in range(len(mean)):
                for vector in range(len(inverse.vectors)):
                    weights = inverse.vectors[vector] if vector else sums[arm]
                    total[arm] += self.weighted_squares(layer.deltas[vector, arm], weights)
        for arm in range(len(mean)):
            total[arm] = math.sqrt(self.ridge * total[arm])

    @compiled
    def weighted_squares(self, numbers: Floats, weights: Floats) -> float:
        return dot(numbers, weights, len(numbers), numbers)

    @compiled
    def observe(self, round: Round, arm: int, reward: float) -> bool:
        self.add_gradient(round, arm)
        return self.model.observe(round, arm, reward)

    @compiled
    def add_gradient(self, round: Round, arm: int) -> None:
        network, batch = self.network, self.batch
        batch.load_round(round, arm, arm + 1)
        follow_outputs(network, batch)
        for index, layer in enumerate(network.hidden):
            design, inverse = self.designs[index], self.inverses[index]
            inputs = (layer.below if index else batch.inputs)[: batch.rows, : layer.weights.inputs]
            block = arm if len(design.matrix) > 1 else 0
            _square(self.squares[: design.inputs], inputs[0])
            self.grow(
                design.matrix[block],
                inverse.matrix[block],
                self.squares[: design.inputs],
                layer.deltas[BIAS, 0],
            )
            for vector in range(design.first_vector, len(design.vectors)):
                self.grow(
                    design.vectors[vector:],
                    inverse.vectors[vector:],
                    network.ones[0][:1],
                    layer.deltas[vector, 0],
                )
        design, inverse, output = self.designs[-1], self.inverses[-1], arm if batch.is_shared else 0
        self.squares[0] = network.output_scale**2
        self.grow(
            design.matrix[0][output:],
            inverse.matrix[0][output:],
            self.squares[:1],
            network.hidden[-1].values[0],
        )
        design.vectors[BIAS, output] += self.squares[0]
        inverse.vectors[BIAS, output] = 1 / design.vectors[BIAS, output]

    @compiled
    def grow(self, design: Floats2, inverse: Floats2, squares: Floats, deltas: Floats) -> None:
        """Add the outer product of `squares` and the squared `deltas`."""
        delta_squares = self.delta_squares[: len(deltas)]
        _square(delta_squares, deltas)
        for row, square in enumerate(squares):
            if square:
                for column in range(len(deltas)):
                    design[row, column] = grown = design[row, column] + square * delta_squares[column]
                    inverse[row, column] = float32(1) / grown


@inline
def _square(out: np.ndarray, numbers: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = numbers[index] * numbers[index]


@inline
def follow_outputs(network: Mlp, batch: Batch) -> None:
    """Both passes, so that each row's `deltas` are the derivatives of its own arm's output."""
    network.forward(batch, False)
    batch.errors[:] = 0
    for sample in range(batch.samples):
        batch.errors[cell(batch, sample, batch.arms[sample])] = network.output_scale
    network.backward(batch)
