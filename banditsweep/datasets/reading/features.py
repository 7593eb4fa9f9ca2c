"""Decide what each column of a table is, and refuse where a guess could spoil the results."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

import numpy as np

from banditsweep.datasets.problem import MAX_ARMS
from banditsweep.datasets.reading.grid import Column, Grid, Lists, show
from banditsweep.datasets.reading.matrices import as_lists
from banditsweep.datasets.reading.numbers import by_row, parse, says_no_value
from banditsweep.errors import InputError

UNASKED_CATEGORIES = 256
FEW_VALUES = 10  # of a column in which words may stand beside numbers, as in 1, 2 and 5more
_GAPS = {"unknown", "missing", "-", "--", "."}
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|(?<!\S)[^\W\d_]{2,}(?=[,.!?:;]?(?:\s|$))")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid)$|^(index|row|#|unnamed: 0)$)|[a-z](ID|Id)$")


class NoFeature(InputError):
    """A column that names rows, where a feature would describe them. `init` puts it in `drop` or `text`."""

    def __init__(self, column: str, reason: str, way_to_keep: str, is_text: bool = False) -> None:
        super().__init__(f"{reason}. Add {column!r} to drop, or to {way_to_keep}.")
        self.column, self.reason, self.is_text = column, reason, is_text


@dataclass(frozen=True)
class Categories:
    names: list[str]
    codes: np.ndarray  # [rows]


@dataclass(frozen=True)
class Interpreter:
    grid: Grid
    mark: str
    spelling: Literal["check", "merge", "exact"]
    categories: list[Column]  # those that the user has declared
    numbers: list[Column]

    def feature(self, column: Column) -> np.ndarray | Categories | Lists:
        """Numbers [rows], with NaN for an empty cell; or categories; or lists of numbers."""
        if column in self.categories:
            return self._categories(column)
        if isinstance(column, Lists):
            return column
        is_nominal = column.is_nominal and column not in self.numbers
        if not is_nominal and (numbers := self._numbers(column)) is not None:
            if column not in self.numbers:
                self._refuse_serial_numbers(column, numbers)
            return numbers
        filled = column.counts * ~column.empty
        count, rows = np.count_nonzero(filled), filled.sum()
        is_many = count > UNASKED_CATEGORIES or (_ID_NAME.search(column.name) and count > 20)
        if (is_many and not is_nominal) or (count > 20 and 2 * count > rows) or 10 <= count == rows:
            if lists := as_lists(column):
                return lists
            is_text = _is_prose(column)
            raise NoFeature(
                column.name,
                f"{self._sample(column)}, one of {count:,} different texts in {rows:,} rows, "
                f"so it looks like {'free text' if is_text else 'an ID, a date or free text'}",
                "text to use its words, or to categories if each is a category",
                is_text,
            )
        return self._categories(column)

    def arms(self, column: Column, key: str = "correct_arm") -> Categories:
        """The arms that a column names. It has no empty cell."""
        is_wordy = column.is_nominal and np.isnan(parse(column, ".")[0])[column.codes].any()
        declared = column in self.categories or is_wordy
        numbers = None if declared else self._numbers(column)
        if not declared and (index := column.first(says_no_value(column))) is not None:
            raise InputError(
                f"{self.grid.at(column, index)}, which could be an arm or mean that there is none. "
                f"Add it to missing to skip such rows, or add {column.name!r} to categories to make it "
                "an arm."
            )
        if numbers is None:
            found = self._categories(column)
        else:
            values, codes = np.unique(numbers, return_inverse=True)
            found = Categories([f"{value:.15g}" for value in values], codes)
        count, rows = len(found.names), len(found.codes)
        measured = numbers is not None and count > 20 and (numbers % 1).any()
        if count > MAX_ARMS or (not declared and (measured or (count > 20 and 2 * count > rows))):
            raise InputError(
                f"{self._sample(column)}, one of {count:,} different values in {rows:,} rows. "
                f"{key} must name a column of at most {MAX_ARMS:,} choices that recur, not an ID "
                "or a measurement. "
                + ("Choose another" if count > MAX_ARMS else "If these are the arms, add it to categories")
                + "; for columns of payoffs, use rewards."
            )
        if numbers is not None and (numbers % 1).any() and len(self._categories(column).names) > count:
            raise InputError(
                f"{self._sample(column)}, among values that are equal as numbers but not as text, such "
                f"as 1.1 and 1.10. Write them alike, or add {column.name!r} to categories to keep them apart."
            )
        if count < 2:
            raise InputError(f"{self._sample(column)}, as every row does. {key} must offer two arms or more.")
        return found

    def _sample(self, column: Column) -> str:
        return self.grid.at(column, column.first(~column.empty) or 0)

    def _numbers(self, column: Column) -> np.ndarray | None:
        numbers, words = parsed = parse(column, self.mark)
        if words.any():  # a number with the wrong decimal mark is a mistake, not a category
            numbers = np.where(words, parse(column, "." if self.mark == "," else ",")[0], numbers)
        numeric, wordy = column.counts * ~np.isnan(numbers), column.counts * (words & np.isnan(numbers))
        # Fractions, or ten different numbers, are measurements even where "unknown" fills most rows.
        fractions = np.count_nonzero(numeric[numbers > np.floor(numbers)])
        varied = max(fractions - 1, np.count_nonzero(numeric) - 9) >= np.count_nonzero(wordy)
        if numeric.sum() < wordy.sum() and not varied and column not in self.numbers:
            return None
        if column not in self.numbers and not fractions and _are_levels(column, numeric, wordy):
            return None
        way_out = (
            "Correct it, add it to missing if it means an empty cell, "
            f"or add {column.name!r} to categories or drop."
        )
        return by_row(self.grid, column, parsed, way_out)

    def _refuse_serial_numbers(self, column: Column, numbers: np.ndarray) -> None:
        if len(numbers) < 10 or (numbers % 1 != 0).any():
            return
        count = len(np.unique(numbers))
        counts_rows = count == len(numbers) == numbers.max() - numbers.min() + 1
        unnamed = column.name.startswith("column ") and count == len(numbers)
        if counts_rows or unnamed or (_ID_NAME.search(column.name) and count > 2):
            raise NoFeature(
                column.name,
                f"{self._sample(column)}, one of {count:,} whole numbers that look like IDs or row numbers, "
                "which can give the answer away",
                "numbers or categories if it is a feature",
            )

    def _categories(self, column: Column) -> Categories:
        present, firsts = np.unique(column.codes, return_index=True)
        in_order = np.argsort(firsts)
        present, firsts = present[in_order], firsts[in_order]
        texts = [tidy(text) for text in column.text.take(present).to_pylist()]
        is_exact = self.spelling == "exact" or (column.is_nominal and self.spelling == "check")
        keys = texts if is_exact else [loosely(text) for text in texts]
        names: dict[str, str] = {}
        for key, text, first in zip(keys, texts, firsts, strict=True):
            if names.setdefault(key, text) != text and self.spelling == "check":
                raise InputError(
                    f"{self.grid.at(column, first)}, and an earlier row {show(names[key])}. "
                    'Correct one, or set spelling = "merge" if they mean the same and "exact" if not.'
                )
        places = {key: place for place, key in enumerate(sorted(names, key=_alphabetical))}
        recode = np.zeros(len(column.values), np.int32)
        recode[present] = [places[key] for key in keys]
        return Categories([names[key] for key in places], recode[column.codes])


def _are_levels(column: Column, numeric: np.ndarray, wordy: np.ndarray) -> bool:
    """Whether words are further values beside a few numbers. A rare one may be a slip, and some are gaps."""
    if not wordy.any() or np.count_nonzero(numeric + wordy) > FEW_VALUES:
        return False
    words = {word.lower() for word in column.text.filter(wordy > 0).to_pylist()}
    return wordy[wordy > 0].min() >= min(10, max(2, len(column.codes) / 20)) and not words & _GAPS


def _is_prose(column: Column) -> bool:
    """Whether its cells have three words or so, and are mostly words, unlike IDs, addresses and dates."""
    texts = column.text.take(np.flatnonzero(column.counts * ~column.empty)[:1_000]).to_pylist()
    words = _WORD.findall(joined := " ".join(texts))
    return len(words) >= 2.5 * len(texts) and 2 * len("".join(words)) > len(joined)


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def loosely(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".") or text


def _alphabetical(text: str) -> tuple[list[str | int], str]:
    """Sorts "a2" before "a10", and "é" beside "e"."""
    parts = re.split(r"([0-9]{1,18})", unicodedata.normalize("NFKD", text).casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], text
