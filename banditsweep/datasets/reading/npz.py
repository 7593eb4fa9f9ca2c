"""numpy's `.npz` files. A vector is a column, and a matrix `X` the columns `X[0]`, `X[1]`, …"""

import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from banditsweep.datasets.reading.grid import Column, Grid, Request, listing, plain
from banditsweep.datasets.reading.matrices import check_size, split, stays_sparse, whole
from banditsweep.errors import InputError

_OF_SAVE_NPZ = {
    "format",
    "shape",
    "data",
    "indices",
    "indptr",
    "row",
    "col",
    "coords",
    "offsets",
    "_is_array",
}
_SAVE_SPARSE = (
    'scipy.sparse.save_npz("X.npz", X), and then add the answers: '
    'numpy.savez("table.npz", **numpy.load("X.npz"), y=y)'
)


def read_npz(path: Path, request: Request) -> Grid:
    try:
        with path.open("rb") as opened, np.lib.npyio.NpzFile(opened, allow_pickle=False) as file:
            return _read(path, file, request)
    except InputError:
        raise
    except (ValueError, KeyError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"it cannot be read as .npz ({error}). Save it again, with numpy.savez.") from None


def _read(path: Path, file: Any, request: Request) -> Grid:
    headers = {name: _header(file, name) for name in file.files}
    columns: list[Column] = []
    if {"format", "shape", "data"} <= headers.keys():
        headers = {name: header for name, header in headers.items() if name not in _OF_SAVE_NPZ}
        if not headers and "feature" not in request.roles.values():
            raise InputError(f"it holds a sparse matrix, but no answers. Save it with {_SAVE_SPARSE}.")
        rows, width = map(int, file["shape"])
        is_whole = stays_sparse(rows, width, request)
        matrix = sparse.csr_array(sparse.load_npz(path), dtype=float)
        matrix.check_format()
        matrix.sum_duplicates()
        columns = [whole(matrix)] if is_whole else split(matrix, str)
    elif {"indices", "indptr"} <= headers.keys():
        raise InputError(f"it holds parts of a sparse matrix, but not its format. Use {_SAVE_SPARSE}.")
    else:  # the rows are those of the answers, or else of the largest array
        shapes = sorted((shape for shape, _ in headers.values() if shape), key=math.prod, reverse=True)
        answers = [shape for name, (shape, _) in headers.items() if shape and _is_answer(name, request)]
        rows = next(iter(answers + shapes), (0,))[0]
    others = []
    for name, (shape, dtype) in headers.items():
        role = request.roles.get(plain(name))
        if role == "drop":
            columns.append(Column(name, pa.array([""]), np.zeros(rows, np.int32)))
        elif dtype.hasobject and shape[:1] in ((), (rows,)):
            raise InputError(
                f"array {name!r} holds Python objects, which are never unpickled. Add it to drop, or save it "
                f"as {name}.astype(float) or {name}.astype(str). For a sparse matrix use {_SAVE_SPARSE}."
            )
        elif shape[:1] == (rows,):
            check_size(rows, len(columns) + math.prod(shape[1:]), name)
            columns += _columns(name, file[name], _is_answer(name, request))
        elif role:
            raise InputError(f"array {name!r} has shape {shape}, but there are {rows:,} rows. Correct it.")
        else:
            others.append(f"{name!r} of shape {shape}")
    how = ["npz, with rows counted from 0", *[f"without {listing(others)}"] * bool(others)]
    if others and len(columns) < 2:
        raise InputError(f"only one array has {rows:,} rows, unlike {listing(others)}. Give each as many.")
    usual = [name for name in headers if name.lower() in ("y", "label", "labels", "target", "targets")]
    return Grid(columns, np.arange(rows), how, usual_answer=usual[0] if len(usual) == 1 else "")


def _is_answer(name: str, request: Request) -> bool:
    return request.roles.get(plain(name)) in ("correct_arm", "correct_arms", "rewards")


def _header(file: Any, name: str) -> tuple[tuple[int, ...], np.dtype]:
    """An array's shape and type, without reading it."""
    with file.zip.open(f"{name}.npy") as member:
        is_first = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(member)
    return shape, dtype


def _columns(name: str, array: np.ndarray, is_answer: bool) -> list[Column]:
    if array.dtype.names:
        return [each for field in array.dtype.names for each in _columns(field, array[field], is_answer)]
    if array.dtype.kind not in "biufUSM":
        raise InputError(f"array {name!r} holds {array.dtype}, not numbers or text. Add it to drop.")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    array = array.reshape(len(array), math.prod(array.shape[1:]))
    if array.shape[1] == 1:
        return [Column.of(name, pa.chunked_array([pa.array(array[:, 0])]))]
    if array.dtype.kind in "USM":
        return [_columns(f"{name}[{place}]", cells, False)[0] for place, cells in enumerate(array.T)]
    if is_answer:
        lists = pa.FixedSizeListArray.from_arrays(array.astype(float).ravel(), array.shape[1])
        return [Column.of(name, pa.chunked_array([lists]))]
    return split(array, lambda place: f"{name}[{place}]")
