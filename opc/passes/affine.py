"""Seeing a tensor as 8-bit codes with a zero point and a scale, and a product of two as one of integers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.ops.contraction import Contract
from opc.dialect.ops.creation import Constant
from opc.dialect.ops.elementwise import Cast
from opc.dialect.ops.reduction import reduce_keeping
from opc.dialect.ops.windowed import Windows
from opc.dialect.primitives import Generator, Map, View
from opc.dialect.value import Value
from opc.passes.indices import IndexPool, indices_in
from opc.passes.simplify import evaluate
from opc.shapes import dims
from opc.shapes.dims import Shape
from opc.shapes.dtypes import Array, DType

MAX_DEPTH = (2**31 - 1) // 255**2
"""Beyond it a sum might not fit in i32."""
_BYTES = DType.u8, DType.i8


@dataclass(frozen=True)
class Padding:
    x: Value
    value: Value
    low: Shape
    high: Shape


def under_views(g: Builder, value: Value) -> tuple[Value, list[View]]:
    """What `value` is a view of, and the views from there to it."""
    views: list[View] = []
    while isinstance(op := g.producer(value), View):
        views.insert(0, op)
        value = op.tensors[0]
    return value, views


def viewed(g: Builder, value: Value, views: Sequence[View]) -> Value:
    for view in views:
        (value,) = g.emit(type(view)({**view.arguments, "x": value}))
    return value


def _array(g: Builder, value: Value) -> Array | None:
    """The elements, if they are known now."""
    op: Op | None = g.producer(value)
    if not isinstance(op, Constant | Generator | View | Map) or not op.is_fixed:
        return None
    operands = [_array(g, x) for x in op.operands]
    known = [array for array in operands if array is not None]
    return evaluate(op, known) if len(known) == len(operands) else None


def _compact(g: Builder, value: Value) -> Value:
    """With size 1 on the axes along which it only repeats."""
    source, views = under_views(g, value)
    if source.size == 1:
        return g.reshape(source, [1] * value.rank)
    if (number := g.splat_of(source)) is not None:
        return g.full([1] * value.rank, number, value.dtype)
    read = index = IndexPool().over(value.shape)
    for view in reversed(views):
        read = view.source(read)
    shape = [
        size if indices_in([i]) & indices_in(read) else dims.minimum(size, 1)
        for i, size in zip(index, value.shape)
    ]
    return g.strided(value, [0] * value.rank, shape, [1] * value.rank)


@dataclass(frozen=True)
class Affine:
    """`(codes - zero) * scale`, where the codes and the zero point are in the range of `dtype`. `codes`
    builds them in that type, or moved by 128 into the other type of byte."""

    dtype: DType
    codes: Callable[[DType], Value]
    zero: Value | None = None
    scale: Value | None = None


class AffineReader:
    """`paddings` are the values that a constant `pad` gave."""

    def __init__(self, g: Builder, paddings: Mapping[Value, Padding]) -> None:
        self.g, self.paddings = g, paddings

    def read(self, value: Value) -> Affine | None:
        g, (source, views) = self.g, under_views(self.g, value)
        if source.dtype not in (DType.i32, DType.f32):
            return None
        found = self._padded(self.paddings[source]) if source in self.paddings else self._computed(source)
        if found is None or not views:
            return found
        zero, scale = (x and viewed(g, x, views) for x in (found.zero, found.scale))
        return Affine(found.dtype, lambda dtype: viewed(g, found.codes(dtype), views), zero, scale)

    def _computed(self, value: Value) -> Affine | None:
        g, op = self.g, self.g.producer(value)
        if isinstance(op, Cast) and op.x.dtype in _BYTES:
            return Affine(op.x.dtype, lambda dtype: self._as_bytes(op.x, dtype))
        if isinstance(op, Constant) and op.out_dtype is DType.i32:
            # A small weight was centred when constants were folded.
            dtype = next((dtype for dtype in _BYTES[::-1] if self._is_within(value, dtype)), None)
            return dtype and Affine(dtype, lambda wanted: self._as_bytes(g.cast(value, dtype), wanted))
        if isinstance(op, Cast):
            return self.read(op.x) if op.out_dtype is DType.f32 else None
        if op and op.name == "subtract" and (x := self.read(op.tensors[0])) and not (x.zero or x.scale):
            return replace(x, zero=op.tensors[1]) if self._is_within(op.tensors[1], x.dtype) else None
        if op and op.name == "multiply" and op.out_dtype is DType.f32:
            for steps, scale in (op.tensors, op.tensors[::-1]):
                if (x := self._unscaled(steps)) and not x.scale:
                    return replace(x, scale=scale)
        return None

    def _unscaled(self, value: Value) -> Affine | None:
        op = self.g.producer(under_views(self.g, value)[0])
        return self.read(value) if op and op.name in ("cast", "subtract") else None

    def _as_bytes(self, codes: Value, dtype: DType) -> Value:
        """Flipping the top bit adds or takes 128."""
        return (
            codes if codes.dtype is dtype else self.g.bitwise_xor(self.g.cast(codes, dtype), _top_bit(dtype))
        )

    def _is_within(self, value: Value, dtype: DType) -> bool:
        source = under_views(self.g, value)[0]
        op = self.g.producer(source)
        if isinstance(op, Cast):
            return op.x.dtype is dtype or (op.x.dtype is DType.i32 and self._is_within(op.x, dtype))
        numbers = self.g.splat_of(source) if not isinstance(op, Constant) else op.value.array
        low, high = dtype.limits
        return numbers is not None and bool(np.all(np.clip(np.round(numbers), low, high) == numbers))

    def _padded(self, padding: Padding) -> Affine | None:
        """The zero point stands for the 0 around it."""
        g = self.g
        if g.splat_of(padding.value) != 0 or (x := self.read(padding.x)) is None:
            return None
        parts = [part and _compact(g, part) for part in (x.zero, x.scale)]
        if any(part and part.size != 1 for part in parts):
            return None
        zero, scale = (part and g.reshape(part, ()) for part in parts)
        fill = g.cast(zero, x.dtype) if zero else g.full((), 0, x.dtype)
        shape = tuple(map(dims.total, zip(padding.x.shape, padding.low, padding.high)))
        return Affine(
            x.dtype,
            lambda dtype: g.border(x.codes(dtype), self._as_bytes(fill, dtype), padding.low, padding.high),
            *(part and g.broadcast_to(part, shape) for part in (zero, scale)),
        )


def _top_bit(dtype: DType) -> int:
    return 128 if dtype is DType.u8 else -128


class _Factor:
    """An operand of a product, with all that is the same along the depth in the shape of the result."""

    def __init__(self, g: Builder, op: Contract, side: int, affine: Affine) -> None:
        self.g, self.op, self.side, self.affine = g, op, side, affine
        first = op.batch if side else op.x.rank - op.inner
        self.depth = range(first, first + op.inner)
        self.zero, self.scale = (part and _compact(g, part) for part in (affine.zero, affine.scale))

    @property
    def is_uniform(self) -> bool:
        return all(part.shape[axis] == 1 for part in (self.zero, self.scale) if part for axis in self.depth)

    def placed(self, part: Value) -> Value:
        op = self.op
        shape = [size for axis, size in enumerate(part.shape) if axis not in self.depth]
        others = [1] * (len(op.out_shape) - len(shape))
        at = op.batch if self.side else len(shape)
        return self.g.reshape(part, [*shape[:at], *others, *shape[at:]])

    def zero_for(self, dtype: DType) -> Value | None:
        g, shift = self.g, 0 if dtype is self.affine.dtype else _top_bit(dtype)
        zero = (self.placed(g.cast(self.zero, DType.i32)) if self.zero else g.full((), 0, DType.i32)) + shift
        known = _array(g, zero)
        return None if known is not None and not known.any() else zero

    def total(self, codes: Value) -> Value:
        g, known = self.g, _array(self.g, codes)
        if known is not None:
            return self.placed(g.constant(known.sum(tuple(self.depth), np.int32, keepdims=True)))
        return self.placed(reduce_keeping(g, g.cast(codes, DType.i32), "sum", self.depth))


def integer_product(reader: AffineReader, op: Contract, is_weight: Callable[[Value], bool]) -> Value | None:
    """`sum((a - za) * (w - zw))` is `sum(a * w) - za * sum(w) - zw * sum(a - za)`. a is u8, and w is i8."""
    g, length = reader.g, dims.product(op.inner_extents())
    if op.dtype or op.is_depthwise or (op.out_dtype.is_float and dims.interval(length)[1] > MAX_DEPTH):
        return None
    if (x := reader.read(op.x)) is None or (y := reader.read(op.y)) is None:
        return None
    factors = _Factor(g, op, 0, x), _Factor(g, op, 1, y)
    if not all(factor.is_uniform for factor in factors):
        return None
    slides = any(isinstance(view, Windows) for view in under_views(g, op.y)[1])
    a, w = factors[::-1] if slides or is_weight(op.x) else factors
    codes = {a: a.affine.codes(DType.u8), w: w.affine.codes(DType.i8)}
    a_zero, w_zero = a.zero_for(DType.u8), w.zero_for(DType.i8)
    # These sums come first, so that fusion leaves the epilogue to the product.
    excess = [a_zero * w.total(codes[w])] if a_zero else []
    if w_zero:
        total = a.total(codes[a])
        excess.append(w_zero * (total - a_zero * g.full((), length, DType.i32) if a_zero else total))
    product = g.contract(*(codes[factor] for factor in factors), op.batch, op.inner, DType.i32)
    sums = reduce(g.subtract, excess, product)
    result, scales = g.cast(sums, op.out_dtype), [f.placed(f.scale) for f in factors if f.scale]
    if not scales:
        return result
    scale = scales[0] * scales[1] if scales[1:] else scales[0]
    if any(part.size == 1 for part in scales) and (known := _array(g, scale)) is not None:
        scale = g.constant(known)
    return g.multiply(result, scale)
