"""The elementwise ops on complex numbers, in terms of their parts `a` and `b`.

Branch cuts, and the sign of a zero on them, are those of C99. The inverse functions use Kahan's formulas.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.definition import definition
from opc.dialect.ops import arithmetic, comparison, elementary  # noqa: F401  (they define the ops)
from opc.dialect.ops.arithmetic import Formula
from opc.dialect.ops.complex_numbers import parts
from opc.dialect.value import Value
from opc.shapes.dtypes import DType

_HUGE = 1e8
"""From here on, 1 is lost beside the square of a number even in f64."""


def _define(name: str, function: Callable[..., Any]) -> None:
    kind: Any = definition(name)
    kind.on_complex = function


def _on_complex(function: Formula) -> Formula:
    _define(function.__name__.strip("_"), function)
    return function


def _by_parts(name: str, join: str) -> None:
    def function(g: Builder, *zs: Value) -> Any:
        return g.apply(join, *(g.apply(name, *side) for side in zip(*(parts(g, z) for z in zs))))

    _define(name, function)


for _name in ("add", "subtract", "negative", "positive", "round", "stop_gradient"):
    _by_parts(_name, "complex")
for _name in ("not_equal", "isnan", "isinf"):
    _by_parts(_name, "bitwise_or")
for _name in ("equal", "isfinite"):
    _by_parts(_name, "bitwise_and")
_define("abs", lambda g, z: g.hypot(*parts(g, z)))
_define("square", lambda g, z: z * z)
_define("reciprocal", lambda g, z: 1 / z)
_define("rsqrt", lambda g, z: 1 / g.sqrt(z))
_define("sigmoid", lambda g, z: 1 / (1 + g.exp(-z)))
_define("log2", lambda g, z: _scaled(g, g.log(z), math.log2(math.e)))
_define("log10", lambda g, z: _scaled(g, g.log(z), math.log10(math.e)))
_define("cos", lambda g, z: g.cosh(_turned(g, z)))
_define("sin", lambda g, z: _turned_back(g, g.sinh(_turned(g, z))))
_define("tan", lambda g, z: _turned_back(g, g.tanh(_turned(g, z))))
_define("atan", lambda g, z: _turned_back(g, g.atanh(_turned(g, z))))
_define("asinh", lambda g, z: _turned_back(g, g.asin(_turned(g, z))))


def _scaled(g: Builder, z: Value, factor: float) -> Value:
    return g.complex(*(part * factor for part in parts(g, z)))


def _turned(g: Builder, z: Value) -> Value:
    """`1j * z`."""
    return g.complex(-g.imag(z), g.real(z))


def _turned_back(g: Builder, z: Value) -> Value:
    return g.complex(g.imag(z), -g.real(z))


def _times(g: Builder, x: Value, y: Value) -> Value:
    """A product in which an exact zero outweighs an infinity or a NaN."""
    product = x * y
    return g.where(
        g.isnan(product) & (g.equal(x, 0) | g.equal(y, 0)), g.copysign(0, x) * g.copysign(0, y), product
    )


@_on_complex
def _multiply(g: Builder, z: Value, w: Value) -> Value:
    (a, b), (c, d) = parts(g, z), parts(g, w)
    return g.complex(a * c - b * d, a * d + b * c)


@_on_complex
def _divide(g: Builder, z: Value, w: Value) -> Value:
    """Smith's method, which squares nothing."""
    (a, b), (c, d) = parts(g, z), parts(g, w)
    is_steep, is_zero = abs(c) < abs(d), g.equal(w, 0)
    large, small = g.where(is_steep, d, c), g.where(is_steep, c, d)
    ratio = g.where(is_zero, 0, small / large)
    below = g.where(is_zero, 0, large + small * ratio)
    real = g.where(is_steep, a * ratio + b, a + b * ratio)
    return g.complex(real / below, g.where(is_steep, b * ratio - a, b - a * ratio) / below)


@_on_complex
def _sign(g: Builder, z: Value) -> Value:
    is_zero = g.equal(z, 0)
    size = g.where(is_zero, 1, abs(z))
    return g.complex(*(g.where(is_zero, 0, part / size) for part in parts(g, z)))


@_on_complex
def _sqrt(g: Builder, z: Value) -> Value:
    a, b = parts(g, z)
    # The scale keeps the sum from overflowing, and a subnormal from losing its last bit.
    root = g.where(abs(a) + abs(b) > 1, g.full((), 0.5, a.dtype), 2.0**16)
    scale = root * root
    large = g.sqrt((abs(a) * scale + g.hypot(a * scale, b * scale)) * 0.5) / root
    small = g.where(g.equal(large, 0), 0, abs(b) / (2 * large))
    real, imaginary = g.where(a < 0, small, large), g.copysign(g.where(a < 0, large, small), b)
    return g.where(g.isinf(b), g.complex(math.inf, b), g.complex(real, imaginary))


@_on_complex
def _exp(g: Builder, z: Value) -> Value:
    a, b = parts(g, z)
    size = g.exp(a)
    has_no_angle = g.isinf(a) & ~g.isfinite(b)
    real = g.where(has_no_angle, size, size * g.cos(b))
    return g.complex(
        real, g.where(has_no_angle & (a < 0), 0, g.where(g.isfinite(b), _times(g, size, g.sin(b)), math.nan))
    )


