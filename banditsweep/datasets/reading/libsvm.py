"""LIBSVM files, through scikit-learn's reader. The columns are `label`, and each feature's index."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from banditsweep.datasets.reading.delimited import BLOCK_BYTES, text_of
from banditsweep.datasets.reading.grid import Column, Grid, Request, show
from banditsweep.datasets.reading.matrices import split, stays_sparse, whole
from banditsweep.errors import InputError


def read_libsvm(path: Path, request: Request) -> Grid:
    blocks, labels, lines_read = [], [], 0
    # A kept policy's new rows need not reach the last of its features.
    indices = [int(name) for name, role in request.roles.items() if role == "feature" and name.isdecimal()]
    width, first, is_whole = max(indices, default=0) + 1, int(0 not in indices), False
    with text_of(path, request.charset) as text:
        while lines := text.readlines(BLOCK_BYTES):  # in blocks, so that too large a file is refused early
            block, found = _parse(lines, lines_read)
            blocks.append(block)
            labels += found
            lines_read += len(lines)
            width, first = max(width, block.shape[1]), int(block.indices.min(initial=first))
            is_whole = stays_sparse(len(labels), width - first, request)
    if not labels:
        raise InputError("it is empty. It needs a line for each row.")
    for block in blocks:
        block.resize(block.shape[0], width)
    matrix = sparse.vstack(blocks, "csr")
    columns = (
        [whole(matrix, first, "LIBSVM")] if is_whole else split(matrix[:, first:], lambda at: str(at + first))
    )
    cells = labels if max(map(len, labels)) > 1 else [each[0] if each else np.nan for each in labels]
    columns.append(Column.of("label", pa.chunked_array([pa.array(cells)])))
    return Grid(columns, np.arange(1, len(labels) + 1), ["LIBSVM"], usual_answer="label")


def _parse(lines: list[str], lines_before: int) -> tuple[Any, list[tuple[float, ...]]]:
    try:
        return load_svmlight_file(io.BytesIO("\n".join(lines).encode()), multilabel=True, zero_based=True)
    except (ValueError, OverflowError) as error:
        if half := len(lines) // 2:  # the reader does not say which line it was
            _parse(lines[:half], lines_before)
            _parse(lines[half:], lines_before + half)
        raise InputError(
            f"line {lines_before + 1}, {show(lines[0].strip())}, is not LIBSVM ({error}). Write numbers as "
            "in '2 1:0.5 7:3', with rising indices, and several labels as in '2,5 1:0.5'."
        ) from None
