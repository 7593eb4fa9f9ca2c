"""Vector instructions, as portable LLVM code. Each function's Python body says what it does, and is what
runs with the compiler off.

A vector is 64 bytes on every processor, and LLVM splits it into the registers that there are. Sums are taken
in one fixed order, so a result does not depend on the shape of a tile.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from banditsweep.algorithms.kernels.arrays import VECTOR_BYTES
from banditsweep.algorithms.kernels.compiler import processor_features

INDEX, LANE = ir.IntType(64), ir.IntType(32)
# A tile's sums stay in registers: its height in rows, and the widths in vectors that it may have.
TALL_WIDTHS: tuple[int, ...]
ROW_WIDTHS: tuple[int, ...]
if "+avx512f" in processor_features():  # 32 registers of a vector each; others have room for 8 vectors
    TALL, TALL_WIDTHS, ROW_WIDTHS = 4, (4, 3, 2, 1), (8, 7, 4, 3, 2, 1)
else:
    TALL, TALL_WIDTHS, ROW_WIDTHS = 6, (1,), (4, 3, 2, 1)


def instruction[Function: Callable[..., Any]](
    result: Callable[..., Any], generate: Callable[..., Any]
) -> Callable[[Function], Function]:
    """Compiled calls of the function become what `generate` emits. `result` maps types to its type."""

    def register(function: Function) -> Function:
        class Typing(AbstractTemplate):
            key = function

            def generic(self, arguments: Any, named: Any) -> Any:
                return result(*arguments)(*map(types.unliteral, arguments))

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = [
                Array(context, builder, kind, value) if isinstance(kind, types.Array) else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            value = generate(context, builder, *given)
            return context.get_dummy_value() if value is None else value

        infer_global(function, types.Function(Typing))
        lower_builtin(function, types.VarArg(types.Any))(lower)
        return function

    return register


class Array:
    """A numba array, read and written a vector at a time along its last axis."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.context, self.builder = context, builder
        self.data, self.item = array.data, context.get_data_type(kind.dtype)
        self.shape, self.strides = (
            cgutils.unpack_tuple(builder, each) for each in (array.shape, array.strides)
        )
        self.bytes = context.get_abi_sizeof(self.item)
        self.lanes = VECTOR_BYTES // self.bytes
        self.vector = ir.VectorType(self.item, self.lanes)

    def pointer(self, index: tuple[Any, ...], kind: Any) -> Any:
        b, is_vector = self.builder, kind is self.vector
        if self.context.enable_boundscheck:
            ends = [*index[:-1], b.add(index[-1], INDEX((self.lanes - 1) * is_vector))]
            for at, size in zip([*index, *ends], self.shape * 2, strict=True):
                cgutils.do_boundscheck(self.context, b, at, size)
        place = b.bitcast(self.data, cgutils.voidptr_t)
        strides = [*self.strides[:-1], INDEX(self.bytes) if is_vector else self.strides[-1]]
        for at, stride in zip(index, strides, strict=True):
            place = b.gep(place, [b.mul(at, stride)])
        return b.bitcast(place, kind.as_pointer())

    def load(self, *index: Any) -> Any:
        return self.builder.load(self.pointer(index, self.vector), align=self.bytes)

    def load_as(self, wanted: Any, at: Any, mask: Any) -> Any:
        """Widened to the `wanted` type. Lanes outside any `mask` are not read, and are 0."""
        b, kind = self.builder, ir.VectorType(self.item, wanted.count)
        place = b.bitcast(self.pointer((at,), self.item), kind.as_pointer())
        if mask is None:
            vector = b.load(place, align=self.bytes)
        else:
            given = [place, LANE(self.bytes), mask, kind(None)]
            function = ir.FunctionType(kind, [each.type for each in given])
            name = f"llvm.masked.load.v{wanted.count}f{8 * self.bytes}.p0"
            vector = b.call(cgutils.get_or_insert_function(b.module, function, name), given)
        return vector if kind == wanted else b.fpext(vector, wanted)

    def store(self, vector: Any, *index: Any) -> None:
        self.builder.store(vector, self.pointer(index, self.vector), align=self.bytes)

    def number(self, *index: Any) -> Any:
        return self.builder.load(self.pointer(index, self.item))

    def spread(self, number: Any) -> Any:
        if number.type != self.item:
            number = self.builder.fptrunc(number, self.item)
        first = self.builder.insert_element(self.vector(None), number, LANE(0))
        return _shuffle(self.builder, first, first, [0] * self.lanes)

    def multiply_add(self, *vectors: Any) -> Any:
        name = f"llvm.fmuladd.v{self.lanes}f{8 * self.bytes}"
        kind = ir.FunctionType(self.vector, [self.vector] * 3)
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), vectors)

    def each_vector(self, other: "Array") -> Any:
        """A loop over the whole vectors that both arrays have."""
        last = self.builder.sub(least(self.builder, self.shape[0], other.shape[0]), INDEX(self.lanes - 1))
        return cgutils.for_range_slice(self.builder, INDEX(0), last, INDEX(self.lanes))


def _shuffle(builder: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(LANE, len(lanes))(lanes))


def least(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_signed("<", left, right), left, right)


