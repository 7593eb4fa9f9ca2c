"""A step for each trial of a stack, with its own settings: penalty, clipping, then Adam or SGD."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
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


@dataclass(slots=True)
class _Run:
    """Neighbouring trials that one call of a kernel can step."""

    trials: slice
    settings: ModelSettings
    buffers: list[list[Any]]  # parameters, gradient and any moments
    counter: Array  # `steps`, where the kernel can read it
    counter_tensor: list[Any]
    steps: int = 0


class Optimizer:
    def __init__(self, network: Network, settings: Sequence[ModelSettings]) -> None:
        xp, layout = network.xp, network.layout
        self.xp, self._parameters = xp, network.parameters
        self.gradient = xp.zeros(network.trials, layout.row)
        self._adam = layout.settings.optimizer == "adam"
        self.moments = [xp.zeros(network.trials, layout.row) for _ in range(2 * self._adam)]

        def column(values: list[float]) -> Array:
            return xp.put(np.array(values, np.float32)[:, None])

        self._penalty = self._clip = None
        if any(each.regularization for each in settings):
            self._penalty = column([2 * each.width * each.regularization for each in settings])
            self._start, self._drift = network.parameters + 0, xp.zeros(network.trials, layout.row)
        if any(each.clip_norm for each in settings):
            self._clip = column([each.clip_norm or math.inf for each in settings])

        def alike(trial: int) -> object:
            each = settings[trial]  # trials that can stop early take different numbers of steps
            return trial if each.stop_loss else (each.learning_rate, each.lr_decay, each.weight_decay)

        tensors = [xp.tensor(buffer) for buffer in (network.parameters, self.gradient, *self.moments)]
        self._runs = []
        for _, run in groupby(range(network.trials), alike):
            first, *others = run
            span, counter = slice(first, first + 1 + len(others)), xp.zeros(1)
            buffers = [[tensor[span].view(-1)] for tensor in tensors]
            self._runs.append(_Run(span, settings[first], buffers, counter, [xp.tensor(counter)[0]]))

    @property
    def steps(self) -> np.ndarray:
        """Taken so far: [trials]."""
        return np.concatenate([np.full(run.trials.stop - run.trials.start, run.steps) for run in self._runs])

    def step(self, round: int, samples: int, stopped: np.ndarray | None) -> None:
        """Apply `gradient`, the mean over a minibatch drawn from `samples` stored ones, unless `stopped`."""
        xp, gradient = self.xp, self.gradient
        if self._penalty is not None:
            drift = xp.subtract(self._parameters, self._start, out=self._drift)
            drift *= self._penalty / samples
            gradient += drift
        if self._clip is not None:
            norm = xp.sqrt((gradient[:, None] @ gradient[:, :, None])[:, 0])
            gradient *= (self._clip / (norm + 1e-6)).clip(max=1.0)
        for run in self._runs:
            if stopped is not None and stopped[run.trials.start]:
                continue
            run.steps += 1
            rate, weight_decay = run.settings.learning_rate, run.settings.weight_decay
            if decay := run.settings.lr_decay:
                rate /= math.sqrt(1 + round / decay)
            if self._adam:
                run.counter[0] = run.steps
                fused_adam(xp.torch, run.buffers, run.counter_tensor, rate, weight_decay)
            else:
                [parameters], [slope] = run.buffers
                if weight_decay:
                    slope.add_(parameters, alpha=weight_decay)
                parameters.add_(slope, alpha=-rate)
