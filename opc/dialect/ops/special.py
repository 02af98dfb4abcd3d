"""Special functions.

The gamma family and Bessel's function are plain series, which cancel too much in f32: they compute in f64.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import accumulate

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


@formula(FLOATS)
def erfinv(g: Builder, x: Value) -> Value:
    """The inverse of `erf`."""
    # Winitzki's approximation, good to 2e-3, then steps of Halley's method, which each cube the error.
    size, curvature = abs(x), 0.147
    tail = 1 - size
    logarithm = g.where(size < 0.5, g.log1p(-size * size), g.log(tail * (1 + size)))
    middle, spread = 2 / (math.pi * curvature) + logarithm / 2, logarithm / -curvature
    y = g.sqrt(spread / (g.sqrt(middle * middle + spread) + middle))
    for _ in range(3 if x.dtype is DType.f64 else 2):
        excess = g.where(size < 0.5, g.erf(y) - size, tail - g.erfc(y))
        step = excess * g.exp(y * y) * (math.sqrt(math.pi) / 2)
        y = y - step / (1 + y * step)
    return g.copysign(g.where(g.equal(size, 1), math.inf, y), x)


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


@_in_f64
def zeta(g: Builder, s: Value, q: Value) -> Value:
    """Hurwitz's zeta function: the sum of `(y + k) ** -x` over all `k` from 0."""
    # The first terms, and the Euler-Maclaurin formula for the rest.
    z = q + _SHIFT
    factor, rest = s / z, z / (s - 1) + 0.5
    for n, bernoulli in _BERNOULLI.items():
        rest = rest + factor * (bernoulli / math.factorial(n))
        factor = factor * (s + (n - 1)) * (s + n) / (z * z)
    first_left_out = g.power(z, -s)
    y = g.where(g.equal(first_left_out, 0), 0, first_left_out * rest)
    for step in reversed(range(_SHIFT)):
        y = y + g.power(q + step, -s)
    y = g.where(_is_pole(g, q), g.where(g.equal(g.fmod(s, 2), 0), math.inf, math.nan), y)
    is_undefined = (s < 1) | ((q <= 0) & g.not_equal(s, g.floor(s)))
    return g.where(g.equal(s, 1), math.inf, g.where(is_undefined, math.nan, y))


@_in_f64
def polygamma(g: Builder, n: Value, x: Value) -> Value:
    """The derivative of order `x` of `digamma`, at `y`."""
    y = (2 * g.fmod(n, 2) - 1) * g.exp(lgamma(g, n + 1)) * zeta(g, n + 1, x)
    return g.where((n < 0) | g.not_equal(n, g.floor(n)), math.nan, g.where(g.equal(n, 0), digamma(g, x), y))


@_in_f64
def i1e(g: Builder, x: Value) -> Value:
    """`exp(-|x|) * I1(x)`, where `I1` is the modified Bessel function of the first kind."""
    # The power series up to 20, and the asymptotic one beyond.
    size = abs(x)
    ascending = [1 / (math.factorial(k) * math.factorial(k + 1)) for k in range(36)]
    descending = list(
        accumulate(range(1, 24), lambda c, k: c * ((2 * k - 1) ** 2 - 4) / (8 * k), initial=1.0)
    )
    near = _polynomial(size * size / 4, ascending) * (size / 2) * g.exp(-size)
    far = _polynomial(1 / size, descending) / (g.sqrt(size) * math.sqrt(2 * math.pi))
    return g.copysign(g.where(size < 20, near, far), x)
