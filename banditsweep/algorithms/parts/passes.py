"""The forward and backward pass, written out for any depth, over buffers that are allocated once."""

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
        relus = [xp.tensor(value).relu_ for value in self.values[1:-1]]
        self._later = list(
            zip(self.values, network.layers[1:], self.values[1:], [*relus, None], strict=False)
        )

    def forward(self, inputs: Array, arms: Array | None = None) -> Array:
        """f as [trials, samples, arms], or [trials, samples, 1] where only the played arm has an output."""
        self.inputs = inputs
        self.first.apply(inputs, arms)
        for below, (weight, bias), value, relu in self._later:
            self.xp.matmul(below, weight, out=value)
            if bias is not None:
                value += bias
            if relu:
                relu()
        if self.network.output_scale != 1:
            self.outputs *= self.network.output_scale
        return self.outputs


class Backward:
    """Carries derivatives at a pass's outputs back to each layer.

    `rows` may exceed the pass's single row, to follow several outputs of one context at once.
    """

    def __init__(self, forward: Pass, rows: int | None = None) -> None:
        xp, network = forward.xp, forward.network
        self.xp, self.forward = xp, forward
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


class Gradient(Backward):
    """Sums the rows' gradients into a parameter-shaped buffer. It may overwrite the hidden values."""

    def __init__(self, forward: Pass, buffer: Array) -> None:
        super().__init__(forward)
        xp, layout = self.xp, forward.network.layout
        self.errors = self.deltas[-1].reshape(forward.outputs.shape)  # to be filled before `compute`
        self._ones = xp.zeros(1, self.deltas[0].shape[1]) + 1
        transposed = (value.mT for value in forward.values)
        self._later = list(zip(transposed, self.deltas[1:], layout.layers(buffer)[1:], strict=False))
        # With one hidden layer and one output, a delta is error × output weight where the unit is active.
        # The weight is the same in every row, so it can scale the sum, which is smaller than the deltas.
        self._folded = len(self.deltas) == 2 and self._single_output is not None
        deltas, scale = (forward.values[0], self._single_output) if self._folded else (self.deltas[0], None)
        self._first = forward.first.gradient_into(layout.first_matrix(buffer), deltas, scale)

    def compute(self) -> None:
        if not self._folded:
            self.propagate()
        for values, deltas, (weight, bias) in self._later:
            self.xp.matmul(values, deltas, out=weight)
            if bias is not None:
                self.xp.matmul(self._ones, deltas, out=bias)
        if self._folded:
            self._values[0].sign_().mul_(self._tensors[1])
        self._first(self.forward.inputs)
