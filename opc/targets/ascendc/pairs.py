"""f64 as the sum of two f32 tiles: about 46 bits, within the range of f32.

The AI Core has no f64. This serves the arithmetic of `linspace`, `logspace` and `arange`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass

from opc.targets.ascendc.floats import halves
from opc.targets.ascendc.lanes import F32, LaneGraph, LaneNode
from opc.targets.ascendc.power import power
from opc.targets.operators.computation import Refusal


def _finite(x: LaneNode) -> LaneNode:
    """An error term is NaN beside an infinite result, which it must not spoil."""
    if x.is_literal:
        return x if math.isfinite(x.detail) else x.like(0)
    return (abs(x) < math.inf).select(x, 0)


@dataclass(frozen=True)
class Pair:
    """`head` is the nearest f32."""

    head: LaneNode
    tail: LaneNode

    @classmethod
    def of(cls, x: LaneNode) -> Pair:
        return cls(x, x.like(0))

    @classmethod
    def of_number(cls, graph: LaneGraph, number: float) -> Pair:
        head = graph.scalar(number, F32)
        if math.isfinite(number) and number and not 2.0**-126 <= abs(head.detail) < math.inf:
            raise Refusal(f"it has no f64, and {number} is beyond the range of f32")
        return cls(head, _finite(head.like(number - head.detail)))

    @classmethod
    def of_integers(cls, x: LaneNode) -> Pair:
        return cls._normalised((x & -(2**12)).to(F32), (x & (2**12 - 1)).to(F32))

    @classmethod
    def _normalised(cls, head: LaneNode, *errors: LaneNode) -> Pair:
        terms = [error for error in errors if not (error.is_literal and error.detail == 0)]
        if not terms:
            return cls.of(head)
        tail = _finite(sum(terms[1:], terms[0]))
        total = head + tail
        return cls(total, _finite(tail - (total - head)))

    def __add__(self, other: Pair) -> Pair:
        a, b = self.head, other.head
        total = a + b
        kept = total - a
        return self._normalised(total, (a - (total - kept)) + (b - kept), self.tail, other.tail)

    def __neg__(self) -> Pair:
        return Pair(-self.head, -self.tail)

    def __sub__(self, other: Pair) -> Pair:
        return self + -other

    def __mul__(self, other: Pair) -> Pair:
        product, (a, b), (c, d) = self.head * other.head, halves(self.head), halves(other.head)
        error = (a * c - product) + a * d + b * c + b * d
        pairs = ((self.head, other.tail), (other.head, self.tail))
        return self._normalised(product, error, *(x * y for x, y in pairs if y.detail != 0))

    def __truediv__(self, other: Pair) -> Pair:
        first = self.head / other.head
        return self._normalised(first, (self - other * Pair.of(first)).head / other.head)

    def __abs__(self) -> Pair:
        return select(self.head < 0, -self, Pair(abs(self.head), self.tail))

    def __pow__(self, exponent: Pair) -> Pair:
        """As exact as an f32 power is: the tails enter as a first-order correction."""
        change = exponent.tail * abs(self.head).call("Ln")
        if self.tail.detail != 0:
            change = change + exponent.head * (self.tail / self.head)
        return Pair.of(power(self.head, exponent.head) * _finite(change).call("Exp"))

    def compare(self, mode: str, other: Pair) -> LaneNode:
        ties = self.head.equals(other.head)
        return ties.select(self.tail.compare(mode, other.tail), self.head.compare(mode, other.head))


def select(mask: LaneNode, x: Pair, y: Pair) -> Pair:
    return Pair(mask.select(x.head, y.head), x.tail if x.tail is y.tail else mask.select(x.tail, y.tail))


FUNCTIONS: dict[str, Callable[..., Pair]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "abs": abs,
    "power": operator.pow,
}
