"""Numbers as people write them: either decimal mark, marks between thousands, currency and per cent."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from banditsweep.datasets.reading.grid import Column, Grid, Lists, as_numpy
from banditsweep.errors import InputError

NO_VALUE = ["na", "n/a", "n.a.", "nan", "null", "<na>", "#n/a", "?", "\\n"]
LARGEST = 1e30  # leaves room in float32
_OTHER = {".": ",", ",": "."}
_UNIT = r"^([-+]?)\p{Sc} ?| ?[\p{Sc}%]$"


def _pattern(mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_OTHER[mark]} '’]\d{{3}})+)"
    return rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return as_numpy(pc.match_substring_regex(text, pattern))


def _bare(text: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    return pc.replace_substring_regex(text, _UNIT, r"\1")


def decimal_mark(grid: Grid, columns: Sequence[Column], stated: str, usual: str = "") -> str:
    """The table's decimal mark: the one that most of the cells that tell speak for, or else `usual`."""
    if stated:
        return stated
    votes, doubtful = {".": 0, ",": 0}, ""
    for column in columns:
        if column.typed or isinstance(column, Lists):
            continue
        marked = np.flatnonzero(_matches(column.text, r"\d[.,]\d") & (column.counts > 0))[:2_000]
        text = _bare(column.text.take(marked))
        point, comma = (_matches(text, _pattern(mark)) for mark in ".,")
        votes["."] += int((point & ~comma).sum())
        votes[","] += int((comma & ~point).sum())
        either = point & comma & (_matches(text, ",") | (not grid.points_are_decimal))
        if either.any() and not doubtful:
            doubtful = grid.at(column, int((column.codes == marked[either.argmax()]).argmax()))
    if usual and not any(votes.values()):
        return usual
    if doubtful and not any(votes.values()):
        raise InputError(
            f"{doubtful}, where the mark could be a decimal one or stand between thousands. "
            'Give the decimal mark: decimal = "." or decimal = ",".'
        )
    return "," if votes[","] > votes["."] else "."


def says_no_value(column: Column) -> np.ndarray:
    """Which of the column's values are words such as NA."""
    return as_numpy(pc.is_in(pc.ascii_lower(column.text), pa.array(NO_VALUE)))


def parse(column: Column, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """Each of the column's values as a number, NaN where it is none; and which of them are other words."""
    if column.typed:
        return as_numpy(column.values), np.zeros(len(column.values), bool)
    text = column.text
    if mark == ".":
        try:
            return as_numpy(pc.if_else(column.empty, None, text).cast(pa.float64())), np.zeros(
                len(text), bool
            )
        except pa.ArrowInvalid:
            pass
    bare = _bare(text)
    valid = _matches(bare, _pattern(mark) + r"|^[-+]?(?i:inf(inity)?)$")
    percent = as_numpy(pc.ends_with(text, "%"))
    if len(bare) and not bare.equals(text):  # $5 beside €5, or 5% beside 5, are not on one scale
        units = pc.replace_substring_regex(text, r"[^\p{Sc}%]", "").dictionary_encode().indices.to_numpy()
        valid &= units == np.bincount(units, column.counts * valid).argmax()
    digits = pc.replace_substring(pc.replace_substring_regex(bare, f"[{_OTHER[mark]} '’]", ""), ",", ".")
    numbers = as_numpy(pc.if_else(valid, digits, None).cast(pa.float64()))
    return np.where(percent, numbers / 100, numbers), ~(valid | column.empty | says_no_value(column))


def by_row(grid: Grid, column: Column, parsed: tuple[np.ndarray, np.ndarray], way_out: str) -> np.ndarray:
    """Each row's number, NaN where it is empty. Anything else is refused."""
    numbers, words = parsed
    if (index := column.first(words)) is not None:
        count = column.counts[words].sum()
        others = f", nor do {count - 1:,} more of its cells" if count > 1 else ""
        raise InputError(f"{grid.at(column, index)}, which does not read as a number{others}. {way_out}")
    if (index := column.first(np.abs(numbers) > LARGEST)) is not None:
        raise InputError(
            f"{grid.at(column, index)}, but numbers must lie within ±{LARGEST:g}. Correct or empty it."
        )
    return numbers[column.codes] + 0.0  # −0 and 0 must hash alike
