"""A network's sizes, and the values that its parameters start from."""

import math
from typing import Any, NamedTuple

import numpy as np

from banditsweep.algorithms.kernels.arrays import padded
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.datasets.problem import Shape
from banditsweep.seeding import generator


class LayerParameters(NamedTuple):
    """Arrays, or tensors on a GPU. A disjoint first layer's weight has each arm's rows in turn."""

    weight: Any  # [inputs, outputs]
    bias: Any = None  # [outputs]; a mirrored network has none
    gain: Any = None  # [outputs], under `layer_norm`
    shift: Any = None


class Architecture:
    def __init__(self, settings: ModelSettings, shape: Shape) -> None:
        self.settings, self.shape = settings, shape
        self.is_mirrored = settings.network == "mirrored"
        self.features = shape.features * (2 if self.is_mirrored else 1)  # of a row of input
        self.blocks = shape.arms if shape.encoding == "disjoint" else 1  # in the first layer
        self.own = settings.own_network  # for which the sizes below are only a guess at its memory
        self.hidden = [settings.width] if self.own else settings.hidden_sizes()
        self.width = self.hidden[0]  # the papers' m
        self.outputs = shape.arms if shape.encoding == "shared" else 1
        self.output_scale = math.sqrt(self.width) if self.is_mirrored else 1.0
        # Each layer's inputs and outputs
        self.sizes = list(
            zip([self.features * self.blocks, *self.hidden], [*self.hidden, self.outputs], strict=True)
        )

    def rows(self, samples: int, every_arm: bool) -> int:
        return samples * (self.shape.arms if every_arm and self.outputs == 1 else 1)

    def start_generator(self, seed: int, name: str) -> np.random.Generator:
        return generator(
            seed if self.settings.init_seed is None else self.settings.init_seed, f"{name}/start"
        )

    def start(self, seed: int, name: str) -> list[LayerParameters]:
        rng = self.start_generator(seed, name)
        layers = self._mirrored(rng) if self.is_mirrored else self._as_in_torch(rng)
        if self.settings.layer_norm:
            for index, size in enumerate(self.hidden):
                layers[index] = layers[index]._replace(
                    gain=np.ones(size, np.float32), shift=np.zeros(size, np.float32)
                )
        return layers

    def bytes_needed(self, rows: int, copies: int) -> int:
        """For so many rows at once, and so many arrays of the parameters' size."""
        parameters = sum(padded(inputs + 3) * padded(outputs) for inputs, outputs in self.sizes)
        is_plain = self.settings.has_plain_units
        row = (
            2 * self.features + 2 * self.outputs + (2 if is_plain else 6) * sum(map(padded, self.hidden)) + 8
        )
        return 4 * (copies * parameters + rows * row)

    def _as_in_torch(self, rng: np.random.Generator) -> list[LayerParameters]:
        def uniform(inputs: int, *shape: int) -> np.ndarray:
            return (2 * rng.random(shape, np.float32) - 1) / math.sqrt(inputs)

        return [LayerParameters(uniform(n, n, outputs), uniform(n, outputs)) for n, outputs in self.sizes]

    def _mirrored(self, rng: np.random.Generator) -> list[LayerParameters]:
        """Hidden layers are (W, 0; 0, W) from N(0, 4 / m), and the last is (w, −w) from N(0, 2 / m)."""
        layers = []
        for index, (inputs, outputs) in enumerate(self.sizes[:-1]):
            blocks = 1 if index else self.blocks
            weight = np.zeros((blocks, 2, inputs // blocks // 2, 2, outputs // 2), np.float32)
            half = rng.standard_normal(weight[:, 0, :, 0].shape, np.float32) * math.sqrt(4 / self.width)
            weight[:, 0, :, 0] = weight[:, 1, :, 1] = half
            layers.append(LayerParameters(weight.reshape(inputs, outputs)))
        half = rng.standard_normal((self.hidden[-1] // 2, self.outputs), np.float32) * math.sqrt(
            2 / self.width
        )
        return [*layers, LayerParameters(np.concatenate([half, -half]))]
