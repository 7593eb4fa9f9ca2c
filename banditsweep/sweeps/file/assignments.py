"""How a sweep assigns each setting: it is given, an axis, tied to another, searched, or inherited."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

from pydantic import BaseModel, ValidationError

from banditsweep.errors import InputError, suggest
from banditsweep.settings import Settings
from banditsweep.sweeps import limits
from banditsweep.sweeps.file.fields import (
    at,
    check_value,
    explain,
    is_number,
    kinds,
    parse,
    shown,
    takes_lists,
    takes_only_integers,
)
from banditsweep.sweeps.file.space import (
    Choices,
    Dimension,
    Range,
    read_dimension,
    read_list,
    read_range,
    tidy,
)


@dataclass(frozen=True)
class Given:
    values: list[Any]
    axis: bool
    place: str = field(repr=False)


@dataclass(frozen=True)
class Tied:
    times: float
    of: str
    place: str = field(repr=False)


@dataclass(frozen=True)
class Searched:
    dimension: Dimension
    declared: bool = field(repr=False)  # it is the setting's default space, not one that the user wrote
    place: str = field(repr=False)


@dataclass(frozen=True)
class Inherited:
    """Taken from the winner that `tuned_from` names."""

    declared: bool = field(repr=False)  # as for `Searched`
    place: str = field(repr=False)


Assignment = Given | Tied | Searched | Inherited


class Assignments:
    """What one table of a sweep, or several merged, say about the settings of `cls`."""

    def __init__(
        self, cls: type[Settings], by_name: dict[str, Assignment], stops_tuning: bool = False
    ) -> None:
        self.cls, self.by_name = cls, by_name
        self.stops_tuning = stops_tuning  # `tune = false`, which cancels the searches of the tables before it
        self.given = {name: each for name, each in by_name.items() if isinstance(each, Given)}
        self.inherited = [name for name, each in by_name.items() if isinstance(each, Inherited)]
        self.searches = {name: each for name, each in sorted(by_name.items()) if isinstance(each, Searched)}
        self.space = {name: each.dimension for name, each in self.searches.items()}
        self.count = prod(len(each.values) for each in self.given.values())

    @cached_property
    def ties(self) -> dict[str, Tied]:
        """Each after the one that it follows. A later table may break a circle, so this waits to be asked."""
        waiting = {name: each for name, each in self.by_name.items() if isinstance(each, Tied)}
        ordered: dict[str, Tied] = {}
        while waiting:
            ready = [name for name, tie in waiting.items() if tie.of not in waiting]
            if not ready:
                places = " and ".join(tie.place for tie in waiting.values())
                raise InputError(f"{places}: the ties make a circle. Give one of these settings a value.")
            ordered |= {name: waiting.pop(name) for name in ready}
        return ordered

    @property
    def axes(self) -> list[str]:
        return self._with_ties([name for name, each in self.given.items() if each.axis])

    @property
    def searched(self) -> list[str]:
        return self._with_ties(list(self.space))

    @property
    def tuned(self) -> list[str]:
        return self._with_ties([*self.inherited, *self.space])

    def for_sampler(self, sampler: str) -> "Assignments":
        """Unless it is the grid: where a default space lists real numbers, all between them is open too."""
        opened = dict(self.by_name)
        for name, each in self.searches.items() if sampler != "grid" else ():
            values = each.dimension.values if isinstance(each.dimension, Choices) else []
            if each.declared and len(values) > 1 and all(type(value) is float for value in values):
                span = Range(low=values[0], high=values[-1], log=values[0] > 0)
                opened[name] = replace(each, dimension=span)
        return Assignments(self.cls, opened)

    def combinations(self) -> Iterator[dict[str, Any]]:
        """The given settings at each value of every axis."""
        for values in product(*(each.values for each in self.given.values())):
            yield dict(zip(self.given, values, strict=True))

    def value(self, name: str, values: Mapping[str, Any]) -> Any:
        if name in values:
            return values[name]
        return self.cls.model_fields[name].get_default(call_default_factory=True)

    def tied(self, values: dict[str, Any]) -> dict[str, Any]:
        """`values` with every tied setting worked out."""
        values = dict(values)
        for name, tie in self.ties.items():
            leader = self.value(tie.of, values)
            for rival in self.by_name.keys() & self.cls.rivals_of(tie.of):
                raise InputError(
                    f"{tie.place} is tied to {tie.of}, which {self.by_name[rival].place} replaces."
                )
            if not is_number(leader):
                raise InputError(f"{tie.place} is tied to {tie.of}, which is {shown(leader)}, not a number.")
            value = tie.times * leader
            if isinstance(value, float):
                value = tidy(value)
                if takes_only_integers(self.cls, name) and value.is_integer():
                    value = int(value)
            values[name] = value
        return values

    def _with_ties(self, names: list[str]) -> list[str]:
        for name, tie in self.ties.items():
            if tie.of in names:
                names.append(name)
        return names


class _TieTable(BaseModel):
    model_config = Settings.model_config

    times: int | float = 1
    of: str


def read_assignments(
    cls: type[Settings],
    written: Mapping[str, Any],
    place: str,
    *,
    keys: tuple[str, ...],
    spaces: Mapping[str, Any] | None = None,
) -> Assignments:
    """Check and sort a table's settings.

    Args:
        keys: What else the table may hold. Only `tune` is read here.
        spaces: What `tune = true` stands for.
    """
    by_name: dict[str, Assignment] = {}
    for name, value in written.items():
        if name not in keys:
            _check_name(cls, name, value, place, keys)
            by_name[name] = _read_assignment(cls, name, value, at(place, name))
    tune = written.get("tune", {})
    place = at(place, "tune")
    if not isinstance(tune, bool | dict):
        raise InputError(
            f"{place} must be true, false, or settings with their spaces, as in tune.alpha = [0.1, 1.0]; "
            f"not {shown(tune)}."
        )
    named = dict(tune) if isinstance(tune, dict) else {"*": tune}
    with_defaults = isinstance(named.get("*"), bool) and named.pop("*")
    for name, space in named.items():
        _check_name(cls, name, space, place, ())
        if name in by_name:
            raise InputError(
                f"{at(place, name)} is also set by {by_name[name].place}. Remove one of the two."
            )
        declared = space is True and name in cls.default_search()
        space = cls.default_search()[name] if declared else space
        dimension = read_dimension(cls, name, space, at(place, name))
        by_name[name] = Searched(dimension, declared, at(place, name))
    for name, each in by_name.items():
        for rival in by_name.keys() & cls.rivals_of(name):
            raise InputError(
                f"{each.place} and {by_name[rival].place} say the same thing in two ways. Remove one."
            )
    for name, space in (spaces or {}).items() if with_defaults else ():
        by_name.setdefault(name, Searched(read_dimension(cls, name, space, place), True, place))
    return Assignments(cls, by_name, stops_tuning=tune is False)


def merge(cls: type[Settings], tables: Sequence[Assignments]) -> Assignments:
    """For each setting, the assignment of the last table that has one, or has its rival."""
    by_name: dict[str, Assignment] = {}
    for index, table in enumerate(tables):
        cancelled = table.space if any(later.stops_tuning for later in tables[index + 1 :]) else {}
        later = {name: each for name, each in table.by_name.items() if name not in cancelled}
        replaced = {rival for name in later for rival in cls.rivals_of(name)}
        by_name = {name: each for name, each in by_name.items() if name not in replaced} | later
    return Assignments(cls, by_name)


def _check_name(cls: type[Settings], name: str, value: Any, place: str, keys: tuple[str, ...]) -> None:
    if name not in cls.model_fields:
        try:
            cls.model_validate({name: value})
        except ValidationError as error:
            if not error.errors()[0]["loc"]:  # the class has its own answer to this key
                raise InputError(explain(error, {}, at(place, name))) from None
        misplaced = name in ("rounds", "seeds", "solo", "record", "keep_policies") and name not in keys
        hint = (
            "It belongs at the top of the file, above every [heading], or in an experiment."
            if misplaced
            else suggest(name, [*cls.model_fields, *keys])
        )
        raise InputError(f"{at(place, name)} is not a known setting here. {hint}")


def _read_assignment(cls: type[Settings], name: str, value: Any, place: str) -> Assignment:
    if isinstance(value, dict) and dict not in kinds(cls, name):
        if value.keys() & {"of", "times"}:
            tie = parse(_TieTable, value, place)
            if tie.of not in cls.model_fields:
                raise InputError(
                    f"{place}.of: {tie.of!r} is not a setting. {suggest(tie.of, cls.model_fields)}"
                )
            return Tied(tie.times, tie.of, place)
        if value.keys() & {"low", "high"}:
            span = read_range(cls, name, value, place)
            if not span.size or span.size > limits.POINTS:
                raise InputError(
                    f"{place}: a range is an axis here, and needs points or a step that gives at most "
                    f"{limits.POINTS:,} values. To search it instead, write tune.{name}."
                )
            return Given(span.grid(), True, place)
    if isinstance(value, list) and (not takes_lists(cls, name) or _is_nested(value)):
        return Given(read_list(cls, name, value, place), True, place)
    check_value(cls, name, value, place)
    return Given([value], False, place)


def _is_nested(values: list[Any]) -> bool:
    return bool(values) and all(isinstance(value, list) for value in values)
