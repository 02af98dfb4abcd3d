"""Integers from i64 tensors. The vector unit computes with their low 32 bits.

Each such tile has an estimate: an f32 tile that is below 2^31 only where 32 bits hold the value. Whatever
needs the whole value has the kernel check the estimate, and stop if it is too large.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce

from opc.shapes.dims import Size
from opc.targets.ascendc.lanes import F32, LaneNode
from opc.targets.ascendc.nest import TileAxis

TOO_WIDE = "an i64 value does not fit in the 32 bits that the AI Core computes with"
_BELOW_LIMIT = 2.0**31 - 128
BEYOND_LIMIT = 2.0**32
_MARGIN = 1 + 2.0**-20
"""More than what a float operation rounds away, and what `_BELOW_LIMIT` does."""


def of_narrow(low: LaneNode) -> LaneNode:
    return abs(low.to(F32)).min(_BELOW_LIMIT)


def saturated(low: LaneNode, high: LaneNode, estimate: LaneNode) -> LaneNode:
    """The nearest i32."""
    return (estimate < 2.0**31).select(low, (high < 0).select(-(2**31), 2**31 - 1, low.dtype))


def of_words(low: LaneNode, high: LaneNode) -> LaneNode:
    fits = (high - low.max(-1).min(0)).equals(0)
    return fits.select(of_narrow(low), BEYOND_LIMIT)


def of_bounded(low: LaneNode, bound: Size | None) -> LaneNode:
    """The bound of an i32 would leave no room for a sum, so a tile that surely fits speaks for itself."""
    assert bound is not None
    fits = isinstance(bound, int) and bound < 2**31
    return of_narrow(low) if fits and not low.is_scalar else low.graph.scalar(bound, F32)


def estimate(function: str, operands: Sequence[LaneNode]) -> LaneNode:
    if function in ("maximum", "minimum", "fmod", "cast"):
        return reduce(LaneNode.max, operands)
    if function in ("negative", "abs", "quotient", "bitwise_right_shift"):
        return operands[0] * _MARGIN
    if function == "multiply":
        # A value that does not fit has no true estimate, but any factor but 0 keeps it beyond the limit.
        return (reduce(operator.mul, operands) * _MARGIN).min(BEYOND_LIMIT)
    if function == "bitwise_left_shift":
        return (operands[0] * (operands[1].min(32) * math.log(2)).call("Exp") * 1.001).min(BEYOND_LIMIT)
    if function == "power":
        return (operands[0].max(1).call("Ln") * operands[1]).min(23).call("Exp") * 1.001
    return reduce(operator.add, operands) * _MARGIN


def of_fold(terms: LaneNode, combiner: str, axis: TileAxis) -> LaneNode:
    return terms.graph.fold(terms.max(1) if combiner == "prod" else terms, combiner, axis) * 1.01
