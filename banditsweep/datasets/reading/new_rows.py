"""New rows for a kept policy, encoded as those of its table were."""

import os
import warnings
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from banditsweep.datasets.reading.encoding import filled
from banditsweep.datasets.reading.features import loosely, tidy
from banditsweep.datasets.reading.formats import naming, read_grid
from banditsweep.datasets.reading.grid import Column, Grid, Request, listing, plain
from banditsweep.datasets.reading.matrices import Sparse, as_lists, as_matrix
from banditsweep.datasets.reading.numbers import NO_VALUE, by_row, decimal_mark, parse
from banditsweep.datasets.reading.tables import with_missing
from banditsweep.datasets.rows import encode_categories
from banditsweep.errors import InputError

_TRUTHS = {"true": 1.0, "false": 0.0}


def features_alike(source: Any, raw: dict[str, Any], arrays: dict[str, np.ndarray]) -> np.ndarray:
    """[rows, features] from a DataFrame or a file. `raw` and `arrays` are what `Encoder` noted."""
    names = [read["name"] for read in raw["columns"]]
    if isinstance(source, pd.DataFrame):
        grid = read_grid(_with_the_mark(_named(source, names, raw), raw["decimal"]), Request(lambda _: True))
        return _features(grid, raw, arrays, raw["decimal"])
    if not os.path.exists(source):  # noqa: PTH110, which raises on a long text
        raise InputError(f"There is no file {str(source)!r}. Give a row of text as {{{names[0]!r}: text}}.")
    with naming(source):
        wanted = set(map(plain, names))
        is_header = None if raw["unnamed"] else lambda cells: bool(wanted & cells)
        others = {plain(name): "drop" for read in raw["columns"] for name in read.get("beside", ())}
        grid = read_grid(source, Request(is_header, roles=others | dict.fromkeys(wanted, "feature")))
        if raw["unnamed"]:
            named = zip(grid.columns, _by_place(len(grid.columns), names, raw), strict=True)
            grid = replace(grid, columns=[replace(column, name=name) for column, name in named])
        grid = grid.without(np.logical_and.reduce([column.empty[column.codes] for column in grid.columns]))
        numbers = [
            grid.column(read["name"], "The policy's table") for read in raw["columns"] if "median" in read
        ]
        return _features(grid, raw, arrays, decimal_mark(grid, numbers, "", usual=raw["decimal"]))


def _features(grid: Grid, raw: dict[str, Any], arrays: dict[str, np.ndarray], mark: str) -> np.ndarray:
    grid, parts = with_missing(grid, raw["missing"]), []
    for read in raw["columns"]:
        column = grid.column(read["name"], "The policy's table")
        if "median" in read:
            parts.append(filled(by_row(grid, column, parse(column, mark), "Correct or empty it."), read))
        elif "categories" in read:
            parts.append(_categories(grid, column, read["categories"], raw))
        elif "width" in read:
            parts.append(_of_sparse_file(column, read, arrays))
        elif "reduced" in read:
            from banditsweep.datasets.reading.reduction import matrix_of

            parts.append(_reduced(matrix_of(column), read, arrays))
        elif lists := as_lists(column):
            parts.append(as_matrix(grid, lists, read["length"]))
        else:
            raise InputError(f"{grid.at(column, 0)}, but the policy's table had lists of numbers there.")
    return np.hstack(parts, dtype=np.float64)


def _of_sparse_file(column: Column, read: dict[str, Any], arrays: dict[str, np.ndarray]) -> np.ndarray:
    if isinstance(column, Sparse) and not column.layout:
        return sparse_alike(column.matrix[column.codes], read, arrays)
    if isinstance(column, Sparse) and column.layout == read["layout"] and column.first_index >= read["first"]:
        return _reduced(column.matrix[column.codes], read, arrays)
    raise InputError(
        "its features are not numbered or named as those of the policy's table. Save it as that was, or give "
        f"a matrix of {read['width']:,} columns."
    )


def sparse_alike(rows: Any, read: dict[str, Any], arrays: dict[str, np.ndarray]) -> np.ndarray:
    """From a matrix, sparse or not, where the table was one that stayed sparse."""
    from scipy import sparse

    given = sparse.csr_array(rows, dtype=float)
    if given.shape[1] != read["width"] or not np.isfinite(given.data).all():
        raise InputError(f"A raw row of this policy is {read['width']:,} finite numbers; got {given.shape}.")
    return _reduced(
        sparse.hstack([sparse.csr_array((given.shape[0], read["first"])), given], "csr"), read, arrays
    )


def _reduced(matrix: Any, read: dict[str, Any], arrays: dict[str, np.ndarray]) -> np.ndarray:
    from banditsweep.datasets.reading.reduction import reduced

    fitted = {name: arrays[read["reduced"] + name] for name in ("kept", "weights", "axes")}
    return reduced(matrix, fitted, is_text="width" not in read)


def _categories(grid: Grid, column: Column, names: list[str], raw: dict[str, Any]) -> np.ndarray:
    codes = _places(column, names, raw["spelling"])[column.codes]
    if (codes < 0).any():
        known = listing([repr(name) for name in names])
        unknown = f"{grid.at(column, int(codes.argmin()))}, but the policy's table had only {known}."
        if raw["ordinal"]:
            raise InputError(f"{unknown} Use one of those.")
        warnings.warn(f"{unknown} It counts as none of them.", stacklevel=7)
    return encode_categories(codes, len(names), raw["ordinal"])


def _by_place(width: int, names: list[str], raw: dict[str, Any]) -> list[str]:
    """For a table without a header."""
    if width not in (len(names), len(raw["unnamed"])):
        raise InputError(
            f"The policy's table had no header, so rows must have its {len(raw['unnamed'])} columns, or only "
            f"its {len(names)} features; these have {width}."
        )
    return names if width == len(names) else raw["unnamed"]


def _named(frame: pd.DataFrame, names: list[str], raw: dict[str, Any]) -> pd.DataFrame:
    """pandas numbers columns from 0, where a sweep file calls the first "1"."""
    is_numbered = raw["unnamed"] and not any(isinstance(label, str) for label in frame.columns)
    return frame.set_axis(_by_place(frame.shape[1], names, raw), axis=1) if is_numbered else frame


def _with_the_mark(frame: pd.DataFrame, mark: str) -> pd.DataFrame:
    """A column of numbers and text is read as text, where 1.234 could be over a thousand."""

    def written(cell: Any) -> Any:
        return (
            repr(float(cell)).replace(".", mark)
            if isinstance(cell, float | np.floating) and cell == cell
            else cell
        )

    return (
        frame
        if mark == "."
        else frame.apply(lambda column: column.map(written) if column.dtype == object else column)
    )


def _places(column: Column, names: list[str], spelling: str) -> np.ndarray:
    """Of each of its values among `names`; −1 for none. pandas may have made 007 a 7, and NA empty."""
    key = str if spelling == "exact" or len(set(map(loosely, names))) < len(names) else loosely
    places, by_value = {key(name): place for place, name in enumerate(names)}, defaultdict(list)
    for place, name in enumerate(names):
        by_value[_value(name)].append(place)

    def place_of(text: str) -> int:
        alike = by_value.get(_value(text), [])
        return places.get(key(text), alike[0] if len(alike) == 1 and _value(text) is not None else -1)

    return np.array([place_of(tidy(text)) for text in column.text.to_pylist()], int)


def _value(text: str) -> float | str | None:
    if text.lower() in ("", "none", *NO_VALUE):
        return ""
    try:
        return _TRUTHS[text.lower()] if text.lower() in _TRUTHS else float(text.replace(",", "."))
    except ValueError:
        return None
