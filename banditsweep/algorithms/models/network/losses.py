"""The losses. A new one also needs its name in `ModelSettings` and a line in `in_torch/gpu.py`."""

import math

import numpy as np

from banditsweep.algorithms.kernels.arrays import Doubles
from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.functions import exp
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.models.network.batch import Batch, cell

LOSSES = ("squared", "logistic", "softmax")
SQUARED, LOGISTIC, SOFTMAX = range(len(LOSSES))


@inline
def _pointwise(loss: int, output: float, target: float) -> tuple[float, float, float]:
    """The reward that an output predicts, the loss, and its slope. What a caller ignores is not computed."""
    if loss == SQUARED:
        return output, (output - target) ** 2, 2 * (output - target)
    reward = 1 / (1 + np.exp(-output))
    return reward, max(output, 0) + math.log1p(math.exp(-abs(output))) - target * output, reward - target


@inline
def _played_output(loss: int, batch: Batch, sample: int) -> float:
    """The softmax loss is the logistic one on the played arm's log odds against all others.

    For it, this also leaves each other arm's share among them in `errors`.
    """
    outputs, shares, played = batch.outputs, batch.errors, batch.arms[sample]
    output = np.float64(outputs[cell(batch, sample, played)])
    if loss != SOFTMAX:
        return output
    top, total = np.float32(-np.inf), np.float32(0)
    for arm in range(batch.arm_count):
        if arm != played:
            top = max(top, outputs[cell(batch, sample, arm)])
    for arm in range(batch.arm_count):
        shares[cell(batch, sample, arm)] = odds = exp(outputs[cell(batch, sample, arm)] - top) * np.float32(
            arm != played
        )
        total += odds
    for arm in range(batch.arm_count):
        shares[cell(batch, sample, arm)] *= np.float32(1) / total
    return output - top - np.log(total)


class Loss(Part):
    kind: int

    def __init__(self, name: str) -> None:
        self.kind = LOSSES.index(name)

    @compiled
    def differentiate(self, batch: Batch, scale: float) -> None:
        """Put `scale` times the mean loss's derivative at each output in the batch's `errors`."""
        kind, errors, weight = self.kind, batch.errors, scale / batch.samples
        if batch.is_shared or (batch.every_arm and kind != SOFTMAX):  # where arms have no part in the loss
            errors[:] = 0
        for sample in range(batch.samples):
            slope = weight * _pointwise(kind, _played_output(kind, batch, sample), batch.targets[sample])[2]
            for arm in range(batch.arm_count if kind == SOFTMAX else 0):
                errors[cell(batch, sample, arm)] *= np.float32(-slope)
            errors[cell(batch, sample, batch.arms[sample])] = slope

    @compiled
    def mean(self, batch: Batch) -> float:
        total = 0.0
        for sample in range(batch.samples):
            total += _pointwise(self.kind, _played_output(self.kind, batch, sample), batch.targets[sample])[1]
        return total / batch.samples

    @compiled
    def as_rewards(self, outputs: Doubles) -> None:
        """Of one round's arms, in place."""
        top, total = -np.inf, 0.0
        for output in outputs:
            top = max(top, output)
        for arm in range(len(outputs)):
            outputs[arm] = (
                math.exp(outputs[arm] - top)
                if self.kind == SOFTMAX
                else _pointwise(self.kind, outputs[arm], 0.0)[0]
            )
            total += outputs[arm]
        for arm in range(len(outputs) if self.kind == SOFTMAX else 0):
            outputs[arm] /= total
