"""Pickling the user's objects so that a copy behaves as the original. Saved policies name functions here."""

import inspect
import io
import pickle
import random
import sys
import weakref
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np

from banditsweep.plugins.sources import is_own_module

CACHED: Any = type(lru_cache(int))


def global_generator(library: str) -> Any:
    """`from random import random`, and scipy's distributions, are bound to these."""
    if library == "torch":
        return sys.modules["torch"].default_generator
    numpys = np.random.random.__self__  # type: ignore[attr-defined]
    return {"random": random.random.__self__, "numpy": numpys}[library]  # type: ignore[attr-defined]


def library_of(value: Any) -> str | None:
    """Whose global generator it is, if any's."""
    if type(value).__name__ not in ("Random", "RandomState", "Generator"):
        return None
    libraries = ["random", "numpy", *["torch"] * ("torch" in sys.modules)]
    return next((name for name in libraries if value is global_generator(name)), None)


class CopyingPickler(cloudpickle.Pickler):
    """Each load makes new classes. cloudpickle's own would find the originals, and overwrite them."""

    def reducer_override(self, value: Any) -> Any:
        if library := library_of(value):
            return global_generator, (library,)
        if isinstance(value, CACHED) and is_own_module(value.__module__):  # which would go by its name
            own = {name: each for name, each in vars(value).items() if name[0] != "_"}
            return _cached, (value.__wrapped__, own.pop("cache_parameters")()), own
        if type(value) is weakref.ref and value() is not None:
            return weakref.ref, (value(),)
        if type(value).__name__ == "ForwardRef":  # it holds the namespace that lacks its name
            return str, (value.__forward_arg__,)
        if (
            inspect.isfunction(value)
            and getattr(value, "__annotate__", None)
            and is_own_module(value.__module__ or "")
        ):
            return self._annotated(value)
        reduced = super().reducer_override(value)
        if inspect.isclass(value) and reduced is not NotImplemented and len(reduced) > 2:
            make, (*arguments, _tracking_id, extra), *rest = reduced
            return make, (*arguments, None, extra), *rest
        return reduced

    def _annotated(self, function: Any) -> Any:
        """cloudpickle evaluates its annotations, which may name what only a type checker imports."""
        from annotationlib import Format, get_annotations

        annotate = function.__annotate__
        function.__annotations__ = get_annotations(function, format=Format.FORWARDREF)
        try:
            return super().reducer_override(function)
        finally:
            function.__annotate__ = annotate


class StatePickler(CopyingPickler):
    """It keeps what plain pickling loses: that arrays or tensors share memory, and a tensor's gradient.

    Args:
        label_of: A name for each object that is not to be pickled, which `load` is then asked for.
        lent: Arrays and tensors among those, of which others may be views.
    """

    def __init__(self, label_of: Callable[[Any], str | int | None], lent: list[Any]) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file, protocol=4)
        self._label_of, self._lent = label_of, lent
        self._torch: Any = sys.modules.get("torch")
        self._storages: dict[int, Any] = {}
        self.members: dict[int, Any] = {}  # by id: all that it has met and that can change
        self.is_exact = True

    def dumps(self, value: Any) -> bytes:
        self.dump(value)
        return self._file.getvalue()

    def persistent_id(self, value: Any) -> str | int | None:
        if value is None or type(value) in (int, float, str, bytes, bool, tuple):
            return None
        if (label := self._label_of(value)) is not None:
            return label
        if isinstance(value, list | dict | set | np.ndarray) or (
            hasattr(value, "__dict__") and not callable(value)
        ):
            self.members[id(value)] = value
        # A set's order depends on its past. That of text differs from process to process anyway.
        if isinstance(value, set) and not all(isinstance(each, str) for each in value):
            self.is_exact = False
        return None

    def reducer_override(self, value: Any) -> Any:
        if _is_plain_array(value) and value.base is not None and not value.dtype.hasobject:
            wholes = [each for each in self._lent if isinstance(each, np.ndarray)]
            wholes += [owner] if (owner := _owner(value)) is not value and owner.flags.forc else []
            if (whole := next((w for w in wholes if np.may_share_memory(w, value)), None)) is not None:
                offset = value.ctypes.data - whole.ctypes.data
                return _view, (whole, offset, value.shape, value.strides, value.dtype)
        if self._torch and isinstance(value, self._torch.Tensor):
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
        layout = value.storage_offset(), tuple(value.shape), value.stride()
        kind = type(value) is torch.nn.Parameter, value.requires_grad, value.grad if value.is_leaf else None
        return (
            _tensor,
            (self._storages[key], value.dtype, layout, str(value.device), kind),
            vars(value) or None,
        )


def load(data: bytes, labelled: Callable[[Any], Any]) -> Any:
    """What a `StatePickler` made."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, label: Any) -> Any:
            return labelled(label)

    return Unpickler(io.BytesIO(data)).load()


def _is_plain_array(value: Any) -> bool:
    """Other subclasses than ours, such as `np.matrix`, have ways of their own."""
    kind = type(value)
    return kind is np.ndarray or (
        isinstance(value, np.ndarray) and kind.__module__.startswith("banditsweep.")
    )


def _owner(array: np.ndarray) -> np.ndarray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _view(whole: np.ndarray, offset: int, shape: Any, strides: Any, dtype: Any) -> np.ndarray:
    owner = _owner(whole)
    return np.ndarray(shape, dtype, owner.ravel("K"), whole.ctypes.data + offset - owner.ctypes.data, strides)


def _tensor(memory: Any, dtype: Any, layout: Any, device: str, kind: tuple[bool, bool, Any]) -> Any:
    import torch

    is_parameter, requires_grad, grad = kind
    memory = torch.as_tensor(memory)
    tensor = torch.empty(0, dtype=dtype, device=memory.device).set_(memory.untyped_storage(), *layout)
    tensor = tensor.to(device) if torch.cuda.is_available() else tensor
    tensor = (
        torch.nn.Parameter(tensor, requires_grad) if is_parameter else tensor.requires_grad_(requires_grad)
    )
    tensor.grad = grad
    return tensor
