"""The network's first layer under each encoding. The disjoint one's zeros are never formed."""

from typing import Any

import numpy as np

from banditsweep.algorithms.parts.backend import Array, Backend
from banditsweep.algorithms.parts.network import Layout


class Dense:
    """One row of output for each row of input."""

    def __init__(self, xp: Backend, layout: Layout, buffer: Array, rows: int) -> None:
        self.xp, self.layout = xp, layout
        self.matrix = layout.first_matrix(buffer)
        self.output = xp.zeros(len(buffer), rows, layout.sizes[0][1])
        self.output_tensor = xp.tensor(self.output)

    def apply(self, inputs: Array, arms: Array | None) -> Any:
        """The layer's values before the ReLU, as a tensor that may be `output` itself."""
        self.xp.matmul(inputs, self.matrix, out=self.output)
        return self.output_tensor

    def gradient(self, inputs: Array, deltas: Array, out: Array) -> None:
        self.xp.matmul(inputs.mT, deltas, out=out)


class EveryArm(Dense):
    """Disjoint: each context gives a row of output for each arm."""

    def __init__(self, xp: Backend, layout: Layout, buffer: Array, rows: int) -> None:
        super().__init__(xp, layout, buffer, rows)
        weight, self._bias = layout.layers(buffer)[0]
        self._weight = weight.reshape(len(buffer), layout.features, -1)
        self._side_by_side = self.output.reshape(len(buffer), rows // layout.blocks, -1)
        self._ones = xp.zeros(1, rows) + 1

    def apply(self, inputs: Array, arms: Array | None) -> Any:
        self.xp.matmul(inputs[..., : self.layout.features], self._weight, out=self._side_by_side)
        if self._bias is not None:
            self.output += self._bias
        return self.output_tensor

    def gradient(self, inputs: Array, deltas: Array, out: Array) -> None:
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
        trials, width, inputs, arms = len(buffer), layout.sizes[0][1], layout.inputs, layout.blocks
        trial, column = np.arange(trials)[:, None, None], np.arange(inputs)
        self._table = xp.tensor(buffer).view(-1, width)

        # The constant input reads the one bias row, whatever the arm.
        weight_rows = column * arms + np.arange(arms)[:, None] * (column < layout.features)
        self._weight_rows = xp.put(
            (trial * (layout.row // width) + weight_rows).reshape(-1, inputs).astype("i4")
        )
        self._first_arm = xp.put(trial[:, 0] * arms)
        self._index = xp.zeros(trials, rows, inputs, dtype="int32")
        self._by_sample = xp.zeros(trials, rows, inputs)
        self._forward = self._flat(self._index, xp.put(np.arange(trials * rows + 1, dtype="i4") * inputs))

        self._groups = xp.arange(trials * arms)
        self._column_starts = xp.put((trial * (inputs - 1) + column[: layout.features, None]) * rows)
        bags = layout.sizes[0][0] + layout.biased
        offsets = np.full(trials * bags + 1, trials * inputs * rows, "i4")
        offsets[bags - 1 :: bags] = (trial.ravel() * inputs + inputs - 1) * rows
        offsets = xp.put(offsets)
        self._starts = offsets[:-1].reshape(trials, bags)[:, : bags - layout.biased].reshape(trials, -1, arms)
        self._by_column = xp.zeros(trials, inputs, rows)
        samples = np.broadcast_to(trial * rows + np.arange(rows), (trials, inputs, rows))
        self._backward = self._flat(xp.put(samples.astype("i4", order="C")), offsets)
        self._weights = self._flat(self._by_sample, self._by_column)

    def _flat(self, *arrays: Array) -> list[Any]:
        return [self.xp.tensor(array).view(-1) for array in arrays]

    def _sums(self, table: Any, bags: list[Any], weights: Any) -> Any:
        return self.xp.torch.embedding_bag(table, *bags, False, 0, False, weights, True)[0]

    def apply(self, inputs: Array, arms: Array | None) -> Any:
        self._group = self._first_arm + arms
        self.xp.rows(self._weight_rows, self._group, out=self._index)
        self._by_sample[...] = inputs
        return self._sums(self._table, self._forward, self._weights[0]).view(self.output.shape)

    def gradient(self, inputs: Array, deltas: Array, out: Array) -> None:
        xp = self.xp
        firsts = xp.searchsorted(self._group.reshape(-1), self._groups)
        self._starts[...] = self._column_starts + firsts.reshape(len(out), 1, -1)
        self._by_column[...] = inputs.mT
        sums = self._sums(xp.tensor(deltas).view(-1, out.shape[2]), self._backward, self._weights[1])
        xp.tensor(out).copy_(sums.view(out.shape))
