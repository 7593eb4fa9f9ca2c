"""EE-Net's model: a second network that learns the first one's errors from its gradient."""

from dataclasses import replace

import numpy as np
from numpy import float32

from banditsweep.algorithms.kernels.arrays import Doubles, Floats2, Floats3, padded, zeros
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.kernels.products import NO_FLOOR, product
from banditsweep.algorithms.kernels.vectors import dot
from banditsweep.algorithms.models.gradient_variance import follow_outputs
from banditsweep.algorithms.models.model import Model
from banditsweep.algorithms.models.network.architecture import Architecture
from banditsweep.algorithms.models.network.batch import Batch, cell
from banditsweep.algorithms.models.network.losses import SOFTMAX
from banditsweep.algorithms.models.network.mlp import Mlp
from banditsweep.algorithms.models.network.units import BIAS
from banditsweep.algorithms.models.network.weights import rows_of
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.algorithms.policy import Game, Round, with_contexts
from banditsweep.datasets.problem import Shape
from banditsweep.seeding import generator


def corrected(model: Neural, size: int, weight: float) -> Model:
    """f₁ + weight · f₂, where f₂ takes f₁'s gradient, scaled to length 1 and projected to `size` numbers."""
    settings = model.architecture.settings.with_built_in_network().model_copy(update={"loss": "squared"})
    game = replace(model.game, shape=Shape(model.game.shape.arms, size, "per_arm"))
    if not game.in_torch:
        return Corrected(model, settings, game, weight)
    from banditsweep.algorithms.models.in_torch.models import TorchCorrected

    return TorchCorrected(model, settings, game, weight)


class Projection(Part):
    """For one layer. Each of its columns is an outer product of ±1 vectors, so g need not be formed."""

    left: Floats3  # [blocks, inputs, size]
    vectors: Floats2  # [vectors, size]: the left side for the bias, the gain and the shift
    right: Floats2  # [outputs, size]


def projections(architecture: Architecture, sizes: list[tuple[int, int]], size: int) -> list[Projection]:
    """For layers of these inputs and outputs. The same for every seed, and padded with zeros."""
    rng, layers = generator(0, "gradient sketch"), []

    def signs(*shape: int) -> np.ndarray:
        drawn = zeros(*shape, padded(size))
        drawn[..., :size] = 2 * rng.integers(2, size=(*shape, size), dtype=np.int8) - 1
        return drawn

    for index, (inputs, outputs) in enumerate(sizes):
        layers.append(layer := Projection())
        blocks = 1 if index or architecture.own else architecture.blocks
        layer.left, layer.vectors, layer.right = signs(blocks, inputs // blocks), signs(3), signs(outputs)
        layer.right /= float32(size**0.5)
        layer.vectors[BIAS] *= not architecture.is_mirrored
    return layers


class Corrected(Model):
    model: Neural
    explorer: Neural
    weight: float
    network: Mlp
    projections: list[Projection]
    batch: Batch  # a sample for each arm
    sketches: Floats2  # [arms, size]
    lefts: Floats2  # these three likewise, but padded
    rights: Floats2
    totals: Floats2
    norms: Doubles  # [arms], squared
    spare: Doubles
    kept = ("model", "explorer")

    def __init__(self, model: Neural, settings: ModelSettings, game: Game, weight: float) -> None:
        arms, size = game.shape.arms, game.shape.features
        self.model, self.explorer, self.weight = model, Neural(settings, game, "explorer"), weight
        self.inner = [model, self.explorer]
        self.network = model.actor  # type: ignore[assignment]
        self.network.products.make_room(padded(size))
        self.projections = projections(model.architecture, model.architecture.sizes, size)
        self.batch, self.sketches = Batch(model.architecture, arms, every_arm=False), zeros(arms, size)
        self.lefts, self.rights, self.totals = (zeros(arms, padded(size)) for _ in range(3))
        self.norms, self.spare = np.zeros((2, arms))

    @compiled
    def predict(self, round: Round, mean: Doubles) -> None:
        self.sketch(round, 0, len(mean))
        self.explorer.predict(with_contexts(round, self.sketches), self.spare)
        for arm in range(len(mean)):
            mean[arm] = self.batch.outputs[cell(self.batch, arm, arm)]
        self.model.as_rewards(mean)
        for arm in range(len(mean)):
            mean[arm] += self.weight * self.spare[arm]

    @compiled
    def observe(self, round: Round, arm: int, reward: float) -> bool:
        self.sketch(round, arm, arm + 1)
        if self.model.loss.kind == SOFTMAX:  # whose expected reward depends on the other arms
            self.model.predict(round, self.spare)
            self.model.as_rewards(self.spare)
        else:
            self.spare[arm] = self.batch.outputs[cell(self.batch, 0, arm)]
            self.model.as_rewards(self.spare[arm : arm + 1])
        self.explorer.observe(with_contexts(round, self.sketches[:1]), arm, reward - self.spare[arm])
        return self.model.observe(round, arm, reward)

    @compiled
    def sketch(self, round: Round, first_arm: int, last_arm: int) -> None:
        """Fill a row of `sketches` for each of these arms."""
        network, batch, products = self.network, self.batch, self.network.products
        lefts, rights, totals, norms = self.lefts, self.rights, self.totals, self.norms
        batch.load_round(round, first_arm, last_arm)
        follow_outputs(network, batch)
        rows, size, depth = batch.rows, totals.shape[1], len(network.hidden)
        totals[:], norms[:] = 0, 0
        for index, projection in enumerate(self.projections):
            is_head = index == depth
            layer = network.hidden[index - is_head]
            weights, below = (network.head, layer.values) if is_head else (layer.weights, layer.below)
            inputs = (below if index else batch.inputs)[:rows, : weights.inputs]
            for block in range(len(projection.left)):
                first, last = rows_of(block, weights, batch)
                if first < last:
                    products.multiply(
                        lefts[first:last],
                        inputs[first:last],
                        projection.left[block],
                        projection.vectors[BIAS],
                        NO_FLOOR,
                        products.ungated,
                    )
            for vector in range(len(weights.vectors)):
                deltas = layer.deltas[vector][:rows, : weights.outputs]
                if is_head:
                    deltas = batch.errors_by_output[:, :rows].T
                product(products, rights[:rows], deltas, projection.right)
                for row in range(rows):
                    left = projection.vectors[vector] if vector else lefts[row]
                    for column in range(size):
                        totals[row, column] += left[column] * rights[row, column]
                    of_input = (
                        1.0
                        if vector
                        else 1.0 - weights.first_vector + dot(inputs[row], inputs[row], weights.inputs)
                    )
                    of_delta = (
                        dot(deltas[row], deltas[row], weights.outputs)
                        if not is_head
                        else network.output_scale**2
                    )
                    norms[row] += of_input * of_delta
        for row in range(rows):
            scale = float32(1 / np.sqrt(norms[row] + 1e-30))
            for column in range(self.sketches.shape[1]):
                self.sketches[row, column] = scale * totals[row, column]
