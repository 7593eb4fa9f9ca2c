"""A hash of what an object does. Unlike a pickle's, it is the same in the next process, and after an edit
of comments or layout.
"""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from pydantic import BaseModel

from banditsweep.plugins.pickling import CACHED, library_of
from banditsweep.plugins.sources import is_own_module

_PLACE_OR_CACHE = frozenset(
    {
        "__module__",
        "__firstlineno__",
        "__doc__",
        "__dict__",
        "__weakref__",
        "__slotnames__",
        "_abc_impl",
        "__signature__",
    }
    | {
        "__name__",
        "__file__",
        "__path__",
        "__cached__",
        "__spec__",
        "__loader__",
        "__package__",
        "__builtins__",
    }
)
_OF_CODE = (
    "co_code",
    "co_consts",
    "co_names",
    "co_varnames",
    "co_freevars",
    "co_argcount",
    "co_kwonlyargcount",
)


def meaning_of(value: Any) -> str:
    digest = hashlib.sha256()
    for token in _tokens(value, {}):
        digest.update(b"%d:" % len(token) + token)
    return digest.hexdigest()


def _tokens(value: Any, path: dict[int, Any]) -> Iterator[bytes]:
    """`path` has what encloses the value, and every definition met so far, which may refer to each other."""
    if value is None or type(value) in (bool, int, float, complex, str, bytes):
        yield value if type(value) is bytes else ascii(value).encode()
        return
    if id(value) in path:
        yield b"again %d" % list(path).index(id(value))
        return
    path[id(value)] = value
    yield type(value).__name__.encode()
    for part in _parts(value):
        yield from _tokens(part, path)
    yield b"end"
    if not isinstance(value, FunctionType | ModuleType | type):
        del path[id(value)]


def _parts(value: Any) -> Any:
    if type(value) in (list, tuple):
        return value
    if type(value) in (dict, MappingProxyType):
        return [each for item in value.items() for each in item]
    if isinstance(value, set | frozenset):  # whose order changes from process to process
        return sorted(map(meaning_of, value))
    if isinstance(value, CodeType):
        return [getattr(value, name) for name in (*_OF_CODE, "co_exceptiontable")]
    if isinstance(value, ModuleType):
        return [value.__name__, _named(vars(value)) if is_own_module(value.__name__) else None]
    if isinstance(value, FunctionType) and (
        is_own_module(value.__module__ or "") or "<" in value.__qualname__
    ):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = _named(value.__globals__) if is_own_module(value.__globals__.get("__name__", "")) else {}
        own = (
            value.__code__,
            value.__defaults__,
            value.__kwdefaults__,
            vars(value),
            repr(value.__annotations__),
        )
        return [*own, cells, dict(sorted(used.items()))]
    if inspect.isclass(value) and is_own_module(value.__module__):
        named = _named(vars(value))
        if issubclass(value, BaseModel):  # the rest is derived from these, and holds addresses
            named = {n: v for n, v in named.items() if inspect.isroutine(v) or isinstance(v, property)}
            named |= {
                n: (repr(f.annotation), f.default, f.default_factory, f.metadata)
                for n, f in value.model_fields.items()
            }
            named |= {n: (p.default, p.default_factory) for n, p in value.__private_attributes__.items()}
            named |= {n: getattr(value, n, None) for n in sorted(vars(value).keys() & value.__class_vars__)}
        return [value.__name__, type(value), value.__bases__, dict(sorted(named.items()))]
    if isinstance(value, FunctionType | type):
        return [value.__module__, value.__qualname__]
    if isinstance(value, staticmethod | classmethod | property | cached_property):
        return [getattr(value, name, None) for name in ("__func__", "fget", "fset", "func")]
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        numbers = value.detach().to_dense().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        return [str(value.dtype), tuple(value.shape), value.requires_grad, numbers]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return [repr(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()]
    if isinstance(value, CACHED):
        return [{name: each for name, each in vars(value).items() if name != "cache_parameters"}]
    if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
        return [value.__wrapped__, getattr(value, "targetoptions", None)]
    if isinstance(value, TypeVar) or library_of(value):
        return [getattr(value, "__name__", "global")]
    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    return (
        [reduced]
        if isinstance(reduced, str)
        else [list(each) if isinstance(each, Iterator) else each for each in reduced]
    )


def _named(namespace: Any) -> dict[str, Any]:
    return {name: value for name, value in namespace.items() if name not in _PLACE_OR_CACHE}
