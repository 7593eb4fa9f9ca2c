"""Matrices of numbers as a table's columns, and columns of lists as matrices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from banditsweep.datasets.reading.grid import Column, Grid, Lists, Request, as_numpy, plain
from banditsweep.datasets.reading.numbers import LARGEST
from banditsweep.errors import InputError

MAX_CELLS = 500_000_000
DENSE_CELLS, DENSE_WIDTH = 100_000_000, 20_000  # the most of a sparse file that is made dense
EXACT_WIDTH = 2_000  # beyond it, exact principal components take long
SPARSE = "sparse features"


@dataclass(frozen=True, eq=False, kw_only=True)
class Sparse(Column):
    """The features of a sparse file, as one column. Row i holds `matrix[codes[i]]`."""

    matrix: Any  # scipy's CSR
    first_index: int  # 1 in most LIBSVM files
    layout: str  # equal for files whose features correspond; empty for a bare matrix
    beside: Sequence[str]  # the attributes that were taken out of it


def stays_sparse(rows: int, width: int, request: Request) -> bool:
    """Whether a sparse file with at least so much is kept whole, for `components`. It may be refused."""
    if "feature" in request.roles.values():  # a kept policy's rows go the way that its table did
        if plain(SPARSE) in request.roles:
            return True
        check_size(rows, width, SPARSE)
        return False
    is_large = rows * width > DENSE_CELLS or width > DENSE_WIDTH
    if is_large and not request.reduces:
        raise InputError(
            f"it is sparse, and its first {rows:,} rows have {width:,} features, past the limit of "
            f"{DENSE_WIDTH:,} features or {DENSE_CELLS:,} numbers for making it dense. Set components, as in "
            "components = 100, to reduce it as it is."
        )
    return is_large or (request.reduces and width > EXACT_WIDTH)


def whole(matrix: Any, first: int = 0, layout: str = "", beside: Sequence[str] = ()) -> Column:
    rows = matrix.shape[0]
    if len(bad := np.flatnonzero(~(np.abs(matrix.data) <= LARGEST))):
        raise InputError(
            f"feature {matrix.indices[bad[0]]}, row {matrix.indptr.searchsorted(bad[0], 'right')}, holds "
            f"{matrix.data[bad[0]]}, but a sparse file that is reduced needs finite numbers. Fill it in."
        )
    matrix.eliminate_zeros()
    cells = pa.array(np.zeros(rows)), np.arange(rows)
    return Sparse(SPARSE, *cells, matrix=matrix, first_index=first, layout=layout, beside=beside)


def split(matrix: Any, name_of: Callable[[int], str]) -> list[Column]:
    """A column for each of a dense or sparse [rows, features]."""
    dense = matrix.toarray(order="F") if hasattr(matrix, "toarray") else matrix
    codes = np.arange(len(dense), dtype=np.int32)
    by_column = np.ascontiguousarray(dense.T, np.float64)
    return [Column(name_of(place), pa.array(numbers), codes) for place, numbers in enumerate(by_column)]


def as_lists(column: Column) -> Lists | None:
    """Also where the lists were saved as text, such as [0.1, 0.2] or [0.1 0.2]."""
    if isinstance(column, Lists):
        return column
    text = pc.if_else(pa.array(column.empty | (column.counts == 0)), None, column.text)
    if not pc.all(pc.starts_with(text, "["), min_count=0).as_py():
        return None
    parts = pc.ascii_split_whitespace(pc.utf8_trim(pc.replace_substring(text, ",", " "), "[] \r\n"))
    try:
        return Lists(column.name, parts.cast(pa.list_(pa.float64())), column.codes)
    except pa.ArrowInvalid:
        return None


def as_matrix(grid: Grid, column: Lists, length: int | None = None) -> np.ndarray:
    """[rows, length], which is by default the commonest. Any other list is refused."""
    lengths = as_numpy(pc.list_value_length(column.values).fill_null(0))[column.codes]
    length = length or int(np.bincount(lengths, lengths > 0).argmax())
    if len(odd := np.flatnonzero(lengths != length)):
        raise InputError(
            f"column {column.name!r}, row {grid.rows[odd[0]]}, holds {lengths[odd[0]]:,} numbers, where the "
            f"table's lists have {length:,}. Correct or delete that row, or add the column to drop."
        )
    is_in_order = np.array_equal(column.codes, np.arange(len(column.values)))
    lists = column.values if is_in_order else column.values.take(column.codes)
    matrix = as_numpy(lists.flatten()).reshape(len(lengths), length)
    if not -LARGEST <= float(matrix.min()) <= float(matrix.max()) <= LARGEST:
        row, place = np.argwhere(~(np.abs(matrix) <= np.float64(LARGEST)))[0]
        raise InputError(
            f"column {column.name!r}, row {grid.rows[row]}, holds {matrix[row, place]} at index {place}, but "
            f"a list's numbers must all be there, and within ±{LARGEST:g}. Correct or delete that row."
        )
    return matrix


def check_size(rows: int, width: int, name: str) -> None:
    if rows * width > MAX_CELLS:
        raise InputError(
            f"with column {name!r} there are {width:,} numbers in each of {rows:,} rows, past the limit of "
            f"{MAX_CELLS:,} in all. Use fewer rows, drop columns or set ordinal = true."
        )
