"""`x ** y` on f32 tiles. The vendor's `Power` is exp(y ln x) in f32, which misses even 7 ** 2."""

from __future__ import annotations

import math

from opc.targets.ascendc.floats import copysign, halves, polynomial, rounding
from opc.targets.ascendc.lanes import F32, I32, LaneNode

_MOST_FACTORS = 15
"""No higher power of an odd number above 1 fits in 24 bits, so only these and powers of 2 can be exact."""
_TWO_OVER_LN2 = 2 / math.log(2)
_TWO_OVER_LN2_HEAD = round(_TWO_OVER_LN2 * 2**10) / 2**10


def _within(x: LaneNode, limit: float) -> LaneNode:
    return x.max(-limit).min(limit)


def _nearest(x: LaneNode) -> LaneNode:
    return _within(x, 200).cast(I32, "RINT")


def _scaled(x: LaneNode, exponent: LaneNode) -> LaneNode:
    """x * 2**exponent, by two factors that are both normal numbers."""
    first = _nearest(exponent.cast(F32) * 0.5)
    for part in (first, exponent - first):
        x = x * x.graph.instruction("Copy", F32, (part + 127) * 2**23)
    return x


def _log2(x: LaneNode) -> tuple[LaneNode, LaneNode]:
    """A head of 12 bits and the rest, together good to about 30. It is a series in (m - 1) / (m + 1)."""
    exponent = _nearest(x.call("Ln") * (1 / math.log(2)))
    mantissa = _scaled(x, -exponent)
    above, total = mantissa - 1, mantissa + 1
    ratio = above / total
    ratio_head, (above_head, above_tail) = halves(ratio)[0], halves(above)
    ratio_tail = (above - ratio_head * 2 - ratio_head * above_head - ratio_head * above_tail) / total
    square = ratio * ratio
    rest = ratio_tail + ratio * square * polynomial(square, [1 / k for k in range(3, 13, 2)])
    whole, large = exponent.cast(F32), ratio_head * _TWO_OVER_LN2_HEAD
    small = ratio_head * (_TWO_OVER_LN2 - _TWO_OVER_LN2_HEAD) + rest * _TWO_OVER_LN2
    head = halves(whole + large + small)[0]
    return head, whole - head + large + small


def _of_magnitude(x: LaneNode, y: LaneNode) -> LaneNode:
    (head, tail), y = _log2(x), _within(y, 2.0**40)
    y_head, y_tail = halves(y)
    large, small = y_head * head, y_tail * head + y * tail
    exponent = _nearest(large + small)
    fraction = _within(large - exponent.cast(F32) + small, 1)
    power = _scaled((fraction * math.log(2)).call("Exp"), exponent)
    at_ends = ((x > 1) ^ (y < 0)).select(math.inf, 0)
    return ((x.equals(0) | x.equals(math.inf)) & y.equals(y)).select(at_ends, power)


def _multiplied(x: LaneNode, count: int) -> LaneNode:
    if count < 2:
        return x if count else x.like(1)
    root = _multiplied(x, count // 2)
    return root * root * x if count % 2 else root * root


def power(x: LaneNode, y: LaneNode) -> LaneNode:
    if y.is_literal and abs(y.detail) <= _MOST_FACTORS and y.detail % 1 == 0:
        product = _multiplied(x, abs(int(y.detail)))
        return 1 / product if y.detail < 0 else product
    truncated = rounding("TRUNC")
    is_whole, result = truncated(y).equals(y), _of_magnitude(abs(x), y)
    if not (x.is_literal and x.detail > 0):
        is_odd = is_whole & ~truncated(y * 0.5).equals(y * 0.5)
        result = is_odd.select(copysign(result, x), result)
        result = ((x < 0) & (x > -math.inf) & ~is_whole).select(math.nan, result)
    if not y.is_literal:
        count, product, square = y.cast(I32, "TRUNC"), x.like(1), x
        for bit in range(_MOST_FACTORS.bit_length()):
            product, square = ((count & 1 << bit) > 0).select(product * square, product), square * square
        result = (is_whole & (y >= 0) & (y <= _MOST_FACTORS)).select(product, result)
    return x.equals(1).select(1, result)
