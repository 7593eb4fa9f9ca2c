"""Every variable that the user's code can keep state in: on its objects, classes, functions and modules."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel

from banditsweep.plugins.importing import public_name
from banditsweep.plugins.sources import is_own_module

Key = tuple[str, str]  # its holder's label, and its name


class Variables:
    """Labels are the same for every copy of the code. The code is found from `objects`."""

    def __init__(self, objects: Sequence[Any]) -> None:
        self.definitions: dict[str, Any] = {}  # by label: those objects, and modules, classes and functions
        self._holders: dict[str, Any] = {}  # namespaces, classes and functions
        self._reached: set[int] = set()
        for index, each in enumerate(objects):
            self._reach(type(each))
            self._hold(self._define(f"object {index}", each), vars(each))

    def now(self) -> dict[Key, Any]:
        return {
            (label, name): value
            for label, holder in self._holders.items()
            for name, value in _of(holder).items()
        }

    def assign(self, values: Mapping[Key, Any], deleted: Iterable[Key] = ()) -> None:
        for (label, name), value in values.items():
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
            self._hold(self._define(value.__name__, value), vars(value))
        elif isinstance(value, FunctionType | type) and is_own_module(value.__module__ or ""):
            label = self._define(f"{value.__module__}:{value.__qualname__}", value)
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
        elif is_own_module(type(value).__module__):
            self._reach(type(value))
        elif callable(value) and inspect.getattr_static(value, "__wrapped__", None):
            self._define(
                f"around {getattr(wrapped := getattr(value, '__wrapped__', None), '__qualname__', '')}", value
            )
            self._reach(wrapped)
        elif isinstance(value, classmethod):
            self._reach(value.__func__)

    def _define(self, label: str, value: Any) -> str:
        self._reached.add(id(value))
        self.definitions[label := _free(label, self.definitions)] = value
        return label

    def _hold(self, label: str, holder: Any) -> None:
        if not any(holder is each for each in self._holders.values()):
            self._holders[_free(label, self._holders)] = holder
            for value in _of(holder).values():
                self._reach(value)


def _free(label: str, taken: dict[str, Any]) -> str:
    label = public_name(label)
    while label in taken:
        label += "'"
    return label


def _of(holder: Any) -> dict[str, Any]:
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
