"""Import collected sources under a private package, so that no two plug-ins or versions share a module."""

import builtins
import hashlib
import importlib
import linecache
import re
import sys
import threading
import traceback
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from types import CodeType, ModuleType
from typing import Any

from banditsweep.plugins.sources import PRIVATE_PREFIX, Module, is_shared

_PRIVATE_NAME = re.compile(rf"{PRIVATE_PREFIX}[0-9a-f]+\.?")
# Copies of the user's modules, like the global random generators, are the whole process's.
one_thread_at_a_time = threading.RLock()
lines_of_objects: dict[str, str] = {}  # by `place_in`: code that came by value has no file to show


@cache
def _compiled(source: str, filename: str) -> CodeType:
    return compile(source, filename, "exec", dont_inherit=True)


class _Bundle(Loader):
    """Loads one set of modules, and points their imports of each other at the private package."""

    def __init__(self, package: str, modules: Mapping[str, Module]) -> None:
        self.package, self.modules = package, modules

    def module(self, fullname: str) -> Module | None:
        name = fullname.partition(".")[2]
        return self.modules.get(name) if name else Module(None, "", (), "")

    def get_source(self, fullname: str) -> str | None:
        module = self.module(fullname)
        return module.source if module else None

    def exec_module(self, module: ModuleType) -> None:
        found = self.module(module.__name__)
        if found and found.source:
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
            exec(_compiled(found.source, found.filename or ""), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self.modules or is_shared(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]


class _Finder(MetaPathFinder):
    def __init__(self) -> None:
        self.bundles: dict[str, _Bundle] = {}

    def find_spec(self, fullname: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        bundle = self.bundles.get(fullname.partition(".")[0])
        if not bundle or not (module := bundle.module(fullname)):
            return None
        if module.source is None:
            return spec_from_file_location(fullname, module.filename)
        spec = ModuleSpec(fullname, bundle, origin=module.filename)
        spec.has_location = module.filename is not None
        spec.submodule_search_locations = None if module.folders is None else list(module.folders)
        return spec


_FINDER = _Finder()


def package_for(modules: Mapping[str, Module]) -> str:
    return PRIVATE_PREFIX + hashlib.sha256(repr(sorted(modules.items())).encode()).hexdigest()[:16]


def forget(package: str, modules: Mapping[str, Module]) -> None:
    """The next import runs their code again."""
    for name in (package, *(f"{package}.{each}" for each in modules)):
        sys.modules.pop(name, None)


def import_from(package: str, modules: Mapping[str, Module], name: str) -> ModuleType:
    """Import `name` from `modules`, which become the private `package`."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    _FINDER.bundles.setdefault(package, _Bundle(package, modules))
    for module in modules.values():
        if module.filename and module.source:  # for tracebacks, where the file is absent or has changed
            lines = [f"{line}\n" for line in module.source.split("\n")]
            linecache.cache[module.filename] = (len(module.source), None, lines, module.filename)
    return importlib.import_module(f"{package}.{name}")


def place_in(code: CodeType, number: int) -> str:
    return f"{code.co_qualname}, line {number}"


def public_name(text: str) -> str:
    """Without the private packages."""
    return _PRIVATE_NAME.sub("", text)


def explain(error: BaseException) -> str:
    """The error's type and message, then the last line of a plug-in's own code that led to it, if any did."""
    place = ""
    for frame, number in traceback.walk_tb(error.__traceback__):
        bundle, name = frame.f_globals.get("__loader__"), frame.f_globals.get("__name__", "")
        module = bundle.module(name) if isinstance(bundle, _Bundle) else None
        if module and module.source and module.filename == frame.f_code.co_filename:
            line = module.source.split("\n")[(number or 1) - 1].strip()
            place = f"\n  at {module.filename}, line {number}: {line}"
        elif not module and name.startswith(PRIVATE_PREFIX):  # it was given as an object
            where = place_in(frame.f_code, number)
            place = f"\n  at {where}: {lines_of_objects.get(where, '')}"
    message = public_name(str(error))
    return type(error).__name__ + (f": {message}" if message else "") + place
