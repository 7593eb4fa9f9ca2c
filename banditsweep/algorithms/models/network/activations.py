"""The activations. A new one also needs its name in `ModelSettings` and a line in the torch network."""

import math

from numpy import float32

from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.functions import exp, polynomial

ACTIVATIONS = ("relu", "tanh", "gelu")
RELU, TANH, GELU = range(len(ACTIVATIONS))
_ZERO, _ONE, _TWO = float32(0), float32(1), float32(2)
# The normal law's tail over its density, to within 1e-7 (Abramowitz and Stegun, 26.2.17)
_TAIL_SCALE = float32(0.2316419)
_TAIL = tuple(map(float32, (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530, 0)))


@inline
def activate(activation: int, z: float32) -> tuple[float32, float32]:
    """The value at z, and the slope there."""
    if activation == TANH:
        value = _ONE - _TWO / (exp(_TWO * z) + _ONE)
        return value, _ONE - value * value
    if activation == GELU:
        density = exp(-z * z / _TWO) * float32(1 / math.sqrt(2 * math.pi))
        tail = density * polynomial(_ONE / (_ONE + _TAIL_SCALE * abs(z)), _TAIL)
        below = tail if z < _ZERO else _ONE - tail
        return z * below, below + z * density
    return (_ZERO, _ZERO) if z <= _ZERO else (z, _ONE)
