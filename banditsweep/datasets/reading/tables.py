"""The user's table as features and rewards, with an account of how it was read."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from banditsweep.datasets.cache import Prepared
from banditsweep.datasets.reading import answers
from banditsweep.datasets.reading.encoding import Encoder
from banditsweep.datasets.reading.features import Interpreter, NoFeature
from banditsweep.datasets.reading.formats import naming, read_grid
from banditsweep.datasets.reading.grid import Column, Grid, Lists, Request, as_numpy, listing, plain
from banditsweep.datasets.reading.matrices import Sparse
from banditsweep.datasets.reading.numbers import decimal_mark
from banditsweep.datasets.rows import reward_facts
from banditsweep.datasets.table import ANSWERS, Table
from banditsweep.errors import InputError

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


def prepare_table(table: Table) -> Prepared:
    with naming(table.path):
        return prepare_grid(table, grid_of(table))


def grid_of(table: Table) -> Grid:
    roles = {plain(name): key for key, names in reversed(table.roles().items()) for name in names}
    wanted = {name for name, key in roles.items() if key in ANSWERS}
    is_header = (lambda cells: bool(wanted & cells)) if table.header else None
    request = Request(
        is_header, charset=table.charset, sheet=table.sheet, roles=roles, reduces=bool(table.components)
    )
    return with_missing(read_grid(table.path, request), table.missing)


def prepare_grid(table: Table, grid: Grid, on_id: Callable[[NoFeature], None] | None = None) -> Prepared:
    """With `on_id`, a column that looks like an ID is told to it and left out, or read as text."""
    roles = table.roles()
    if not roles.keys() & ANSWERS:  # LIBSVM
        is_several = isinstance(grid.column(grid.usual_answer, ""), Lists)
        roles = {"correct_arms" if is_several else "correct_arm": [grid.usual_answer]} | roles
    key = next(iter(roles))
    grid, notes = _usable_rows(grid, key, roles[key])
    named = defaultdict(list, {role: [grid.column(name, role) for name in roles[role]] for role in roles})
    _check_roles(named)
    columns = [column for column in grid.columns if column not in (*named[key], *named["drop"])]
    no_numbers = (*named["categories"], *named["text"], *named["correct_arms"])
    numeric = [c for c in (*columns, *named[key]) if c not in no_numbers and not c.is_nominal]
    mark = decimal_mark(grid, numeric, table.decimal)
    interpreter = Interpreter(grid, mark, table.spelling, named["categories"], named["numbers"])
    found = (
        answers.rewards(interpreter, named[key]) if key == "rewards"
        else answers.right_arm(interpreter, named[key][0]) if key == "correct_arm"
        else answers.right_arms(interpreter, named[key][0], table.separator, table.missing)
    )  # fmt: skip
    payoffs, facts = (
        reward_facts(found.payoffs, table.rescale_rewards) if table.rewards else (found.payoffs, {})
    )
    encoder = Encoder(table, interpreter)
    for column in columns:
        encoder.add(column, column in named["text"], on_id)
    features, contents, account = encoder.finished(payoffs)
    how = ", ".join(grid.how + ["decimal commas"] * (mark == ","))
    notes = [f"Read {len(grid.rows):,} rows ({how}).", *notes, *account, *found.notes]
    facts |= {"arms": found.arms, "contents": contents, "notes": notes}
    raw: dict[str, Any] = {"columns": encoder.read, "decimal": mark}
    raw |= table.model_dump(include={"ordinal", "spelling", "missing"})
    raw["unnamed"] = [] if table.header else [column.name for column in grid.columns]
    prepared = table.prepared(features, payoffs, facts, raw, encoder.hints)
    return replace(prepared, arrays=prepared.arrays | encoder.arrays)


def with_missing(grid: Grid, words: list[str]) -> Grid:
    if not words:
        return grid

    def whole(text: pa.Array) -> pa.Array:  # -999 is also saved as -999.0
        return pc.replace_substring_regex(text, r"^(-?\d+)[.,]0{1,2}$", r"\1")

    listed = whole(pa.array([word.strip() for word in words]))
    columns = [
        c
        if isinstance(c, Lists | Sparse)
        else replace(c, values=pc.if_else(pc.is_in(whole(c.text), listed), None if c.typed else "", c.values))
        for c in grid.columns
    ]
    return replace(grid, columns=columns)


def _usable_rows(grid: Grid, key: str, names: list[str]) -> tuple[Grid, list[str]]:
    if not grid.columns:
        raise InputError("it is empty. It needs a header and some rows.")
    blank = np.logical_and.reduce([column.empty[column.codes] for column in grid.columns])
    unanswered = np.logical_and.reduce([answers.unanswered(grid.column(name, key), key) for name in names])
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
        index = (
            None
            if column.typed or isinstance(column, Lists)
            else column.first(as_numpy(pc.equal(column.text, column.name)))
        )
        if index is not None and sum(other.cell(index) == other.name for other in grid.columns) > 1:
            raise InputError(f"row {grid.rows[index]} repeats the header. Delete that row.")
    return grid, notes


def _check_roles(roles: dict[str, list[Column]]) -> None:
    taken: dict[Column, str] = {}
    for role, columns in roles.items():
        for column in columns:
            if column in taken and not (taken[column].startswith("correct_arm") and role == "categories"):
                raise InputError(
                    f"column {column.name!r} is in {taken[column]} and again in {role}. Remove one."
                )
            taken[column] = role
