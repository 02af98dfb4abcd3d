"""Special functions.

The gamma family and Bessel's function are plain series, which cancel too much in f32: they compute in f64.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import accumulate

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.ops.arithmetic import formula
from opc.dialect.ops.elementwise import FLOATS
from opc.dialect.value import Value
from opc.shapes.dtypes import DType

_BERNOULLI = dict(
    zip(range(2, 18, 2), (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510))
)
_SHIFT = 10
"""From this argument on, the asymptotic series in the Bernoulli numbers reach the precision of f64."""


def _in_f64(function: Callable[..., Value]) -> Callable[..., Value]:
    @wraps(function)
    def widened(g: Builder, *operands: Value) -> Value:
        return function(g, *(g.coerce(x, DType.f64) for x in operands))

    return formula(FLOATS)(widened)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The constant term comes first."""
    result: Value = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        result = result * x + coefficient
    return result


def _is_pole(g: Builder, x: Value) -> Value:
    return g.bitwise_and(x <= 0, g.equal(x, g.floor(x)))


def _inverse_error(g: Builder, size: Value, tail: Value) -> Value:
    """The `y` with `erf(y) == size` and `erfc(y) == tail`. The smaller of the two is the accurate one."""
    # Winitzki's approximation, good to 2e-3, then steps of Halley's method, which each cube the error.
    curvature = 0.147
    logarithm = g.where(size < 0.5, g.log1p(-size * size), g.log(tail * (1 + size)))
    middle, spread = 2 / (math.pi * curvature) + logarithm / 2, logarithm / -curvature
    y = g.sqrt(spread / (g.sqrt(middle * middle + spread) + middle))
    for _ in range(3 if size.dtype is DType.f64 else 2):
        excess = g.where(size < 0.5, g.erf(y) - size, tail - g.erfc(y))
        step = excess * g.exp(g.minimum(y * y, 709)) * (math.sqrt(math.pi) / 2)
        y = y - step / (1 + y * step)
    return g.where(g.equal(tail, 0), math.inf, y)


@formula(FLOATS)
def erfinv(g: Builder, x: Value) -> Value:
    """The inverse of `erf`."""
    return g.copysign(_inverse_error(g, abs(x), 1 - abs(x)), x)


@_in_f64
def ndtri(g: Builder, x: Value) -> Value:
    """The inverse of the normal distribution function."""
    return g.copysign(_inverse_error(g, abs(2 * x - 1), 2 * g.minimum(x, 1 - x)) * math.sqrt(2), x - 0.5)


@_in_f64
def erfcx(g: Builder, x: Value) -> Value:
    """`exp(x * x) * erfc(x)`, without overflow on the way."""
    is_far = x > 12
    near, far = g.where(is_far, 0, x), g.where(is_far, x, 12)
    series = list(accumulate(range(1, 14), lambda c, k: c * (0.5 - k), initial=1 / math.sqrt(math.pi)))
    return g.where(is_far, _polynomial(1 / (far * far), series) / far, g.exp(near * near) * g.erfc(near))


