"""A class or function that a sweep is given as an object, as from a notebook's cell or the running script."""

import dis
import io
import linecache
import pickle
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal

import cloudpickle

from banditsweep.errors import InputError
from banditsweep.plugins.importing import explain, lines_of_objects, one_thread_at_a_time, place_in
from banditsweep.plugins.meaning import meaning_of
from banditsweep.plugins.pickling import CopyingPickler
from banditsweep.plugins.plugin import Plugin
from banditsweep.plugins.sources import PRIVATE_PREFIX, is_local, is_own_module, texts_among


class _Rehearsal(pickle.Unpickler):
    """As on a worker, which has none of the user's modules."""

    def find_class(self, module: str, name: str) -> Any:
        if is_own_module(module):
            raise pickle.PicklingError(f"{name} pickles only by its name")
        return super().find_class(module, name)


class _Collector(CopyingPickler):
    """Notes what the user's code imports and says, and marks its copies as a plug-in's."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.imports: set[str] = set()
        self.constants: list[Any] = []
        self.lines: dict[str, str] = {}

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        if isinstance(value, FunctionType) and reduced is not NotImplemented and is_own_module(name or ""):
            reduced[1][1]["__name__"] = f"{PRIVATE_PREFIX}0.{name}"  # in the copy's globals
            self.constants += [value.__globals__.get(each) for each in value.__code__.co_names]
            for code in _nested(value.__code__):
                self.constants += code.co_consts
                self.imports |= _imports(code)
                for number in filter(None, (number for *_, number in code.co_lines())):
                    self.lines[place_in(code, number)] = linecache.getline(code.co_filename, number).strip()
        elif isinstance(value, ModuleType | FunctionType | type) and name and not is_own_module(name):
            self.imports.add(name)
        return reduced


def _imports(code: CodeType) -> set[str]:
    """Raises `InputError` for one of the user's modules, which could be neither carried nor hashed."""
    instructions, names = list(dis.get_instructions(code)), set()
    for level, instruction in zip(instructions, instructions[2:], strict=False):
        if instruction.opname == "IMPORT_NAME":
            top = instruction.argval.partition(".")[0]
            if (level.argval and level.opname != "EXTENDED_ARG" and type(level.argval) is int) or is_local(
                top
            ):
                raise InputError(
                    f"{code.co_qualname} imports {instruction.argval or 'a module'}, which is your own, as "
                    "it runs. "
                    'Import it at the top, or put the class in a file and name that as "file.py:Name".'
                )
            names.add(top)
    return names


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@dataclass(frozen=True)
class ObjectPlugin(Plugin):
    """The object as it was when the run began, with all of the user's own that it refers to."""

    pickled: bytes = field(default=b"", repr=False)
    meaning: str = ""
    python: str = ""  # the version whose bytecode it holds
    working_folder: str = ""
    imported: tuple[str, ...] = ()
    literals: tuple[str, ...] = ()
    lines: dict[str, str] = field(default_factory=dict, repr=False, hash=False)

    @cached_property
    def fingerprint(self) -> str:
        return self.meaning

    @cached_property
    def package(self) -> str:
        return PRIVATE_PREFIX + self.meaning[:16]

    @cached_property
    def folder(self) -> Path:
        return Path(self.working_folder)

    @cached_property
    def imports(self) -> frozenset[str]:
        return frozenset(self.imported)

    @cached_property
    def texts(self) -> frozenset[str]:
        return frozenset(self.literals)

    @cached_property
    def sources(self) -> list[str]:
        return ["\n".join(self.lines.values())]

    @cached_property
    def _copy(self) -> Any:
        try:
            return self.load_afresh("a")
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{self.use} cannot be unpickled. {explain(error)}") from None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_copy"}

    def load(self) -> Any:
        return self._copy

    def load_afresh(self, role: Literal["a", "c", "d"]) -> Any:
        if self.python != _PYTHON:
            raise InputError(f"{self.use} was defined under Python {self.python}, and runs only under that.")
        lines_of_objects.update(self.lines)
        return pickle.loads(self.pickled)


_PYTHON = "{}.{}".format(*sys.version_info)


def name_of(given: Any) -> str:
    """How an object is written where a sweep is shown."""
    if isinstance(given, partial):
        return f"{name_of(given.func)}(…)"
    return f"{getattr(given, '__module__', '__main__')}:{getattr(given, '__name__', type(given).__name__)}"


def as_plugin(given: Any, use: str = "") -> str | Plugin:
    """What `use` or `network` may be in Python, as the registries take it. Raises `InputError`."""
    if isinstance(given, str):
        return given
    if not callable(given):
        raise InputError(f"{given!r} is neither a name, nor a class or function.")
    use, module = use or name_of(given), getattr(given, "__module__", "") or ""
    if not is_own_module(module) and getattr(sys.modules.get(module), use.rpartition(":")[2], None) is given:
        return use  # it is installed
    file = io.BytesIO()
    pickler = _Collector(file)
    with one_thread_at_a_time, ExitStack() as restore:
        already = cloudpickle.list_registry_pickle_by_value()
        for name, module in list(sys.modules.items()):  # a worker may lack these, and they may be edited
            if name not in already and getattr(module, "__name__", "") == name and is_own_module(name):
                cloudpickle.register_pickle_by_value(module)
                restore.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            pickler.dump(given)
            meaning = meaning_of(_Rehearsal(io.BytesIO(file.getvalue())).load())
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"{use} cannot be sent to workers, as it refers to something that does not pickle "
                f"({explain(error)}). Make that inside it, or put it in a file and name it as "
                '"file.py:Name".'
            ) from None
    return ObjectPlugin(
        use,
        "__main__",
        use.rpartition(":")[2],
        {},
        pickled=file.getvalue(),
        meaning=meaning,
        python=_PYTHON,
        working_folder=str(Path.cwd()),
        imported=tuple(sorted({name.partition(".")[0] for name in pickler.imports} - {""})),
        literals=texts_among(pickler.constants),
        lines=pickler.lines,
    )
