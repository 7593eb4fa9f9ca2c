"""Each row's gradient in each parameter, from one pass through a torch module for all rows together."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge
from torch.nn import functional

from banditsweep.algorithms.models.in_torch.anatomy import made_up_rows
from banditsweep.algorithms.models.in_torch.network import BATCH_NORMS, TorchNetwork
from banditsweep.algorithms.models.network.batch import Batch
from banditsweep.algorithms.models.neural import Neural
from banditsweep.algorithms.policy import Round


class Gradient(NamedTuple):
    """In one parameter. With `right`, a row's is the outer product of the two, which is never formed."""

    left: Any  # [rows, the parameter's size], or [rows, outputs]
    right: Any = None  # [rows, inputs]

    def formed(self) -> Tensor:
        return self.left if self.right is None else (self.left[:, :, None] * self.right[:, None]).flatten(1)


# A rule takes a layer, its input and the derivatives at its output. It gives the weight's and the bias's.
Rule = Callable[[Any, Tensor, Tensor], tuple[Gradient, Gradient]]


def _linear(layer: nn.Linear, given: Tensor, deltas: Tensor) -> tuple[Gradient, Gradient]:
    if given.ndim == 2:
        return Gradient(deltas, given), Gradient(deltas)
    given, deltas = given.flatten(1, -2), deltas.flatten(1, -2)
    return Gradient((deltas.mT @ given).flatten(1)), Gradient(deltas.sum(1))


