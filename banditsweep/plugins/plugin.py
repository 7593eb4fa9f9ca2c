"""A class or function that a sweep names as "file.py:Name" or "package.module:Name"."""

import hashlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from banditsweep.errors import InputError, suggest
from banditsweep.plugins.importing import explain, forget, import_from, one_thread_at_a_time, package_for
from banditsweep.plugins.packages import RELEASED
from banditsweep.plugins.reads import Reads
from banditsweep.plugins.sources import Module, as_installed, collect

_read_on_import: dict[str, Reads] = {}  # for the copy that `load` gives, by package


@dataclass(frozen=True)
class Plugin:
    """It holds its sources, so after a plain pickle it loads on a machine that has none of the files."""

    use: str
    module: str
    name: str
    modules: dict[str, Module] = field(repr=False, hash=False)
    place: str = ""  # tells apart copies of the same code, which may read different files beside them

    @classmethod
    def find(cls, use: "str | Plugin", base: Path) -> "Plugin":
        """Read and import `use`, with a file relative to `base`. Raises `InputError`."""
        if isinstance(use, Plugin):
            return use
        with one_thread_at_a_time:
            return cls._find(use, base)

    @classmethod
    def _find(cls, use: str, base: Path) -> Self:
        where, _, name = use.rpartition(":")
        if not where or not name.isidentifier():
            raise InputError(f'use must be "file.py:Name" or "package.module:Name", not {use!r}.')
        base = base.absolute()
        module, roots, file = _place_file(where, base) if where.endswith(".py") else (where, [base], None)
        if not file and module.partition(".")[0] in RELEASED:
            (plugin := cls(use, "library", name, as_installed(module, name))).load()
            return plugin
        plugin = cls(use, module, name, collect(module, roots, file))
        if module not in plugin.modules:
            raise InputError(
                f"{use}: there is no module {where!r} of your own in {base} or on Python's path. "
                f'Put {name} in a file, and write use = "file.py:{name}".'
            )
        path_before = list(sys.path)
        plugin.load()
        if sys.path != path_before:  # it extends sys.path to reach more of the user's modules
            plugin = cls(use, module, name, collect(module, roots, file))
            plugin.load()
        return plugin

    @cached_property
    def fingerprint(self) -> str:
        """Hashes syntax trees: comments, layout and the file's name and place do not count."""
        meanings = sorted(
            ("" if name == self.module else name, it.meaning) for name, it in self.modules.items()
        )
        return hashlib.sha256((repr((self.name, meanings)) + self.place).encode()).hexdigest()

    @cached_property
    def package(self) -> str:
        return package_for(self.modules)

    @cached_property
    def files(self) -> frozenset[str]:
        return frozenset(module.filename for module in self.modules.values() if module.filename)

    @cached_property
    def folder(self) -> Path:
        return Path(self.modules[self.module].filename or "").parent

    @cached_property
    def imports(self) -> frozenset[str]:
        """What its import statements ask of the environment."""
        asked = {name for module in self.modules.values() for name in module.imports}
        return frozenset(asked - self.modules.keys())

    @cached_property
    def texts(self) -> frozenset[str]:
        return frozenset(text for module in self.modules.values() for text in module.texts)

    @cached_property
    def sources(self) -> list[str]:
        return [module.source or "" for module in self.modules.values()]

    @cached_property
    def uses_torch(self) -> bool:
        """It must then be there to be seeded, even if only a method imports it."""
        return "torch" in self.imports

    def load(self) -> Any:
        """The class or function itself. It is imported again only if a file that it read has changed."""
        with one_thread_at_a_time:
            reads = _read_on_import.get(self.package)
            if reads is None or not reads.is_current():
                forget(self.package, self.modules)
                reads = _read_on_import[self.package] = Reads(self)
            try:
                with reads.watching():
                    module = import_from(self.package, self.modules, self.module)
            except (Exception, SystemExit) as error:
                raise InputError(f"{self.use} failed on import. {explain(error)}") from None
        if not hasattr(module, self.name):
            offered = [name for name, value in vars(module).items() if callable(value) and name[0] != "_"]
            raise InputError(f"{module.__file__} defines no {self.name!r}. {suggest(self.name, offered)}")
        return getattr(module, self.name)

    def load_afresh(self, role: Literal["a", "c", "d"]) -> Any:
        """A new copy, with nothing left on its modules or its class by an earlier use.

        An algorithm's, a network's and a data set's are apart, even where one file holds them all.
        """
        package = self.package + role
        with one_thread_at_a_time:
            forget(package, self.modules)
            try:
                return getattr(import_from(package, self.modules, self.module), self.name)
            except Exception:  # it loaded once, so it registers itself somewhere that allows no second time
                return self.load()


def tell_copies_apart(holders: Sequence[Any], base: Path) -> None:
    """Give a `place` to the `plugin` of each holder whose code another of them has in a different folder."""
    own = [holder for holder in holders if getattr(holder, "plugin", None)]
    folders = defaultdict(set)
    for holder in own:
        folders[holder.plugin.fingerprint].add(holder.plugin.folder)
    for holder in own:
        if len(folders[holder.plugin.fingerprint]) > 1:
            holder.plugin = replace(
                holder.plugin, place=os.path.relpath(holder.plugin.folder, base.resolve())
            )


def _place_file(where: str, base: Path) -> tuple[str, list[Path], Path]:
    """A file's module name, the folders that its imports start from, and its path."""
    file = (base / os.path.expanduser(where)).resolve()  # noqa: PTH111 (it never raises)
    if not file.is_file():
        near = [path.name for path in file.parent.glob("*.py")]
        hint = suggest(file.name, near) if near else "The path is relative to the sweep file."
        raise InputError(f"There is no file {file}. {hint}")
    parts, top = [file.stem.replace(".", "_")], file.parent
    # Only relative imports need the enclosing packages, whose `__init__` may be slow or need more.
    if re.search(rb"^\s*from\s+\.", file.read_bytes(), re.MULTILINE):
        while (top / "__init__.py").is_file() and top.name.isidentifier():
            parts, top = [top.name, *parts], top.parent
    return ".".join(parts), [top, file.parent, base], file