@_on_complex
def _expm1(g: Builder, z: Value) -> Value:
    (a, b), (real, imaginary) = parts(g, z), parts(g, g.exp(z))
    # Adding 0 turns -0 into the +0 that the Array API asks for.
    near = (g.expm1(a) + 0) * g.cos(b) - 2 * g.square(g.sin(b * 0.5))
    return g.complex(g.where(abs(a) < 1, near, real - 1), imaginary)


def _log_size(g: Builder, a: Value, b: Value) -> Value:
    large, small = g.maximum(abs(a), abs(b)), g.minimum(abs(a), abs(b))
    size = g.log(large) + 0.5 * g.log1p(g.square(small / g.where(g.equal(large, 0), 1, large)))
    return g.where(g.isinf(a) | g.isinf(b), math.inf, size)


@_on_complex
def _log(g: Builder, z: Value) -> Value:
    return g.complex(_log_size(g, *parts(g, z)), g.angle(z))


@_on_complex
def _log1p(g: Builder, z: Value) -> Value:
    a, b = parts(g, z)
    real = g.where(abs(a) + abs(b) < 0.5, 0.5 * g.log1p(a * (2 + a) + b * b), _log_size(g, 1 + a, b))
    return g.complex(real, g.atan2(b, 1 + a))


@_on_complex
def _power(g: Builder, z: Value, w: Value) -> Value:
    """An error in the logarithm grows with the exponent, so that is taken in double precision."""
    result = g.coerce(g.exp(g.coerce(w, DType.c128) * g.log(g.coerce(z, DType.c128))), z.dtype)
    return g.where(g.equal(w, 0), 1, g.where(g.equal(z, 0) & (g.real(w) > 0), 0, result))


@_on_complex
def _pow(g: Builder, z: Value, w: Value) -> Value:
    return 1 / z if g.splat_of(w) == -1 else arithmetic.pow_(g, z, w)


@_on_complex
def _sinh(g: Builder, z: Value) -> Value:
    a, b = parts(g, z)
    real = g.where(g.isinf(a) & ~g.isfinite(b), a, _times(g, g.sinh(a), g.cos(b)))
    return g.complex(real, _times(g, g.cosh(a), g.sin(b)))


@_on_complex
def _cosh(g: Builder, z: Value) -> Value:
    a, b = parts(g, z)
    real = g.where(g.isinf(a) & ~g.isfinite(b), math.inf, g.cosh(a) * g.cos(b))
    return g.complex(real, _times(g, g.sinh(a), g.sin(b)))


@_on_complex
def _tanh(g: Builder, z: Value) -> Value:
    a, b = parts(g, z)
    is_far, slope = (abs(a) > 20) & (g.isinf(a) | g.isfinite(b)), g.tan(b)
    near = g.where(is_far, 0, a)
    stretched = (1 + slope * slope) * g.sinh(near)
    below = 1 + stretched * g.sinh(near)
    real = g.where(
        is_far, g.copysign(1, a), g.where(g.equal(a, 0) & ~g.isfinite(b), a, stretched * g.cosh(near) / below)
    )
    fading = g.where(g.isinf(a), g.copysign(0, b), 4 * g.sin(b) * g.cos(b) * g.exp(-2 * abs(a)))
    return g.complex(real, g.where(is_far, fading, g.where(g.isnan(a) & g.equal(b, 0), b, slope / below)))


def _arc(g: Builder, z: Value) -> tuple[Value, Value, Value]:
    """The real parts of `asin` and `acos`, and the imaginary part of `asin`."""
    a, b = parts(g, z)
    (p, q), (r, s) = parts(g, g.sqrt(g.complex(1 - a, -b))), parts(g, g.sqrt(g.complex(1 + a, b)))
    is_huge = (abs(a) > _HUGE) | (abs(b) > _HUGE)
    sine = g.where(g.equal(a, 0) & g.isnan(b), a, g.atan2(a, g.where(is_huge, abs(b), p * r - q * s)))
    cosine = g.where(is_huge, g.atan2(abs(b), a), 2 * g.atan2(p, r))
    height = g.where(is_huge, g.copysign(_log_size(g, a, b) + math.log(2), b), g.asinh(p * s - q * r))
    return sine, g.where(g.equal(a, 0) & g.isnan(b), math.pi / 2, cosine), height


@_on_complex
def _asin(g: Builder, z: Value) -> Value:
    real, _, height = _arc(g, z)
    return g.complex(real, height)


@_on_complex
def _acos(g: Builder, z: Value) -> Value:
    _, real, height = _arc(g, z)
    return g.complex(real, -height)


@_on_complex
def _acosh(g: Builder, z: Value) -> Value:
    (_, angle, height), b = _arc(g, z), g.imag(z)
    return g.where(
        g.signbit(b), g.complex(-height, -angle), g.complex(g.where(g.isnan(b), abs(height), height), angle)
    )


@_on_complex
def _atanh(g: Builder, z: Value) -> Value:
    a, b = parts(g, z)
    size = 0.25 * g.log1p(abs(a) / (g.square(1 - abs(a)) + b * b) * 4)
    real = g.copysign(g.where(g.isinf(z) | (g.equal(a, 0) & g.isnan(b)), 0, size), a)
    angle = 0.5 * g.atan2(b, 0.5 * ((1 - a) * (1 + a) - b * b))
    is_huge = ((abs(a) > _HUGE**2) | (abs(b) > _HUGE**2)) & ~g.isnan(b) & (g.isinf(b) | ~g.isnan(a))
    return g.complex(real, g.where(is_huge, g.copysign(math.pi / 2, b), angle))