@_in_f64
def lgamma(g: Builder, x: Value) -> Value:
    """The logarithm of the magnitude of the gamma function."""
    # Stirling's series, after reflecting a negative argument and shifting a small one.
    positive = g.where(x < 0, 1 - x, x)
    is_small, rising = positive < _SHIFT, positive
    for step in range(1, _SHIFT):
        rising = rising * (positive + step)
    z = g.where(is_small, positive + _SHIFT, positive)
    series = _polynomial(1 / (z * z), [b / (n * (n - 1)) for n, b in _BERNOULLI.items()]) / z
    y = (z - 0.5) * (g.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    y = g.where(g.equal(positive, 1) | g.equal(positive, 2), 0, g.where(is_small, y - g.log(rising), y))
    reflected = math.log(math.pi) - g.log(abs(g.sin(math.pi * (x - g.round(x))))) - y
    return g.where(g.isinf(x), math.inf, g.where(x < 0, reflected, y))


@_in_f64
def digamma(g: Builder, x: Value) -> Value:
    """The derivative of `lgamma`."""
    positive = g.where(x < 0, 1 - x, x)
    z = positive + _SHIFT
    y = g.log(z) - 0.5 / z - _polynomial(1 / (z * z), [0, *(b / n for n, b in _BERNOULLI.items())])
    for step in range(_SHIFT):
        y = y - 1 / (positive + step)
    y = g.where(x < 0, y - math.pi / g.tan(math.pi * (x - g.round(x))), y)
    return g.where(_is_pole(g, x), math.nan, y)


def _positive_zeta(g: Builder, s: Value, q: Value) -> Value:
    """The first terms, and the Euler-Maclaurin formula for the rest."""
    z = q + _SHIFT
    factor, rest = s / z, z / (s - 1) + 0.5
    for n, bernoulli in _BERNOULLI.items():
        rest = rest + factor * (bernoulli / math.factorial(n))
        factor = factor * (s + (n - 1)) * (s + n) / (z * z)
    first_left_out = g.power(z, -s)
    y = g.where(g.equal(first_left_out, 0), 0, first_left_out * rest)
    for step in reversed(range(_SHIFT)):
        y = y + g.power(q + step, -s)
    return y


@_in_f64
def zeta(g: Builder, s: Value, q: Value) -> Value:
    """Hurwitz's zeta function: the sum of `(y + k) ** -x` over all `k` from 0."""
    # For a negative `q`, the terms with a negative base are a difference of two more such sums.
    start, is_even = g.where(q < 0, q - g.floor(q), q), g.equal(g.fmod(s, 2), 0)
    nearest, farthest = (_positive_zeta(g, s, g.where(q < 0, 1 - end, 1)) for end in (start, q))
    mirrored = g.where(q < 0, nearest - farthest, 0)
    y = _positive_zeta(g, s, start) + g.where(is_even, mirrored, -mirrored)
    y = g.where(_is_pole(g, q), g.where(is_even, math.inf, math.nan), y)
    is_undefined = (s < 1) | ((q <= 0) & g.not_equal(s, g.floor(s)))
    return g.where(g.equal(s, 1), math.inf, g.where(is_undefined, math.nan, y))


@_in_f64
def polygamma(g: Builder, n: Value, x: Value) -> Value:
    """The derivative of order `x` of `digamma`, at `y`."""
    y = (2 * g.fmod(n, 2) - 1) * g.exp(lgamma(g, n + 1)) * zeta(g, n + 1, x)
    return g.where((n < 0) | g.not_equal(n, g.floor(n)), math.nan, g.where(g.equal(n, 0), digamma(g, x), y))


def _scaled_bessel(g: Builder, size: Value, order: int) -> Value:
    """The power series up to 20, and the asymptotic one beyond."""
    ascending = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(36)]
    descending = accumulate(
        range(1, 24), lambda c, k: c * ((2 * k - 1) ** 2 - 4 * order) / (8 * k), initial=1.0
    )
    near = _polynomial(size * size / 4, ascending) * (size / 2 if order else 1) * g.exp(-size)
    far = _polynomial(1 / size, list(descending)) / (g.sqrt(size) * math.sqrt(2 * math.pi))
    return g.where(size < 20, near, far)


@_in_f64
def i0e(g: Builder, x: Value) -> Value:
    """`exp(-|x|) * I0(x)`, where `I0` is the modified Bessel function of the first kind."""
    return _scaled_bessel(g, abs(x), 0)


@_in_f64
def i1e(g: Builder, x: Value) -> Value:
    """`exp(-|x|) * I1(x)`, where `I1` is the modified Bessel function of the first kind."""
    return g.copysign(_scaled_bessel(g, abs(x), 1), x)


def _incomplete_gamma(g: Builder, a: Value, x: Value, is_lower: bool) -> Value:
    """Below 2 the power series gives the lower part. Beyond, the smaller part is an integral that falls away
    from `x`, which a double exponential rule sums with the same nodes for any arguments."""
    is_small, is_left = x < 2, x < a
    front = g.exp(a * g.log(x) - x - lgamma(g, a))
    terms = g.cumprod(g.unsqueeze(x, -1) / (g.unsqueeze(a, -1) + g.arange(1, 26, dtype=DType.f64)), -1)
    series = (1 + g.sum(terms, [-1])) / a

    steps = np.arange(-80, 41) / 20
    nodes = np.exp(math.pi / 2 * np.sinh(steps))
    width = 1 / (abs(x - a) + g.sqrt(x))
    u = g.unsqueeze(g.where(is_left, -width, width), -1) * g.constant(nodes)
    heights = g.exp(g.unsqueeze(a - x, -1) * u - g.unsqueeze(x, -1) * (g.expm1(u) - u))
    integral = width * g.sum(heights * g.constant(nodes * np.cosh(steps) * math.pi / 40), [-1])

    part = g.where(g.isinf(a) | g.isinf(x) | g.equal(x, 0), 0, front * g.where(is_small, series, integral))
    y = g.where(g.equal(is_small | is_left, is_lower), part, 1 - part)
    is_valid = (a >= 0) & (x >= 0) & ((a > 0) | (x > 0)) & (g.isfinite(a) | g.isfinite(x))
    return g.where(is_valid, g.where(g.equal(a, 0), float(is_lower), y), math.nan)


@_in_f64
def igamma(g: Builder, a: Value, x: Value) -> Value:
    """The regularised lower incomplete gamma function of order `x`, at `y`."""
    return _incomplete_gamma(g, a, x, is_lower=True)


@_in_f64
def igammac(g: Builder, a: Value, x: Value) -> Value:
    """`1 - igamma(x, y)`, accurate in the tail."""
    return _incomplete_gamma(g, a, x, is_lower=False)
