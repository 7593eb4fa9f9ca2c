"""Choose a file's reader by its ending. Those for Excel, Parquet, JSON Lines and DataFrames are here."""

import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from banditsweep.datasets.reading.delimited import BLOCK_BYTES, HEAD_ROWS, read_delimited, unpacked
from banditsweep.datasets.reading.grid import (
    Column,
    Grid,
    Request,
    distinct,
    find_header,
    has_lists,
    header_phrase,
    listing,
    name_all,
)
from banditsweep.datasets.userfile import LIBSVM, ending_of
from banditsweep.errors import InputError, suggest

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_MODULES = {".arff": "arff", ".npz": "npz"} | dict.fromkeys(LIBSVM, "libsvm")  # slow to import


@contextmanager
def naming(source: Any) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{source if isinstance(source, str | Path) else 'The DataFrame'}: {error}"
        ) from None


def read_grid(source: Any, request: Request) -> Grid:
    """The cells of a file or a DataFrame."""
    ending, source = ending_of(source), Path(source) if isinstance(source, str) else source
    module = _MODULES.get(ending)
    reader = (
        _frame if not isinstance(source, Path)
        else getattr(import_module(f"{__package__}.{module}"), f"read_{module}") if module
        else _workbook if ending in _WORKBOOKS
        else _parquet if ending in (".parquet", ".pq")
        else _json_lines if ending in (".json", ".jsonl", ".ndjson")
        else read_delimited
    )  # fmt: skip
    if ending == ".zip":
        raise InputError("it is a zip archive. Unpack it, and name the file inside.")
    if request.sheet and reader is not _workbook:
        raise InputError(f"sheet = {request.sheet!r} is for workbooks only. Remove it.")
    if request.charset and reader is not read_delimited and module not in ("arff", "libsvm"):
        raise InputError(f"charset = {request.charset!r} is for CSV, TSV and ARFF files only. Remove it.")
    if not request.is_header and reader not in (read_delimited, _workbook):
        raise InputError("header = false is for CSV, TSV and Excel files only. Remove it.")
    try:
        return reader(source, request)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"it is damaged, or not what its ending says ({error}). Save it again.") from None


def _frame(frame: Any, request: Request) -> Grid:
    columns = []
    for name, series in frame.items():
        if request.wants(str(name)):
            try:
                cells = pa.array(
                    series.to_numpy() if series.dtype == "category" else series, from_pandas=True
                )
            except (pa.ArrowException, OverflowError):  # a mix of types
                cells = pa.array(
                    [None if empty else str(cell) for cell, empty in zip(series, series.isna(), strict=True)]
                )
            columns.append(
                Column.of(
                    str(name), cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
                )
            )
    return Grid(columns, np.arange(len(frame)), ["a DataFrame, with rows counted from 0"])


def _from_batches(schema: pa.Schema, batches: Iterable[pa.RecordBatch], how: str) -> Grid:
    chunks: list[list[pa.Array]] = [[] for _ in schema]
    count = 0
    for batch in batches:
        count += len(batch)
        for parts, cells in zip(chunks, batch.columns, strict=True):
            parts.append(
                cells if pa.types.is_floating(cells.type) or has_lists(cells.type) else distinct(cells)
            )
    columns = [
        Column.of(name, pa.chunked_array(parts or [pa.nulls(0)]))
        for name, parts in zip(schema.names, chunks, strict=True)
    ]
    return Grid(columns, np.arange(1, count + 1, dtype=np.int32), [how])


def _parquet(path: Path, request: Request) -> Grid:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        # pandas saves a DataFrame's index, which is no feature, under this prefix.
        fields = [
            f for f in file.schema_arrow if request.wants(f.name) and not f.name.startswith("__index_level_")
        ]
        schema = pa.schema(fields)
        rows = 1 << (10 if any(has_lists(field.type) for field in fields) else 20)  # of a batch
        return _from_batches(schema, file.iter_batches(rows, columns=schema.names), "Parquet")


def _json_lines(path: Path, request: Request) -> Grid:
    import pyarrow.json

    with io.BufferedReader(unpacked(path)) as stream:
        lines = list(islice(iter(lambda: stream.readline(BLOCK_BYTES), b""), HEAD_ROWS))
    # Arrow skips unwanted fields, such as a review's text, only if it is told the types of the others.
    votes: dict[str, Counter[pa.DataType]] = defaultdict(Counter)
    for number, line in enumerate(lines, 1):
        try:
            fields = json.loads(line.strip() or b"{}").items()
        except (ValueError, AttributeError):
            raise InputError(
                f"line {number} is not a whole JSON object in UTF-8. Save it as JSON Lines, or as CSV."
            ) from None
        for name, value in fields:
            votes[name][_json_type(value)] += value not in (None, [])
    schema = pa.schema(
        (name, seen.most_common(1)[0][0]) for name, seen in votes.items() if request.wants(name)
    )
    with pyarrow.json.open_json(
        unpacked(path),
        pyarrow.json.ReadOptions(use_threads=False, block_size=BLOCK_BYTES),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    ) as reader:
        return _from_batches(schema, reader, "JSON Lines")


def _json_type(value: Any) -> pa.DataType:
    if isinstance(value, list):
        return pa.list_(_json_type(value[0] if value else ""))
    return {bool: pa.bool_(), int: pa.float64(), float: pa.float64()}.get(type(value), pa.string())


def _workbook(path: Path, request: Request) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if request.sheet and request.sheet not in book.sheet_names:
                raise InputError(
                    f"there is no sheet {request.sheet!r}. {suggest(request.sheet, book.sheet_names)}"
                )
            names = [request.sheet] if request.sheet else book.sheet_names
            sheets = {name: _sheet_rows(book, name, merges=path.suffix.lower() != ".ods") for name in names}
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be read ({error}). Save it again.") from None
    headers = {
        name: find_header([list(map(_as_text, row)) for row in rows[:HEAD_ROWS]], request)
        for name, rows in sheets.items()
    }
    matches = [repr(name) for name, (found, _, _) in headers.items() if found]
    if len(matches) > 1:
        raise InputError(
            f"the sheets {listing(matches)} could each be the table. Choose one, as in sheet = {matches[0]}."
        )
    sheet = max(headers, key=lambda name: (headers[name][0], len(sheets[name])))
    _, start, titles = headers[sheet]
    body = sheets[sheet][start:]
    columns = [
        Column.of(name, pa.chunked_array([_sheet_cells([row[place] for row in body])]))
        for place, name in enumerate(name_all(titles, len(titles)))
        if request.wants(name)
    ]
    how = [f"sheet {sheet!r}", header_phrase(start, request)]
    return Grid(columns, np.arange(len(body)) + start + 1, how)


def _sheet_rows(book: Any, name: str, merges: bool) -> list[list[Any]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows = sheet.to_python(skip_empty_area=False)
    # A cell merged down over several rows belongs to each, but is stored in the first alone.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges else []:
        for row in rows[top + 1 : bottom + 1] if left == right else []:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _sheet_cells(cells: list[Any]) -> pa.Array:
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return pa.array(map(_as_text, cells), pa.string())


def _as_text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
