"""Samples, laid out as a network's input."""

import math

import numpy as np

from banditsweep.algorithms.kernels.arrays import Floats, Floats2, Integers, zeros
from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.kernels.memory import copy
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.models.network.architecture import Architecture
from banditsweep.algorithms.policy import Round


class Batch(Part):
    """Up to `capacity` samples, each for the arm that was played or for `every_arm`.

    A row of `inputs` is one sample's context for one arm, and rows come in order of their arms. So under the
    disjoint encoding each arm's rows meet only its own block of the first layer, and no zeros are formed.
    Under the shared encoding one row serves all arms.
    """

    arm_count: int
    is_disjoint: bool
    is_shared: bool
    every_arm: bool
    samples: int  # as last loaded
    rows: int
    slots: Integers  # [capacity]: where each sample comes from
    arms: Integers  # [capacity]: the one that was played
    targets: Floats  # [capacity]
    inputs: Floats2  # [rows, features]; twice the features for a mirrored network
    bounds: Integers  # [arms + 1]: where each arm's rows start, under the disjoint encoding
    outputs: Floats  # by `cell`
    errors: Floats  # the derivatives at `outputs`
    errors_by_output: Floats2  # the same, as [the network's outputs, rows]
    spare: Integers
    noise: Floats

    def __init__(self, architecture: Architecture, capacity: int, every_arm: bool) -> None:
        shape = architecture.shape
        self.arm_count, self.every_arm = shape.arms, every_arm
        self.is_disjoint, self.is_shared = shape.encoding == "disjoint", shape.encoding == "shared"
        rows = architecture.rows(capacity, every_arm)
        self.slots, self.arms, self.spare = np.zeros((3, capacity), int)
        self.targets, self.bounds = zeros(capacity), np.zeros(shape.arms + 1, int)
        self.inputs, self.noise = zeros(rows, architecture.features), zeros(rows * shape.features)
        self.errors_by_output = zeros(architecture.outputs, rows)
        self.errors, self.outputs = self.errors_by_output.reshape(-1), zeros(architecture.outputs * rows)

    @compiled
    def load_round(self, round: Round, first: int, last: int) -> None:
        """A sample for each arm from `first` up to `last`."""
        for arm in range(first, last):
            self.slots[arm - first], self.arms[arm - first] = 0, arm
        self.load(round.contexts, len(round.contexts), last - first)

    @compiled
    def load(self, contexts: Floats2, each: int, samples: int) -> None:
        """The first `samples` of `slots` and `arms`, which it may reorder. A slot has `each` contexts."""
        inputs, slots, arms, bounds = self.inputs, self.slots, self.arms, self.bounds
        copies = self.arm_count if self.every_arm and not self.is_shared else 1
        self.samples, self.rows = samples, samples * copies
        if self.every_arm:
            for arm in range(len(bounds)):
                bounds[arm] = arm * samples
        elif self.is_disjoint:
            _sort_by_arm(self)
        for turn in range(copies):
            for sample in range(samples):
                arm = 0 if each == 1 else turn if self.every_arm else arms[sample]
                copy(inputs[turn * samples + sample], contexts[slots[sample] * each + arm])
        features = contexts.shape[1]
        if inputs.shape[1] > features:  # the mirrored network takes [x; x] / √2
            for row in range(self.rows):
                half = inputs[row][:features]
                for feature in range(features):
                    half[feature] *= np.float32(math.sqrt(0.5))
                copy(inputs[row][features:], half)

    @compiled
    def add_noise(self, deviation: float, features: int, draws: Draws) -> None:
        """To each context. One that serves several arms, or both halves of a mirror, has the same in each."""
        contexts, halves = self.samples if self.is_disjoint else self.rows, self.inputs.shape[1] // features
        draws.fill_normal(self.noise[: contexts * features])
        scale = np.float32(deviation / math.sqrt(halves))
        for row in range(self.rows):
            noise = self.noise[row % contexts * features :]
            for half in range(halves):
                inputs = self.inputs[row][half * features :]
                for feature in range(features):
                    inputs[feature] += scale * noise[feature]


@inline
def cell(batch: Batch, sample: int, arm: int) -> int:
    """Where a sample's output for an arm lies."""
    return sample + arm * (len(batch.slots) if batch.is_shared else batch.samples if batch.every_arm else 0)


@inline
def _sort_by_arm(batch: Batch) -> None:
    """A counting sort, which keeps the order within an arm."""
    slots, arms, bounds, spare = batch.slots, batch.arms, batch.bounds, batch.spare
    bounds[:] = 0
    for sample in range(batch.samples):
        bounds[arms[sample]] += 1
        spare[sample] = slots[sample]
    for arm in range(1, len(bounds)):
        bounds[arm] += bounds[arm - 1]
    for sample in range(batch.samples - 1, -1, -1):
        bounds[arms[sample]] -= 1
        slots[bounds[arms[sample]]] = spare[sample]
    for arm in range(batch.arm_count):
        for sample in range(bounds[arm], bounds[arm + 1]):
            arms[sample] = arm
