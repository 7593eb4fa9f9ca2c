"""The values that one setting may take in a search or along an axis: a list, or a range."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, Field, model_validator

from banditsweep.errors import InputError
from banditsweep.settings import Settings
from banditsweep.sweeps.file.fields import check_value, is_number, kinds, parse, shown, takes_only_integers

_EDGE = 0.05  # the share of a continuous range, at either end, that counts as its edge


def tidy(value: float, digits: int = 12) -> float:
    """Without the noise of arithmetic, so that a wider grid or a pasted value gives the same trial."""
    return float(f"{value:.{digits}g}")


def identity(value: Any) -> Any:
    """A key under which 1 and 1.0 are one value and `True` is another."""
    if is_number(value):
        return value
    return repr(value) if isinstance(value, str | bool | list | dict | None) else ("object", id(value))


@dataclass(frozen=True)
class Choices:
    """A list. It is kept sorted, so that the order in which it was written changes no search."""

    values: list[Any]

    @property
    def ordered(self) -> bool:
        return all(map(is_number, self.values))

    @property
    def written(self) -> Any:
        return self.values

    @property
    def size(self) -> int:
        return len(self.values)

    def grid(self) -> list[Any]:
        return self.values

    def at(self, unit: float) -> Any:
        """The value that lies at `unit`, from 0 to 1, along the list."""
        return self.values[min(int(unit * self.size), self.size - 1)]

    def unit(self, value: Any) -> float:
        """The inverse of `at`."""
        return ([*map(identity, self.values)].index(identity(value)) + 0.5) / self.size

    def spans(self, value: Any) -> bool:
        if self.ordered and is_number(value):
            return self.values[0] <= value <= self.values[-1]
        return identity(value) in map(identity, self.values)

    def is_edge(self, value: Any, sampled: bool) -> bool:
        return self.ordered and self.size > 1 and value in (self.values[0], self.values[-1])


class Range(BaseModel):
    """From `low` to `high`, both included. On a log scale `step` is a factor."""

    model_config = Settings.model_config

    low: int | float
    high: int | float
    log: bool = False
    points: int | None = Field(default=None, ge=2)
    step: int | float | None = None
    integer: bool | None = None

    @model_validator(mode="after")
    def _is_sound(self) -> "Range":
        if self.low >= self.high:
            raise ValueError(f"low ({self.low}) must be below high ({self.high}).")
        if self.log and self.low <= 0:
            raise ValueError(f"a log range must start above 0, not at {self.low}. To try 0, give a list.")
        if self.points and self.step is not None:
            raise ValueError("give points or step, not both.")
        if self.step is not None and self.step <= self.log:
            demand = "a factor above 1 in a log range" if self.log else "above 0"
            raise ValueError(f"step must be {demand}, not {self.step}.")
        whole = (self.low, self.high, 1 if self.log else self.step or 1)
        if self.integer and any(number != int(number) for number in whole):
            raise ValueError("this setting takes whole numbers, so low, high and step must be whole.")
        return self

    @property
    def ordered(self) -> bool:
        return True

    @property
    def written(self) -> Any:
        return self.model_dump(exclude_defaults=True, exclude={"integer"})

    @property
    def size(self) -> int | None:
        """How many values its grid has, at most; None if it has no grid. Nothing is expanded."""
        if self.points:
            return self.points
        if self.step is None:
            return int(self.high - self.low) + 1 if self.integer and not self.log else None
        if self.log:
            return int((math.log(self.high) - math.log(self.low)) / math.log(self.step) + 1e-9) + 1
        return int((_exact(self.high) - _exact(self.low)) / _exact(self.step) + Decimal("1e-9")) + 1

    def grid(self) -> list[Any]:
        return list(dict.fromkeys(map(self._value, range(self.size or 0))))

    def at(self, unit: float) -> Any:
        """The value that lies at `unit`, from 0 to 1. A `step` holds here too; `points` is for grids."""
        if self.step is not None and (size := self.size):
            return self._value(min(int(unit * size), size - 1))
        margin = 0.5 if self.integer else 0  # so that the ends are as likely as their neighbours
        low, high = self.low - margin, self.high + margin
        value = low * (high / low) ** unit if self.log else low + (high - low) * unit
        return self._typed(min(max(tidy(value, 6), self.low), self.high))

    def unit(self, value: float) -> float:
        """The inverse of `at`."""
        along: Callable[[float], float] = math.log if self.log else float
        if self.step is not None and (size := self.size):
            return (round((along(value) - along(self.low)) / along(self.step)) + 0.5) / size
        margin = 0.5 if self.integer else 0
        low, high = along(self.low - margin), along(self.high + margin)
        return (along(value) - low) / (high - low)

    def spans(self, value: Any) -> bool:
        return is_number(value) and self.low <= value <= self.high

    def is_edge(self, value: Any, sampled: bool) -> bool:
        if sampled and self.step is None:
            return not self.at(_EDGE) < value < self.at(1 - _EDGE)
        return value in (self._value(0), self._value((self.size or 1) - 1))

    def _value(self, index: int) -> Any:
        if self.log:
            factor = (self.high / self.low) ** (index / (self.points - 1)) if self.points else None
            value = self.low * (factor or float(self.step or 1) ** index)
        elif self.points:
            value = float(
                _exact(self.low) + (_exact(self.high) - _exact(self.low)) * index / (self.points - 1)
            )
        else:
            value = float(_exact(self.low) + _exact(self.step or 1) * index)
        return self._typed(min(max(tidy(value), self.low), self.high))

    def _typed(self, value: float) -> int | float:
        return round(value) if self.integer else float(value)


Dimension = Choices | Range


def read_list(cls: type[Settings], name: str, values: list[Any], place: str) -> list[Any]:
    """The values of an axis or a search, each checked."""
    if not values:
        raise InputError(f"{place} is an empty list, so nothing would run. Give at least one value.")
    seen = set()
    for value in values:
        check_value(cls, name, value, place)
        if (key := identity(value)) in seen:
            raise InputError(f"{place} lists {shown(value)} twice. List each value once.")
        seen.add(key)
    return values


def read_range(cls: type[Settings], name: str, written: dict[str, Any], place: str) -> Range:
    # A plug-in's setting without a type takes either kind, and `np.zeros(16.0)` fails where 16 would not.
    whole_steps = all(type(written.get(key)) is int for key in ("low", "high", "step"))
    integer = takes_only_integers(cls, name) or (int in kinds(cls, name) and whole_steps)
    span = parse(Range, {"integer": integer} | written, place)
    for end in (span.low, span.high):
        check_value(cls, name, int(end) if span.integer else float(end), place)
    return span


def read_dimension(cls: type[Settings], name: str, written: Any, place: str) -> Dimension:
    if isinstance(written, dict):
        return read_range(cls, name, written, place)
    if not isinstance(written, list | tuple):
        raise InputError(
            f"{place} must be a list such as [0.1, 1.0], a range such as "
            f"{{ low = 0.01, high = 1.0, log = true, points = 5 }}, or true; not {shown(written)}."
        )
    values = read_list(cls, name, list(written), place)
    return Choices(sorted(values, key=lambda value: (0, value) if is_number(value) else (1, repr(value))))


def _exact(number: float) -> Decimal:
    """As it was typed, so that three steps of 0.1 from -0.3 reach 0."""
    return Decimal(repr(number))
