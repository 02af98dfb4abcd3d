"""The elementary functions of one float, with their derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.ops.elementwise import FLOATS, Gradient, Point, UnaryFunction, define
from opc.dialect.primitives import EXPENSIVE
from opc.dialect.value import Value
from opc.shapes.dtypes import Array


def _mapped(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.fromiter(map(function, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


def _one_minus_square(g: Builder, x: Value) -> Value:
    return g.multiply(1 - x, 1 + x)


def _erf_gradient(g: Builder, p: Point) -> Value:
    return g.multiply(p.dz * (2 / math.sqrt(math.pi)), g.exp(-p.x * p.x))


define(
    UnaryFunction,
    "sqrt",
    np.sqrt,
    FLOATS,
    "The square root.",
    cost=EXPENSIVE,
    gradients=(lambda g, p: p.dz * (0.5 / p.z),),
)
define(
    UnaryFunction,
    "erf",
    _mapped(math.erf),
    FLOATS,
    "The error function.",
    cost=16,
    gradients=(_erf_gradient,),
)
define(
    UnaryFunction,
    "erfc",
    _mapped(math.erfc),
    FLOATS,
    "`1 - erf(x)`, accurate in the tail.",
    cost=32,
    gradients=(lambda g, p: -_erf_gradient(g, p),),
)
_ELEMENTARY: dict[str, tuple[str, Gradient]] = {
    "exp": ("`e ** x`.", lambda g, p: p.dz * p.z),
    "expm1": ("`exp(x) - 1`, accurate near 0.", lambda g, p: p.dz * g.exp(p.x)),
    "log": ("The natural logarithm.", lambda g, p: p.dz / p.x),
    "log1p": ("`log(1 + x)`, accurate near 0.", lambda g, p: p.dz / (1 + p.x)),
    "log2": ("The logarithm to base 2.", lambda g, p: p.dz / p.x / math.log(2)),
    "log10": ("The logarithm to base 10.", lambda g, p: p.dz / p.x / math.log(10)),
    "cbrt": ("The cube root.", lambda g, p: p.dz / (3 * p.z * p.z)),
    "sin": ("The sine.", lambda g, p: p.dz * g.cos(p.x)),
    "cos": ("The cosine.", lambda g, p: -p.dz * g.sin(p.x)),
    "tan": ("The tangent.", lambda g, p: p.dz * (1 + p.z * p.z)),
    "sinh": ("The hyperbolic sine.", lambda g, p: p.dz * g.cosh(p.x)),
    "cosh": ("The hyperbolic cosine.", lambda g, p: p.dz * g.sinh(p.x)),
    "tanh": ("The hyperbolic tangent.", lambda g, p: p.dz * _one_minus_square(g, p.z)),
    "asin": ("The inverse sine.", lambda g, p: p.dz / g.sqrt(_one_minus_square(g, p.x))),
    "acos": ("The inverse cosine.", lambda g, p: -p.dz / g.sqrt(_one_minus_square(g, p.x))),
    "atan": ("The inverse tangent.", lambda g, p: p.dz / (1 + p.x * p.x)),
    "asinh": ("The inverse hyperbolic sine.", lambda g, p: p.dz / g.hypot(p.x, 1)),
    "acosh": ("The inverse hyperbolic cosine.", lambda g, p: p.dz / g.sqrt((p.x - 1) * (p.x + 1))),
    "atanh": ("The inverse hyperbolic tangent.", lambda g, p: p.dz / _one_minus_square(g, p.x)),
}
for _name, (_doc, _gradient) in _ELEMENTARY.items():
    _cost = 32 if _name.startswith("a") else 16
    define(UnaryFunction, _name, getattr(np, _name), FLOATS, _doc, cost=_cost, gradients=(_gradient,))
