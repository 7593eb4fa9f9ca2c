"""Where a sweep comes from (a file, a preset or a dict), and `--set`."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.datasets.arrays import ARRAYS
from banditsweep.errors import InputError, suggest
from banditsweep.plugins import Plugin
from banditsweep.plugins.by_value import as_plugin, name_of
from banditsweep.sweeps.file.fields import at, shown

PRESETS = Path(__file__).parents[1] / "presets"


@dataclass(frozen=True)
class Source:
    name: str
    base: Path  # what relative paths start from
    content: dict[str, Any]
    objects: dict[str, Plugin] = field(
        default_factory=dict
    )  # given from Python, by the name that `content` has


def user_path(text: str | os.PathLike[str]) -> Path:
    """With ~ expanded. `Path.expanduser` would raise on a name such as "~draft.csv"."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}


def read_source(sweep: str | Path | Mapping[str, Any], changes: Sequence[str] | Mapping[str, Any]) -> Source:
    """The sweep with its `--set` changes applied. The caller's dict is left as it was."""
    if isinstance(sweep, Mapping):
        source = Source("sweep", Path.cwd(), _plain(sweep))
    elif not isinstance(sweep, str | os.PathLike):
        raise InputError(f"A sweep is a file's path, a preset's name or a dict, not {shown(sweep)}.")
    elif os.path.isfile(path := user_path(sweep)):  # noqa: PTH113 (it never raises)
        source = Source(path.stem, path.absolute().parent, _read(path))
    elif str(sweep) in presets():
        source = Source(str(sweep), Path.cwd(), _read(presets()[str(sweep)]))
    else:
        nearby = [file.name for file in Path.cwd().glob("*.toml") if file.name != "pyproject.toml"]
        hint = suggest(str(sweep), [*presets(), *nearby])
        raise InputError(f"{str(sweep)!r} is neither a sweep file nor a preset. {hint}")
    if isinstance(changes, Mapping):
        pairs = [(key, _plain(value, key.rpartition(".")[2])) for key, value in changes.items()]
    else:
        pairs = [split_change(change) for change in ([changes] if isinstance(changes, str) else changes)]
    for key, value in pairs:
        _assign(source.content, key, value)
    _name_objects(source.content, source.objects, {})
    return source


def as_toml(content: dict[str, Any]) -> str:
    """The sweep as text. What TOML cannot hold, such as a DataFrame, is named by its type."""

    def writable(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: writable(item) for key, item in value.items() if item is not None}
        if isinstance(value, list):
            return [writable(item) for item in value]
        return value if isinstance(value, str | int | float) else f"<{type(value).__name__}>"

    return tomli_w.dumps(writable(content))


def _read(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
        raise InputError(
            f"{path} is not valid TOML: {error}. The line is {line.strip()[:200]!r}. "
            'Each key appears once, text needs straight "quotes", and true and false are lower case. '
            "`banditsweep init quickstart` writes a file to start from."
        ) from None


def _plain(value: Any, key: str = "") -> Any:
    """A copy in the types that TOML gives, from the tuples, arrays and paths that Python callers use."""
    if isinstance(value, Mapping):
        arrays = [name for name in ARRAYS[:2] if name in value and len(getattr(value[name], "shape", ())) > 1]
        if value.get("use", "arrays" if arrays else key) == "arrays":
            plain = {
                str(name): _array(name, item) if name in ARRAYS else _plain(item)
                for name, item in value.items()
            }
            return {"use": "arrays"} | plain
        return {str(name): _plain(item, str(name)) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(type(value), "tolist") else value


def _array(name: str, value: Any) -> Any:
    try:
        return value if hasattr(value, "columns") else np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} cannot be made a numpy array: {error}") from None


def _name_objects(table: dict[str, Any], objects: dict[str, Plugin], names: dict[int, str]) -> None:
    """Put a name in the place of each class or function that is a `use` or a `network`."""

    def named(given: Any) -> Any:
        if isinstance(given, list):
            return [named(each) for each in given]
        if not callable(given):
            return given
        if id(given) not in names:
            name = name_of(given)
            while name in names.values():  # as the classes that one function makes are
                name += "'"
            names[id(given)] = name
            if isinstance(plugin := as_plugin(given, name), Plugin):
                objects[name] = plugin
        return names[id(given)]

    for key, value in table.items():
        if isinstance(value, dict):
            _name_objects(value, objects, names)
        elif key in ("use", "network"):
            table[key] = named(value)


def split_change(change: str) -> tuple[str, Any]:
    """The key and the value of one `--set`."""
    key, equals, text = change.partition("=")
    if not equals or not text.strip():
        raise InputError(f"--set {change!r} needs the form dotted.key=value, such as rounds=1000.")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if text.lstrip()[0] in "[{\"'":
            raise InputError(
                f"--set {change!r}: the value is not valid TOML. Put the whole option in single quotes, "
                """as in --set 'datasets.shuttle.scaling=["standard", "unit"]'."""
            ) from None
        return key.strip(), text.strip()  # a word whose quotes the shell took


def _assign(content: dict[str, Any], dotted: str, value: Any) -> None:
    try:
        nested = tomllib.loads(f"{dotted} = 0")
    except tomllib.TOMLDecodeError:
        raise InputError(f"--set: {dotted!r} is not a dotted key, such as algorithms.ead.beta.") from None
    keys = []
    while isinstance(nested, dict):
        key, nested = next(iter(nested.items()))
        keys.append(key)
    experiments = content.get("experiments") or {"main": {}}
    if keys[0] == "experiments" and keys[2:] and isinstance(experiments, dict) and keys[1] not in experiments:
        raise InputError(
            f"--set {dotted}: no experiment is called {keys[1]!r}. {suggest(keys[1], experiments)}"
        )

    parent = holder = content
    for depth, key in enumerate(keys[:-1]):
        if key == "tune" and isinstance(holder.get(key), bool):
            holder[key] = {"*": True} if holder[key] else {}
        parent, holder = holder, holder.setdefault(key, {})
        if not isinstance(holder, dict):
            raise InputError(f"--set {dotted}: {at('', *keys[: depth + 1])} is a value, not a table.")
    holder[keys[-1]] = value
    if keys[:-1] == ["model"]:
        for rival in ModelSettings.rivals_of(keys[-1]):
            holder.pop(rival, None)
    # A setting is either given or tuned, and the command line has the last word.
    if keys[-2:-1] == ["tune"]:
        parent.pop(keys[-1], None)
    elif isinstance(holder.get("tune"), dict):
        holder["tune"].pop(keys[-1], None)
