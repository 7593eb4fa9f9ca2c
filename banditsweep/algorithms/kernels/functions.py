"""exp, ln, sin and cos in float32. A loop over these vectorises, and one over `math`'s does not."""

import math

import numpy as np
from numpy import float32, int32

from banditsweep.algorithms.kernels.compiler import inline
from banditsweep.algorithms.kernels.memory import bits_of, float_of

# Taylor coefficients, the highest power first
_EXP = tuple(float32(1 / math.factorial(n)) for n in range(6, -1, -1))
_ATANH = tuple(float32(1 / n) for n in (7, 5, 3, 1))
_SIN = tuple(float32((-1) ** n / math.factorial(2 * n + 1)) for n in range(4, -1, -1))
_COS = tuple(float32((-1) ** n / math.factorial(2 * n)) for n in range(5, -1, -1))
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_ROOT_HALF = int(float32(math.sqrt(0.5)).view(int32))


@inline
def polynomial(x: float32, coefficients: tuple[float32, ...]) -> float32:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@inline
def exp(x: float32) -> float32:
    """As 2ⁿ eʳ. It is held within what a float32 can hold, and NaN passes."""
    x = float32(-80) if x < float32(-80) else float32(80) if x > float32(80) else x
    twos = np.rint(x * float32(1 / math.log(2)))
    power = float_of(int32((int32(twos) + _EXPONENT_BIAS) << _MANTISSA_BITS))
    return power * polynomial(x - twos * float32(math.log(2)), _EXP)


@inline
def log(x: float32) -> float32:
    """Of a positive x = 2ⁿ m with m near 1, where ln m = 2 atanh((m − 1) / (m + 1))."""
    twos = int32(int32(bits_of(x) - _ROOT_HALF) >> _MANTISSA_BITS)
    near_one = float_of(int32(bits_of(x) - (twos << _MANTISSA_BITS)))
    ratio = (near_one - float32(1)) / (near_one + float32(1))
    return float32(twos) * float32(math.log(2)) + float32(2) * ratio * polynomial(ratio * ratio, _ATANH)


@inline
def sin_and_cos(angle: float32) -> tuple[float32, float32]:
    """For an angle within ±π / 2."""
    return angle * polynomial(angle * angle, _SIN), polynomial(angle * angle, _COS)
