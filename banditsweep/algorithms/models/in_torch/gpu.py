"""A network on a GPU, with torch's losses and optimisers. It waits for the device only to fetch results."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from banditsweep.algorithms.kernels.part import Part
from banditsweep.algorithms.models.in_torch.network import TorchNetwork, by_sample
from banditsweep.algorithms.models.network.architecture import Architecture
from banditsweep.algorithms.models.network.batch import Batch

LOSSES: dict[str, Any] = {
    "squared": functional.mse_loss,
    "logistic": functional.binary_cross_entropy_with_logits,
    "softmax": functional.binary_cross_entropy_with_logits,
}
# Each with its moments: our names for torch's
OPTIMIZERS: dict[str, tuple[Any, dict[str, str]]] = {
    "adam": (torch.optim.Adam, {"means": "exp_avg", "squares": "exp_avg_sq"}),
    "sgd": (torch.optim.SGD, {}),
}


class GpuOptimizer(Part):
    """Its state is that of the compiled one, so a policy that was trained on a GPU opens without one."""

    steps: int
    kept = ("steps", "start")

    def __init__(self, architecture: Architecture, parameters: Tensor) -> None:
        self.settings, self.parameters = settings, _ = architecture.settings, parameters
        self.regularization = architecture.width * settings.regularization
        self.start = parameters[: len(parameters) * bool(self.regularization)].clone()
        kind, names = OPTIMIZERS[settings.optimizer]
        self.optimizer = kind([parameters], weight_decay=settings.weight_decay)
        self.moments = {ours: torch.zeros_like(parameters) for ours in names}
        self.optimizer.state[parameters] |= {names[ours]: each for ours, each in self.moments.items()}
        self.on_restore()

    def step(self, gradient: Tensor, rate: float, stored: int) -> None:
        if self.regularization:
            gradient += 2 * self.regularization / stored * (self.parameters - self.start)
        self.parameters.grad = gradient
        if self.settings.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.clip_norm)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        self.steps += 1

    def kept_values(self) -> dict[str, Any]:
        return super().kept_values() | self.moments

    def on_restore(self) -> None:
        self.optimizer.state[self.parameters]["step"] = torch.tensor(float(self.steps))

    def is_finite(self) -> bool:
        return all(each.isfinite().all() for each in (self.parameters, *self.moments.values()))


class GpuNetwork(TorchNetwork):
    library = torch
    _added_targets: Any = 0

    def _optimizer(self) -> Any:
        return GpuOptimizer(self.architecture, self.flat)

    def _descend(self, rate: float, stored: int) -> None:
        self.optimizer.step(self.gradient, rate, stored)

    def _differentiated(self, outputs: Tensor, batch: Batch) -> tuple[Any, Any]:
        outputs, name = by_sample(outputs, batch), self.architecture.settings.loss
        arms = self.tensor(batch.arms[: batch.samples, None] * (outputs.shape[1] > 1))
        played = outputs.gather(1, arms)[:, 0]
        if name == "softmax":  # the log odds against all other arms
            played = played - outputs.scatter(1, arms, -math.inf).logsumexp(1)
        loss = LOSSES[name](played, self.tensor(batch.targets[: batch.samples]) + self._added_targets)
        self._last_loss = loss.detach()
        return loss, None

    def add_to_targets(self, batch: Batch, added: Tensor) -> None:
        self._added_targets = added

    def last_loss(self, batch: Batch) -> float:
        return float(self.to_host(self._last_loss))

    def lend(self, view: Tensor) -> Any:
        return view

    def tensor(self, array: np.ndarray) -> Tensor:
        return super().tensor(array).to(self.device, non_blocking=True)

    from_host = tensor

    def as_number(self, number: float) -> Tensor:
        return torch.tensor(float(number), dtype=torch.float64)
