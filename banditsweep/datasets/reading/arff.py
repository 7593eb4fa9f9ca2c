"""ARFF files, dense or sparse, through the reader that scikit-learn has for OpenML.

scipy's takes neither strings, sparse rows nor accents, and only the quotes that the first row has.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.externals import _arff

from banditsweep.datasets.reading.delimited import text_of
from banditsweep.datasets.reading.grid import Column, Grid, Request, distinct, plain, show
from banditsweep.datasets.reading.matrices import check_size, stays_sparse, whole
from banditsweep.errors import InputError
from banditsweep.hashing import hash_of

Attributes = list[tuple[str, Any]]  # each one's name, and "NUMERIC", "STRING" or its nominal values
BATCH_CELLS = 1_000_000
_NAME = r"""@attribute\s+('(?:\\.|[^'\\])*'|"[^"]*"|[^\s{]+)\s*"""
# What Weka takes, as the reader does. It knows no dates or ranges, and would cut 2.5 to an "integer" 2.
_HEADER = {
    r"@relation.*": "@relation table",
    _NAME + r"(\{.*\})\s*(%.*)?": r"@attribute \1 \2",
    _NAME + r"\s(numeric|real|integer)\b.*": r"@attribute \1 numeric",
    _NAME + r"\s(string|date)\b.*": r"@attribute \1 string",
}


class _Lines:
    """The file's lines, with the latest kept for a message."""

    def __init__(self, text: Iterable[str]) -> None:
        self.text, self.number, self.latest = text, 0, ""

    def __iter__(self) -> Iterator[str]:
        for line in self.text:
            self.number, self.latest = self.number + 1, line.strip()
            if self.latest.startswith("@"):
                forms = (re.fullmatch(form, self.latest, re.IGNORECASE) for form in _HEADER)
                fits = (m.expand(new) for m, new in zip(forms, _HEADER.values(), strict=True) if m)
                yield next(fits, self.latest)
            elif self.latest and not self.latest.startswith("%"):
                yield self.latest


def read_arff(path: Path, request: Request) -> Grid:
    with text_of(path, request.charset) as text:
        is_sparse = next((line for line in _Lines(text) if line[0] != "@"), "").startswith("{")
    with text_of(path, request.charset) as text:
        lines = _Lines(text)
        try:
            found = _arff.load(lines, return_type=_arff.LOD_GEN if is_sparse else _arff.DENSE_GEN)
            attributes = found["attributes"]
            columns = (_sparse if is_sparse else _dense)(found["data"], attributes, request)
        except (InputError, UnicodeError):
            raise
        except (_arff.ArffException, ValueError, IndexError, csv.Error) as error:
            way_out = _WAYS_OUT.get(type(error), "It needs @relation, @attribute lines, @data and then rows")
            raise InputError(
                f"line {lines.number}, {show(lines.latest)}, cannot be read as ARFF. {way_out}."
            ) from None
    # Weka's class is the last attribute, unless another is named.
    nominal = [name for name, kind in attributes if isinstance(kind, list)]
    usual = [name for name in nominal if name.lower() == "class"] or {attributes[-1][0]} & set(nominal)
    rows = np.arange(1, len(columns[0].codes) + 1)
    return Grid(columns, rows, ["ARFF, with rows counted from @data"], usual_answer=next(iter(usual), ""))


_WAYS_OUT = {
    _arff.BadAttributeName: "An earlier attribute has that name. Rename one",
    _arff.BadAttributeType: "An attribute must be numeric, string, date, or values in braces, quoted if they "
    "hold spaces",
    _arff.BadNominalValue: "It has a value that its attribute does not list. Correct it, or add it there",
    _arff.BadNumericalValue: "It has a word for a number. Correct it, or write ? for an empty cell",
    _arff.BadDataFormat: "It must have one value for each attribute, between commas",
    _arff.BadLayout: "After @relation, @attribute and @data, rows must be all dense or all sparse, without "
    "weights, and values that hold spaces must be quoted",
}


def _column(name: str, kind: Any, chunks: list[pa.Array]) -> Column:
    return replace(Column.of(name, pa.chunked_array(chunks)), is_nominal=isinstance(kind, list))


def _cells(cells: Any, kind: Any) -> pa.Array:
    return pa.array(cells, pa.float64()) if kind == "NUMERIC" else distinct(pa.array(cells, pa.string()))


def _dense(rows: Iterator[list[Any]], attributes: Attributes, request: Request) -> list[Column]:
    chunks, count = [[_cells([], kind)] for _, kind in attributes], 0
    while batch := list(islice(rows, 1 + BATCH_CELLS // len(attributes))):
        check_size(count := count + len(batch), len(attributes), attributes[-1][0])
        for parts, cells, (_, kind) in zip(chunks, zip(*batch, strict=True), attributes, strict=True):
            parts.append(_cells(cells, kind))
    return [_column(*attribute, chunks.pop(0)) for attribute in attributes]


def _sparse(rows: Iterator[dict[int, Any]], attributes: Attributes, request: Request) -> list[Column]:
    """A value that is left out is 0, or the first that its attribute lists. Text is held as its number."""
    texts = {
        place: {text: code for code, text in enumerate([""] if kind == "STRING" else kind)}
        for place, (_, kind) in enumerate(attributes)
        if kind != "NUMERIC"
    }
    blocks, count, is_whole = [], 0, False
    while batch := list(islice(rows, 2_000)):
        is_whole = stays_sparse(count := count + len(batch), len(attributes), request)
        values = [
            texts[place].setdefault(value, len(texts[place]))
            if place in texts and value is not None
            else value
            for row in batch
            for place, value in row.items()
        ]
        parts = np.array(values, float), list(chain(*batch)), np.cumsum([0, *map(len, batch)])
        blocks.append(sparse.csr_array(parts, (len(batch), len(attributes))))
    matrix = sparse.vstack(blocks, "csr")
    apart = [
        place
        for place, (name, kind) in enumerate(attributes)
        if not is_whole or plain(name) in request.roles or kind == "STRING" or len(texts.get(place, ())) > 2
    ]
    check_size(count, len(apart), attributes[-1][0])
    columns = []
    for place, numbers in zip(apart, matrix[:, apart].toarray(order="F").T, strict=True):
        cells = pa.array(numbers, from_pandas=True)
        if place in texts:
            cells = pa.array(list(texts[place]), pa.string()).take(cells.cast(pa.int32()))
        columns.append(_column(*attributes[place], [cells]))
    if is_whole:
        rest = np.delete(np.arange(len(attributes)), apart)
        layout = hash_of([(plain(attributes[place][0]), attributes[place][1]) for place in rest])
        columns.append(whole(matrix[:, rest], 0, layout, [column.name for column in columns]))
    return columns
