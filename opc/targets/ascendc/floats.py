"""The scalar functions on f32 tiles. The vendor's are used within the domains that its documents allow."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

from opc.targets.ascendc.lanes import F32, I32, LaneNode

LIBRARY_CALLS = frozenset({"Erf", "Erfc", "Sin", "Cos", "Tan"})
"""These are not single instructions: they need scratch, and a result apart from their operands."""

_SIGN, _EXPONENT = -(2**31), 0xFF << 23
_BINADES = 277
_WHOLE_FROM = 2.0**23
_MAX_ANGLE = 65000.0
_SQUARE_OVERFLOWS = 1e18
_TURNS_PER_RADIAN, _TURNS_BITS = 0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041, 194
"""1 / (2 pi), as a fraction with this many bits."""


def copysign(x: LaneNode, y: LaneNode) -> LaneNode:
    return (x & ~_SIGN) | (y & _SIGN)


def halves(x: LaneNode) -> tuple[LaneNode, LaneNode]:
    """Two parts of 12 bits, so that products of such parts are exact."""
    head = x & -(2**12)
    return head, x - head


def polynomial(x: LaneNode, coefficients: Sequence[float]) -> LaneNode:
    total = x * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        total = (total + coefficient) * x
    return total + coefficients[0]


def rounding(mode: str) -> Callable[[LaneNode], LaneNode]:
    return lambda x: (abs(x) < _WHOLE_FROM).select(x.cast(I32, mode).cast(F32) | (x & _SIGN), x)


def _sqrt(x: LaneNode) -> LaneNode:
    # Sqrt is specified for positive numbers only.
    return (x > 0).select(x.call("Sqrt"), x.equals(0).select(x, math.nan))


def _expm1(x: LaneNode) -> LaneNode:
    series = x * polynomial(x, [1 / math.factorial(k) for k in range(1, 9)])
    return (abs(x) < 0.5).select(series, x.call("Exp") - 1)


def _log1p(x: LaneNode) -> LaneNode:
    ratio = x / (x * 0.5 + 1)
    series = ratio * polynomial(ratio * ratio, [1 / ((2 * k + 1) * 4**k) for k in range(6)])
    return (abs(x) < 0.4).select(series, (x + 1).call("Ln"))


def _cbrt(x: LaneNode) -> LaneNode:
    root = (abs(x).call("Ln") * (1 / 3)).call("Exp")
    refined = root + (abs(x) / (root * root) - root) * (1 / 3)
    return copysign(refined.equals(refined).select(refined, root), x)


def _cosh(x: LaneNode) -> LaneNode:
    root = (abs(x) * 0.5).call("Exp")
    return root * 0.5 * root + 0.5 / (root * root)


def _sinh(x: LaneNode) -> LaneNode:
    grown = _expm1(abs(x))
    return copysign((abs(x) < 20).select((grown + grown / (grown + 1)) * 0.5, _cosh(x)), x)


def _asinh(x: LaneNode) -> LaneNode:
    near = _log1p(abs(x) + x * x / ((x * x + 1).call("Sqrt") + 1))
    return copysign((abs(x) < _SQUARE_OVERFLOWS).select(near, abs(x).call("Ln") + math.log(2)), x)


def _acosh(x: LaneNode) -> LaneNode:
    near = (x >= 1).select(_log1p(x - 1 + _sqrt((x - 1) * (x + 1))), math.nan)
    return (x < _SQUARE_OVERFLOWS).select(near, x.call("Ln") + math.log(2))


def _tanh(x: LaneNode) -> LaneNode:
    # The vendor's Tanh subtracts 1 from an exponential, and so is 0 for 1e-8.
    grown, square = (x.min(10) * 2).call("Exp"), x * x
    series = x * polynomial(square, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835])
    return (square < 0.09).select(series, (grown - 1) / (grown + 1))


def _atan(x: LaneNode) -> LaneNode:
    """A series about the nearest multiple of pi/4. The vendor's Atan is off by up to 1e-4."""
    slope = abs(x)
    is_flat, is_steep = slope < math.tan(math.pi / 8), slope > math.tan(3 * math.pi / 8)
    rest = is_flat.select(slope, is_steep.select(-1, slope - 1) / is_steep.select(slope, slope + 1))
    series = rest * polynomial(rest * rest, [(-1) ** k / (2 * k + 1) for k in range(9)])
    return copysign(series + is_flat.select(0, is_steep.select(math.pi / 2, math.pi / 4)), x)


