"""The scalar functions on i32 tiles. The vector unit has no integer division, and the 310p no shifts."""

from __future__ import annotations

import operator
from collections.abc import Callable

from opc.shapes.dtypes import DType
from opc.targets.ascendc.lanes import F32, I32, LaneNode


def wrapped(x: LaneNode, dtype: DType) -> LaneNode:
    """The low bits that a narrower type keeps."""
    low, high = dtype.limits
    return x if dtype.itemsize >= 4 else ((x - low) & (high - low)) + low


def saturated(x: LaneNode, dtype: DType) -> LaneNode:
    """An f32 tile as integers. Cast stops at the ends of i32 by itself."""
    x = x.equals(x).select(x, 0)
    return (x if dtype.itemsize >= 4 else x.max(dtype.limits[0]).min(dtype.limits[1])).cast(I32, "TRUNC")


def _divided(x: LaneNode, y: LaneNode) -> tuple[LaneNode, LaneNode]:
    """The quotient toward zero, and its remainder. Both are 0 where `y` is."""
    # Negative magnitudes, since the least integer has no positive one.
    rest, step = x.min(-x), y.min(-y).min(-1)
    count = x.like(0)
    # A float quotient has 24 bits, so the second one leaves an error of at most 1.
    for _ in range(2):
        estimate = (rest.to(F32) / step.to(F32)).cast(I32, "TRUNC")
        count, rest = count + estimate, rest - estimate * step
    count = count + (rest <= step).to(I32) - (rest > 0).to(I32)
    quotient = count * _sign(x) * _sign(y)
    return quotient, (x - quotient * y) * abs(_sign(y))


def _sign(x: LaneNode) -> LaneNode:
    return x.max(-1).min(1)


def floor_divided(x: LaneNode, y: LaneNode) -> tuple[LaneNode, LaneNode]:
    """As `//` and `%` of dim expressions."""
    quotient, rest = _divided(x, y)
    quotient = quotient + (_sign(rest) * _sign(y)).min(0)
    return quotient, x - quotient * y


def _power(x: LaneNode, y: LaneNode) -> LaneNode:
    result, square = x.like(1), x
    for bit in range(y.detail.bit_length() if y.is_literal and y.detail >= 0 else 31):
        result = result * ((square - 1) * (y & (1 << bit)).min(1) + 1)
        square = square * square
    return result if y.is_literal and y.detail >= 0 else ((y < 0) & ~abs(x).equals(1)).select(0, result)


def _power_of_two(exponent: LaneNode) -> LaneNode:
    """For exponents from 0 to 31, where it wraps."""
    result = exponent.like(1)
    for bit in range(5):
        result = result * ((exponent & (1 << bit)).min(1) * (2 ** (1 << bit) - 1) + 1)
    return result


def _shift_left(x: LaneNode, y: LaneNode) -> LaneNode:
    return x * _power_of_two(y) * (1 - abs(_sign(y & -32)))


def _shift_right(x: LaneNode, y: LaneNode) -> LaneNode:
    shifted = floor_divided(x, _power_of_two(y.max(0).min(30)))[0]
    return ((y < 0) | (y > 30)).select(_sign(x).min(0), shifted)


FUNCTIONS: dict[str, Callable[..., LaneNode]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "maximum": LaneNode.max,
    "minimum": LaneNode.min,
    "negative": operator.neg,
    "abs": abs,
    "quotient": lambda x, y: _divided(x, y)[0],
    "fmod": lambda x, y: _divided(x, y)[1],
    "power": _power,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_left_shift": _shift_left,
    "bitwise_right_shift": _shift_right,
}
