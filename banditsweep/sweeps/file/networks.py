"""The networks that a sweep names. They are found first, since a module's arguments are settings too."""

from collections.abc import Iterator, Sequence
from typing import Any

from banditsweep.algorithms.models.settings import ModelSettings


def networks_in(entries: Sequence[dict[str, Any]], overrides: Sequence[dict[str, Any]] = ()) -> list[str]:
    """All that these tables may choose. The usual one comes first, unless an entry replaces it."""
    default = (
        []
        if any("network" in entry for entry in entries)
        else [ModelSettings.model_fields["network"].default]
    )
    return list(
        dict.fromkeys([*default, *(name for table in (*entries, *overrides) for name in _named(table))])
    )


def _named(table: dict[str, Any]) -> Iterator[str]:
    """Whatever is malformed is refused when the table is read."""
    given = table.get("network")
    yield from (name for name in (given if isinstance(given, list) else [given]) if isinstance(name, str))
    on = table.get("on")
    for inner in (table.get("tune"), *(on.values() if isinstance(on, dict) else ())):
        if isinstance(inner, dict):
            yield from _named(inner)
