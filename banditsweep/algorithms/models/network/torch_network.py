"""The network on autograd, for a GPU. Nothing here waits for the device, but to bring results to the host."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.models.network.architecture import Architecture, LayerParameters
from banditsweep.algorithms.models.network.batch import Batch
from banditsweep.algorithms.models.network.network import Network
from banditsweep.algorithms.policy import Game

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "gelu": nn.GELU}
OPTIMIZERS: dict[str, Any] = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}
# Each loss, and the reward that a round's outputs predict under it
LOSSES: dict[str, tuple[Callable[..., Tensor], Callable[..., Tensor]]] = {
    "squared": (functional.mse_loss, lambda outputs: outputs),
    "logistic": (functional.binary_cross_entropy_with_logits, torch.sigmoid),
    "softmax": (functional.binary_cross_entropy_with_logits, lambda outputs: outputs.softmax(0)),
}


class TorchNetwork(Network):
    library = torch
    module: nn.Sequential

    def __init__(
        self,
        architecture: Architecture,
        game: Game,
        name: str,
        rows: int,
        leader: "TorchNetwork | None" = None,
    ) -> None:
        settings, self.architecture = architecture.settings, architecture
        self.device = torch.device(game.device)
        self.leader, self.loss, self.as_rewards = leader, *LOSSES[settings.loss]
        self.module = copy.deepcopy(leader.module) if leader else self._module(game.seed, name)
        self.module.eval()
        self.layers = self.by_layer(self.module.state_dict())
        self.optimizer = OPTIMIZERS[settings.optimizer](
            self.module.parameters(), weight_decay=settings.weight_decay
        )
        self.start = [each.detach().clone() for each in self.module.parameters() if settings.regularization]
        # What a model adds to the next step's batch, where that lies on the device
        self.added_inputs: Any = 0
        self.added_targets: Any = 0

    def _module(self, seed: int, name: str) -> nn.Sequential:
        architecture, settings = self.architecture, self.architecture.settings
        parts: list[nn.Module] = []
        for index, (inputs, outputs) in enumerate(architecture.sizes):
            parts += [nn.Linear(inputs, outputs, bias=not architecture.is_mirrored)]
            if index < len(architecture.hidden):
                norm = nn.LayerNorm(outputs) if settings.layer_norm else nn.Identity()
                parts += [norm, ACTIVATIONS[settings.activation](), nn.Dropout(settings.dropout)]
        module = nn.Sequential(*parts)
        for views, values in zip(
            self.by_layer(module.state_dict()), architecture.start(seed, name), strict=True
        ):
            for view, value in zip(views, values, strict=True):
                if view is not None:
                    view.copy_(torch.from_numpy(value))
        return module.to(self.device)

    def by_layer(self, named: dict[str, Tensor]) -> list[LayerParameters]:
        """Tensors that are named as the module's parameters are. A layer is four of its parts."""
        return [
            LayerParameters(
                named[f"{at}.weight"].mT,
                *map(named.get, (f"{at}.bias", f"{at + 1}.weight", f"{at + 1}.bias")),
            )
            for at in range(0, 4 * len(self.architecture.sizes), 4)
        ]

    def from_host(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array).to(self.device, non_blocking=True)

    def to_host(self, values: Any) -> np.ndarray:
        return torch.as_tensor(values).numpy(force=True)

    def as_number(self, number: float) -> Tensor:
        return torch.tensor(float(number), dtype=torch.float64)

    def inputs(self, batch: Batch, added: Any = 0) -> Tensor:
        """The batch's rows, with the disjoint encoding written out."""
        rows = self.from_host(batch.inputs[: batch.rows]) + added
        if not batch.is_disjoint:
            return rows
        in_block = np.repeat(np.eye(batch.arm_count, dtype=np.float32), np.diff(batch.bounds), axis=0)
        return (self.from_host(in_block)[:, :, None] * rows[:, None]).flatten(1)

    def outputs(self, batch: Batch, added: Any = 0) -> Tensor:
        """[samples, arms], or [samples, 1] where only the played arm has an output."""
        outputs = self.architecture.output_scale * self.module(self.inputs(batch, added))
        return outputs if batch.is_shared else outputs.view(-1, batch.samples).T

    def gradients(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Each sample's output for its arm, and the gradient of that in each parameter: [samples, …]."""

        def output(parameters: dict[str, Tensor], row: Tensor, wanted: Tensor) -> Tensor:
            return (
                self.architecture.output_scale
                * torch.func.functional_call(self.module, parameters, row)
                @ wanted
            )

        wanted = np.eye(self.architecture.outputs, dtype=np.float32)[
            batch.arms[: batch.samples] * batch.is_shared
        ]
        each_row = torch.vmap(torch.func.grad_and_value(output), (None, 0, 0), randomness="same")
        gradients, outputs = each_row(
            dict(self.module.state_dict()), self.inputs(batch), self.from_host(wanted)
        )
        return outputs, gradients

    @torch.no_grad()
    def predict(self, batch: Batch, mean: np.ndarray) -> None:
        mean[:] = self.to_host(self.outputs(batch)[0])

    @torch.no_grad()
    def embed(self, batch: Batch, hidden: np.ndarray) -> None:
        hidden[: batch.rows] = self.to_host(self.module[:-1](self.inputs(batch)))

    @torch.enable_grad()
    def step(self, batch: Batch, rate: float, stored: int) -> None:
        settings, parameters = self.architecture.settings, list(self.module.parameters())
        self.module.train()
        outputs = self.outputs(batch, self.added_inputs)
        self.module.eval()
        arms = self.from_host(batch.arms[: batch.samples, None] * (outputs.shape[1] > 1))
        played = outputs.gather(1, arms)[:, 0]
        if settings.loss == "softmax":  # the log odds against all other arms
            played = played - outputs.scatter(1, arms, -math.inf).logsumexp(1)
        loss = self.loss(played, self.from_host(batch.targets[: batch.samples]) + self.added_targets)
        self._last_loss = loss.detach()
        for now, start in zip(parameters, self.start, strict=False):
            loss = (
                loss
                + self.architecture.width * settings.regularization / stored * (now - start).square().sum()
            )
        self.optimizer.zero_grad()
        loss.backward()
        if settings.clip_norm:
            nn.utils.clip_grad_norm_(parameters, settings.clip_norm)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()

    def last_loss(self, batch: Batch) -> float:
        return float(self.to_host(self._last_loss))

    def perturb(self, sigma: float, everything: bool, draws: Draws) -> None:
        """With the draws of the compiled network, in its order."""
        *hidden, (last, *bias) = self.layers
        for weight, *vectors in [*hidden, (last.T, *bias)] if everything else [layer[:1] for layer in hidden]:
            for parts in ([weight], [each for each in vectors if each is not None]):
                if parts:
                    draws.fill_normal(noise := np.empty(len(parts) * parts[0].numel(), np.float32))
                    for part, own in zip(parts, self.from_host(noise).view(-1, *parts[0].shape), strict=True):
                        part.add_(own, alpha=sigma)

    @torch.no_grad()
    def follow(self, share: float) -> None:
        assert self.leader is not None
        for own, leader in zip(self.module.parameters(), self.leader.module.parameters(), strict=True):
            own.lerp_(leader, share)

    def parameters(self) -> np.ndarray:
        return self.to_host(
            torch.cat([part.flatten() for layer in self.layers for part in layer if part is not None])
        )

    def is_finite(self) -> bool:
        moments = [moment for state in self.optimizer.state.values() for moment in state.values()]
        return all(np.isfinite(self.to_host(each)).all() for each in (*self.module.parameters(), *moments))
