"""What compiled code needs of the system: the time, and Ctrl-C."""

import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from banditsweep.algorithms.kernels.vectors import instruction

_INT, _LONG, _DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(_INT, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _clock(context: Any, builder: Any) -> Any:
    moment = cgutils.alloca_once(builder, ir.ArrayType(_LONG, 2))
    _call(builder, "clock_gettime", _INT(time.CLOCK_MONOTONIC), moment)
    seconds, nanos = (
        builder.sitofp(part, _DOUBLE) for part in cgutils.unpack_tuple(builder, builder.load(moment))
    )
    return builder.fadd(seconds, builder.fmul(nanos, _DOUBLE(1e-9)))


@instruction(lambda: types.float64, _clock)
def clock() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def _handle_signals(context: Any, builder: Any) -> None:
    python = context.get_python_api(builder)
    lock = python.gil_ensure()
    has_raised = cgutils.is_not_null(builder, _call(builder, "PyErr_CheckSignals"))
    python.gil_release(lock)
    with cgutils.if_unlikely(builder, has_raised):
        context.call_conv.return_exc(builder)


@instruction(lambda: types.none, _handle_signals)
def handle_signals() -> None:
    """Run the handlers of any signals that have come, which may raise. Python does so by itself."""
