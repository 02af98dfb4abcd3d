"""Ops that change the shape and keep every element: reshape, squeeze, unsqueeze and transpose."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from opc.dialect.arguments import Convention, Flag, Integers, OptionalIntegers, Sizes, Tensor
from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.ops.broadcast import is_marker, require_paddle_rank, require_size
from opc.dialect.primitives import View
from opc.dialect.value import Unknown, Value
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array
from opc.shapes.types import flat_index, show_shape, unflatten


class Reshape(View):
    """The same elements in a new shape. -1 is inferred. 0 copies the input's dim at that index in
    Paddle (unless the input is empty) and in ONNX (unless `allowzero`)."""

    keeps_order = True
    x: Tensor
    shape: Sizes
    convention: Convention = "numpy"
    allowzero: Flag = False

    def result_shape(self) -> Shape:
        copies = self.convention in ("paddle", "onnx") and not self.allowzero
        if self.x.type.shape is None:
            return tuple(t if dims.nonnegative(t - copies) else dims.fresh() for t in self.shape)
        count = self.x.size
        if self.convention == "paddle" and count == 0:
            if any(map(logic.is_signed, self.shape)):
                # Which of Paddle's rules applies depends on the entries, so each call is compiled apart.
                return tuple(dims.fresh() for _ in self.shape)
            if 0 in self.shape and -1 in self.shape:
                return self._empty_paddle_shape()
            copies = False
        inferred = [self._is_inferred(entry) for entry in self.shape]
        self.require(logic.at_least(1, dims.total(inferred)), "inferred-dim", "only one dim can be inferred")
        sizes = [self._copied(axis, entry) if copies else entry for axis, entry in enumerate(self.shape)]
        sizes = [require_size(self, logic.where(i, 1, s), "a target size") for i, s in zip(inferred, sizes)]
        known, infers = dims.product(sizes), logic.any_of(*inferred)
        message = "-1 is ambiguous beside a dim of size 0"
        self.require(logic.any_of(logic.negation(infers), logic.unequal(known, 0)), "inferred-dim", message)
        rest = dims.floordiv(count, known)
        fits = logic.where(infers, logic.equal(dims.mod(count, known), 0), logic.equal(count, known))
        if fits != 1:
            source, target = show_shape(self.x.shape), show_shape(self.shape)
            self.require(fits, "element-count", f"{source} has {count} elements, which do not fill {target}")
        return tuple(logic.where(i, rest, size) for i, size in zip(inferred, sizes))

    def _is_inferred(self, entry: Size) -> logic.Condition:
        if self.convention == "numpy" and is_marker(entry, -1) != 0:
            return logic.less(entry, 0)
        return (
            int(entry < 0) if self.convention == "numpy" and isinstance(entry, int) else is_marker(entry, -1)
        )

    def _copied(self, axis: int, entry: Size) -> Size:
        if (is_nonzero := logic.unequal(entry, 0)) == 1:
            return entry
        copies_nothing = logic.equal(self.x.size, 0) if self.convention == "paddle" else 0
        if axis >= self.x.rank:
            message = f"0 copies dim {axis}, which the input lacks"
            self.require(logic.any_of(is_nonzero, copies_nothing), "copied-dim", message)
            return entry
        size = self.x.shape[axis]
        is_either = logic.any_of(is_nonzero, logic.equal(size, 0))
        if isinstance(entry, int) or logic.is_signed(entry) or size == entry:
            message = "in Paddle, 0 copies a dim only if the input has elements"
            self.require(logic.any_of(is_either, logic.negation(copies_nothing)), "copied-dim", message)
            return logic.where(is_nonzero, entry, size)
        # An entry that is computed from sizes is taken for a size, which keeps the result's form simple.
        message = f"a target size {entry} of 0 would copy dim {axis} of the input"
        self.require(logic.any_of(is_either, copies_nothing), "copied-dim", message)
        return entry

    def _empty_paddle_shape(self) -> Shape:
        """Paddle ignores the zeros on both sides, and infers -1 from the other dims."""
        self.require(self.shape.count(-1) == 1, "inferred-dim", "only one dim can be inferred")
        message = "on an empty input, Paddle needs as many zeros beside -1 as the input has"
        self.require(self.shape.count(0) == self.x.shape.count(0), "inferred-dim", message)
        count = dims.product(size for size in self.x.shape if size != 0)
        known = dims.product(require_size(self, t, "a target size") for t in self.shape if t not in (0, -1))
        self.require(logic.equal(dims.mod(count, known), 0), "element-count", f"{known} must divide {count}")
        return tuple(dims.floordiv(count, known) if t == -1 else logic.as_size(t) for t in self.shape)

    def strict(self, g: Builder) -> Value | None:
        if (self.convention, self.allowzero, self.shape, self.x.literal) == (
            "numpy",
            False,
            self.out_shape,
            None,
        ):
            return None
        return g.reshape(g.coerce(self.x, self.out_dtype), self.out_shape)

    def source(self, index: Shape) -> Shape:
        result: list[Size] = []
        for old, new in _groups(self.x.shape, self.out_shape):
            result += unflatten(flat_index(index[new], self.out_shape[new]), self.x.shape[old])
        return tuple(result)

    def merge(self, g: Builder, producer: Any) -> Value:
        return g.reshape(producer.x, self.out_shape)

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        return g.reshape(dz, self.x.shape)

    def reference(self, *operands: Array) -> Array:
        return operands[0].reshape(self.fixed_shape)


def _groups(old: Shape, new: Shape) -> Iterator[tuple[slice, slice]]:
    """Runs of axes with equally many elements on both sides, so that indices mix only where they must."""
    i = j = 0
    while i < len(old) and j < len(new):
        ends = {dims.product(new[j:end]): end for end in range(len(new), j, -1)}
        matches = ((end, ends.get(dims.product(old[i:end]))) for end in range(i + 1, len(old) + 1))
        old_end, new_end = next(((a, b) for a, b in matches if b), (len(old), len(new)))
        yield slice(i, old_end), slice(j, new_end)
        i, j = old_end, new_end
    yield slice(i, None), slice(j, None)


class _Reshaping(Op, abstract=True):
    x: Tensor

    def strict(self, g: Builder) -> Value:
        return g.reshape(self.x, self.out_shape)


class Squeeze(_Reshaping):
    """Removes dims of size 1: those of `axes`, or all. PyTorch and Paddle leave a named dim of another
    size in place. Where the rank depends on a symbol, the model is compiled for each shape."""

    axes: OptionalIntegers = None
    convention: Convention = "numpy"

    def result_shape(self) -> Shape:
        shape, axes, lenient = self.x.shape, self.axes, self.convention in ("torch", "paddle")
        if self.convention == "paddle":
            axes = tuple({self.axis_in(axis, len(shape) or 1) for axis in axes}) if axes else None
        named = self.axes_in(axes, len(shape) or lenient)
        kept = []
        for axis, size in enumerate(shape):
            removed = logic.equal(size, 1) if axis in named else 0
            if axis in named and axes is not None and not lenient:
                self.require(removed, "squeeze", f"dim {axis} is {size}, and must be 1")
            elif not isinstance(removed, int):
                raise Unknown
            elif not removed:
                kept.append(size)
        return tuple(kept)


class Unsqueeze(_Reshaping):
    """Inserts dims of size 1. In NumPy and ONNX `axes` are positions in the result; PyTorch and Paddle
    insert one after another."""

    aliases = ("expand_dims",)
    axes: Integers
    convention: Convention = "numpy"

    def result_shape(self) -> Shape:
        shape, rank = list(self.x.shape), self.x.rank + len(self.axes)
        require_paddle_rank(self, self.convention, rank, 8)
        in_turn = self.convention in ("torch", "paddle")
        for axis in self.axes if in_turn else sorted(self.axes_in(self.axes, rank)):
            shape.insert(self.axis_in(axis, len(shape) + 1), 1)
        return tuple(shape)


class Transpose(View):
    """Axis `k` of the result is axis `axes[k]` of `x`. The default reverses them."""

    aliases = ("permute_dims",)
    x: Tensor
    axes: OptionalIntegers = None

    @property
    def order(self) -> tuple[int, ...]:
        return self.axes_in(range(self.x.rank)[::-1] if self.axes is None else self.axes, self.x.rank)

    def result_shape(self) -> Shape:
        self.require(len(self.order) == self.x.rank, "rank", f"it needs all {self.x.rank} axes")
        return tuple(self.x.shape[axis] for axis in self.order)

    @property
    def is_identity(self) -> bool:
        return self.order == tuple(range(self.x.rank))

    def source(self, index: Shape) -> Shape:
        return tuple(i for _, i in sorted(zip(self.order, index)))

    def merge(self, g: Builder, producer: Any) -> Value:
        return g.transpose(producer.x, [producer.order[axis] for axis in self.order])

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        return g.transpose(dz, self.source(tuple(range(dz.rank))))

    def reference(self, *operands: Array) -> Array:
        return np.transpose(operands[0], self.order)


def move_axis(g: Builder, x: Value, source: int, target: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(target, source)
    return x if source == target else g.transpose(x, order)
