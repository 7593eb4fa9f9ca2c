"""What the user's own module is like, from watching it predict."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from banditsweep.errors import InputError
from banditsweep.plugins.isolation import seed_global_generators
from banditsweep.seeding import generator

TRIED_ROWS = 3


@dataclass(frozen=True)
class Anatomy:
    """By name, so that it holds for copies of the module too."""

    learned: list[str]  # the parameters that are not frozen, in the order in which a forward pass meets them
    last_weights: frozenset[str]  # those that no later weight comes between and the output
    heads: list[str]  # their layers, one for each distinct input; none unless all are linear on [n, features]
    is_random: bool = False  # also when it predicts


def made_up_rows(inputs: int) -> Tensor:
    return torch.from_numpy(generator(0, "made-up rows").random((TRIED_ROWS, inputs), np.float32))


@torch.no_grad()
def anatomy_of(module: nn.Module, rows: Tensor, outputs: int) -> Anatomy:
    """Raises `InputError` if no algorithm can use it."""
    with _Flow(module) as flow:
        result = module(rows.clone())
    shape = tuple(result.shape) if isinstance(result, Tensor) else type(result).__name__
    if shape != (len(rows), outputs) and (shape, outputs) != ((len(rows),), 1):
        raise InputError(
            f"given {list(rows.shape)} it must return a tensor of {[len(rows), outputs]}, and returned "
            f"{shape}."
        )
    parameters, turns, turn = dict(module.named_parameters()), {}, -1
    for name in parameters:  # one that is not seen in use stays where it was declared
        turns[name] = turn = flow.turns.get(name, turn)
    learned = [name for name in sorted(turns, key=turns.__getitem__) if parameters[name].requires_grad]
    if not learned:
        raise InputError("it has no parameter to learn. Unfreeze a layer.")
    if any(parameters[name].dtype != torch.float32 for name in learned):
        raise InputError("the parameters that it learns must be float32, as its inputs are.")
    last = flow.weights_of(result)[1]
    return Anatomy(learned, last, _heads(module, last, rows), _is_random(module, rows))


class _Flow(TorchFunctionMode):
    """For each tensor: whether it depends on the rows, and the latest weights that have gone into it."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.turns: dict[str, int] = {}
        self._names = {id(each): name for name, each in module.named_parameters()}
        constants = [*module.buffers(), *_tensors([vars(each) for each in module.modules()], depth=2)]
        self._known = {id(each): (each, False, frozenset[str]()) for each in constants}
        for name, each in module.named_parameters():
            self._known[id(each)] = each, False, frozenset([name] * (each.ndim > 1))

    def weights_of(self, tensor: Tensor) -> tuple[bool, frozenset[str]]:
        """One that was made out of sight, as by TorchScript, counts as data."""
        return self._known.get(id(tensor), (tensor, True, frozenset()))[1:]

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        if made := list(_tensors(args[0] if function is Tensor.__setitem__ else result)):
            given = list(_tensors([args, kwargs]))
            for name in filter(None, map(self._names.get, map(id, given))):
                self.turns.setdefault(name, len(self.turns))
            found = [self.weights_of(each) for each in given]
            applied = frozenset[str]().union(*(weights for is_data, weights in found if not is_data))
            latest = applied or frozenset[str]().union(*(weights for _, weights in found))
            for each in made:
                self._known[id(each)] = each, any(is_data for is_data, _ in found), latest
        return result


def _tensors(value: Any, depth: int = 3) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif depth and isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item, depth - 1)


def _heads(module: nn.Module, weights: frozenset[str], rows: Tensor) -> list[str]:
    owners = sorted({f".{name}".rpartition(".")[0].partition(".parametrizations")[0][1:] for name in weights})
    if not all(isinstance(module.get_submodule(name), nn.Linear) for name in owners):
        return []
    calls: dict[str, list[Tensor]] = {name: [] for name in owners}
    hooks = [
        module.get_submodule(name).register_forward_pre_hook(lambda _, given, own=own: own.extend(given))
        for name, own in calls.items()
    ]
    module(rows.clone())
    for hook in hooks:
        hook.remove()
    if not all(len(own) == 1 and own[0].shape[:-1] == (len(rows),) for own in calls.values()):
        return []
    return list({id(given): name for name, (given,) in calls.items()}.values())


def _is_random(module: nn.Module, rows: Tensor) -> bool:
    """Raises `InputError` if a row's output depends on the others: in training they are other rounds'."""
    results = []
    for seed, given in ((0, rows), (0, torch.cat([rows[:1], 1 - rows[1:] / 2])), (1, rows)):
        seed_global_generators(seed)
        results.append(module(given.clone()))
    first, among_others, again = results
    if not torch.allclose(first[0], among_others[0], rtol=1e-3, atol=1e-5, equal_nan=True):
        raise InputError(
            "when it predicts, the output for one row depends on the other rows. Treat each row alone; a "
            "batch norm needs track_running_stats=True."
        )
    return not torch.equal(first, again)
