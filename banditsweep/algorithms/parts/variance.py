"""Functions of each arm's gradient g = ∇θ f that never form it.

In one layer g is the outer product of the layer's input and its delta, so sums over g's entries factor
into matrix products.
"""

from collections.abc import Callable

import numpy as np

from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.parts.learner import Learner
from banditsweep.algorithms.parts.passes import Backward
from banditsweep.seeding import generator


class ArmGradients:
    """The factors of g for the round that a learner has just predicted."""

    def __init__(self, learner: Learner) -> None:
        xp, layout = learner.xp, learner.layout
        self.xp, self.layout, self._acting = xp, layout, learner.acting
        self.disjoint = layout.shape.encoding == "disjoint"
        self._backward = Backward(learner.acting, layout.shape.arms)
        outputs = layout.sizes[-1][1]
        self._backward.deltas[-1][...] = xp.put(
            np.eye(outputs, dtype=np.float32) * learner.network.output_scale
        )

    def factors(self) -> list[tuple[Array, Array]]:
        """Each layer's input, [trials, arms or 1, inputs], and delta, [trials, arms, outputs]."""
        self._backward.propagate()
        inputs = [self._acting.inputs[..., : self.layout.features], *self._acting.values[:-1]]
        return list(zip(inputs, self._backward.deltas, strict=True))

    def through(self, index: int, inputs: Array, weight: Array, bias: Array | None) -> Array:
        """`inputs` times a matrix that has a row for each row of layer `index`'s weight."""
        if index == 0 and self.disjoint:
            product = inputs @ weight.reshape(len(weight), self.layout.features, -1)
            product = product.reshape(len(inputs), self.layout.blocks, -1)
        else:
            product = inputs @ weight
        if bias is not None:
            product += bias
        return product


class GradientVariance(ArmGradients):
    """s² = ridge · gᵀZ⁻¹g / m, where the diagonal Z starts at `ridge` and gains g² / m of each played arm."""

    def __init__(self, learner: Learner, ridge: Array) -> None:
        super().__init__(learner)
        xp, layout = self.xp, self.layout
        self._ridge = ridge
        self.design = xp.zeros(len(ridge), layout.row) + ridge * layout.settings.width  # mZ
        self._inverse = 1 / self.design
        self._design_layers, self._inverse_layers = layout.layers(self.design), layout.layers(self._inverse)
        self._trial = xp.arange(len(ridge))
        # Under the disjoint encoding a pull touches one block of the first layer, which is kept apart.
        dense = slice(layout.sizes[0][0] * layout.sizes[0][1] if self.disjoint else 0, layout.parameters)
        self._dense = self.design[:, dense], self._inverse[:, dense]

    def compute(self) -> Array:
        """[trials, arms]"""
        self._squares = [(inputs * inputs, delta * delta) for inputs, delta in self.factors()]
        total = 0
        for index, (inputs, delta) in enumerate(self._squares):
            total += self.xp.linalg.vecdot(self.through(index, inputs, *self._inverse_layers[index]), delta)
        return self._ridge * total

    def add(self, arm: Array, of_arm: Callable[[Array, Array], Array]) -> None:
        xp = self.xp
        for index, squares in enumerate(self._squares):
            inputs, delta = of_arm(squares[0], arm)[:, :, None], of_arm(squares[1], arm)[:, None]
            weight, bias = self._design_layers[index]
            if index == 0 and self.disjoint:
                blocks = (len(arm), self.layout.features, self.layout.blocks, -1)
                played = (self._trial, slice(None), arm)
                block = weight.reshape(blocks)[played]
                block += inputs * delta
                weight.reshape(blocks)[played] = block
                self._inverse_layers[0].weight.reshape(blocks)[played] = xp.reciprocal(block, out=block)
            else:
                weight += inputs * delta
            if bias is not None:
                bias += delta
        xp.reciprocal(self._dense[0], out=self._dense[1])


class GradientSketch(ArmGradients):
    """Pg / ‖g‖ for a fixed random P whose rows are, layer by layer, outer products of ±1 vectors."""

    def __init__(self, learner: Learner, size: int) -> None:
        super().__init__(learner)
        rng = generator(0, "gradient sketch")

        def signs(rows: int) -> Array:
            return self.xp.put(rng.choice(np.array([-1, 1], np.float32), (1, rows, size)))

        # For each layer: the input side for its weight and for its bias, then the delta side.
        self.sides = [
            (signs(inputs), signs(1) if self.layout.biased else None, signs(outputs) / size**0.5)
            for inputs, outputs in self.layout.sizes
        ]

    def compute(self) -> Array:
        """[trials, arms, size]"""
        dot = self.xp.linalg.vecdot
        sketch = squared_norm = 0
        for index, (inputs, delta) in enumerate(self.factors()):
            weight, bias, right = self.sides[index]
            sketch += self.through(index, inputs, weight, bias) * (delta @ right)
            squared_norm += (dot(inputs, inputs) + float(self.layout.biased)) * dot(delta, delta)
        return sketch / self.xp.sqrt(squared_norm + 1e-30)[..., None]
