"""Making a network's torch module, at its start."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from banditsweep.algorithms.models.in_torch.anatomy import Anatomy, anatomy_of, made_up_rows
from banditsweep.algorithms.models.network.architecture import Architecture, LayerParameters
from banditsweep.errors import InputError
from banditsweep.plugins.isolation import borrowed_generators, seed_global_generators

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "gelu": nn.GELU}


def built(architecture: Architecture, seed: int, name: str) -> tuple[nn.Module, Anatomy]:
    """On the CPU, at its start, and in the mode for predicting. Raises `InputError` if it cannot serve."""
    inputs, outputs = architecture.sizes[0][0], architecture.outputs
    if architecture.own is None:
        return _mlp(architecture, seed, name)
    rng = architecture.start_generator(seed, name)
    with borrowed_generators():
        seed_global_generators(int(rng.spawn(1)[0].integers(2**63)))
        with _UsualStart(rng):
            module = architecture.own.build(inputs, outputs, architecture.settings)
            if not isinstance(module, nn.Module):
                raise InputError(f"it gives a {type(module).__name__}, and must give a torch.nn.Module.")
            module.eval()
            if any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
                with torch.no_grad():
                    module(made_up_rows(inputs))
        return module, anatomy_of(module, made_up_rows(inputs), outputs)


def by_layer(named: dict[str, Any]) -> list[LayerParameters]:
    """Each weight, with the vectors that follow it and are as long as its outputs: its bias, and a norm's."""
    layers: list[LayerParameters] = []
    owner = ""
    for name, part in named.items():
        if layers and tuple(part.shape) == (layers[-1].weight.shape[1],):
            places = ("bias",) * (name.rpartition(".")[0] == owner) + ("gain", "shift")
            if place := next((each for each in places if getattr(layers[-1], each) is None), None):
                layers[-1] = layers[-1]._replace(**{place: part})
                continue
        layers.append(LayerParameters(part.reshape(len(part) if part.ndim else 1, -1).T))
        owner = name.rpartition(".")[0]
    return layers


def _mlp(architecture: Architecture, seed: int, name: str) -> tuple[nn.Module, Anatomy]:
    settings = architecture.settings
    parts: list[nn.Module] = []
    with torch.random.fork_rng([]):
        for index, (inputs, outputs) in enumerate(architecture.sizes):
            parts += [nn.Linear(inputs, outputs, bias=not architecture.is_mirrored)]
            if index < len(architecture.hidden):
                parts += [nn.LayerNorm(outputs)] * settings.layer_norm + [ACTIVATIONS[settings.activation]()]
                parts += [nn.Dropout(settings.dropout)] * bool(settings.dropout)
    module = nn.Sequential(*parts).eval()
    for views, values in zip(by_layer(module.state_dict()), architecture.start(seed, name), strict=True):
        for view, value in zip(views, values, strict=True):
            if view is not None:
                view.copy_(torch.from_numpy(value))
    names, head = list(module.state_dict()), str(len(parts) - 1)
    return module, Anatomy(names, frozenset([f"{head}.weight"]), [head])


class _UsualStart(TorchFunctionMode):
    """Torch's usual start for linear and convolutional layers, from the compiled network's draws.

    So with one seed, the same network starts from the same parameters however it is written.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__()
        self.rng = rng

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        named = kwargs or {}
        tensor = named.get("tensor")
        if tensor is None or named.get("generator") or not tensor.numel():
            return function(*args, **named)
        if function is nn.init.uniform_:
            low, high = named["a"], named["b"]
        elif function is nn.init.kaiming_uniform_ and [
            named[key] for key in ("a", "mode", "nonlinearity")
        ] == [math.sqrt(5), "fan_in", "leaky_relu"]:
            low = -(high := 1 / math.sqrt(tensor[0].numel()))
        else:
            return function(*args, **named)
        uniform = self.rng.random(tensor.shape[::-1], np.float32).T
        with torch.no_grad():
            return tensor.copy_(torch.as_tensor((low + high) / 2 + (2 * uniform - 1) * ((high - low) / 2)))
