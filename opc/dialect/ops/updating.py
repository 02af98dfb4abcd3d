"""Changing a part of a tensor, in the tensor's own memory where nothing needs its old value."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from opc.dialect.arguments import Integer, OneSize, Tensor, Tensors
from opc.dialect.builder import Builder, Composite
from opc.dialect.ops.slicing import narrow, with_size
from opc.dialect.routine import Routine
from opc.dialect.value import Value
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array, DType


class _PartUpdate(Routine, abstract=True):
    starts_as_operand = True
    x: Tensor
    part: Tensor

    def result_dtype(self) -> DType:
        self.require(self.x.dtype is self.part.dtype, "dtype", "x and the part need one element type")
        return self.x.dtype

    def _require_slab(self, axis: int) -> None:
        self.require(self.x.rank == self.part.rank, "rank", "x and the part need one rank")
        for k, sizes in enumerate(zip(self.x.shape, self.part.shape)):
            if k != axis:
                self.same_size(sizes, f"dim {k}")


class Overwrite(_PartUpdate):
    """`x`, with `part` in its place from `start` on along `axis`."""

    axis: Integer = 0
    start: OneSize = 0

    def result_shape(self) -> Shape:
        self._require_slab(axis := self.axis_in(self.axis, self.x.rank))
        size, end = self.x.shape[axis], self.start + self.part.shape[axis]
        is_inside = logic.all_of(logic.at_least(self.start, 0), logic.at_least(size, end))
        self.require(is_inside, "bounds", f"elements {self.start} up to {end} are not within the size {size}")
        return self.x.shape

    def simplify(self, g: Builder) -> Value | None:
        return self.part if self.part.shape == self.x.shape else self.x if 0 in self.part.shape else None

    def extents(self) -> Shape:
        axis = self.axis % self.x.rank
        row = dims.product(self.x.shape[axis + 1 :])
        runs = self.x.shape[axis], self.start, self.part.shape[axis]
        return dims.product(self.x.shape[:axis]), *(size * row for size in runs)

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        if wrt == 0:
            return g.overwrite(dz, g.full(self.part.shape, 0, dz.dtype), self.axis, self.start)
        return narrow(g, dz, self.axis % dz.rank, self.start, self.part.shape[self.axis])

    def reference(self, *operands: Array) -> Array:
        result, part = operands[0].copy(), operands[1]
        place = slice(int(self.start), int(self.start) + part.shape[self.axis])
        result[(slice(None),) * (self.axis % result.ndim) + (place,)] = part
        return result


class Append(_PartUpdate):
    """`x`, and after it the rows of `part`. Unlike `concat`, it can grow `x` where it lies."""

    def result_shape(self) -> Shape:
        self._require_slab(self.axis_in(0, self.x.rank))
        return with_size(self.x.shape, 0, self.x.shape[0] + self.part.shape[0])

    def extents(self) -> Shape:
        return self.x.size, self.part.size

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        return narrow(g, dz, 0, wrt * self.x.shape[0], self.tensors[wrt].shape[0])

    def reference(self, *operands: Array) -> Array:
        return np.concatenate(operands)


def overwritten(g: Builder, x: Value, part: Value, starts: Sequence[Size]) -> Value:
    """`x` with the box `part` at `starts`. A box that is short on several axes is a slab within a slab."""
    short = [axis for axis, (size, count) in enumerate(zip(x.shape, part.shape)) if size != count]
    if not short:
        return part
    axis = min(short, key=lambda axis: dims.interval(part.shape[axis])[1])
    slab = narrow(g, x, axis, starts[axis], part.shape[axis]) if short[1:] else part
    return g.overwrite(x, overwritten(g, slab, part, starts), axis, starts[axis])


class DynamicUpdateSlice(Composite):
    """`x`, with `updates` in its place from the scalars `starts` on. Each start is moved so that the updates
    fit."""

    x: Tensor
    updates: Tensor
    starts: Tensors

    def _clamped(self, g: Builder) -> list[Value]:
        starts, box = self.starts, self.updates.shape
        message = f"it needs a start and a size for each of the {self.x.rank} axes"
        self.require(len(starts) == len(box) == self.x.rank, "rank", message)
        clamped = []
        for axis, (start, size, count) in enumerate(zip(starts, self.x.shape, box)):
            self.require(start.dtype.is_integer and start.size == 1, "dtype", f"a start cannot be {start}")
            self.require(logic.at_least(size, count), "bounds", f"{count} exceeds dim {axis} of size {size}")
            start = g.minimum(start, dims.MAX_SIZE) if start.dtype is DType.u64 else start
            start = g.reshape(g.coerce(start, DType.i64), ())
            clamped.append(g.minimum(g.maximum(start, 0), size - count))
        return clamped

    def decompose(self, g: Builder) -> Value:
        updates, is_inside = g.coerce(self.updates, self.x.dtype), g.full((), True)
        for axis, start in enumerate(self._clamped(g)):
            size, count = self.x.shape[axis], updates.shape[axis]
            if size != count:
                position = g.iota([size]) - start
                along = [size if k == axis else 1 for k in range(self.x.rank)]
                is_inside = is_inside & g.reshape((position >= 0) & (position < count), along)
                # The spare element is for updates that turn out to be empty.
                spare = g.pad(updates, [0], [dims.maximum(1 - count, 0)], axes=[axis])
                updates = g.gather(spare, position, axis, "clamp")
        return g.where(is_inside, updates, self.x)

    def in_place(self, g: Builder) -> Value:
        updates = g.coerce(self.updates, self.x.dtype)
        boxes = zip(self._clamped(g), self.x.shape, updates.shape)
        starts = [
            0 if size == count else g.read(start, "start0", size - count) for start, size, count in boxes
        ]
        return overwritten(g, self.x, updates, starts)