def _atan2(y: LaneNode, x: LaneNode) -> LaneNode:
    slope = abs(x).equals(abs(y)).select(abs(x).equals(0).select(0, 1), abs(y / x))
    angle = _atan(slope)
    return copysign((copysign(x.like(1), x) < 0).select(math.pi - angle, angle), y)


def _fmod(x: LaneNode, y: LaneNode) -> LaneNode:
    """Long division, 9 bits at a time, in which no step rounds."""
    rest, divisor = abs(x), abs(y)
    mantissa = ((divisor < 1).select(divisor * 2.0**24, divisor) & ~_EXPONENT) | y.like(1)
    for _ in range(_BINADES // 9 + 1):
        step = ((rest & _EXPONENT) * 2.0**-9 * mantissa).max(divisor)
        times, (head, tail) = (rest / step).cast(I32, "TRUNC").cast(F32), halves(step)
        rest = rest - times * head - times * tail
        rest = (rest < 0).select(rest + step, rest)
    is_defined = (abs(x) < math.inf) & (divisor > 0)
    return is_defined.select((abs(x) < divisor).select(x, copysign(rest, x)), math.nan)


def _small_angle(x: LaneNode) -> LaneNode:
    """An angle that differs from `x` by whole turns. Those are dropped exactly, 12 bits at a time."""
    exponents = range(15, 128, 29)

    def by_size(values: Sequence[float]) -> LaneNode:
        chosen = x.like(values[0])
        for exponent, value in zip(exponents[1:], values[1:]):
            chosen = (abs(x) < 2.0**exponent).select(chosen, value)
        return chosen

    def fraction(turns: LaneNode) -> LaneNode:
        turns = turns.min(_WHOLE_FROM)
        return turns - turns.cast(I32, "RINT").cast(F32)

    # The scaled angle is a multiple of 2^-23, so bits of the factor from 2^23 up give whole turns.
    scaled = abs(x) * by_size([2.0**-exponent for exponent in exponents])
    total = x.like(0)
    for weight in range(11, -62, -12):
        digits = [_TURNS_PER_RADIAN >> (_TURNS_BITS + weight - exponent) & 0xFFF for exponent in exponents]
        factor = by_size([digit * 2.0**weight for digit in digits])
        for part in halves(scaled) if weight > -48 else (scaled,):
            total = total + (fraction(part * factor) if weight > -48 else part * factor)
    angle = fraction(total) * copysign(x.like(2 * math.pi), x)
    return (abs(x) <= _MAX_ANGLE).select(x, (abs(x) < math.inf).select(angle, 0))


def _periodic(name: str) -> Callable[[LaneNode], LaneNode]:
    return lambda x: (abs(x) < math.inf).select(_small_angle(x).call(name), math.nan)


def _call(name: str) -> Callable[..., LaneNode]:
    return lambda x, *others: x.call(name, *others)


FUNCTIONS: dict[str, Callable[..., LaneNode]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "fmod": _fmod,
    "maximum": LaneNode.max,
    "minimum": LaneNode.min,
    "negative": operator.neg,
    "abs": abs,
    "copysign": copysign,
    "sqrt": _sqrt,
    "cbrt": _cbrt,
    "floor": rounding("FLOOR"),
    "ceil": rounding("CEIL"),
    "trunc": rounding("TRUNC"),
    "round": rounding("RINT"),
    "exp": _call("Exp"),
    "expm1": _expm1,
    "log": _call("Ln"),
    "log1p": _log1p,
    "log2": lambda x: x.call("Ln") / math.log(2),
    "log10": lambda x: x.call("Ln") / math.log(10),
    "erf": _call("Erf"),
    "erfc": _call("Erfc"),
    "sin": _periodic("Sin"),
    "cos": _periodic("Cos"),
    "tan": _periodic("Tan"),
    "asin": lambda x: _atan(x / _sqrt((1 - x) * (x + 1))),
    "acos": lambda x: _atan(_sqrt((1 - x) / (x + 1))) * 2,
    "atan": _atan,
    "atan2": _atan2,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": lambda x: copysign(_log1p(abs(x) * 2 / (1 - abs(x))) * 0.5, x),
}
