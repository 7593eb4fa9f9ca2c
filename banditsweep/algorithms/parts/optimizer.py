"""One step for every trial of a stack: penalty, clipping, then Adam or SGD, each with the trial's settings."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from banditsweep.algorithms.model import ModelSettings
from banditsweep.algorithms.parts.backend import Array
from banditsweep.algorithms.parts.network import Network


def fused_adam(
    torch: Any, buffers: list[list[Any]], step: list[Any], rate: float, weight_decay: float
) -> None:
    """The kernel behind `optim.Adam(fused=True)`. Its public wrapper costs several times a small step."""
    torch._fused_adam_(
        *buffers, [], step, lr=rate, beta1=0.9, beta2=0.999, weight_decay=weight_decay, eps=1e-8,
        amsgrad=False, maximize=False,
    )  # fmt: skip


class Optimizer:
    def __init__(self, network: Network, settings: Sequence[ModelSettings]) -> None:
        xp, layout = network.xp, network.layout
        self.xp, self._parameters = xp, network.parameters
        self.gradient = xp.zeros(network.trials, layout.row)
        self.views = (layout.first_matrix(self.gradient), layout.layers(self.gradient))
        self.steps = 0
        self._adam = layout.settings.optimizer == "adam"
        self.moments = [xp.zeros(network.trials, layout.row) for _ in range(2 * self._adam)]
        self._step = xp.zeros(1)
        self._step_tensor = [xp.tensor(self._step)[0]]

        def column(values: list[float]) -> Array:
            return xp.put(np.array(values, np.float32)[:, None])

        self._penalty = self._clip = None
        if any(each.regularization for each in settings):
            self._penalty = column([2 * each.width * each.regularization for each in settings])
            self._start, self._drift = network.parameters + 0, xp.zeros(network.trials, layout.row)
        if any(each.clip_norm for each in settings):
            self._clip = column([each.clip_norm or math.inf for each in settings])

        # The kernel takes one rate, so it runs once for each run of neighbours that agree.
        tensors = [xp.tensor(buffer) for buffer in (network.parameters, self.gradient, *self.moments)]
        self._runs, start = [], 0
        for rates, run in groupby(
            settings, lambda each: (each.learning_rate, each.lr_decay, each.weight_decay)
        ):
            end = start + len(list(run))
            self._runs.append((*rates, [[tensor[start:end].view(-1)] for tensor in tensors]))
            start = end

    def step(self, round: int, samples: int) -> None:
        """Apply `gradient`, the mean over a minibatch drawn from `samples` stored ones."""
        xp, gradient = self.xp, self.gradient
        if self._penalty is not None:
            drift = xp.subtract(self._parameters, self._start, out=self._drift)
            drift *= self._penalty / samples
            gradient += drift
        if self._clip is not None:
            norm = xp.sqrt((gradient[:, None] @ gradient[:, :, None])[:, 0])
            gradient *= (self._clip / (norm + 1e-6)).clip(max=1.0)
        self.steps += 1
        self._step[0] = self.steps
        for rate, decay, weight_decay, buffers in self._runs:
            if decay:
                rate /= math.sqrt(1 + round / decay)
            if self._adam:
                fused_adam(xp.torch, buffers, self._step_tensor, rate, weight_decay)
            else:
                [parameters], [slope] = buffers
                if weight_decay:
                    slope.add_(parameters, alpha=weight_decay)
                parameters.add_(slope, alpha=-rate)
