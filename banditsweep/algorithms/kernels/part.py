"""`Part`: an object whose state and methods compiled code and Python share.

    class Counter(Part):
        total: float        # annotated attributes are the state: numbers, arrays and other parts
        seen: Integers

        @compiled           # its annotations are its signature
        def add(self, arm: int, reward: float) -> None:
            self.total += reward
            self.seen[arm] += 1

Each method is compiled on its own, and parts call each other through a table of their class's methods. So a
rule is compiled once for all models, and the round loop once for all algorithms.

A part runs as plain Python, from the same source, if its class overrides a compiled method with a plain one
or if it holds such a part. With NUMBA_DISABLE_JIT=1 all do, and a debugger reaches every line.
"""

import inspect
import struct
import threading
from array import array
from collections.abc import Callable
from functools import partial, wraps
from typing import Annotated, Any, ClassVar, Self, get_args, get_origin

import numpy as np
from numba import config
from numba.np.numpy_support import as_dtype

_unlinked: set[type["Part"]] = set()  # classes that have an instance, and no machine code yet
_linking = threading.Lock()
_LARGEST = 2**63 - 1  # stands for any larger count, which no trial reaches either
_REAL = struct.Struct("d")


class Part:
    """Its memory is a row of 8-byte slots: the address of its class's methods, then one for each field."""

    fields: ClassVar[dict[str, Any]] = {}  # annotations, a base's before its subclass's
    methods: ClassVar[list[str]] = []  # the compiled ones, likewise
    # Of its attributes, those that playing changes: see `state.py`. A subclass's add to its base's.
    kept: ClassVar[tuple[str, ...]] = ()
    is_compiled = not config.DISABLE_JIT
    address: int
    _blank: ClassVar[array]
    _table: ClassVar[array]
    _is_unlinked: ClassVar[bool]
    _memory: array

    def __init_subclass__(cls) -> None:
        own = {name: kind for name, kind in inspect.get_annotations(cls).items() if _field_class(kind)}
        cls.fields = cls.fields | own
        cls.kept = tuple(dict.fromkeys([*super(cls, cls).kept, *cls.kept]))  # type: ignore[misc]
        marked = [name for name, value in vars(cls).items() if hasattr(value, "entry")]
        cls.methods = list(dict.fromkeys([*cls.methods, *marked]))
        cls.is_compiled = Part.is_compiled and all(hasattr(getattr(cls, n), "entry") for n in cls.methods)
        for name in marked:
            vars(cls)[name].owner = cls
        cls._is_unlinked = cls.is_compiled
        cls._table = array("q", [0] * len(cls.methods))
        cls._blank = array("q", [cls._table.buffer_info()[0]])
        for slot, (name, kind) in enumerate(cls.fields.items(), 1):
            setattr(cls, name, field := _field_class(kind)(name, slot, kind))
            cls._blank.append(field.blank)

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        self = object.__new__(cls)
        self._memory = memory = cls._blank[:]
        self.address = memory.buffer_info()[0]
        if cls._is_unlinked:
            _unlinked.add(cls)
        return self

    def kept_values(self) -> dict[str, Any]:
        """Numbers, parts, and the arrays themselves or views of what is in use of them."""
        return {name: getattr(self, name) for name in self.kept}

    def on_restore(self) -> None:
        """Work out what follows from the state just put in. Raises `Misfit` if it is impossible."""

    def __reduce__(self) -> Any:
        raise TypeError(f"cannot copy or pickle a {type(self).__name__}, as compiled code holds its address")


def compiled[Function: Callable[..., Any]](method: Function) -> Function:
    """Mark a method of a part for the compiler. It allocates nothing, and returns a number or None.

    Arrays that Python passes to it are not checked: they must be just what its annotations say.
    """

    @wraps(method)
    def call(self: Part, *arguments: Any) -> Any:
        if not self.is_compiled:
            return method(self, *arguments)
        if _unlinked:
            link()
        return marked.entry(self, *arguments)

    marked: Any = call
    marked.entry = None
    return marked


def quickest(method: Any) -> Callable[..., Any]:
    """A part's bound method, less the Python around its machine code."""
    link()
    return partial(method.entry, method.__self__) if method.__self__.is_compiled else method


def link() -> None:
    """Load or compile the methods of all parts made so far. The first call of any of them does this."""
    if not _unlinked:
        return
    from banditsweep.algorithms.kernels.compiler import load_or_compile

    with _linking:
        classes = list(_unlinked)
        methods = {getattr(cls, name) for cls in classes for name in cls.methods}
        load_or_compile([each for each in methods if each.entry is None])
        for cls in classes:
            for index, name in enumerate(cls.methods):
                cls._table[index] = getattr(cls, name).address
            cls._is_unlinked = False
        _unlinked.difference_update(classes)


class _Field:
    blank = 0

    def __init__(self, name: str, slot: int, kind: Any) -> None:
        self.name, self.slot, self.kind = name, slot, kind


class _Integer(_Field):
    def __get__(self, part: Part, _: type) -> Any:
        return self if part is None else self.kind(part._memory[self.slot])

    def __set__(self, part: Part, value: int) -> None:
        part._memory[self.slot] = int(value) if value < _LARGEST else _LARGEST


class _Real(_Field):
    def __get__(self, part: Part, _: type) -> Any:
        return self if part is None else _REAL.unpack_from(part._memory, 8 * self.slot)[0]

    def __set__(self, part: Part, value: float) -> None:
        _REAL.pack_into(part._memory, 8 * self.slot, value)


class _Array(_Field):
    """The slot points at the numpy object. With no `__get__`, Python finds it in the part's `__dict__`."""

    def __init__(self, name: str, slot: int, kind: Any) -> None:
        super().__init__(name, slot, kind)
        declared = get_args(kind)[1]
        self.dtype, self.ndim = as_dtype(declared.dtype), declared.ndim
        self.empty = np.empty((0,) * self.ndim, self.dtype)
        self.blank = id(self.empty)

    def __set__(self, part: Part, value: np.ndarray) -> None:
        if value.dtype != self.dtype or value.ndim != self.ndim or not value.flags.c_contiguous:
            raise TypeError(f"{type(part).__name__}.{self.name} must be {get_args(self.kind)[1]}")
        part.__dict__[self.name], part._memory[self.slot] = value, id(value)


class _Inner(_Field):
    def __set__(self, part: Part, value: Part) -> None:
        part.__dict__[self.name], part._memory[self.slot] = value, value.address
        if not value.is_compiled:
            part.is_compiled = False
        elif not isinstance(value, self.kind):
            raise TypeError(f"{type(part).__name__}.{self.name} must be a {self.kind.__name__}")


class _Inners(_Field):
    def __set__(self, part: Part, values: list[Part]) -> None:
        addresses = part.__dict__[f"_{self.name}_addresses"] = np.array(
            [each.address for each in values], int
        )
        part.__dict__[self.name], part._memory[self.slot] = tuple(values), id(addresses)
        part.is_compiled &= all(each.is_compiled for each in values)


def _field_class(kind: Any) -> Any:
    """None for an attribute that is for Python alone."""
    if get_origin(kind) is Annotated:
        return _Array
    if get_origin(kind) is list:
        return _Inners if _field_class(get_args(kind)[0]) is _Inner else None
    if inspect.isclass(kind) and not get_origin(kind) and issubclass(kind, Part):
        return _Inner
    return {int: _Integer, bool: _Integer, float: _Real}.get(kind)
