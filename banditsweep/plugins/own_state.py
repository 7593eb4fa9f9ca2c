"""What the user's code has changed since a policy was built: on its objects, its classes and its modules."""

import hashlib
import inspect
import io
import pickle
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

from banditsweep.plugins.by_value import CopyingPickler
from banditsweep.plugins.importing import explain, public_name
from banditsweep.plugins.sources import is_own_module

_IMMUTABLE = (type(None), bool, int, float, str, bytes, ModuleType, FunctionType, type, property)
_UNPICKLABLE = b"?"


class Unsaveable(Exception):
    """The user's code holds something that does not pickle."""


class OwnState:
    """Make it just after the policy is built. `load` then serves any policy that was built alike.

    Args:
        objects: The user's. Their code is found from them.
        lent: What they may hold that is saved in another way.
    """

    def __init__(self, objects: Sequence[Any], lent: Sequence[Any]) -> None:
        self._known: dict[str, Any] = {f"lent {index}": each for index, each in enumerate(lent)}
        self._holders: dict[str, Any] = {}  # of variables: namespaces, classes and functions
        self._reached: set[int] = set()
        for index, each in enumerate(objects):
            self._known[f"object {index}"] = each
            self._reach(type(each))
            self._hold(f"object {index}", vars(each))
        self._at_first = {key: (value, self._digest(value)) for key, value in self._variables()}

    def dump(self, shared: list[Any] | None = None) -> bytes:
        """Raises `Unsaveable`.

        With `shared`, which gains the random generators, each `load` takes the objects back to now, and their
        generators go on.
        """
        known, now = dict(self._known), dict(self._variables())
        changed: dict[tuple[str, str], Any] = {}
        for key, value in now.items():
            first, digest = self._at_first.get(key, (object(), b""))
            is_same = value is first and self._digest(value) == digest
            if digest == _UNPICKLABLE:  # so there is no telling, but for a file that it only writes to
                is_same &= isinstance(value, io.IOBase) and (value.closed or not value.readable())
            if not is_same or (shared is not None and key[0].startswith("object")):
                changed[key] = value
            elif digest:
                known[repr(key)] = value
        try:
            return _dumps((changed, sorted(self._at_first.keys() - now.keys())), known, shared)
        except Exception as error:
            raise Unsaveable(explain(error)) from None

    def load(self, data: bytes, shared: Sequence[Any] = ()) -> None:
        known = self._known | {repr(key): value for key, (value, _) in self._at_first.items()}
        changed, deleted = _Unpickler(data, lambda n: shared[n] if isinstance(n, int) else known[n]).load()
        for (label, name), value in changed.items():
            holder = self._holders[label]
            if isinstance(holder, dict):
                holder[name] = value
            elif name.isdigit():
                holder.__closure__[int(name)].cell_contents = value
            else:
                setattr(holder, name, value)
        for label, name in deleted:
            with suppress(KeyError, AttributeError):
                holder = self._holders[label]
                holder.pop(name) if isinstance(holder, dict) else delattr(holder, name)

    def _reach(self, value: Any) -> None:
        if id(value) in self._reached:
            return
        if isinstance(value, ModuleType) and is_own_module(value.__name__):
            self._know(value.__name__, value)
            self._hold(value.__name__, vars(value))
        elif isinstance(value, FunctionType | type) and is_own_module(value.__module__ or ""):
            label = self._know(f"{value.__module__}:{value.__qualname__}", value)
            if isinstance(value, FunctionType):
                self._hold(label, value)
                if is_own_module(name := value.__globals__.get("__name__", "")):
                    self._hold(name, value.__globals__)
            elif not issubclass(value, BaseModel):
                self._hold(label, value)
                for base in value.__bases__:
                    self._reach(base)
        elif isinstance(value, property):
            self._reach(value.fget)
        elif wrapped := inspect.getattr_static(value, "__wrapped__", None) and getattr(
            value, "__wrapped__", None
        ):
            self._know(f"around {getattr(wrapped, '__qualname__', '')}", value)
            self._reach(wrapped)
        elif is_own_module(type(value).__module__):
            self._reach(type(value))

    def _know(self, label: str, value: Any) -> str:
        self._reached.add(id(value))
        self._known[label := _free(label, self._known)] = value
        return label

    def _hold(self, label: str, holder: Any) -> None:
        if not any(holder is each for each in self._holders.values()):
            self._holders[_free(label, self._holders)] = holder
            for value in _variables_of(holder).values():
                self._reach(value)

    def _variables(self) -> Iterator[tuple[tuple[str, str], Any]]:
        for label, holder in self._holders.items():
            yield from (((label, name), value) for name, value in _variables_of(holder).items())

    def _digest(self, value: Any) -> bytes:
        """Empty for what cannot change."""
        if isinstance(value, _IMMUTABLE):
            return b""
        if isinstance(value, dict | list | set) and not value:
            return b"empty"
        try:
            return hashlib.sha256(_dumps(value, self._known)).digest()
        except Exception:
            return _UNPICKLABLE


