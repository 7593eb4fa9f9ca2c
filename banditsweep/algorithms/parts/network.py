"""A stack of multilayer perceptrons: their sizes, their one flat buffer and their start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.parts.backend import Array, Backend
from banditsweep.algorithms.parts.draws import Draws, normals, uniforms
from banditsweep.datasets.problem import Shape


class Layer(NamedTuple):
    weight: Array  # [trials, inputs, outputs]
    bias: Array | None  # [trials, 1, outputs]


@dataclass(frozen=True)
class Layout:
    """Where each layer lies in a trial's row of parameters.

    A layer is its weight matrix and then its bias, so the first layer can take its bias as one more row,
    against a constant input. Under the disjoint encoding that layer's row for feature i of arm k is
    i × arms + k, so that one product scores every arm.
    """

    settings: ModelSettings
    shape: Shape

    @cached_property
    def biased(self) -> bool:
        return self.settings.network == "mlp"

    @cached_property
    def features(self) -> int:
        """Of one context as the network takes it, less the constant."""
        return self.shape.features * (1 if self.biased else 2)

    @cached_property
    def inputs(self) -> int:
        return self.features + self.biased

    @cached_property
    def blocks(self) -> int:
        return self.shape.arms if self.shape.encoding == "disjoint" else 1

    @cached_property
    def sizes(self) -> list[tuple[int, int]]:
        outputs = self.shape.arms if self.shape.encoding == "shared" else 1
        hidden = self.settings.hidden_sizes()
        return list(zip([self.features * self.blocks, *hidden], [*hidden, outputs], strict=True))

    @cached_property
    def parameters(self) -> int:
        return sum((inputs + self.biased) * outputs for inputs, outputs in self.sizes)

    @cached_property
    def row(self) -> int:
        """A trial's stride. Whole vectors keep torch's kernels from treating some trial's end as a tail;
        whole first-layer rows let the disjoint encoding read the buffer as one table."""
        unit = math.lcm(16, self.sizes[0][1]) if self.shape.encoding == "disjoint" else 16
        return -(-self.parameters // unit) * unit

    def layers(self, buffer: Array) -> list[Layer]:
        """Views of a [trials, row] buffer."""
        layers, start = [], 0
        for inputs, outputs in self.sizes:
            end = start + (inputs + self.biased) * outputs
            matrix = buffer[:, start:end].reshape(len(buffer), inputs + self.biased, outputs)
            layers.append(Layer(matrix[:, :inputs], matrix[:, inputs:] if self.biased else None))
            start = end
        return layers

    def perturb(self, inputs: Array, noise: Array) -> None:
        """Make `inputs` those of the contexts plus `noise`."""
        features = self.shape.features
        for start in range(0, self.features, features):
            inputs[..., start : start + features] += noise if self.biased else math.sqrt(0.5) * noise

    def first_matrix(self, buffer: Array) -> Array:
        """The first layer with its bias as a last row: [trials, rows, width]."""
        inputs, width = self.sizes[0]
        return buffer[:, : (inputs + self.biased) * width].reshape(len(buffer), -1, width)


class Network:
    def __init__(self, xp: Backend, layout: Layout, seeds: Sequence[int], name: str) -> None:
        self.xp, self.layout, self.trials = xp, layout, len(seeds)
        init_seed = layout.settings.init_seed
        draws = Draws(xp, seeds if init_seed is None else [init_seed] * len(seeds))
        starts = [_start(layout, rng) for rng in draws.generators(f"{name}/start")]
        self.parameters = xp.put(draws.spread(starts, axis=0))  # [trials, row]
        self.layers = layout.layers(self.parameters)
        self.output_scale = 1.0 if layout.biased else math.sqrt(layout.settings.width)


class Encoder:
    """Turns a round's contexts into the network's inputs: [x; 1], or the paper's [x; x] / √2."""

    def __init__(self, xp: Backend, layout: Layout, trials: int) -> None:
        shape = layout.shape
        self.inputs = xp.zeros(trials, shape.arms if shape.encoding == "per_arm" else 1, layout.inputs) + 1
        self._multiply = xp.multiply
        self._first = self.inputs[..., : shape.features]
        self._mirror = None if layout.biased else self.inputs[..., shape.features :]

    def __call__(self, contexts: Array) -> Array:
        if self._mirror is None:
            self._first[...] = contexts
        else:
            self._mirror[...] = self._multiply(contexts, math.sqrt(0.5), out=self._first)
        return self.inputs


def _start(layout: Layout, rng: np.random.Generator) -> np.ndarray:
    row = np.zeros((1, layout.row), np.float32)
    layers = layout.layers(row)
    for index, (weight, bias) in enumerate(layers):
        _, inputs, outputs = weight.shape
        if bias is not None:
            for part in (weight, bias):
                part[...] = (2 * uniforms(rng, part.size).reshape(part.shape) - 1) / math.sqrt(inputs)
            continue
        half, deviation = inputs // 2, math.sqrt(4 / layout.settings.width)
        if index < len(layers) - 1:
            block = deviation * normals(rng, weight.size // 4).reshape(half, -1)
            weight[0, :half, : outputs // 2] = weight[0, half:, outputs // 2 :] = block
        else:
            block = deviation * math.sqrt(0.5) * normals(rng, weight.size // 2).reshape(half, -1)
            weight[0, :half], weight[0, half:] = block, -block
    return row[0]
