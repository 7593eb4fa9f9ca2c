"""Settings classes as reference text, for `banditsweep list` and the docs."""

import json
import textwrap
from collections.abc import Collection
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from banditsweep.settings import Settings
from banditsweep.sweeps.file.fields import alternatives

COLUMNS = ("Setting", "Values", "Default", "Search", "Meaning")
_NOUNS = {int: "integer", float: "number", str: "text", bool: "true or false", list: "list", dict: "table"}
_LIMITS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def literal(value: Any) -> str:
    """A value as a sweep file writes it."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {literal(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, bool | str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, int | float):
        return repr(value)
    return "none" if value is None else f"<{type(value).__name__}>"


def pairs(texts: dict[str, str]) -> str:
    """Settings in a row, with no-break spaces inside each so that `wrapped` breaks between them."""
    return ", ".join(f"{name} = {text}".replace(" ", "\xa0") for name, text in texts.items())


def wrapped(text: str, indent: int) -> list[str]:
    margin = " " * indent
    lines = textwrap.wrap(text, 110, initial_indent=margin, subsequent_indent=margin, break_long_words=False)
    return [line.replace("\xa0", " ") for line in lines]


def settings_rows(cls: type[Settings], skip: Collection[str] = ()) -> list[tuple[str, ...]]:
    """One row of plain text for each setting, under `COLUMNS`."""
    searches = cls.default_search()
    return [
        (
            name,
            _values(field),
            "required" if field.is_required() else literal(field.get_default(call_default_factory=True)),
            _search(searches[name]) if name in searches else "",
            field.description or "",
        )
        for name, field in cls.model_fields.items()
        if name not in skip
    ]


def settings_table(cls: type[Settings], skip: Collection[str] = ()) -> str:
    """The settings as a Markdown table, less those in `skip`. It is empty if none is left."""
    rows = [(f"`{name}`", *rest) for name, *rest in settings_rows(cls, skip)]
    if not rows:
        return ""
    filled = [column for column in range(len(COLUMNS)) if any(row[column] for row in rows)]
    lines = [COLUMNS, ("---",) * len(COLUMNS), *rows]
    return "\n".join(
        "| " + " | ".join(line[column].replace("|", r"\|") for column in filled) + " |" for line in lines
    )


def _values(field: FieldInfo) -> str:
    limits = [
        f"{sign} {bound:,}"
        for limit in field.metadata
        for name, sign in _LIMITS.items()
        if (bound := getattr(limit, name, None)) is not None
    ]
    words: list[str] = []
    for kind in alternatives(field.annotation):
        if get_origin(kind) is Literal:
            words += map(literal, get_args(kind))
        elif kind is not NoneType:
            noun = _NOUNS.get(get_origin(kind) or kind, "any")
            words.append(f"{noun} {' and '.join(limits)}".strip())
    return ", ".join(words)


def _search(space: Any) -> str:
    if not isinstance(space, dict):
        return ", ".join(map(literal, space))
    spacing = f"{space['points']} points" if "points" in space else f"step {space.get('step', 1)}"
    return f"{space['low']:g} to {space['high']:g}, {spacing}" + (", log" if space.get("log") else "")
