"""The elements of small tensors that the builder does not track, such as sizes computed in floats."""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from opc.dialect import sizes
from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.operation import map_leaves
from opc.dialect.ops.creation import constant_of
from opc.dialect.value import Unknown, Value
from opc.passes.simplify import DecomposingSimplifier
from opc.shapes import logic
from opc.shapes.dtypes import Array, DType
from opc.shapes.types import MAX_TRACKED

_MAX_DEPTH = 24
_MAX_DENOMINATOR = 256
_MOVES = ("concat", "gather", "reshape", "slice", "squeeze", "unsqueeze")
Ratio = tuple[Value, int]
"""Floats as integers over a common denominator."""


def is_small(value: Value) -> bool:
    return value.type.is_known and isinstance(value.size, int) and value.size <= MAX_TRACKED


def _again(g: Builder, op: Op, operands: Mapping[Value, Value]) -> Value:
    """`op` on other operands."""

    def replaced(leaf: object) -> object:
        return operands.get(leaf, leaf) if isinstance(leaf, Value) else leaf

    return g.emit(type(op)({name: map_leaves(given, replaced) for name, given in op.arguments.items()}))[0]


def evaluated(value: Value) -> Array | None:
    """The elements of a small tensor that follows from constants and fixed sizes."""
    found: dict[Value, Array | None] = {}

    def visit(x: Value, depth: int) -> Array | None:
        if x not in found:
            found[x] = constant_of(x)
            if found[x] is None and is_small(x) and depth < _MAX_DEPTH:
                found[x] = compute(x, depth)
        return found[x]

    def compute(x: Value, depth: int) -> Array | None:
        if x.type.values is not None:
            is_fixed = all(isinstance(element, int) for element in x.type.values)
            return np.array(x.type.values, x.dtype.dtype).reshape(x.type.fixed()[0]) if is_fixed else None
        op = x.builder.producer(x) if x.builder else None
        if op is None or len(op.results) != 1 or not op.is_fixed or op.has_regions:
            return None
        if any(visit(operand, depth + 1) is None for operand in op.operands):
            return None
        g = DecomposingSimplifier(types_only=True)
        return constant_of(_again(g, op, {operand: g.constant(found[operand]) for operand in op.operands}))

    return visit(value, 0)


def settled(g: Builder, value: Value) -> Value:
    """`value`, as a constant if it is a small integer tensor whose elements only that would tell."""
    dtype = value.type.dtype
    if (
        dtype is None
        or dtype.is_float
        or dtype.is_encoded
        or value.type.values is not None
        or not is_small(value)
    ):
        return value
    return value if (array := evaluated(value)) is None else g.constant(array)


def readable(g: Builder, value: Value) -> Value:
    """The small integer tensor `value`, with a size for each element."""
    if not is_small(value) or not value.dtype.is_integer:
        raise Unknown
    return sizes.tracked(g, settled(g, value), "size0")


def truncated(g: Builder, x: Value) -> Value | None:
    """The floats `x` as tracked i64, if they are sizes on which floating point makes no error."""
    # A dry run first, so that a chain that turns out to be data leaves no guards behind.
    if evaluated(x) is not None or _ratio(Builder(types_only=True), x, 0) is None:
        return None
    ratio = _ratio(g, x, 0)
    return ratio and g.quotient(*ratio)


def _ratio(g: Builder, x: Value, depth: int) -> Ratio | None:
    if not is_small(x) or x.dtype not in (DType.f32, DType.f64) or depth > _MAX_DEPTH // 3:
        return None
    if (array := evaluated(x)) is not None:
        return _constant_ratio(g, array)
    op = x.builder.producer(x) if x.builder else None
    if op is None or not op.tensors or any(y.literal is not None for y in op.tensors):
        return None
    if op.name == "cast" and op.tensors[0].type.values:
        return _exact(g, x, g.cast(op.tensors[0], DType.i64), 1)
    floats = [y for y in op.tensors if y.type.dtype is x.dtype]
    if op.name not in (*_MOVES, "add", "subtract", "multiply", "divide", "floor", "ceil") or not floats:
        return None
    ratios = [ratio for y in floats if (ratio := _ratio(g, y, depth + 1))]
    if len(ratios) < len(floats):
        return None
    (a, d), (b, e) = ratios[0], ratios[-1]
    if op.name in ("floor", "ceil"):
        return (a // d if op.name == "floor" else (a + (d - 1)) // d), 1
    # A quotient such as n/3 has the right integer part, but is too inexact to go on computing with.
    if any(denominator.bit_count() > 1 for _, denominator in ratios) and op.name not in _MOVES:
        return None
    if op.name == "multiply":
        return _exact(g, x, a * b, d * e)
    if op.name == "divide":
        divisor, *others = set(b.type.values or [0])
        is_plain = isinstance(divisor, int) and divisor > 0 and not others
        return _exact(g, x, g.broadcast_to(a * e, x.shape), d * int(divisor)) if is_plain else None
    common = math.lcm(*(denominator for _, denominator in ratios))
    scaled = {y: numerator * (common // own) for y, (numerator, own) in zip(floats, ratios)}
    return _exact(g, x, _again(g, op, scaled), common)


def _constant_ratio(g: Builder, array: Array) -> Ratio | None:
    if not (np.abs(array) < 2**24).all():
        return None
    denominator = math.lcm(*(Fraction(number).denominator for number in array.reshape(-1).tolist()))
    if denominator > _MAX_DENOMINATOR:
        return None
    return g.constant(np.asarray(array * denominator).astype(np.int64)), denominator


def _exact(g: Builder, x: Value, numerators: Value, denominator: int) -> Ratio | None:
    """`x` as a ratio, for as long as its floats can hold the numerators."""
    elements = numerators.type.values
    if elements is None or any(map(logic.is_signed, elements)) or denominator > 2**24:
        return None
    limit = 2 ** (np.finfo(x.dtype.dtype).nmant + 1)
    fits = logic.all_of(*(logic.at_least(limit, sign * n) for n in elements for sign in (1, -1)))
    if fits == 0:
        return None
    g.ensure(fits, f"a size that is computed in {x.dtype} must not exceed {limit}", "float-size")
    return numerators, denominator