def _tiles(height: int, widths: tuple[int, ...], skips: bool) -> Callable[..., Any]:
    """Emits a loop over tiles of each width, and runs the widest that fits."""

    def generate(context: Any, b: Any, *arguments: Any) -> Any:
        out, left, right, start, floor, gate, first, last, column, used = arguments
        done, taken = b.append_basic_block(), cgutils.alloca_once(b, INDEX)
        floor, zero, room = out.spread(floor), out.vector(None), b.sub(out.shape[1], column)
        for width in widths:
            with b.if_then(b.icmp_signed(">=", room, INDEX(width * out.lanes * (width > 1)))):
                with cgutils.for_range_slice(b, first, last, INDEX(height)) as (top, _):
                    rows = [b.add(top, INDEX(row)) for row in range(height)]
                    columns = [b.add(column, INDEX(vector * out.lanes)) for vector in range(width)]
                    sums = [[cgutils.alloca_once_value(b, start.load(at)) for at in columns] for _ in rows]
                    with cgutils.for_range(b, used.shape[0] if skips else left.shape[1]) as loop:
                        inner = used.number(loop.index) if skips else loop.index
                        vectors = [right.load(inner, at) for at in columns]
                        for row, cells in zip(rows, sums, strict=True):
                            factor = out.spread(left.number(row, inner))
                            for vector, cell in zip(vectors, cells, strict=True):
                                b.store(out.multiply_add(factor, vector, b.load(cell)), cell)
                    cells = [
                        (row, at, b.load(cell))
                        for row, own in zip(rows, sums, strict=True)
                        for at, cell in zip(columns, own, strict=True)
                    ]
                    with b.if_else(cgutils.is_null(b, gate.shape[0])) as (floored, gated):
                        with floored:  # NaN passes, so that divergence shows
                            for row, at, total in cells:
                                out.store(b.select(b.fcmp_ordered(">", floor, total), floor, total), row, at)
                        with gated:
                            for row, at, total in cells:
                                is_shut = b.fcmp_ordered("<=", gate.load(row, at), zero)
                                out.store(b.select(is_shut, zero, total), row, at)
                b.store(INDEX(width * out.lanes), taken)
                b.branch(done)
        b.unreachable()
        b.position_at_end(done)
        return b.load(taken)

    return generate


@instruction(lambda *_: types.int64, _tiles(1, ROW_WIDTHS, skips=True))
def multiply_rows(
    out: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    start: np.ndarray,
    floor: float,
    gate: np.ndarray,
    first: int,
    last: int,
    column: int,
    used: np.ndarray,
) -> int:
    """Some columns of `out[first:last]`, from `column` on, as in `Products.multiply`. Returns how many.

    Only the `used` columns of `left` are read.
    """
    total = start[column : out.shape[1]] + left[first:last, used] @ right[used, column:]
    out[first:last, column:] = (
        np.where(gate[first:last, column:] <= 0, 0, total) if len(gate) else total.clip(floor)
    )
    return out.shape[1] - column


@instruction(lambda *_: types.int64, _tiles(TALL, TALL_WIDTHS, skips=False))
def multiply_tall(*arguments: Any) -> int:
    """The same, `TALL` rows at a time. All columns of `left` must be used."""
    return multiply_rows(*arguments)


def _dot(context: Any, b: Any, left: Array, right: Array, count: Any, *others: Array) -> Any:
    lanes, cell = left.lanes, cgutils.alloca_once_value(b, left.vector(None))
    for array in (left, right, *others):
        count = least(b, count, array.shape[0])
    whole = b.and_(count, INDEX(-lanes))

    def add(at: Any, mask: Any = None) -> None:
        first, last, *more = (array.load_as(left.vector, at, mask) for array in (left, right, *others))
        b.store(left.multiply_add(reduce(b.fmul, more, first), last, b.load(cell)), cell)

    with cgutils.for_range_slice(b, INDEX(0), whole, INDEX(lanes)) as (at, _):
        add(at)
    with b.if_then(b.icmp_signed("<", whole, count)):
        order = ir.VectorType(LANE, lanes)
        rest = b.insert_element(order(None), b.trunc(b.sub(count, whole), LANE), LANE(0))
        add(whole, b.icmp_signed("<", order(list(range(lanes))), _shuffle(b, rest, rest, [0] * lanes)))
    total = b.load(cell)
    while (half := total.type.count // 2) >= 1:
        total = b.fadd(*(_shuffle(b, total, total, list(range(at, at + half))) for at in (0, half)))
    return b.extract_element(total, LANE(0))


@instruction(lambda left, *_: left.dtype, _dot)
def dot(left: np.ndarray, right: np.ndarray, count: int, factor: np.ndarray | None = None) -> Any:
    """Over the first `count` numbers of contiguous arrays, each times `factor`'s if that is given."""
    return left[:count] * (1 if factor is None else factor[:count]) @ right[:count]


def _add_scaled(context: Any, b: Any, total: Array, factor: Any, term: Array) -> None:
    factor = total.spread(factor)
    with total.each_vector(term) as (at, _):
        total.store(total.multiply_add(factor, term.load(at), total.load(at)), at)


@instruction(lambda *_: types.none, _add_scaled)
def add_scaled(total: np.ndarray, factor: float, term: np.ndarray) -> None:
    """For two contiguous arrays of whole vectors."""
    total += factor * term


def _transpose_square(context: Any, b: Any, out: Array, matrix: Array, row: Any, column: Any) -> None:
    lanes, half = out.lanes, out.lanes // 2
    vectors = [matrix.load(b.add(row, INDEX(line)), column) for line in range(lanes)]
    zips = [[start + lane // 2 + lanes * (lane % 2) for lane in range(lanes)] for start in (0, half)]
    for _ in range(half.bit_length()):
        vectors = [
            _shuffle(b, vectors[line], vectors[line + half], order) for line in range(half) for order in zips
        ]
    for line, vector in enumerate(vectors):
        out.store(vector, b.add(column, INDEX(line)), row)


@instruction(lambda *_: types.none, _transpose_square)
def transpose_square(out: np.ndarray, matrix: np.ndarray, row: int, column: int) -> None:
    """The square of one vector's side whose corner is at `row` and `column`."""
    side = VECTOR_BYTES // out.itemsize
    out[column : column + side, row : row + side] = matrix[row : row + side, column : column + side].T
