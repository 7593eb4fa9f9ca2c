"""CSV and its relatives, streamed through Arrow's reader."""

import codecs
import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from charset_normalizer import from_bytes

from banditsweep.datasets.reading.grid import (
    Column,
    Grid,
    Request,
    distinct,
    find_header,
    header_phrase,
    name_all,
    show,
)
from banditsweep.datasets.userfile import COMPRESSIONS
from banditsweep.errors import InputError

HEAD_ROWS = 100
SAMPLE_BYTES = 128 << 20
BLOCK_BYTES = 8 << 20
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", "::": "double colons"}
# What spreadsheets write, strictest first. A few accents are too little to choose among all that exist.
CHARSETS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_NAME_CHARSET = 'Save it as UTF-8, or name its character set, as in charset = "cp932".'


def unpacked(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, COMPRESSIONS.get(path.suffix.lower(), "detect"))


@contextmanager
def _decoding(path: Path, named: str) -> Iterator[str]:
    """The file's character set, for as long as it is being read."""
    csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))
    charset = _charset(path, named)
    try:
        yield charset
    except UnicodeError as error:
        raise InputError(f"it is not all {charset} text ({error}). {_NAME_CHARSET}") from None


@contextmanager
def text_of(path: Path, named: str) -> Iterator[io.TextIOWrapper]:
    with _decoding(path, named) as charset, _opened(path, charset) as text:
        yield text


def _opened(path: Path, charset: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(unpacked(path), charset.replace("utf-8", "utf-8-sig"), newline="")


def read_delimited(path: Path, request: Request) -> Grid:
    with _decoding(path, request.charset) as charset:
        return _read(path, charset, request)


def _charset(path: Path, named: str) -> str:
    if named:
        try:
            b"a".decode(named, "ignore")
        except LookupError:
            raise InputError(f"charset = {named!r} is unknown. Use a name such as utf-8 or cp1251.") from None
        return codecs.lookup(named).name
    with unpacked(path) as stream:
        sample = stream.read(SAMPLE_BYTES)
    if len(sample) == SAMPLE_BYTES:
        sample = sample[: sample.rfind(b"\n")]
    fitting = from_bytes(sample, cp_isolation=CHARSETS, threshold=10, preemptive_behaviour=False)
    if not fitting:
        raise InputError(f"it is not text in a usual character set. {_NAME_CHARSET}")
    return codecs.lookup(min((match.encoding for match in fitting), key=CHARSETS.index)).name


def _records(
    path: Path, charset: str, separator: str, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells, and the number of the line that it ends on."""
    with _opened(path, charset) as text:
        reader = csv.reader(text, delimiter=separator[0], skipinitialspace=True, strict=strict)
        for cells in reader:
            yield reader.line_num, cells[:: len(separator)]


def _head(path: Path, charset: str, separator: str) -> list[tuple[int, list[str]]]:
    head: list[tuple[int, list[str]]] = []
    with suppress(csv.Error):  # under the wrong separator a quote may never close
        head.extend(islice(_records(path, charset, separator), HEAD_ROWS))
    return head


def _read(path: Path, charset: str, request: Request) -> Grid:
    heads = {separator: _head(path, charset, separator) for separator in SEPARATORS}
    headers = {
        separator: find_header([cells for _, cells in head], request) for separator, head in heads.items()
    }

    def fit(separator: str) -> tuple[bool, bool, int]:
        found, _, names = headers[separator]
        # Without a header, "1,5;2,5" has more cells at commas; so these come last among separators that fit.
        found = found and len(names) > 1
        return found, found and not request.is_header and separator != ",", len(names)

    separator = max(SEPARATORS, key=fit)
    found, start, names = headers[separator]
    head = heads[separator]
    body = [cells for _, cells in head[start:] if "".join(cells).strip()]
    how = [f"{charset} text", f"separated by {SEPARATORS[separator]}"]
    how.append(header_phrase(start, request))
    if not found or not body:
        nothing = pa.chunked_array([], pa.string())
        return Grid([Column.of(name, nothing) for name in names if request.wants(name)], np.arange(0), how)
    width = len(names)
    if not "".join([*names[len(body[0]) :], *body[0][width:]]).strip():  # a separator ends only some lines
        width = len(body[0])
    skip = head[start - 1][0] if start else 0
    columns, rows = _body(path, charset, separator, skip, name_all(names, width), request)
    return Grid(columns, rows + (start - skip), how, points_are_decimal=separator in (",", "::"))


def _body(
    path: Path, charset: str, separator: str, skip: int, names: list[str], request: Request
) -> tuple[list[Column], np.ndarray]:
    blank: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_other_width(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.strip(f' \t"\x1a{separator}'):
            ragged.append(row)
            return "error"
        blank.append(row.number)
        return "skip"

    step = len(separator)  # Arrow splits at one character, so "::" leaves an empty column between two
    fields = [str(place) for place in range(step * (len(names) - 1) + 1)]
    kept: dict[int, list[pa.Array]] = {place: [] for place, name in enumerate(names) if request.wants(name)}
    count, line_breaks = 0, False
    try:
        with pyarrow.csv.open_csv(
            unpacked(path),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=BLOCK_BYTES,
                skip_rows=skip,
                column_names=fields,
                encoding=charset,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator[0],
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_other_width,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(fields, pa.string())),
        ) as reader:
            for batch in reader:
                count += len(batch)
                line_breaks = line_breaks or any(map(_has_line_break, batch.columns))
                for place, chunks in kept.items():
                    chunks.append(distinct(batch.column(step * place)))
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"it cannot be read as {charset} CSV ({error}). Save it again.") from None
        row = ragged[0]
        raise InputError(
            f"row {row.number} has {row.actual_columns} cells between {SEPARATORS[separator]}, not "
            f"{row.expected_columns}: {show(row.text)}. Complete or delete it, and quote cells that hold "
            "a separator."
        ) from None
    if line_breaks:
        _check_quotes(path, charset, separator)
    rows = np.arange(skip + 1, skip + 1 + count + len(blank), dtype=np.int32)
    columns = [Column.of(names[place], pa.chunked_array(kept.pop(place))) for place in list(kept)]
    return columns, np.delete(rows, np.array(blank, int) - skip - 1)


def _has_line_break(cells: pa.Array) -> bool:
    data = cells.buffers()[2].to_pybytes()
    return b"\n" in data or b"\r" in data


def _check_quotes(path: Path, charset: str, separator: str) -> None:
    """Arrow lets a quote that is never closed swallow the rows after it. Python's reader does not."""
    line = 0
    try:
        for ended, _ in _records(path, charset, separator, strict=True):
            line = ended
    except csv.Error:
        raise InputError(f"line {line + 1} opens a quote that is not closed. Close or remove it.") from None
