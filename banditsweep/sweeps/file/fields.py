"""What a setting's type allows, and pydantic's complaints in the words of a sweep file."""

import json
import re
from collections.abc import Sequence
from functools import cache
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from banditsweep.errors import InputError, suggest


def at(place: str, *keys: str) -> str:
    """The dotted key of something inside `place`, quoted where TOML would need it."""
    parts = [key if re.fullmatch(r"[\w-]+", key) else json.dumps(key, ensure_ascii=False) for key in keys]
    return ".".join([place, *parts] if place else parts)


def shown(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def alternatives(annotation: Any) -> list[Any]:
    """The members of a union, without their constraints."""
    if get_origin(annotation) is Annotated:
        return alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for member in get_args(annotation) for kind in alternatives(member)]
    return [annotation]


@cache
def kinds(cls: type[BaseModel], name: str) -> frozenset[Any]:
    """The bare types that a setting takes, such as `int` and `list`."""
    return frozenset(get_origin(kind) or kind for kind in alternatives(cls.model_fields[name].annotation))


def takes_lists(cls: type[BaseModel], name: str) -> bool:
    return bool(kinds(cls, name) & {list, tuple, Sequence})


def takes_only_integers(cls: type[BaseModel], name: str) -> bool:
    return int in kinds(cls, name) and float not in kinds(cls, name)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def table(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{place} must be a table of keys and values, not {shown(value)}.")
    return value


def check_value(cls: type[BaseModel], name: str, value: Any, place: str) -> None:
    """Hold one value to its own type and limits. Constraints that join two settings are checked later."""
    try:
        cls.model_validate({name: value})
    except ValidationError as error:
        if problems := [problem for problem in error.errors() if problem["loc"][:1] == (name,)]:
            meaning = (cls.model_fields[name].description or "").rstrip(".")
            reminder = f" ({name}: {meaning}.)" if meaning else ""
            raise InputError(f"{place} {_complaint(problems, value)}{reminder}") from None


def parse[Model: BaseModel](cls: type[Model], values: Any, place: str) -> Model:
    """Validate a whole table, or raise `InputError` naming the first thing wrong with it."""
    for key in table(values, place):
        if key not in cls.model_fields:
            raise InputError(f"{at(place, key)} is not a known key. {suggest(key, cls.model_fields)}")
    try:
        return cls.model_validate(values)
    except ValidationError as error:
        raise InputError(explain(error, values, place)) from None


def explain(error: ValidationError, values: dict[str, Any], place: str = "") -> str:
    problems = error.errors()
    first = problems[0]
    if not first["loc"]:
        reason = first["msg"].removeprefix("Value error, ")
        return f"{place}: {reason}" if place else reason
    name = str(first["loc"][0])
    if first["type"] == "missing":
        return f"{at(place, name)} is required. Add it."
    about = [problem for problem in problems if problem["loc"][:1] == (name,)]
    return f"{at(place, name)} {_complaint(about, values.get(name))}"


def _complaint(problems: list[Any], value: Any) -> str:
    """One sentence from the complaints of each member of a union."""
    demands = [
        re.sub(r"^(Input|List|String|Value) should (be )?|^Value error, ", "", problem["msg"]).replace(
            "a valid dictionary", "a table"
        )
        for problem in problems
    ]
    first = problems[0]
    if first["type"] in ("too_short", "too_long"):
        return f"must {demands[0].partition(' after validation')[0]}, not {shown(value)}."
    if isinstance(first["loc"][-1], int):
        return f"holds {shown(first['input'])}, but each entry must be {demands[0]}."
    if first["type"] == "value_error":
        return f"cannot be {shown(value)}: {demands[0]}"
    return f"must be {' or '.join(dict.fromkeys(demands))}, not {shown(value)}."
