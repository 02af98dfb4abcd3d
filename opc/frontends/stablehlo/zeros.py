"""In StableHLO -0 is below +0, while opc's `maximum` and `minimum` may give either.

Telling them apart costs a second pass, so it is left out where nothing can see the sign.
"""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Operation, SSAValue

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.shapes.dtypes import as_dtype


def _ops(names: str) -> set[str]:
    return {f"stablehlo.{name}" for name in names.split()}


_BLIND = _ops("abs cosine convolution dot dot_general dynamic_conv exponential is_finite log logistic")
"""They give the same for both zeros. A sum of products starts at +0."""
_PASSING = _ops(
    "add broadcast_in_dim clamp concatenate convert dynamic_broadcast_in_dim dynamic_reshape maximum minimum "
    "multiply negate pad reshape select slice subtract tanh transpose"
)
"""The sign of a zero in an operand changes at most the sign of a zero in the result."""


def unseen_zeros(module: Operation) -> set[SSAValue]:
    """The values of `module` in which the sign of a zero changes no result."""
    unseen: set[SSAValue] = set()

    def hides(user: Operation) -> bool:
        return user.name in _BLIND or (user.name in _PASSING and unseen.issuperset(user.results))

    for op in reversed(list(module.walk())):
        unseen.update(x for x in op.results if all(hides(use.operation) for use in x.uses))
    return unseen


def ordered(g: Builder, op: str, combine: Callable[..., Value], *operands: Value) -> Value:
    """`combine`, which takes extremes of its operands' elements by `op`, with -0 below +0."""
    dtype = operands[0].dtype
    if op not in ("maximum", "minimum") or not dtype.is_float:
        return combine(*operands)
    if dtype.is_narrow:
        return g.cast(ordered(g, op, combine, *(g.cast(x, dtype.wide) for x in operands)), dtype)
    result = combine(*operands)
    # Read as integers, the elements give an extreme that has the right sign.
    signed = as_dtype(f"i{dtype.bits}")
    is_negative = combine(*(g.bitcast(x, signed) for x in operands)) < 0
    # Adding -0 changes nothing, adding +0 changes only -0, and neither changes a gradient.
    minus, plus = (g.full((), zero, result.dtype) for zero in (-0.0, 0.0))
    if op == "maximum":
        return g.add(result, g.where(is_negative, minus, plus))
    return g.negative(g.where(is_negative, plus, minus) - result)


def extreme(g: Builder, op: str, x: Value, y: Value) -> Value:
    """`maximum` or `minimum`. A constant operand mostly settles the sign."""
    plain: Callable[..., Value] = getattr(g, op)
    constants = [number for number in map(g.splat_of, (x, y)) if number is not None]
    if not x.dtype.is_float or any(constants):
        return plain(x, y)
    if op == "maximum" and "0.0" in map(repr, constants):
        return g.add(plain(x, y), 0.0)
    return ordered(g, op, plain, x, y)
