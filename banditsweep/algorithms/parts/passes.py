"""The forward and backward pass, written out for any depth, over buffers that are allocated once."""

from functools import cached_property
from typing import Any

from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.parts.first_layer import Dense, EveryArm, PlayedArm
from banditsweep.algorithms.parts.network import Network


class Pass:
    """A network at a fixed number of samples, each for `every_arm` or for the one that was played."""

    def __init__(self, network: Network, samples: int, *, every_arm: bool) -> None:
        xp, layout = network.xp, network.layout
        self.xp, self.network = xp, network
        shape = layout.shape
        rows = samples * (shape.arms if every_arm and shape.encoding != "shared" else 1)
        kind = Dense if shape.encoding != "disjoint" else EveryArm if every_arm else PlayedArm
        self.first = kind(xp, layout, network.parameters, rows)
        # What each layer gives: [trials, rows, its outputs]
        self.values = [self.first.output, *(xp.zeros(network.trials, rows, n) for _, n in layout.sizes[1:])]
        self.outputs = self.values[-1].reshape(network.trials, samples, -1)
        self._tensors = [xp.tensor(value) for value in self.values]
        self._clamp = xp.torch.clamp_min

    def forward(self, inputs: Array, arms: Array | None = None) -> Array:
        """f as [trials, samples, arms], or [trials, samples, 1] where only the played arm has an output."""
        self.inputs = inputs
        matmul, values, layers = self.xp.matmul, self.values, self.network.layers
        before = self.first.apply(inputs, arms)
        for index in range(1, len(layers)):
            self._clamp(before, 0.0, out=self._tensors[index - 1])
            weight, bias = layers[index]
            value = matmul(values[index - 1], weight, out=values[index])
            if bias is not None:
                value += bias
            before = self._tensors[index]
        if self.network.output_scale != 1:
            self.outputs *= self.network.output_scale
        return self.outputs


class Backward:
    """Carries derivatives at a pass's outputs back to each layer.

    `rows` may exceed the pass's single row, to follow several outputs of one context at once.
    """

    def __init__(self, forward: Pass, rows: int | None = None) -> None:
        xp, network = forward.xp, forward.network
        self.xp, self.forward, self.network = xp, forward, network
        rows = rows or forward.values[0].shape[1]
        # The derivative at each layer's values before its ReLU: [trials, rows, its outputs]
        self.deltas = [xp.zeros(network.trials, rows, outputs) for _, outputs in network.layout.sizes]
        self._tensors = [xp.tensor(delta) for delta in self.deltas]
        self._values = [xp.tensor(value) for value in forward.values]
        self._transposed = [layer.weight.mT for layer in network.layers]
        self._single_output = xp.tensor(self._transposed[-1]) if self.deltas[-1].shape[2] == 1 else None
        self._gate = xp.torch.ops.aten.threshold_backward.grad_input

    def propagate(self) -> None:
        """Fill `deltas` from its last entry."""
        last = len(self.deltas) - 1
        for index in range(last, 0, -1):
            below = self._tensors[index - 1]
            if index == last and self._single_output is not None:
                self.xp.torch.mul(self._tensors[index], self._single_output, out=below)
            else:
                self.xp.matmul(self.deltas[index], self._transposed[index], out=self.deltas[index - 1])
            self._gate(below, self._values[index - 1], 0, grad_input=below)

    @cached_property
    def _ones(self) -> Array:
        return self.xp.zeros(1, self.deltas[0].shape[1]) + 1

    def gradient(self, first: Array, layers: list[Any]) -> None:
        """Sum the rows' gradients into views of a parameter-shaped buffer."""
        self.propagate()
        forward, matmul = self.forward, self.xp.matmul
        forward.first.gradient(forward.inputs, self.deltas[0], first)
        for index in range(1, len(layers)):
            weight, bias = layers[index]
            matmul(forward.values[index - 1].mT, self.deltas[index], out=weight)
            if bias is not None:
                matmul(self._ones, self.deltas[index], out=bias)
