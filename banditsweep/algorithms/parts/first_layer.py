"""The first layer, with its ReLU, under each encoding. The disjoint one's zeros are never formed."""

from collections.abc import Callable
from typing import Any

import numpy as np

from banditsweep.algorithms.parts.backend import Array, Backend
from banditsweep.algorithms.parts.network import Layout


class Dense:
    """One row of output for each row of input."""

    def __init__(self, xp: Backend, layout: Layout, buffer: Array, rows: int) -> None:
        self.xp, self.layout = xp, layout
        self._matrix = layout.first_matrix(buffer)
        self.output = xp.zeros(len(buffer), rows, layout.sizes[0][1])
        self._relu = xp.tensor(self.output).relu_

    def apply(self, inputs: Array, arms: Array | None) -> None:
        self.xp.matmul(inputs, self._matrix, out=self.output)
        self._relu()

    def gradient_into(self, out: Array, deltas: Array, scale: Any) -> Callable[[Array], None]:
        """A function of the inputs that writes inputsᵀ · deltas to `out`, times the tensor `scale` if any."""
        tensor = self.xp.tensor(out)

        def gradient(inputs: Array) -> None:
            self._product(inputs, deltas, out)
            if scale is not None:
                tensor.mul_(scale)

        return gradient

    def _product(self, inputs: Array, deltas: Array, out: Array) -> None:
        self.xp.matmul(inputs.mT, deltas, out=out)


class EveryArm(Dense):
    """Disjoint: each context gives a row of output for each arm."""

    def __init__(self, xp: Backend, layout: Layout, buffer: Array, rows: int) -> None:
        super().__init__(xp, layout, buffer, rows)
        weight, self._bias = layout.layers(buffer)[0]
        self._weight = weight.reshape(len(buffer), layout.features, -1)
        self._side_by_side = self.output.reshape(len(buffer), rows // layout.blocks, -1)
        self._ones = xp.zeros(1, rows) + 1

    def apply(self, inputs: Array, arms: Array | None) -> None:
        self.xp.matmul(inputs[..., : self.layout.features], self._weight, out=self._side_by_side)
        if self._bias is not None:
            self.output += self._bias
        self._relu()

    def _product(self, inputs: Array, deltas: Array, out: Array) -> None:
        rows = self.layout.sizes[0][0]
        self.xp.matmul(
            inputs[..., : self.layout.features].mT,
            deltas.reshape(self._side_by_side.shape),
            out=out[:, :rows].reshape(self._weight.shape),
        )
        if self._bias is not None:
            self.xp.matmul(self._ones, deltas, out=out[:, rows:])


class PlayedArm(Dense):
    """Disjoint: each context meets its own arm's block only. Rows must come sorted by arm.

    Both directions are weighted sums of table rows, which is what `embedding_bag` computes: forward over
    rows of the weights, backward over rows of the deltas.
    """

    def __init__(self, xp: Backend, layout: Layout, buffer: Array, rows: int) -> None:
        super().__init__(xp, layout, buffer, rows)
        trials, inputs, arms = len(buffer), layout.inputs, layout.blocks
        trial, column = np.arange(trials)[:, None, None], np.arange(inputs)
        # The constant input reads the one bias row, whatever the arm.
        within = column * arms + np.arange(arms)[:, None] * (column < layout.features)
        table_rows = trial * (layout.row // layout.sizes[0][1]) + within
        self._table_rows = xp.put(table_rows.reshape(-1, inputs).astype("i4"))  # by trial and arm
        self._first_arm = xp.put(np.repeat(trial[:, 0] * arms, rows, axis=1))
        self._group = xp.zeros(trials, rows, dtype="int64")
        self._index = xp.zeros(trials, rows, inputs, dtype="int32")
        self._inputs = xp.zeros(trials, rows, inputs)
        offsets = xp.put(np.arange(trials * rows + 1, dtype="i4") * inputs)
        self._sums = self._bags(buffer, self._index, offsets, self._inputs)
        self._output = xp.tensor(self.output).view(trials * rows, -1)

    def _bags(self, table: Array, index: Array, offsets: Array, weights: Array) -> Callable[[], Any]:
        """Bag b is the sum of weights[i] × table[index[i]] for i from offsets[b] to offsets[b + 1]."""
        table = self.xp.tensor(table).view(-1, self.layout.sizes[0][1])
        index, offsets, weights = (self.xp.tensor(array).view(-1) for array in (index, offsets, weights))
        bag = self.xp.torch.embedding_bag
        return lambda: bag(table, index, offsets, False, 0, False, weights, True)[0]

    def apply(self, inputs: Array, arms: Array | None) -> None:
        xp = self.xp
        xp.rows(self._table_rows, xp.add(self._first_arm, arms, out=self._group), out=self._index)
        self._inputs[...] = inputs
        xp.torch.clamp_min(self._sums(), 0.0, out=self._output)

    def gradient_into(self, out: Array, deltas: Array, scale: Any) -> Callable[[Array], None]:
        xp, layout = self.xp, self.layout
        (trials, rows, inputs), bags = self._inputs.shape, out.shape[1]
        trial = np.arange(trials)[:, None, None]
        # The weights are the inputs column by column, and a bag is one arm's stretch of one column.
        by_column = xp.zeros(trials, inputs, rows)
        samples = np.broadcast_to(trial * rows + np.arange(rows), by_column.shape).astype("i4", order="C")
        edges = np.full(trials * bags + 1, trials * inputs * rows, "i4")
        edges[bags - 1 :: bags] = ((trial.ravel() + 1) * inputs - 1) * rows  # the bias takes a whole column
        offsets = xp.put(edges)
        starts = (
            offsets[:-1].reshape(trials, bags)[:, : layout.sizes[0][0]].reshape(trials, -1, layout.blocks)
        )
        column_starts = xp.put((trial * (inputs - 1) + np.arange(layout.features)[:, None]) * rows)
        groups = xp.arange(trials * layout.blocks).reshape(trials, 1, -1)
        sums, tensor = self._bags(deltas, xp.put(samples), offsets, by_column), xp.tensor(out)
        sorted_groups, transposed = self._group.reshape(-1), self._inputs.mT

        def gradient(inputs: Array) -> None:
            starts[...] = column_starts + xp.searchsorted(sorted_groups, groups)
            by_column[...] = transposed
            if scale is None:
                tensor.copy_(sums().view_as(tensor))
            else:
                xp.torch.mul(sums().view_as(tensor), scale, out=tensor)

        return gradient
