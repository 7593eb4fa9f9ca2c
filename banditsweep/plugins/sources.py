"""Collect a plug-in's source, and that of the local modules that it imports."""

import ast
import hashlib
import importlib.util
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, NamespaceLoader, PathFinder
from pathlib import Path
from types import ModuleType

from banditsweep.errors import InputError

PRIVATE_PREFIX = "_banditsweep_plugin_"  # of the packages that plug-ins are imported under
FILE_NAME = re.compile(r"(?:[\w./ -]{0,200}\w)\.[A-Za-z]\w{0,11}")


@dataclass(frozen=True)
class Module:
    filename: str | None  # None for a folder without `__init__.py`
    source: str | None  # None for compiled code, which a worker must have at the same place
    folders: tuple[str, ...] | None  # a package's
    meaning: str  # a hash that comments and layout leave alone
    imports: tuple[str, ...] = ()  # top-level names
    texts: tuple[str, ...] = ()  # its string literals that could name a file or a module


def is_shared(name: str) -> bool:
    """Whether a module is one that plug-ins and the engine must have in common."""
    return (
        name.partition(".")[0] in {"banditsweep", "__main__"}
        or name.partition(".")[0] in sys.stdlib_module_names
    )


def library_folders() -> list[str]:
    """Where installed packages and the standard library lie."""
    return [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]


def is_own_module(name: str) -> bool:
    """Whether it is the user's: a plug-in's copy, the running script, or source that is not installed."""
    if name == "__main__" or name.startswith(PRIVATE_PREFIX):
        return True
    if not name or is_shared(name):
        return False
    if name not in sys.modules:  # so it has come by value
        return name.partition(".")[0] not in sys.modules
    named = vars(sys.modules[name]) if isinstance(sys.modules[name], ModuleType) else {}
    if file := named.get("__file__"):
        places = [file] * (isinstance(file, str) and file.endswith(".py"))
    else:  # a folder without `__init__.py`
        places = (
            list(named.get("__path__") or ()) if isinstance(named.get("__loader__"), NamespaceLoader) else []
        )
    return bool(places) and all(
        Path(each).is_absolute() and not each.startswith(_libraries()) for each in places
    )


def is_local(name: str) -> bool:
    """Whether importing this top-level name would give a module of the user's own."""
    return is_own_module(name) if name in sys.modules else _top_level(name, sys.path, False) is not None


@cache
def _libraries() -> tuple[str, ...]:
    return tuple(library_folders())


def texts_among(constants: Iterable[object]) -> tuple[str, ...]:
    """Those that could name a file or a module."""
    texts = (each for each in constants if isinstance(each, str))
    return tuple(sorted({text for text in texts if text.isidentifier() or FILE_NAME.fullmatch(text)}))


def as_installed(module: str, name: str) -> dict[str, Module]:
    """In place of a library's sources: one with compiled code cannot be imported a second time."""
    source = f"from {module} import {name}"
    meaning = hashlib.sha256(f"{module}:{name}".encode()).hexdigest()
    return {"library": Module(f"<{module}>", source, None, meaning, (module.partition(".")[0],))}


def collect(entry: str, roots: Sequence[Path], file: Path | None = None) -> dict[str, Module]:
    """`entry` and the local modules that it can reach by import statements, at any depth of nesting.

    Modules are looked for in `roots`, then wherever Python would look. Local means not installed, or of the
    entry's own package. `file` is the entry's, where it is already known.
    """
    PathFinder.invalidate_caches()
    search = [*map(str, roots), *sys.path]
    modules: dict[str, Module] = {}
    absent: set[str] = set()
    waiting = [entry]
    while waiting:
        parts = waiting.pop().split(".")
        for depth, part in enumerate(parts):
            name, parent = ".".join(parts[: depth + 1]), ".".join(parts[:depth])
            if name in modules:
                continue
            if name in absent:
                break
            if name == entry and file:
                spec = importlib.util.spec_from_file_location(name, file)
            elif parent:
                spec = PathFinder.find_spec(part, modules[parent].folders or [])
            else:
                spec = _top_level(name, search, installed_too=name == entry.partition(".")[0])
            if spec is None:
                absent.add(name)
                break
            modules[name], imported = _read(name, spec)
            waiting += imported
    return modules


def _top_level(name: str, search: list[str], installed_too: bool) -> ModuleSpec | None:
    if is_shared(name):
        return None
    spec = PathFinder.find_spec(name, search)
    if spec is None or not spec.has_location:
        try:  # an editable install may have a finder of its own
            other = importlib.util.find_spec(name)
        except ValueError:
            other = None
        spec = other if other and other.has_location else spec
    if spec is None or installed_too:
        return spec
    libraries = library_folders()
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    installed = any(Path(place).is_relative_to(library) for place in places for library in libraries)
    return None if installed else spec


def _read(name: str, spec: ModuleSpec) -> tuple[Module, list[str]]:
    folders = None if spec.submodule_search_locations is None else tuple(spec.submodule_search_locations)
    if spec.origin is None:
        return Module(None, "", folders, ""), []
    path = Path(spec.origin)
    try:
        data = path.read_bytes()
        if path.suffix != ".py":
            return Module(spec.origin, None, folders, hashlib.sha256(data).hexdigest()), []
        source = importlib.util.decode_source(data)
        tree = ast.parse(source, spec.origin)
    except SyntaxError as error:
        place = f"{path}, line {error.lineno}" if error.lineno else path
        raise InputError(
            f"{place}: {type(error).__name__}: {error.msg}\n    {(error.text or '').strip()}"
        ) from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as Python source: {error}. Save it as UTF-8 text.") from None
    meaning = hashlib.sha256(ast.unparse(tree).encode()).hexdigest()
    package = name.split(".") if folders is not None else name.split(".")[:-1]
    imported = list(_imports(tree, package))
    tops = sorted({name.partition(".")[0] for name in imported})
    literals = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return Module(spec.origin, source, folders, meaning, tuple(tops), texts_among(literals)), imported


def _imports(tree: ast.Module, package: list[str]) -> Iterator[str]:
    """Every name that might be a module that `tree` imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: max(0, len(package) + 1 - node.level)] if node.level else []
            yield from (".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names)
