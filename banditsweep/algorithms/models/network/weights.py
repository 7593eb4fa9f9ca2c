"""Where each layer lies in a flat array of parameters, or in another of the same layout."""

from typing import Any

import numpy as np

from banditsweep.algorithms.kernels.arrays import Floats2, Floats3, padded, zeros
from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.part import Part
from banditsweep.algorithms.models.network.architecture import Architecture, LayerParameters
from banditsweep.algorithms.models.network.batch import Batch


class Weights(Part):
    """One layer's views. Rows are padded with zeros to whole vectors, and the padding stays zero.

    The output layer's matrix is stored transposed, since it has few outputs.
    """

    matrix: Floats3  # [blocks, inputs, outputs]
    vectors: Floats2  # [1 or 3, outputs]: the bias, then any gain and shift
    first_vector: int  # that is learned: 1 where there is no bias
    inputs: int  # of a block, without padding
    outputs: int
    start: int  # in the flat array


@inline
def rows_of(block: int, weights: Weights, batch: Batch) -> tuple[int, int]:
    """Those of a batch that meet this block."""
    return (batch.bounds[block], batch.bounds[block + 1]) if len(weights.matrix) > 1 else (0, batch.rows)


def laid_out(architecture: Architecture) -> tuple[np.ndarray, list[Weights]]:
    """A flat array of zeros, and each layer's views of it."""
    first, *later, last = architecture.sizes
    shapes = [(architecture.blocks, architecture.features, padded(first[1]))]
    shapes += [(1, padded(inputs), padded(outputs)) for inputs, outputs in later]
    shapes += [(1, last[1], padded(last[0]))]
    counts = [3 if architecture.settings.layer_norm else 1] * len(architecture.hidden) + [1]
    parts = list(zip(shapes, counts, architecture.sizes, strict=True))
    flat = zeros(sum(b * i * o + count * padded(outputs) for (b, i, o), count, (_, outputs) in parts))
    layers, start = [], 0
    for (blocks, rows, columns), count, (inputs, outputs) in parts:
        layers.append(weights := Weights())
        weights.start, weights.inputs, weights.outputs = start, inputs // blocks, outputs
        weights.first_vector = architecture.is_mirrored
        middle = start + blocks * rows * columns
        end = middle + count * padded(outputs)
        weights.matrix = flat[start:middle].reshape(blocks, rows, -1)
        weights.vectors = flat[middle:end].reshape(count, -1)
        start = end
    return flat, layers


class _Unpadded(np.ndarray):
    """A matrix whose rows lie apart in memory, so that flattening it makes a copy. An edit of that would be
    lost without a word, so the copy is read-only.
    """

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self._view_or_read_only(self.view(np.ndarray).reshape(*shape, **options))

    def ravel(self, order: Any = "C") -> Any:
        return self._view_or_read_only(self.view(np.ndarray).ravel(order))

    def _view_or_read_only(self, array: np.ndarray) -> np.ndarray:
        array.flags.writeable &= np.may_share_memory(self, array)
        return array


def without_padding(layers: list[Weights]) -> list[LayerParameters]:
    views = []
    for weights in layers:
        rows = len(weights.matrix) * weights.inputs
        matrix = weights.matrix.reshape(-1, weights.matrix.shape[2])
        bias, *others = weights.vectors[:, : weights.outputs]
        weight = (matrix.T if weights is layers[-1] else matrix)[:rows, : weights.outputs]
        views.append(LayerParameters(weight.view(_Unpadded), None if weights.first_vector else bias, *others))
    return views
