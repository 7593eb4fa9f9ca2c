"""Typed columns for settings, whatever names and types the algorithms give them."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

# Where one setting has values of several kinds, the first kind keeps its name and the others get a suffix.
_KINDS = {
    "number": pa.float64(),
    "text": pa.string(),
    "flag": pa.bool_(),
    "numbers": pa.list_(pa.float64()),
    "texts": pa.list_(pa.string()),
    "json": pa.string(),
}
_SCALARS: dict[type, str] = {float: "number", str: "text", bool: "flag"}
_WHOLE = {"number": pa.int64(), "numbers": pa.list_(pa.int64())}


def _kind(value: Any) -> str:
    if type(value) is int:
        return "number" if abs(value) <= 2**53 else "json"
    if kind := _SCALARS.get(type(value)):
        return kind
    if isinstance(value, list) and (kinds := {_kind(item) for item in value}) in ({"number"}, {"text"}):
        return f"{kinds.pop()}s"
    return "json"


def _whole(value: Any) -> bool:
    return all(map(_whole, value)) if isinstance(value, list) else isinstance(value, int)


def free_name(name: str, prefix: str, taken: set[str]) -> str:
    """`name`, prefixed until it is not in `taken`, which then gains it. Like SQL, this ignores case."""
    while name.lower() in taken:
        name = prefix + name
    taken.add(name.lower())
    return name


class SettingColumns:
    """The columns that hold every value in `settings` exactly. `taken` gains their names."""

    def __init__(self, settings: Iterable[Mapping[str, Any]], prefix: str, taken: set[str]) -> None:
        whole: dict[str, dict[str, bool]] = {}  # setting -> kind -> whether all its values are integers
        for each in settings:
            for name, value in each.items():
                kinds = whole.setdefault(name, {})
                if value is not None:
                    kind = _kind(value)
                    kinds[kind] = kinds.get(kind, True) and _whole(value)
        plain = {name: free_name(prefix + name, "setting_", taken) for name in whole}
        self._names: dict[tuple[str, str], str] = {}
        self.fields: list[pa.Field] = []
        for name, kinds in whole.items():
            for place, kind in enumerate([kind for kind in _KINDS if kind in kinds] or ["number"]):
                column = free_name(f"{prefix}{name}_{kind}", "setting_", taken) if place else plain[name]
                self._names[name, kind] = column
                integers = kinds.get(kind) and kind in _WHOLE
                self.fields.append(pa.field(column, _WHOLE[kind] if integers else _KINDS[kind]))

    def row(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        kinds = {name: _kind(value) for name, value in settings.items() if value is not None}
        return {
            self._names[name, kind]: json.dumps(settings[name]) if kind == "json" else settings[name]
            for name, kind in kinds.items()
        }
