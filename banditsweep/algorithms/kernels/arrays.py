"""The arrays that compiled code takes. Each name is an annotation for the reader, mypy and numba alike."""

import math
from typing import Annotated

import numpy as np
from numba import types

Floats = Annotated[np.ndarray, types.float32[::1]]
Floats2 = Annotated[np.ndarray, types.float32[:, ::1]]
Floats3 = Annotated[np.ndarray, types.float32[:, :, ::1]]
Doubles = Annotated[np.ndarray, types.float64[::1]]
Doubles2 = Annotated[np.ndarray, types.float64[:, ::1]]
Integers = Annotated[np.ndarray, types.int64[::1]]
Flags = Annotated[np.ndarray, types.boolean[::1]]
Arms = Annotated[np.ndarray, types.int32[::1]]  # as they are stored
Arms2 = Annotated[np.ndarray, types.int32[:, ::1]]
Flags2 = Annotated[np.ndarray, types.boolean[:, ::1]]
Integers2 = Annotated[np.ndarray, types.int64[:, ::1]]
# Slices and transposes
FloatsView = Annotated[np.ndarray, types.float32[:, :]]
DoublesView = Annotated[np.ndarray, types.float64[:, :]]

VECTOR_BYTES = 64  # the widest register of any processor, and a line of its cache
_WORTH_ALIGNING = 1024  # numbers


def padded(count: int, dtype: type = np.float32) -> int:
    """`count` numbers, rounded up to whole vectors."""
    lanes = VECTOR_BYTES // (8 if dtype is np.float64 else 4)
    return -(-count // lanes) * lanes


def zeros(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """They start on a line of the cache, since a vector that lies across two takes twice as long to load."""
    if (size := math.prod(shape)) < _WORTH_ALIGNING:
        return np.zeros(shape, dtype)
    spare: np.ndarray = np.zeros(size + VECTOR_BYTES, dtype)
    start = -spare.ctypes.data % VECTOR_BYTES // spare.itemsize
    return spare[start : start + size].reshape(shape)
