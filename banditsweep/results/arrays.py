"""Into and out of Arrow. pyarrow's own converters import pandas, which would double a command's time."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from banditsweep.outcome import Recording

PARAMETERS = "parameters"  # the one recording that is a vector


def numbers(values: pa.Array) -> np.ndarray:
    """A view of an array without nulls."""
    return np.from_dlpack(values)


def recordings(cell: pa.ListScalar) -> dict[str, Recording]:
    return {
        item["name"].as_py(): Recording(
            item["every"].as_py(),
            numbers(item["values"].values).reshape(-1, item["width"].as_py()),
            item["sketched"].as_py(),
        )
        for item in cell.values or ()
    }


def arrow_array(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    """Null where `valid` is false."""
    bits = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [bits, pa.py_buffer(values)])


def arrow_table(rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> pa.Table:
    from pyarrow import json as arrow_json

    lines = "\n".join(map(json.dumps, [{}, *rows])).encode()  # the reader refuses empty input
    return arrow_json.read_json(
        pa.BufferReader(lines),
        arrow_json.ReadOptions(use_threads=False, block_size=len(lines) + 1),
        arrow_json.ParseOptions(explicit_schema=schema),
    ).slice(1)
