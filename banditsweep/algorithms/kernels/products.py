"""The one matrix product behind every layer and every regression."""

import numpy as np

from banditsweep.algorithms.kernels.arrays import (
    VECTOR_BYTES,
    Doubles,
    DoublesView,
    Floats,
    Floats2,
    FloatsView,
    Integers,
    zeros,
)
from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.part import Part, compiled
from banditsweep.algorithms.kernels.vectors import TALL, multiply_rows, multiply_tall

NO_FLOOR = -np.inf
WORTH_SKIPPING = 32  # a lone row of at least so many numbers is searched for zeros
WORTH_SAMPLING = 96  # in a product this deep and wide, the first row tells whether all should be


@inline
def _multiply(
    out: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    start: np.ndarray,
    floor: float,
    gate: np.ndarray,
    every: np.ndarray,
    used: np.ndarray,
) -> None:
    rows, columns = out.shape
    inner = left.shape[1]
    # The tiles check no bounds, so this is what keeps them inside the arrays.
    fits = len(left) == rows and len(right) >= inner and len(every) >= inner and len(start) >= columns
    is_whole = right.shape[1] == columns and columns * out.itemsize % VECTOR_BYTES == 0
    if not (fits and is_whole and (len(gate) == 0 or (len(gate) >= rows and gate.shape[1] == columns))):
        raise ValueError("the shapes of a product do not agree")
    tall, column = rows - rows % TALL, 0
    if tall and min(inner, columns) >= WORTH_SAMPLING:
        count = 0
        for value in left[0]:
            count += value != 0
        tall = 0 if 3 * count < inner else tall  # a row that is mostly zeros is quicker alone
    while tall and column < columns:
        column += multiply_tall(out, left, right, start, floor, gate, 0, tall, column, every[:inner])
    for row in range(tall, rows):
        count, indices, column = inner, every, 0
        if inner >= WORTH_SKIPPING:
            count, indices = 0, used
            for index in range(inner):
                used[np.uint64(count)] = index
                count += left[np.uint64(row), np.uint64(index)] != 0
        while column < columns:
            column += multiply_rows(
                out, left, right, start, floor, gate, row, row + 1, column, indices[:count]
            )


class Products(Part):
    """Of float32 matrices whose rows, but for `left`'s, are contiguous whole vectors of at most `size`."""

    every: Integers  # 0, 1, 2, …
    used: Integers
    zeros: Floats  # for a `start` of nothing
    ungated: Floats2

    def __init__(self, size: int) -> None:
        self.every, self.ungated = np.arange(0), zeros(0, 0)
        self.make_room(size)

    def make_room(self, size: int) -> None:
        if size > len(self.every):
            self.every, self.used, self.zeros = np.arange(size), np.empty(size, int), zeros(size)

    @compiled
    def multiply(
        self, out: FloatsView, left: FloatsView, right: FloatsView, start: Floats, floor: float, gate: Floats2
    ) -> None:
        """out = max(start + left · right, floor); or with a `gate`, 0 where that is 0 and no floor."""
        _multiply(out, left, right, start, floor, gate, self.every, self.used)


@inline
def product(products: Products, out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """out = left · right"""
    products.multiply(out, left, right, products.zeros, NO_FLOOR, products.ungated)


class DoubleProducts(Part):
    """The same in float64."""

    every: Integers
    used: Integers
    zeros: Doubles

    def __init__(self, inner: int, columns: int) -> None:
        self.every, self.used, self.zeros = np.arange(inner), np.empty(inner, int), np.zeros(columns)

    @compiled
    def multiply(self, out: DoublesView, left: DoublesView, right: DoublesView) -> None:
        _multiply(out, left, right, self.zeros, NO_FLOOR, out[:0], self.every, self.used)
