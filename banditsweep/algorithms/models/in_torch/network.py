"""A network that is a torch module, with the compiled loss and optimiser around it."""

import copy
import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.jit import ScriptModule

from banditsweep.algorithms.kernels.draws import Draws
from banditsweep.algorithms.models.in_torch.anatomy import Anatomy
from banditsweep.algorithms.models.in_torch.module import built, by_layer
from banditsweep.algorithms.models.network.architecture import Architecture
from banditsweep.algorithms.models.network.batch import Batch
from banditsweep.algorithms.models.network.losses import Loss
from banditsweep.algorithms.models.network.network import Network
from banditsweep.algorithms.models.network.optimizers import OPTIMIZERS
from banditsweep.algorithms.policy import Game
from banditsweep.errors import InputError

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def by_sample(outputs: Tensor, batch: Batch) -> Tensor:
    """From [rows, outputs] to [samples, arms], or [samples, 1] where only the played arm has an output."""
    return outputs.reshape(-1, batch.samples).T if batch.every_arm and not batch.is_shared else outputs


class TorchNetwork(Network):
    """The parameters that it learns are views of one `flat` tensor, which is what the optimiser steps."""

    module: nn.Module
    anatomy: Anatomy
    kept = ("flat",)
    added: Tensor | None = None  # to the next step's inputs, by a model whose samples lie on the device
    extra_loss: Callable[[Tensor, Tensor, Tensor], Tensor] | None = None  # of outputs, arms and targets

    def __init__(
        self,
        architecture: Architecture,
        game: Game,
        name: str,
        rows: int,
        leader: "TorchNetwork | None" = None,
    ) -> None:
        self.architecture, self.device, self.leader = architecture, torch.device(game.device), leader
        self.loss = Loss(architecture.settings.loss)
        if leader:
            frozen = {id(each): each for each in leader.module.parameters() if not each.requires_grad}
            self.module, self.anatomy = copy.deepcopy(leader.module, frozen), leader.anatomy
        else:
            module, self.anatomy = built(architecture, game.seed, name)
            self.module = module.to(self.device)
        parameters = dict(self.module.named_parameters())
        self.learned = {name: parameters[name] for name in self.anatomy.learned}
        self._learned = tuple(self.learned.values())
        self._has_dropout = not architecture.own and bool(architecture.settings.dropout)
        self.flat = torch.cat([each.detach().flatten() for each in self.learned.values()])
        self.views = self.laid_out(self.flat)
        self._links = [
            (each, view, view.data_ptr())
            for each, view in zip(self.learned.values(), self.views.values(), strict=True)
        ]
        for each, view, _ in self._links:
            each.data = view
        self.layers = by_layer({name: self.lend(view) for name, view in self.views.items()})
        self._arms = np.arange(game.shape.arms)
        self.is_random, self._submodules = self.anatomy.is_random, list(self.module.modules())
        self._has_own_modes = any(
            type(each).train is not nn.Module.train or isinstance(each, ScriptModule)
            for each in self._submodules
        )
        if not leader:
            self.gradient, self.optimizer = torch.zeros_like(self.flat), self._optimizer()
            self.dropout = game.draws(f"{name}/dropout")

    def _optimizer(self) -> Any:
        return OPTIMIZERS[self.architecture.settings.optimizer](self.architecture, self.flat.numpy())

    def _descend(self, rate: float, stored: int) -> None:
        self.optimizer.step(self.gradient.numpy(), rate, stored)

    def lend(self, view: Tensor) -> Any:
        """As a rule's hooks get it."""
        return view.numpy()

    def tensor(self, array: np.ndarray) -> Tensor:
        """A copy, on its device."""
        return torch.from_numpy(array.copy())

    def to_host(self, values: Any) -> np.ndarray:
        return values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)

    def laid_out(self, flat: Tensor) -> dict[str, Tensor]:
        """Views of a tensor like `flat`, named and shaped as the parameters."""
        parts = flat.split([each.numel() for each in self.learned.values()])
        return {
            name: part.view(each.shape)
            for (name, each), part in zip(self.learned.items(), parts, strict=True)
        }

    def relink(self) -> None:
        """The user's code may have given a parameter new `data`, which the optimiser would never reach."""
        for parameter, view, address in self._links:
            if parameter.data_ptr() != address:
                parameter.data = view.copy_(parameter.data)

    def inputs(self, batch: Batch) -> Tensor:
        """The batch's rows, with the disjoint encoding written out."""
        rows = batch.inputs[: batch.rows]
        if not batch.is_disjoint:
            return self.tensor(rows)
        wide = torch.zeros(len(rows), batch.arm_count * rows.shape[1], device=self.device)
        cells = np.arange(0, len(rows) * batch.arm_count, batch.arm_count)
        cells += self._arms.repeat(batch.bounds[1:] - batch.bounds[:-1])
        self.lend(wide).reshape(-1, rows.shape[1])[self.from_host(cells)] = self.from_host(rows)
        return wide

    def forward(self, inputs: Tensor) -> Tensor:
        """[rows, outputs]"""
        outputs, scale = self.module(inputs), self.architecture.output_scale
        outputs = outputs if outputs.ndim == 2 else outputs.reshape(len(inputs), -1)  # it has squeezed them
        return outputs if scale == 1 else scale * outputs

    def predict(self, batch: Batch, mean: np.ndarray) -> None:
        with torch.no_grad():
            mean[:] = self.to_host(self.forward(self.inputs(batch))).ravel()

    def _heads(self) -> list[Any]:
        return [self.module.get_submodule(name) for name in self.anatomy.heads]

    def embedding_size(self) -> int:
        if not self.anatomy.heads:
            raise InputError(
                "the regression takes the input of its last layer, which must be an nn.Linear that is called "
                "once, on [n, features]. End it with one."
            )
        return sum(head.in_features for head in self._heads())

    def embed(self, batch: Batch, hidden: np.ndarray) -> None:
        given: dict[nn.Module, Tensor] = {}
        with torch.no_grad(), ExitStack() as hooks:
            for head in (heads := self._heads()):
                hooks.enter_context(head.register_forward_pre_hook(lambda own, x: given.update({own: x[0]})))
            self.module(self.inputs(batch))
        hidden[: batch.rows] = self.to_host(torch.cat([given[head] for head in heads], 1))

    def step(self, batch: Batch, rate: float, stored: int) -> None:
        self._train(True, batch.rows)
        if self._has_dropout:  # so that a count is all its state
            (torch.cuda if self.flat.is_cuda else torch.default_generator).manual_seed(
                self.dropout.below(2**52)
            )
        try:
            with torch.enable_grad():
                outputs = self.forward(
                    self.inputs(batch) if self.added is None else self.inputs(batch) + self.added
                )
                ends, slopes = self._differentiated(outputs, batch)
                term = self.extra_loss and self.extra_loss(
                    by_sample(outputs, batch),
                    *(self.tensor(each[: batch.samples]) for each in (batch.arms, batch.targets)),
                )
        finally:
            self._train(False, batch.rows)
        if isinstance(term, Tensor):
            ends, slopes = (ends, term), (slopes, None)
        gradients = torch.autograd.grad(ends, self._learned, slopes, materialize_grads=True)
        torch.cat(
            [(each.to_dense() if each.is_sparse else each).ravel() for each in gradients], out=self.gradient
        )
        self.relink()
        self._descend(rate, stored)

    def _differentiated(self, outputs: Tensor, batch: Batch) -> tuple[Any, Any]:
        """Where autograd is to start, and the loss's derivatives there. The compiled loss is the quicker."""
        rows, columns = outputs.shape
        found = outputs.numpy(force=True)
        batch.outputs.reshape(columns, -1)[:, :rows] = found.T
        self.loss.differentiate(batch, 1.0)
        return outputs, torch.from_numpy(batch.errors_by_output[:, :rows].T.copy())

    def add_to_targets(self, batch: Batch, added: Tensor) -> None:
        batch.targets[: batch.samples] += added.numpy()

    def _train(self, is_training: bool, rows: int) -> None:
        if self._has_own_modes:  # as to keep a frozen batch norm from learning
            self.module.train(is_training)
        else:  # the same, in a tenth of the time
            for each in self._submodules:
                vars(each)["training"] = is_training
        for each in self._submodules if rows == 1 else ():  # one row has no variance
            each.training &= not isinstance(each, BATCH_NORMS)

    def last_loss(self, batch: Batch) -> float:
        return self.loss.mean(batch)

    def hidden_weights(self) -> list[Any]:
        named = {
            n: view for n, view in self.views.items() if view.ndim > 1 and n not in self.anatomy.last_weights
        }
        return [self.lend(view).reshape(len(view), -1).T for view in named.values()]

    def perturb(self, sigma: float, everything: bool, draws: Draws) -> None:
        """With the draws of the compiled network, in its order."""
        *hidden, (last, *bias) = self.layers
        for weight, *vectors in [*hidden, (last.T, *bias)] if everything else zip(self.hidden_weights()):
            for parts in ([weight], [each for each in vectors if each is not None]):
                if parts:
                    draws.fill_normal(noise := np.empty(len(parts) * math.prod(parts[0].shape), np.float32))
                    noise *= sigma
                    for part, own in zip(
                        parts, self.from_host(noise).reshape(-1, *parts[0].shape), strict=True
                    ):
                        part += own

    @torch.no_grad()
    def follow(self, share: float) -> None:
        assert self.leader is not None
        self.relink()
        self.flat.lerp_(self.leader.flat, share)
        for own, leader in zip(self.module.buffers(), self.leader.module.buffers(), strict=True):
            own.copy_(own.lerp(leader, share) if share < 1 and own.is_floating_point() else leader)

    def kept_values(self) -> dict[str, Any]:
        self.relink()
        rest = (
            {}
            if self.leader
            else {n: p.detach() for n, p in self.module.named_parameters() if n not in self.learned}
        )
        rest |= {name: buffer.detach() for name, buffer in self.module.named_buffers()}
        learning = {} if self.leader else {"optimizer": self.optimizer, "dropout": self.dropout}
        return super().kept_values() | learning | {f"module.{name}": each for name, each in rest.items()}

    def own_objects(self) -> list[Any]:
        return [
            each for each in self._submodules if self.architecture.own and not isinstance(each, ScriptModule)
        ]

    def lent(self) -> list[Any]:
        return [*super().lent(), *self._submodules, *self.module.parameters(), *self.module.buffers()]

    def parameters(self) -> np.ndarray:
        parts = (part for layer in self.layers for part in layer if part is not None)
        return np.concatenate([self.to_host(part).ravel() for part in parts])

    def is_finite(self) -> bool:
        return self.optimizer.is_finite()
