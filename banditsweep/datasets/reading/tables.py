"""The user's table as features and rewards, with an account of how it was read."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from banditsweep.datasets.cache import Prepared
from banditsweep.datasets.reading.features import Categories, Interpreter, NoFeature
from banditsweep.datasets.reading.formats import naming, read_grid
from banditsweep.datasets.reading.grid import Column, Grid, Request, as_numpy, listing, plain
from banditsweep.datasets.reading.numbers import by_row, decimal_mark, parse, says_no_value
from banditsweep.datasets.rows import encode_categories, reward_facts
from banditsweep.errors import InputError
from banditsweep.hashing import hash_of

if TYPE_CHECKING:
    from banditsweep.datasets.table import Table

MAX_CELLS = 500_000_000
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def prepare_table(table: "Table", on_id: Callable[[NoFeature], None] | None = None) -> Prepared:
    """Read and encode `table`. With `on_id`, a column that looks like an ID is told to it and left out."""
    with naming(table.path):
        key, names = ("rewards", table.rewards) if table.rewards else ("correct_arm", [table.correct_arm])
        wanted = set(map(plain, names))
        grid = read_grid(
            table.path,
            Request(
                (lambda cells: bool(wanted & cells)) if table.header else None,
                charset=table.charset,
                sheet=table.sheet,
            ),
        )
        grid, notes = _usable_rows(with_missing(grid, table.missing), key, names)
        answers = [grid.column(name, key) for name in names]
        declared = {
            setting: [grid.column(name, setting) for name in getattr(table, setting)]
            for setting in ("drop", "categories", "numbers")
        }
        _check_roles({key: answers, **declared})
        columns = [column for column in grid.columns if column not in (*answers, *declared["drop"])]
        mark = decimal_mark(
            grid, [c for c in (*columns, *answers) if c not in declared["categories"]], table.decimal
        )
        interpreter = Interpreter(grid, mark, table.spelling, declared["categories"], declared["numbers"])
        arms, payoffs, summary = _payoffs(interpreter, answers)
        features, commonest, read, account = _features(interpreter, columns, table.ordinal, on_id)
    facts: dict[str, Any] = {}
    if table.rewards:
        payoffs, facts = reward_facts(payoffs, table.rescale_rewards)
    how = ", ".join(grid.how + ["decimal commas"] * (mark == ","))
    notes = [f"Read {len(grid.rows):,} rows ({how}).", *notes, *account, summary]
    facts |= {"arms": arms, "contents": hash_of(features, payoffs), "notes": notes}
    raw = {"columns": read, "decimal": mark} | table.model_dump(include={"ordinal", "spelling", "missing"})
    raw["unnamed"] = [] if table.header else [column.name for column in grid.columns]
    return table.prepared(features, payoffs, facts, raw, commonest)


def filled(numbers: np.ndarray, read: dict[str, Any]) -> list[np.ndarray]:
    absent = np.isnan(numbers)[:, None]
    return [np.where(absent, read["median"], numbers[:, None]), *[absent] * read["marks_gaps"]]


def with_missing(grid: Grid, words: list[str]) -> Grid:
    if not words:
        return grid

    def whole(text: pa.Array) -> pa.Array:  # -999 is also saved as -999.0
        return pc.replace_substring_regex(text, r"^(-?\d+)[.,]0{1,2}$", r"\1")

    listed = whole(pa.array([word.strip() for word in words]))
    columns = [
        replace(c, values=pc.if_else(pc.is_in(whole(c.text), listed), None if c.typed else "", c.values))
        for c in grid.columns
    ]
    return replace(grid, columns=columns)


def _usable_rows(grid: Grid, key: str, names: list[str]) -> tuple[Grid, list[str]]:
    if not grid.columns:
        raise InputError("it is empty. It needs a header and some rows.")
    blank = np.logical_and.reduce([column.empty[column.codes] for column in grid.columns])
    unanswered = np.logical_and.reduce([_unanswered(grid.column(name, key)) for name in names])
    notes = []
    if len(skipped := grid.rows[unanswered & ~blank]):
        notes.append(f"Rows skipped for having no {key}: {listing([str(row) for row in skipped], 5)}.")
    grid = grid.without(unanswered)
    if not len(grid.rows):
        raise InputError(f"no row has a value for {key}. The table needs rows below its header.")
    last = len(grid.rows) - 1
    first = next(column for column in grid.columns if not column.empty[column.codes[last]])
    if not first.typed and _TOTAL.fullmatch(first.cell(last)) and first.counts[first.codes[last]] == 1:
        raise InputError(f"{grid.at(first, last)}, so it looks like a row of totals. Delete that row.")
    for column in (grid.column(name, key) for name in names):
        index = None if column.typed else column.first(as_numpy(pc.equal(column.text, column.name)))
        if index is not None and sum(other.cell(index) == other.name for other in grid.columns) > 1:
            raise InputError(f"row {grid.rows[index]} repeats the header. Delete that row.")
    return grid, notes


def _unanswered(column: Column) -> np.ndarray:
    """Empty cells, and those such as NA where all else is a number."""
    if column.typed:
        return column.empty[column.codes]
    numeric = not (parse(column, ".")[1] & parse(column, ",")[1]).any()
    return (column.empty | (numeric & says_no_value(column)))[column.codes]


def _check_roles(roles: dict[str, list[Column]]) -> None:
    taken: dict[Column, str] = {}
    for role, columns in roles.items():
        for column in columns:
            if column in taken and (taken[column], role) != ("correct_arm", "categories"):
                raise InputError(
                    f"column {column.name!r} is in {taken[column]} and again in {role}. Remove one."
                )
            taken[column] = role


def _payoffs(interpreter: Interpreter, answers: list[Column]) -> tuple[list[str], np.ndarray, str]:
    """The arms' names; labels [rows] or rewards [rows, arms]; and what a fixed choice would earn."""
    grid = interpreter.grid
    if len(answers) == 1:
        found = interpreter.arms(answers[0])
        arms, payoffs = found.names, found.codes.astype(np.int16)
        counts = np.bincount(payoffs)
        means, best, word = counts / len(payoffs), 1.0, "commonest"
        shown = [f"{name!r} ({count:,})" for name, count in zip(arms, counts, strict=True)]
    else:
        rewards = [by_row(grid, c, parse(c, interpreter.mark), "A reward must be one.") for c in answers]
        for column, values in zip(answers, rewards, strict=True):
            if np.isnan(values).any():
                raise InputError(
                    f"{grid.at(column, int(np.isnan(values).argmax()))}, but regret needs every arm's "
                    "reward in every row, so a log of the chosen arms alone will not do. Fill it in or "
                    "delete the row."
                )
        arms, payoffs = [column.name for column in answers], np.stack(rewards, axis=1, dtype=np.float64)
        means, best, word = np.mean(rewards, axis=1), np.max(rewards, axis=0).mean(), "best on average"
        shown = [repr(name) for name in arms]
    top = int(means.argmax())
    return (
        arms,
        payoffs,
        (
            f"The {len(arms):,} arms, from 0: {listing(shown, 30)}. Always choosing the {word}, "
            f"{arms[top]!r}, earns {_amount(means[top])} a round, "
            f"with a regret of {_amount(best - means[top])}."
        ),
    )


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _features(
    interpreter: Interpreter, columns: list[Column], ordinal: bool, on_id: Callable[[NoFeature], None] | None
) -> tuple[np.ndarray, list[float], list[dict[str, Any]], list[str]]:
    """The features; for each, what `scaling.scale` asks for as `commonest`; and how the columns were read,
    for `features_alike` and for the user.
    """
    rows = interpreter.grid.rows
    parts: list[np.ndarray] = []
    numeric, categorical, gaps, empty = [], [], [], []
    width = 0
    read: list[dict[str, Any]] = []
    commonest: list[float] = []
    for column in columns:
        if (first := column.first(~column.empty)) is None:
            empty.append(repr(column.name))
            continue
        try:
            feature = interpreter.feature(column)
        except NoFeature as fault:
            if on_id is None:
                raise
            on_id(fault)
            continue
        if isinstance(feature, Categories):
            absent = column.empty[column.codes]
            width += 1 if ordinal else len(feature.names)
            _check_size(len(rows), width, column)
            parts.append(encode_categories(feature.codes, len(feature.names), ordinal))
            read.append({"name": column.name, "categories": feature.names})
            categorical.append(f"{column.name!r} ({len(feature.names)})")
        elif (absent := np.isnan(feature)).all():
            empty.append(f"{column.name!r} (only words such as {column.cell(first)!r})")
            continue
        else:
            width += 1 + int(absent.any())
            _check_size(len(rows), width, column)
            median = float(np.median(feature[~absent]))
            read.append({"name": column.name, "median": median, "marks_gaps": bool(absent.any())})
            parts += filled(feature, read[-1])
            numeric.append(repr(column.name))
        share = np.bincount(feature.codes).max() / len(rows) if isinstance(feature, Categories) else 1.0
        commonest += [share] * (width - len(commonest))
        if absent.any():
            gaps.append(f"{column.name!r} ({absent.sum():,}, first in row {rows[absent.argmax()]})")
    if not parts:
        raise InputError("no column is left to be a feature. Keep at least one beside the answers.")
    if ordinal and not categorical:
        raise InputError("ordinal = true has no effect, since no column holds categories. Remove it.")
    told = {
        "Numbers: {}.": numeric,
        f"Categories, {'ordinal' if ordinal else 'one-hot'}: {{}}.": categorical,
        "Empty cells: {}. An empty number becomes its column's median, with a 0/1 feature that marks it; "
        "empty text is a category.": gaps,
        "Left out for having no values: {}.": empty,
    }
    notes = [sentence.format(listing(names)) for sentence, names in told.items() if names]
    return np.hstack(parts, dtype=np.float64), commonest, read, notes


def _check_size(rows: int, width: int, column: Column) -> None:
    if rows * width > MAX_CELLS:
        raise InputError(
            f"with column {column.name!r} there are {width:,} features for {rows:,} rows, past the limit of "
            f"{MAX_CELLS:,} numbers. Use fewer rows, drop columns or set ordinal = true."
        )