def _free(label: str, taken: dict[str, Any]) -> str:
    label = public_name(label)
    while label in taken:
        label += "'"
    return label


def _variables_of(holder: Any) -> dict[str, Any]:
    if isinstance(holder, FunctionType):
        named = vars(holder) | {name: getattr(holder, name) for name in ("__defaults__", "__kwdefaults__")}
        for index, cell in enumerate(holder.__closure__ or ()):
            with suppress(ValueError):  # it is empty
                named[str(index)] = cell.cell_contents
        return named
    return {
        name: value
        for name, value in (holder if isinstance(holder, dict) else vars(holder)).items()
        if isinstance(value, FunctionType) or not (name.startswith("__") or name == "_abc_impl")
    }


def _dumps(value: Any, known: dict[str, Any], shared: list[Any] | None = None) -> bytes:
    _Pickler(file := io.BytesIO(), known, shared).dump(value)
    return file.getvalue()


class _Pickler(CopyingPickler):
    """It keeps what plain pickling loses: that arrays or tensors share memory, and a tensor's gradient."""

    def __init__(self, file: io.BytesIO, known: dict[str, Any], shared: list[Any] | None) -> None:
        super().__init__(file, protocol=4)
        self._labels, self._shared = {id(value): label for label, value in known.items()}, shared
        self._lent = [value for label, value in known.items() if label.startswith("lent")]
        self._torch: Any = sys.modules.get("torch")
        self._storages: dict[int, Any] = {}

    def persistent_id(self, value: Any) -> str | int | None:
        if self._shared is not None and _is_generator(value):
            self._shared.append(value)
            return len(self._shared) - 1
        return self._labels.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        torch = self._torch
        if _is_plain_array(value) and value.base is not None and not value.dtype.hasobject:
            wholes = [each for each in self._lent if isinstance(each, np.ndarray)]
            wholes += [owner] if (owner := _owner(value)) is not value and owner.flags.forc else []
            if (whole := next((w for w in wholes if np.may_share_memory(w, value)), None)) is not None:
                offset = value.ctypes.data - whole.ctypes.data
                return _view, (whole, offset, value.shape, value.strides, value.dtype)
        if torch and isinstance(value, torch.Tensor):
            return self._tensor(value)
        return super().reducer_override(value)

    def _tensor(self, value: Any) -> Any:
        torch = self._torch
        if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout != torch.strided:
            return NotImplemented
        storage = value.untyped_storage()
        if not self._storages:
            lent = (each for each in self._lent if isinstance(each, torch.Tensor))
            self._storages = {each.untyped_storage().data_ptr(): each for each in lent}
        if (key := storage.data_ptr()) not in self._storages:
            self._storages[key] = torch.empty(0, dtype=torch.uint8).set_(storage.cpu()).numpy().copy()
        layout = value.dtype, value.storage_offset(), tuple(value.shape), value.stride(), str(value.device)
        kind = type(value) is torch.nn.Parameter, value.requires_grad, value.grad if value.is_leaf else None
        return _tensor, (self._storages[key], *layout, *kind), vars(value) or None


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, find: Callable[[Any], Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._find = find

    def persistent_load(self, name: Any) -> Any:
        return self._find(name)


def _is_plain_array(value: Any) -> bool:
    """Other subclasses, such as `np.matrix`, have ways of their own."""
    return type(value) is np.ndarray or (
        isinstance(value, np.ndarray) and type(value).__module__.startswith("banditsweep.")
    )


def _is_generator(value: Any) -> bool:
    kinds = np.random.Generator, np.random.BitGenerator, np.random.RandomState, random.Random
    return isinstance(value, kinds) or type(value).__name__ in ("Generator", "Draws")


def _owner(array: np.ndarray) -> np.ndarray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


# Saved policies name the next two.
def _view(whole: np.ndarray, offset: int, shape: Any, strides: Any, dtype: Any) -> np.ndarray:
    owner = _owner(whole)
    return np.ndarray(shape, dtype, owner.ravel("K"), whole.ctypes.data + offset - owner.ctypes.data, strides)


def _tensor(
    memory: Any,
    dtype: Any,
    offset: int,
    shape: Any,
    strides: Any,
    device: str,
    is_parameter: bool,
    requires_grad: bool,
    grad: Any,
) -> Any:
    import torch

    tensor = torch.empty(0, dtype=dtype, device=getattr(memory, "device", "cpu"))
    tensor = tensor.set_(torch.as_tensor(memory).untyped_storage(), offset, shape, strides).to(device)
    tensor = (
        torch.nn.Parameter(tensor, requires_grad) if is_parameter else tensor.requires_grad_(requires_grad)
    )
    tensor.grad = grad
    return tensor
