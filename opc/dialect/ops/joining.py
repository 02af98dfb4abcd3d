"""Putting tensors side by side: concat, stack and pad."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from opc.dialect.arguments import Convention, Integer, OptionalIntegers, Sizes, Tensor, Tensors, choice
from opc.dialect.builder import Builder, Composite
from opc.dialect.definition import Op
from opc.dialect.ops.broadcast import require_size
from opc.dialect.ops.creation import as_scalar, require_scalar
from opc.dialect.ops.slicing import narrow, with_size
from opc.dialect.primitives import Read, Selection
from opc.dialect.value import Value, check_fits, common_dtype, literal
from opc.shapes import dims, logic
from opc.shapes.compact import compact
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array, DType

PadMode = Annotated[str, choice("constant", "edge", "reflect", "symmetric", "wrap")]
_MAX_PARTS = 16
"""A wider concat becomes a tree, so that no element is chosen from a long list."""


class Concat(Selection):
    """Joins the operands along `axis`. NumPy and PyTorch promote their types, and PyTorch skips operands
    of shape `[0]`."""

    cost = 1
    xs: Tensors
    axis: Integer = 0
    convention: Convention = "numpy"

    @property
    def parts(self) -> list[Value]:
        if self.convention != "torch":
            return list(self.xs)
        # Beside a higher rank, an operand of rank 1 can only be one to skip.
        has_higher = any(x.rank > 1 for x in self.xs)
        return [x for x in self.xs if x.shape != (0,) and not (has_higher and x.rank == 1)]

    def result_dtype(self) -> DType:
        self.require(bool(self.xs), "argument", "it needs at least one operand")
        if self.convention in ("paddle", "onnx"):
            self.require(len({x.dtype for x in self.xs}) == 1, "dtype", "the operands need one element type")
        return common_dtype(*self.xs, floats_win=self.convention == "torch")

    def result_shape(self) -> Shape:
        if not (parts := self.parts):
            return (0,)
        skipped_are_empty = (logic.equal(x.size, 0) for x in self.xs if x not in parts)
        one_rank = logic.all_of(int(len({x.rank for x in parts}) == 1), *skipped_are_empty)
        self.require(one_rank, "rank", "the operands need one rank")
        axis = self.axis_in(self.axis, parts[0].rank)
        columns = enumerate(zip(*(x.shape for x in parts)))
        return tuple(
            compact(dims.total(sizes)) if k == axis else self.same_size(sizes, f"dim {k}")
            for k, sizes in columns
        )

    def strict(self, g: Builder) -> Value | None:
        if not self.parts:
            return g.full((0,), 0, self.out_dtype)
        axis = self.axis % len(self.out_shape)
        if (self.convention, self.axis) == ("numpy", axis) and all(
            x.dtype is self.out_dtype for x in self.xs
        ):
            return None
        return g.concat([g.coerce(x, self.out_dtype) for x in self.parts], axis)

    def simplify(self, g: Builder) -> Value | None:
        parts = [x for x in self.xs if x.shape[self.axis] != 0]
        if len(parts) == 1:
            return parts[0]
        if len(parts) > _MAX_PARTS:
            groups = (parts[k : k + _MAX_PARTS] for k in range(0, len(parts), _MAX_PARTS))
            return g.concat([g.concat(group, self.axis) for group in groups], self.axis)
        return g.concat(parts, self.axis) if 0 < len(parts) < len(self.xs) else None

    def reads(self, index: Shape, inner: Shape) -> Sequence[Read]:
        reads: list[Read] = []
        position = index[self.axis]
        for x in self.xs:
            after_start = logic.at_least(position, 0) if reads else 1
            before_end = logic.less(position, x.shape[self.axis]) if len(reads) + 1 < len(self.xs) else 1
            reads.append(
                Read(x, with_size(index, self.axis, position), logic.all_of(after_start, before_end))
            )
            position -= x.shape[self.axis]
        return reads

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        start = dims.total(x.shape[self.axis] for x in self.xs[:wrt])
        return narrow(g, dz, self.axis, start, self.xs[wrt].shape[self.axis])

    def reference(self, *operands: Array) -> Array:
        return np.concatenate(operands, self.axis)


class Stack(Composite):
    """Joins operands of one shape along a new axis."""

    xs: Tensors
    axis: Integer = 0

    def decompose(self, g: Builder) -> Value:
        return g.concat([g.unsqueeze(x, self.axis) for x in self.xs], self.axis)


class Pad(Op):
    """Adds `low` elements before and `high` after each of `axes`, by default all. A negative amount
    removes elements. `interior` puts that many between neighbours first."""

    x: Tensor
    low: Sizes
    high: Sizes
    value: Tensor = literal(0)
    mode: PadMode = "constant"
    interior: OptionalIntegers = None
    axes: OptionalIntegers = None

    def amounts(self) -> list[tuple[int, Size, Size, int]]:
        axes = self.axes_in(self.axes, self.x.rank)
        interior = (0,) * len(axes) if self.interior is None else self.interior
        equally_many = len(axes) == len(self.low) == len(self.high) == len(interior)
        self.require(equally_many, "rank", f"it needs one amount for each of {len(axes)} axes")
        self.require(min(interior, default=0) >= 0, "negative-size", "interior padding cannot be negative")
        return list(zip(axes, self.low, self.high, interior))

    def result_dtype(self) -> DType:
        check_fits(self.value, self.x.dtype)
        return self.x.dtype

    def result_shape(self) -> Shape:
        require_scalar(self, self.value, "value")
        shape = self.x.shape
        for axis, low, high, interior in self.amounts():
            size = shape[axis] + dims.maximum(shape[axis] - 1, 0) * interior + low + high
            if self.mode != "constant":
                fillable = logic.any_of(logic.unequal(shape[axis], 0), logic.equal(size, 0))
                self.require(fillable, "empty", f"dim {axis} is empty, so {self.mode} has nothing to repeat")
            shape = with_size(shape, axis, require_size(self, compact(size), f"dim {axis} of the result"))
        return shape

    def decompose(self, g: Builder) -> Value:
        x, value = self.x, g.coerce(as_scalar(g, self.value), self.out_dtype)
        for axis, low, high, interior in self.amounts():
            count = self.out_shape[axis]
            if interior:
                size = x.shape[axis]
                spread = _bordered(g, g.unsqueeze(x, axis + 1), axis + 1, 0, interior, value)
                spread = g.reshape(spread, with_size(x.shape, axis, size * (interior + 1)))
                x = narrow(g, spread, axis, 0, size + dims.maximum(size - 1, 0) * interior)
            if (low, high) == (0, 0):
                continue
            if self.mode == "constant":
                x = _bordered(g, x, axis, dims.maximum(low, 0), dims.maximum(high, 0), value)
                x = narrow(g, x, axis, dims.maximum(-low, 0), count)
            else:
                x = g.gather(x, self._repeated(g, g.iota([count]) - low, x.shape[axis]), axis, mode="clamp")
        return x

    def _repeated(self, g: Builder, position: Value, size: Size) -> Value:
        if self.mode == "reflect":
            return g.subtract(size - 1, abs(position % (2 * size - 2) - (size - 1)))
        if self.mode == "symmetric":
            return g.minimum(position % (2 * size), (-1 - position) % (2 * size))
        return g.remainder(position, size) if self.mode == "wrap" else position


class Border(Selection):
    """`x` with `low` copies of the scalar `value` before each axis, and `high` after it. Unlike a `pad` it
    is always stored, and by the kernel that computes `x`."""

    x: Tensor
    value: Tensor
    low: Sizes
    high: Sizes

    def result_dtype(self) -> DType:
        self.require(self.value.dtype is self.x.dtype, "dtype", "the operands need one element type")
        return self.x.dtype

    def result_shape(self) -> Shape:
        self.require(self.value.rank == 0, "rank", "the value needs rank 0")
        self.require(len(self.low) == len(self.high) == self.x.rank, "rank", "it needs amounts for each axis")
        amounts = ([require_size(self, size, "an amount") for size in side] for side in (self.low, self.high))
        return tuple(map(dims.total, zip(self.x.shape, *amounts)))

    def reads(self, index: Shape, inner: Shape) -> Sequence[Read]:
        own = tuple(i - low for i, low in zip(index, self.low))
        inside = logic.all_of(
            *(logic.at_least(i, 0) for i in own), *(logic.less(i, size) for i, size in zip(own, self.x.shape))
        )
        return [Read(self.x, own, inside), Read(self.value, (), logic.negation(inside))]

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        if wrt == 0:
            return g.strided(dz, self.low, self.x.shape, [1] * dz.rank)
        return g.reduce(g.where(g.pad(g.full(self.x.shape, True), self.low, self.high), 0, dz), "sum")

    def reference(self, *operands: Array) -> Array:
        result = np.full(self.fixed_shape, operands[1])
        result[tuple(slice(low, low + size) for low, size in zip(self.low, self.x.shape))] = operands[0]
        return result


def _bordered(g: Builder, x: Value, axis: int, low: Size, high: Size, value: Value) -> Value:
    def border(count: Size) -> list[Value]:
        return [] if count == 0 else [g.broadcast_to(value, with_size(x.shape, axis, count))]

    return g.concat([*border(low), x, *border(high)], axis)
