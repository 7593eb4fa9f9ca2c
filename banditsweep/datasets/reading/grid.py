"""A table's cells as they were saved, whatever the format, with each row's number for messages."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from banditsweep.errors import InputError, suggest


def plain(name: str) -> str:
    """A column's name without what varies between copies of a table: case, spaces and underscores."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name)).strip('"').casefold()


def show(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:39] + "…")


def listing(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


@dataclass(frozen=True, eq=False)
class Column:
    """Row i holds `values[codes[i]]`, so work on text is done once for each distinct cell."""

    name: str
    values: pa.Array  # text as saved, or floats
    codes: np.ndarray
    is_nominal: bool = False  # the file declares it to be categories

    @classmethod
    def of(cls, name: str, cells: pa.ChunkedArray) -> "Column":
        if has_lists(cells.type):
            lists = cells.cast(pa.large_list(cells.type.value_type)).combine_chunks()
            return Lists(name, lists, np.arange(len(cells), dtype=np.int32))
        if pa.types.is_floating(cells.type):
            return cls(name, cells.cast(pa.float64()).combine_chunks(), np.arange(len(cells), dtype=np.int32))
        if not pa.types.is_dictionary(cells.type):
            cells = pa.chunked_array([distinct(chunk) for chunk in cells.chunks], distinct(pa.nulls(0)).type)
        coded = cells.unify_dictionaries().combine_chunks()
        return cls(name, coded.dictionary, coded.indices.to_numpy())

    @property
    def typed(self) -> bool:
        return pa.types.is_floating(self.values.type)

    @cached_property
    def text(self) -> pa.Array:
        """`values` as trimmed text, with "" for an empty cell."""
        values = self.values
        if self.typed:
            values = pc.if_else(pc.is_nan(values), None, values).cast(pa.string()).fill_null("")
        return pc.utf8_trim(values, ' \t\r\n\0"\u00a0\u200b\u202f\u3000\ufeff')

    @cached_property
    def empty(self) -> np.ndarray:
        """Which of `values` are empty."""
        return as_numpy(pc.is_null(self.values, nan_is_null=True) if self.typed else pc.equal(self.text, ""))

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows hold each of `values`."""
        return np.bincount(self.codes, minlength=len(self.values))

    def cell(self, index: int) -> str:
        return self.text[int(self.codes[index])].as_py()

    def first(self, flagged: np.ndarray) -> int | None:
        """The index of the first row whose value is flagged."""
        return int(flagged[self.codes].argmax()) if self.counts[flagged].any() else None


class Lists(Column):
    """A column whose `values` are lists of numbers."""

    @cached_property
    def text(self) -> pa.Array:
        return pa.array([str(cell or "") for cell in self.values.to_pylist()], pa.string())

    @cached_property
    def empty(self) -> np.ndarray:
        return as_numpy(pc.list_value_length(self.values).fill_null(0)) == 0

    def cell(self, index: int) -> str:
        return str(self.values[int(self.codes[index])].as_py() or "")


def has_lists(kind: pa.DataType) -> bool:
    """Of numbers."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and (
        pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)
    )


def distinct(cells: pa.Array) -> pa.DictionaryArray:
    """Cells of any type, as numbered distinct texts."""
    try:
        text = cells.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, bytes and the like
        text = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
    return text.fill_null("").dictionary_encode()


def as_numpy(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Grid:
    columns: list[Column]
    rows: np.ndarray  # each row's number as a spreadsheet would show it
    how: list[str] = field(default_factory=list)  # phrases on how it was read
    points_are_decimal: bool = True  # False where the format is usual beside decimal commas
    usual_answer: str = ""  # the column that holds the right arm by the format's custom

    @cached_property
    def _by_name(self) -> dict[str, list[Column]]:
        named: dict[str, list[Column]] = {}
        for column in self.columns:
            named.setdefault(plain(column.name), []).append(column)
        return named

    def column(self, name: str, key: str) -> Column:
        """The column that the setting `key` calls `name`."""
        found = self._by_name.get(plain(name), [])
        if len(found) > 1:
            found = [column for column in found if column.name == name] or found
        if len(found) > 1:
            raise InputError(f"{key} names {name!r}, but {len(found)} columns are called that. Rename one.")
        if not found:
            raise no_column(key, name, [column.name for column in self.columns])
        return found[0]

    def without(self, unwanted: np.ndarray) -> Self:
        """Less the flagged rows."""
        if not unwanted.any():
            return self
        columns = [replace(column, codes=column.codes[~unwanted]) for column in self.columns]
        return replace(self, columns=columns, rows=self.rows[~unwanted])

    def at(self, column: Column, index: int) -> str:
        return f"column {column.name!r}, row {self.rows[index]}, holds {show(column.cell(index))}"


def no_column(key: str, name: str, names: Sequence[str]) -> InputError:
    near = suggest(name, names)
    hint = f"{near} " if near.startswith("Did") else ""
    return InputError(
        f"{key} names {name!r}, but no column is called that. {hint}They are: {listing(names, 30)}."
    )


@dataclass(frozen=True)
class Request:
    """What a reader is to look for."""

    is_header: Callable[[set[str]], bool] | None  # given a row's `plain` cells; None where there is no header
    wants: Callable[[str], bool] = lambda name: True  # whether to keep a column
    charset: str = ""
    sheet: str = ""
    # For a `plain` name, the setting that has it; for those of a kept policy's table, "feature"
    roles: Mapping[str, str] = field(default_factory=dict)
    reduces: bool = False  # whether `components` is set


def find_header(rows: Sequence[Sequence[str]], request: Request) -> tuple[bool, int, list[str]]:
    """Whether the first `rows` hold the header; the index of the first row after it; the columns' names.

    Without a match, the first full row stands in, so that a message can list its names.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    full = [index for index, count in enumerate(filled) if 2 * count > max(filled)]
    if not full:
        return False, 0, []
    if request.is_header is None:
        start = next((index for index, count in enumerate(filled) if count > 1), full[0])
        return max(filled) > 1, start, [str(place + 1) for place in range(len(rows[start]))]
    matches = [index for index in full if request.is_header({plain(cell) for cell in rows[index]})]
    index = (matches or full)[0]
    return bool(matches), index + 1, [cell.strip(' \t\u00a0\ufeff"') for cell in rows[index]]


def header_phrase(start: int, request: Request) -> str:
    return f"header in row {start}" if request.is_header else f"no header, from row {start + 1}"


def name_all(names: Sequence[str], width: int) -> list[str]:
    padded = [*names, *[""] * width][:width]
    return [name or f"column {place + 1}" for place, name in enumerate(padded)]
