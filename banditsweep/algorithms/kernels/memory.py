"""Copies, views and reinterpretations that numba would allocate for, or lacks."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from banditsweep.algorithms.kernels.vectors import INDEX, LANE, Array, instruction, least


def _copy(context: Any, b: Any, target: Array, source: Array) -> None:
    count = least(b, target.shape[0], source.shape[0])
    cgutils.raw_memmove(b, target.data, source.data, count, target.bytes)


@instruction(lambda target, source: types.none if target.dtype == source.dtype else None, _copy)
def copy(target: np.ndarray, source: np.ndarray) -> None:
    """As many numbers as both contiguous arrays have."""
    target[: len(source)] = source[: len(target)]


def _as_matrix(context: Any, b: Any, flat: Array, rows: Any, columns: Any) -> Any:
    with cgutils.if_unlikely(b, b.icmp_unsigned(">", b.mul(rows, columns), flat.shape[0])):
        context.call_conv.return_user_exc(b, ValueError, ("a matrix does not fit in its buffer",))
    matrix, size = context.make_array(types.float32[:, ::1])(context, b), INDEX(flat.bytes)
    context.populate_array(
        matrix,
        data=flat.data,
        shape=[rows, columns],
        strides=[b.mul(columns, size), size],
        itemsize=size,
        meminfo=None,
    )
    return matrix._getvalue()


@instruction(lambda *_: types.float32[:, ::1], _as_matrix)
def as_matrix(flat: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """A view of the start of a float32 buffer."""
    return flat[: rows * columns].reshape(rows, columns)


@instruction(lambda _: types.int32, lambda context, b, number: b.bitcast(number, LANE))
def bits_of(number: np.float32) -> np.int32:
    return number.view(np.int32)


@instruction(lambda _: types.float32, lambda context, b, bits: b.bitcast(bits, ir.FloatType()))
def float_of(bits: np.int32) -> np.float32:
    return bits.view(np.float32)
