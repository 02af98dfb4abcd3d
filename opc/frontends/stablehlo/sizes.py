"""Arithmetic on the sizes of a symbolic export.

The builder tracks sums and products of sizes by itself. JAX spells `//` and `%` as a truncating division
and a correction, and relies on its assertions that no dim is 0; this brings both back to plain dims.
"""

from __future__ import annotations

from collections.abc import Sequence

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import DType
from opc.shapes.logic import Condition


def known_size(value: Value) -> Size | None:
    """The one element of `value`, if it follows from the sizes of the inputs and not from their data."""
    values = value.type.values
    return values[0] if values and len(values) == 1 and not logic.is_signed(values[0]) else None


class SizeArithmetic:
    def __init__(self, g: Builder) -> None:
        self.g = g
        self._shifts: dict[dims.Atom, Size] = {}
        self._corrections: dict[Shape, Size] = {}
        """`a // b` or `a % b`, by the operands of the select that would correct a truncating division."""

    def assume(self, condition: Condition) -> None:
        """Note a guard of the form `b >= 2`."""
        match dims.applied(condition, logic.AT_LEAST):
            case (dims.Dim(atom=dims.Symbol() as symbol), int(least)):
                self._shifts[symbol] = symbol.dim + least

    def decide(self, condition: Condition) -> Condition:
        """`condition`, or its value if the lower bounds that are guarded settle it."""
        if isinstance(condition, int):
            return condition
        shifted = dims.substitute(condition, self._shifts)
        return shifted if isinstance(shifted, int) else condition

    def evaluate(self, name: str, operands: Sequence[Value]) -> Value | None:
        """The result of a scalar op on symbolic sizes, where it is better known here than to the builder."""
        known = [known_size(x) for x in operands if x.shape == ()]
        sizes = tuple(size for size in known if size is not None)
        if len(sizes) != len(operands) or operands[-1].dtype not in (DType.i32, DType.i64):
            return None
        result = self._evaluate(name, sizes) if any(map(dims.variables, sizes)) else None
        return None if result is None else self.g.full((), result, operands[-1].dtype)

    def _evaluate(self, name: str, sizes: Shape) -> Size | None:
        match name, sizes:
            case "stablehlo.sign", (a,):
                return self._sign(a)
            case "stablehlo.divide", (a, b):
                return self._quotient(a, b)
            case "stablehlo.remainder", (a, b):
                return self._remainder(a, b)
            case "stablehlo.select", (condition, a, b):
                return self._corrections.get(sizes, logic.where(self.decide(condition), a, b))
            case "stablehlo.maximum" | "stablehlo.minimum", (a, b):
                for large, small in ((a, b), (b, a)):
                    if self.decide(logic.at_least(large, small)) == 1:
                        return large if name == "stablehlo.maximum" else small
        return None

    def _negative(self, a: Size) -> Condition:
        return self.decide(logic.less(a, 0))

    def _sign(self, a: Size) -> Size:
        return self._negative(-a) - self._negative(a)

    def _rounded_down(self, a: Size, b: Size) -> Condition:
        """Whether `a // b` is below the quotient that is rounded toward zero."""
        opposite = logic.unequal(self._negative(a), self._negative(b))
        return logic.all_of(opposite, logic.unequal(dims.mod(a, b), 0))

    def _quotient(self, a: Size, b: Size) -> Size:
        is_zero = self.decide(logic.equal(b, 0))
        quotient = logic.where(is_zero, -1, dims.floordiv(a, b) + self._rounded_down(a, b))
        if is_zero == 0:
            signs_differ = self.decide(logic.unequal(self._sign(a), self._sign(b)))
            inexact = self.decide(logic.unequal(self._remainder(a, b), 0))
            self._corrections[logic.all_of(signs_differ, inexact), quotient - 1, quotient] = dims.floordiv(
                a, b
            )
        return quotient

    def _remainder(self, a: Size, b: Size) -> Size:
        rest = dims.mod(a, b) - b * self._rounded_down(a, b)
        signs_differ = logic.unequal(self._negative(rest), self._negative(b))
        inexact = self.decide(logic.unequal(rest, 0))
        self._corrections[logic.all_of(signs_differ, inexact), rest + b, rest] = dims.mod(a, b)
        return rest
