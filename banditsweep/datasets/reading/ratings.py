"""A file of (user, item, rating) rows, cut down to the most active users and the most rated items."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from banditsweep.datasets.cache import Prepared
from banditsweep.datasets.reading.formats import naming, read_grid
from banditsweep.datasets.reading.grid import Column, Grid, Request, listing, no_column, plain
from banditsweep.datasets.reading.numbers import by_row, decimal_mark, parse
from banditsweep.errors import InputError
from banditsweep.hashing import hash_of

_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
USUAL_NAMES = {
    "user": ("userid", "user", "uid", "customerid", "customer", "reviewerid"),
    "item": (
        "itemid",
        "item",
        "iid",
        "movieid",
        "movie",
        "businessid",
        "productid",
        "product",
        "bookid",
        "asin",
    ),
    "rating": ("rating", "stars", "score", "overall"),
}


@dataclass(frozen=True)
class Layout:
    """What the user has said of the file; "" leaves it to be found."""

    user: str = ""
    item: str = ""
    rating: str = ""
    decimal: str = ""
    charset: str = ""
    sheet: str = ""


def read_ratings(source: Any, layout: Layout, top_users: int, top_items: int) -> Prepared:
    """`user`, `item` and `rating` of each pair, sorted by user and item. Both are numbered by activity.

    Nothing here but `rating` depends on the ratings' values, and nothing on the order of the rows.
    """
    with naming(source):
        grid = _three_columns(source, layout)
        mark = decimal_mark(grid, grid.columns[2:], layout.decimal)
        way_out = "Correct it, or delete the row."
        rating = by_row(grid, grid.columns[2], parse(grid.columns[2], mark), way_out)
        holes = [np.isnan(rating), *(column.empty[column.codes] for column in grid.columns[:2])]
        incomplete = np.logical_or.reduce(holes)
        skipped = grid.rows[incomplete & ~np.logical_and.reduce(holes)]
        grid, rating = grid.without(incomplete), rating[~incomplete] if incomplete.any() else rating
        if not len(rating):
            raise InputError("it holds no ratings. Each row needs a user, an item and a rating.")
        user, item = _by_activity(grid, grid.columns[0]), _by_activity(grid, grid.columns[1])
    names = ", ".join(f"{role} in {c.name!r}" for role, c in zip(USUAL_NAMES, grid.columns, strict=True))
    all_users, all_items = int(user.max()) + 1, int(item.max()) + 1
    users, items = min(top_users, all_users), min(top_items, all_items)
    keep = (user < users) & (item < items)
    pairs, which, counts = np.unique(
        user[keep].astype(np.int64) * items + item[keep], return_inverse=True, return_counts=True
    )
    notes = [
        f"Read {len(rating):,} ratings ({', '.join(grid.how)}; {names}). Kept {len(which):,}: those of "
        f"{users:,} of the {all_users:,} users for {items:,} of the {all_items:,} items."
    ]
    if len(skipped):
        notes.append(f"Rows skipped for an empty cell: {listing([str(row) for row in skipped], 5)}.")
    if repeated := np.count_nonzero(counts > 1):
        notes.append(f"Pairs rated more than once, which get their mean rating: {repeated:,}.")
    arrays = {
        "user": (pairs // items).astype(np.int32),
        "item": (pairs % items).astype(np.int32),
        "rating": np.bincount(which, rating[keep]) / counts,
    }
    facts = {"users": users, "items": items, "range": [rating.min(), rating.max()], "notes": notes}
    return Prepared(arrays, {**facts, "contents": hash_of(*arrays.values(), users, items)})


def _three_columns(source: Any, layout: Layout) -> Grid:
    stated = {role: getattr(layout, role) for role in USUAL_NAMES}
    known = {role: {plain(name)} if name else set(USUAL_NAMES[role]) for role, name in stated.items()}
    seen: list[str] = []

    def wants(name: str) -> bool:
        seen.append(name)
        return any(plain(name) in names for names in known.values())

    def is_header(cells: set[str]) -> bool:
        return all(cells & names for names in known.values())

    numbered = isinstance(source, str | Path) and all(name.isdigit() for name in stated.values() if name)
    if not (numbered and any(stated.values())):
        grid = read_grid(source, Request(is_header, wants, layout.charset, layout.sheet))
        # MovieLens's older files have no header. A wide matrix has one, with numbers for names.
        headless = len(seen) <= 5 and any(_NUMBER.fullmatch(name) for name in seen[2:])
        numbered = numbered and headless and not len(grid.rows)
    if numbered:
        stated = {role: name or str(place + 1) for place, (role, name) in enumerate(stated.items())}
        known = {role: {name} for role, name in stated.items()}
        seen = []
        grid = read_grid(source, Request(None, wants, layout.charset, layout.sheet))
    if not seen:
        raise InputError("it is empty. Each row needs a user, an item and a rating.")
    columns = []
    for role, names in known.items():
        found = [column for column in grid.columns if plain(column.name) in names]
        if stated[role] and not found:
            raise no_column(role, stated[role], seen)
        if len(found) != 1:
            raise InputError(
                f"{'more than one' if found else 'no'} column has a usual name for the {role}. "
                f'Name it, as in {role} = "…". The columns are: {listing(seen, 30)}.'
            )
        columns += found
    if len(set(columns)) < 3:
        raise InputError("user, item and rating must be three different columns. Correct one.")
    return Grid(columns, grid.rows, grid.how, grid.points_are_decimal)


def _by_activity(grid: Grid, column: Column) -> np.ndarray:
    """Each row's ID as its rank from the commonest; ties go in the order of the IDs as text."""
    if column.typed:
        values, codes = np.unique(
            column.values.to_numpy(zero_copy_only=False)[column.codes], return_inverse=True
        )
        column = Column(column.name, pc.cast(values, "float64"), codes)
        if (index := column.first(np.abs(values) >= 2**53)) is not None:
            raise InputError(f"{grid.at(column, index)}, which has lost digits. Save these IDs as text.")
        text = pc.cast(values.astype(np.int64), "string") if (values % 1 == 0).all() else column.text
    else:
        # A spreadsheet may save the ID 1026 as 1026.0, or with a no-break space between thousands.
        text = pc.replace_substring_regex(pc.utf8_normalize(column.text, "NFC"), "[\u00a0\u202f]", "")
        text = pc.replace_substring_regex(text, r"^(\d+)\.0+$", r"\1")
    alphabetical = pc.rank(text, tiebreaker="dense").to_numpy().astype(np.intp) - 1
    counts = np.bincount(alphabetical, column.counts)
    rank = np.empty(len(counts), np.int32)
    rank[np.argsort(-counts, kind="stable")] = np.arange(len(counts))
    return rank[alphabetical][column.codes]
