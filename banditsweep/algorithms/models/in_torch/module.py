"""Making a network's torch module, and finding out what the user's own is like."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from banditsweep.algorithms.models.network.architecture import Architecture, LayerParameters
from banditsweep.errors import InputError
from banditsweep.seeding import generator

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "gelu": nn.GELU}
TRIED_ROWS = 3


@dataclass(frozen=True)
class Anatomy:
    """By name, so that it holds for copies of the module too."""

    learned: list[str]  # the parameters that are not frozen, in the order in which a forward pass meets them
    in_head: list[str]  # those of the last layer that has any
    head: str | None  # that layer, if it is a linear one that gives the outputs
    is_random: bool = False  # also when it predicts


def built(architecture: Architecture, seed: int, name: str) -> tuple[nn.Module, Anatomy]:
    """On the CPU, at its start, and in the mode for predicting. Raises `InputError` if it cannot serve."""
    inputs, outputs = architecture.sizes[0][0], architecture.outputs
    if architecture.own is None:
        return _mlp(architecture, seed, name)
    rng = architecture.start_generator(seed, name)
    rows = made_up_rows(inputs)
    with torch.random.fork_rng([]), _UsualStart(rng):
        torch.default_generator.manual_seed(int(rng.spawn(1)[0].integers(2**63)))
        module = architecture.own.build(inputs, outputs, architecture.settings)
        if not isinstance(module, nn.Module):
            raise InputError(f"it gives a {type(module).__name__}, and must give a torch.nn.Module.")
        module.eval()
        calls = _calls(module, rows, outputs)  # which also gives lazy layers their sizes
    anatomy = _anatomy(module, calls, outputs, _is_random(module, rows))
    if not anatomy.learned:
        raise InputError("it has no parameter to learn. Unfreeze a layer.")
    if any(module.get_parameter(each).dtype != torch.float32 for each in anatomy.learned):
        raise InputError("the parameters that it learns must be float32, as its inputs are.")
    return module, anatomy


def made_up_rows(inputs: int) -> Tensor:
    return torch.from_numpy(generator(0, "made-up rows").random((TRIED_ROWS, inputs), np.float32))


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
    return module, Anatomy(names, [each for each in names if each.startswith(f"{head}.")], head)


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


def _calls(module: nn.Module, rows: Tensor, outputs: int) -> list[tuple[str, Any]]:
    """Each submodule's name and arguments, in the order in which a forward pass calls them."""
    calls: list[tuple[str, Any]] = []
    hooks = [
        each.register_forward_pre_hook(lambda _, given, name=name: calls.append((name, given)))
        for name, each in module.named_modules()
    ]
    try:
        with torch.no_grad():
            result = module(rows.clone())
    finally:
        for hook in hooks:
            hook.remove()
    shape = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
    if shape != (len(rows), outputs) and (shape, outputs) != ((len(rows),), 1):
        raise InputError(
            f"given {list(rows.shape)} it must return a tensor of {[len(rows), outputs]}, and returned "
            f"{shape}."
        )
    return calls


@torch.no_grad()
def _is_random(module: nn.Module, rows: Tensor) -> bool:
    """Raises `InputError` if a row's output depends on the others: in training they are other rounds'."""
    results = []
    with torch.random.fork_rng([]):
        for seed, given in ((0, rows), (0, torch.cat([rows[:1], 1 - rows[1:] / 2])), (1, rows)):
            torch.default_generator.manual_seed(seed)
            results.append(module(given.clone()))
    first, among_others, again = results
    if not torch.allclose(first[0], among_others[0], rtol=1e-3, atol=1e-5, equal_nan=True):
        raise InputError(
            "when it predicts, the output for one row depends on the other rows. Treat each row alone; a "
            "batch norm needs track_running_stats=True."
        )
    return not torch.equal(first, again)


def _anatomy(module: nn.Module, calls: list[tuple[str, Any]], outputs: int, is_random: bool) -> Anatomy:
    first_call = {name: turn for turn, (name, _) in reversed(list(enumerate(calls)))}
    turns, turn = {}, 0
    for name, _ in module.named_parameters():  # one whose layer is never called stays where it was declared
        turns[name] = turn = first_call.get(name.rpartition(".")[0], turn)
    learned = [
        name for name in sorted(turns, key=turns.__getitem__) if module.get_parameter(name).requires_grad
    ]
    weighted = [
        call for call in calls if any(p.ndim > 1 for p in module.get_submodule(call[0]).parameters(False))
    ]
    last, given = weighted[-1] if weighted else ("", [])
    layer = module.get_submodule(last)
    is_head = isinstance(layer, nn.Linear) and layer.out_features == outputs and len(given) == 1
    is_head = is_head and tuple(given[0].shape) == (TRIED_ROWS, layer.in_features)
    in_head = [name for name in learned if name.rpartition(".")[0] == last]
    return Anatomy(learned, in_head, last if is_head else None, is_random)