def _convolution(layer: nn.Conv1d | nn.Conv2d, given: Tensor, deltas: Tensor) -> tuple[Gradient, Gradient]:
    """Each place of the output meets a patch of the input."""
    reaches = [gap * (size - 1) for gap, size in zip(layer.dilation, layer.kernel_size, strict=True)]
    if layer.padding == "same":
        margins = [(reach // 2, reach - reach // 2) for reach in reaches]
    else:
        margins = [(margin, margin) for margin in layer.padding if isinstance(margin, int)]
    mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
    patches = functional.pad(given, [side for margin in margins[::-1] for side in margin], mode)
    for axis, (reach, stride, gap) in enumerate(zip(reaches, layer.stride, layer.dilation, strict=True), 2):
        patches = patches.unfold(axis, reach + 1, stride)[..., ::gap]
    axes, rows, deltas = len(reaches), len(given), deltas.flatten(2)
    patches = patches.movedim(tuple(range(2, 2 + axes)), tuple(range(-axes, 0)))
    patches = patches.reshape(rows, layer.groups, -1, deltas.shape[2])
    weight = deltas.reshape(rows, layer.groups, -1, deltas.shape[2]) @ patches.mT
    return Gradient(weight.flatten(1)), Gradient(deltas.sum(2))


def _layer_norm(layer: nn.LayerNorm, given: Tensor, deltas: Tensor) -> tuple[Gradient, Gradient]:
    standard, shape = (
        functional.layer_norm(given, layer.normalized_shape, eps=layer.eps),
        (len(given), -1, layer.weight.numel()),
    )
    return Gradient((deltas * standard).reshape(shape).sum(1)), Gradient(deltas.reshape(shape).sum(1))


def _channel_norm(layer: Any, given: Tensor, deltas: Tensor) -> tuple[Gradient, Gradient]:
    if isinstance(layer, nn.GroupNorm):
        standard = functional.group_norm(given, layer.num_groups, eps=layer.eps)
    else:
        standard = functional.batch_norm(given, layer.running_mean, layer.running_var, eps=layer.eps)
    shape = (*given.shape[:2], -1)
    return Gradient((deltas * standard).reshape(shape).sum(2)), Gradient(deltas.reshape(shape).sum(2))


RULES: dict[type, Rule] = {
    nn.Linear: _linear,
    nn.Conv1d: _convolution,
    nn.Conv2d: _convolution,
    nn.LayerNorm: _layer_norm,
    **dict.fromkeys((nn.GroupNorm, *BATCH_NORMS), _channel_norm),
}


class RowGradients:
    """A parameter that no rule serves costs a backward pass for each row."""

    def __init__(self, model: Neural) -> None:
        """Of the network that acts."""
        network = model.actor
        assert isinstance(network, TorchNetwork)
        arms, outputs = model.game.shape.arms, network.architecture.outputs
        self.model, self.network, self.batch = (
            model,
            network,
            Batch(network.architecture, arms, every_arm=False),
        )
        self._wanted = network.tensor(np.eye(outputs, dtype=np.float32)[np.arange(arms) % outputs])
        self._served: Collection[nn.Module] = ()  # by their rules, in the latest pass
        self._latest: tuple[Any, Any] = (None, None)
        # Each layer that has a rule, with the names of its weight and its bias where they are learned
        self.layers: dict[nn.Module, list[str | None]] = {}
        for name, layer in network.module.named_modules():
            names = [f"{name}.{part}".lstrip(".") for part in ("weight", "bias")]
            if type(layer) in RULES and not network.learned.keys().isdisjoint(names):
                self.layers[layer] = [each if each in network.learned else None for each in names]
        if network.architecture.own:
            self._keep_the_rules_that_hold()

    def of(self, round: Round) -> tuple[Any, dict[str, Gradient]]:
        """Each arm's output and the gradient of that, as the network lends them."""
        network, lend = self.network, self.network.lend
        self.batch.load_round(round, 0, self.batch.arm_count)
        results, found = self._of(network.inputs(self.batch), self._wanted, self.layers)
        gradients = {
            name: Gradient(lend(left), right if right is None else lend(right))
            for name, (left, right) in found.items()
        }
        answer = lend(results).diagonal() if self.batch.is_shared else lend(results)[:, 0], gradients
        self._latest = self._question(round), answer
        return answer

    def again(self, round: Round) -> tuple[Any, dict[str, Gradient]]:
        """The same. If that was the latest question, and no parameter has moved, its answer stands."""
        return self._latest[1] if self._latest[0] == self._question(round) else self.of(round)

    def _question(self, round: Round) -> tuple[int, bytes]:
        return self.model.replay.added, round.contexts.tobytes()

    def _of(
        self, inputs: Tensor, wanted: Tensor, layers: dict[nn.Module, Any]
    ) -> tuple[Tensor, dict[str, Gradient]]:
        network, rows = self.network, inputs.shape[0]
        calls: dict[nn.Module, Any] = {}

        def note(layer: nn.Module, given: tuple[Tensor, ...], output: Tensor) -> None:
            # The edge stays with this value, also where the tensor is then changed in place.
            is_plain = layer not in calls and given and given[0].ndim > 1 and output.shape[0] == rows
            calls[layer] = (
                (given[0].detach(), get_gradient_edge(output)) if is_plain and output.requires_grad else None
            )

        hooks = [layer.register_forward_hook(note, prepend=True) for layer in layers]
        try:
            with torch.enable_grad():
                results = network.forward(inputs)
        finally:
            for hook in hooks:
                hook.remove()
        gradients: dict[str, Gradient] = {}
        calls = self._served = {layer: call for layer, call in calls.items() if call}
        if calls:
            edges = [edge for _, edge in calls.values()]
            found = torch.autograd.grad(results, edges, wanted, retain_graph=True, allow_unused=True)
            for (layer, (given, _)), deltas in zip(calls.items(), found, strict=True):
                if deltas is not None:
                    pairs = zip(layers[layer], RULES[type(layer)](layer, given, deltas), strict=True)
                    gradients |= {name: gradient for name, gradient in pairs if name}
        if rest := {name: each for name, each in network.learned.items() if name not in gradients}:
            by_row = [
                torch.autograd.grad(results, [*rest.values()], wanted * one, True, materialize_grads=True)
                for one in torch.eye(rows, device=inputs.device)[:, :, None]
            ]
            for name, own in zip(rest, zip(*by_row, strict=True), strict=True):
                gradients[name] = Gradient(torch.stack([each.to_dense().reshape(-1) for each in own]))
        return results.detach(), gradients

    def _keep_the_rules_that_hold(self) -> None:
        """A module may use a layer's weight a second time, or reorder its rows. So hold each rule to
        autograd, away from the start, where a layer of zeros would hide all the others.
        """
        network, start = self.network, self.network.flat.clone()
        inputs = made_up_rows(network.architecture.sizes[0][0]).to(network.device)
        wanted = torch.ones(len(inputs), network.architecture.outputs, device=network.device).cumsum(1)

        def gradients(layers: dict[nn.Module, Any]) -> dict[str, Gradient]:
            with torch.random.fork_rng([network.device] * (network.device.type == "cuda")):
                return self._of(inputs.clone(), wanted, layers)[1]

        network.flat += 0.01 * torch.arange(len(start), device=network.device).sin()
        slow, sound = gradients({}), {}
        for layer, names in self.layers.items():
            with suppress(RuntimeError):  # of shapes that the rule does not expect
                quick = gradients({layer: names})
                gaps = [
                    (quick[n].formed() - slow[n].left).norm() - 0.01 * slow[n].left.norm() for n in names if n
                ]
                if layer in self._served and max(gaps) <= 1e-7:
                    sound[layer] = names
        network.flat.copy_(start)
        self.layers = sound
