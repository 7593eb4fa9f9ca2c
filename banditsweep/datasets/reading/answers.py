"""What pays in each row of a table: its right arm, its right arms, or its rewards."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from banditsweep.datasets.problem import MAX_ARMS
from banditsweep.datasets.reading import tags
from banditsweep.datasets.reading.features import Interpreter
from banditsweep.datasets.reading.grid import Column, Grid, Lists, as_numpy, listing
from banditsweep.datasets.reading.matrices import as_lists, as_matrix, check_size, split
from banditsweep.datasets.reading.numbers import by_row, parse, says_no_value
from banditsweep.errors import InputError


@dataclass(frozen=True)
class Answers:
    arms: list[str]
    payoffs: np.ndarray  # labels [rows], or rewards [rows, arms]
    notes: list[str]


def unanswered(column: Column, key: str) -> np.ndarray:
    """Empty cells and lists, and cells such as NA where all else is a number."""
    if column.typed or isinstance(column, Lists):
        return column.empty[column.codes]
    if key == "correct_arms":
        return as_numpy(pc.match_substring_regex(column.text, tags.NONE))[column.codes]
    numeric = not (parse(column, ".")[1] & parse(column, ",")[1]).any()
    return (column.empty | (numeric & says_no_value(column)))[column.codes]


def right_arm(interpreter: Interpreter, column: Column) -> Answers:
    example = "" if column in interpreter.categories else tags.several(column)[1]
    doubt = f"Each value of {column.name!r} is one arm, even {example}. If that is several, use correct_arms."
    try:
        found = interpreter.arms(column)
    except InputError as error:
        raise InputError(f"{error} {doubt}" if example else str(error)) from None
    counts = np.bincount(found.codes)
    summary = _summary(found.names, counts / len(found.codes), 1.0, counts)
    return Answers(found.names, found.codes.astype(np.int16), [doubt] * bool(example) + [summary])


def right_arms(interpreter: Interpreter, column: Column, separator: str, missing: list[str]) -> Answers:
    grid = interpreter.grid
    if isinstance(column, Lists) and _are_marks(column):
        paying = as_matrix(grid, column).astype(np.float32)
        arms = [str(arm) for arm in range(paying.shape[1])]
    else:
        lists = [[t for t in each if t not in missing] for each in tags.tags_of(grid, column, separator)]
        by_rows = [lists[code] for code in column.codes]
        rows = np.repeat(np.arange(len(by_rows)), list(map(len, by_rows)))
        singly = Column.of(column.name, pa.chunked_array([list(chain(*by_rows))], pa.string()))
        declared = [singly] * (column in interpreter.categories)
        reader = replace(interpreter, grid=Grid([singly], grid.rows[rows]), mark=".", categories=declared)
        found = reader.arms(singly, "correct_arms")
        check_size(len(by_rows), len(arms := found.names), column.name)
        paying = np.zeros((len(by_rows), len(arms)), np.float32)
        paying[rows, found.codes] = 1
    counts = np.count_nonzero(paying, axis=0)
    summary = _summary(arms, counts / len(paying), paying.max(axis=1).mean(dtype=float), counts)
    return Answers(
        arms, paying, [f"A row has {counts.sum() / len(paying):.3g} right arms on average.", summary]
    )


def _are_marks(column: Lists) -> bool:
    """Whether each list has a 0 or a 1 for every arm, and not the right arms' numbers."""
    lists = column.values.take(column.codes)
    lengths, numbers = as_numpy(pc.list_value_length(lists)), as_numpy(lists.flatten())
    return bool((lengths.max() > 2 or lengths.min() == 2) and np.isin(numbers, (0, 1)).all())


def rewards(interpreter: Interpreter, columns: list[Column]) -> Answers:
    grid = interpreter.grid
    if len(columns) == 1:
        name, lists = columns[0].name, as_lists(columns[0])
        columns = split(as_matrix(grid, lists), lambda arm: f"{name}[{arm}]") if lists else columns
    if len(columns) == 1:
        raise InputError(
            f"rewards needs a column for each of two arms or more, or one of lists, not only {name!r}."
        )
    paid = [by_row(grid, c, _paid(c, interpreter.mark), "A reward must be one.") for c in columns]
    for column, values in zip(columns, paid, strict=True):
        if np.isnan(values).any():
            raise InputError(
                f"{grid.at(column, int(np.isnan(values).argmax()))}, but regret needs every arm's "
                "reward in every row, so a log of the chosen arms alone will not do. Fill it in or "
                "delete the row."
            )
    arms = [column.name for column in columns]
    summary = _summary(arms, np.mean(paid, axis=1), np.max(paid, axis=0).mean())
    return Answers(arms, np.stack(paid, axis=1, dtype=np.float64), [summary])


def _paid(column: Column, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """As from `parse`, with true as 1 and false as 0."""
    numbers, words = parse(column, mark)
    if words.any():
        truths = as_numpy(
            pc.index_in(pc.ascii_lower(column.text), pa.array(["false", "true"])).cast("double")
        )
        return np.where(words, truths, numbers), words & np.isnan(truths)
    return numbers, words


def _summary(arms: list[str], means: np.ndarray, best: float, counts: np.ndarray | None = None) -> str:
    """The arms, and what a fixed choice would earn."""
    if len(arms) > MAX_ARMS:
        raise InputError(f"it has {len(arms):,} arms, past the limit of {MAX_ARMS:,}. Keep fewer.")
    shown = [repr(name) + ("" if counts is None else f" ({counts[arm]:,})") for arm, name in enumerate(arms)]
    top, word = int(means.argmax()), "best on average" if counts is None else "commonest"
    return (
        f"The {len(arms):,} arms, from 0: {listing(shown, 30)}. Always choosing the {word}, "
        f"{arms[top]!r}, earns {_amount(means[top])} a round, with a regret of {_amount(best - means[top])}."
    )


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
