"""The text of `banditsweep list`, all of it from the presets and the settings classes."""

import inspect
from collections.abc import Collection, Iterator
from pathlib import Path

from banditsweep.algorithms import registry as algorithms
from banditsweep.algorithms.models.settings import ModelSettings
from banditsweep.datasets import registry as datasets
from banditsweep.datasets.conditions import Conditions
from banditsweep.errors import InputError, suggest
from banditsweep.settings import Settings
from banditsweep.sweeps.file.reference import pairs, settings_rows, wrapped
from banditsweep.sweeps.file.schema import Tuning
from banditsweep.sweeps.file.source import presets

_TABLES: dict[str, type[Settings]] = {"model": ModelSettings, "tuning": Tuning}
_MARGIN = 18


def listing(name: str | None = None) -> str:
    """Everything in brief, one section of that, or one entry in full."""
    sections = {"presets": _presets, "datasets": _datasets, "algorithms": _algorithms}
    if name is None:
        parts = [*(section() for section in sections.values()), _tables()]
        closing = "`banditsweep list NAME` explains one of these and each of its settings."
        return "\n\n".join([*("\n".join(part) for part in parts), closing])
    if name in sections:
        return "\n".join(sections[name]())
    if name in _TABLES:
        return "\n".join(_full(f"[{name}]", _doc(_TABLES[name]), _TABLES[name]))
    if name in presets():
        settings = [*_full(name, _doc(Conditions), Conditions), "\nThe preset:\n"] * (name == "conditions")
        return "\n".join([*settings, presets()[name].read_text(encoding="utf-8").rstrip()])
    if name in datasets.NAMES or (":" in name and _is_function(name)):
        cls = datasets.resolve(name, Path.cwd())
        more = ["", "It also takes the settings of `banditsweep list conditions`."]
        return "\n".join([*_full(name, _doc(cls), cls, _conditions(cls)), *more])
    if name in algorithms.NAMES or ":" in name:
        algorithm = algorithms.resolve(name, Path.cwd())
        shared = shared_settings(algorithm.settings)
        more = ["", "It also takes every setting of `banditsweep list model`."] if shared else []
        return "\n".join([*_full(name, algorithm.description, algorithm.settings, shared), *more])
    known = [*sections, *_TABLES, *presets(), *datasets.NAMES, *algorithms.NAMES]
    raise InputError(f"There is nothing called {name!r} to list. {suggest(name, known)}")


def _presets() -> Iterator[str]:
    yield "Presets (banditsweep run NAME, or banditsweep init NAME)"
    for name, path in presets().items():
        comments = (line for line in path.read_text(encoding="utf-8").splitlines() if line.startswith("#"))
        yield from _brief(name, next(comments, "").lstrip("# "))


def _datasets() -> Iterator[str]:
    yield "Data sets ([datasets.NAME])"
    for name in datasets.NAMES:
        cls = datasets.resolve(name, Path.cwd())
        yield from _brief(name, _doc(cls), _defaults(cls, _conditions(cls)))


def _algorithms() -> Iterator[str]:
    yield "Algorithms ([algorithms.NAME])"
    for name in algorithms.NAMES:
        algorithm = algorithms.resolve(name, Path.cwd())
        shared = shared_settings(algorithm.settings)
        own = _defaults(algorithm.settings, shared)
        yield from _brief(
            name, algorithm.description, ", ".join(filter(None, [own, "[model]" * bool(shared)]))
        )


def _tables() -> Iterator[str]:
    yield "Shared settings"
    yield from _brief("conditions", _doc(Conditions), _defaults(Conditions))
    for name, cls in _TABLES.items():
        yield from _brief(f"[{name}]", _doc(cls), _defaults(cls))


def _brief(name: str, description: str, settings: str = "") -> Iterator[str]:
    first, *rest = wrapped(description.partition("\n\n")[0], _MARGIN) or [""]
    yield f"  {name:<{_MARGIN - 3}} {first.lstrip()}"
    yield from rest
    yield from wrapped(settings, _MARGIN + 2)


def _full(name: str, description: str, cls: type[Settings], skip: Collection[str] = ()) -> Iterator[str]:
    yield f"{name}\n\n{description}".rstrip()
    for setting, values, default, search, meaning in settings_rows(cls, skip):
        yield f"\n  {setting} ({default})" if default == "required" else f"\n  {setting} = {default}"
        yield from wrapped(meaning, 6)
        yield from wrapped(f"Takes: {values}" + (f". tune = true tries: {search}" if search else ""), 6)


def _defaults(cls: type[Settings], skip: Collection[str] = ()) -> str:
    return pairs({name: default for name, _, default, *_ in settings_rows(cls, skip)})


def shared_settings(cls: type[Settings]) -> list[str]:
    """The settings that it takes from `[model]` with their usual defaults."""
    fields = ModelSettings.model_fields if issubclass(cls, ModelSettings) else {}
    return [name for name, field in fields.items() if cls.model_fields[name].default == field.default]


def _conditions(cls: type[Settings]) -> list[str]:
    """Less those whose names a simulator has taken."""
    return [name for name in Conditions.model_fields if name not in getattr(cls, "arguments", ())]


def _doc(cls: type) -> str:
    if cls is ModelSettings:
        return "The network and the training budget of every neural algorithm."
    return inspect.cleandoc(cls.__doc__ or "")


def _is_function(use: str) -> bool:
    from banditsweep.plugins import Plugin

    return not inspect.isclass(Plugin.find(use, Path.cwd()).load())
