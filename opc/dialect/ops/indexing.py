"""Reading at indices that are data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from opc.dialect.arguments import Integer, Tensor, Tensors, choice
from opc.dialect.builder import Builder, Composite
from opc.dialect.ops.broadcast import broadcast_shapes, common_shape
from opc.dialect.ops.slicing import with_size
from opc.dialect.primitives import Indirection, Read
from opc.dialect.value import Value
from opc.errors import VerifyError
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array, DType

IndexMode = Annotated[str, choice("error", "clamp")]


class Lookup(Indirection):
    """NumPy's `x[i, j, ...]`: each index tensor picks along one leading axis. In mode `error` a negative
    index counts from the end, and a bad one fails the call; `clamp` moves it into range."""

    x: Tensor
    indices: Tensors
    mode: IndexMode = "error"

    @property
    def clamps(self) -> bool:
        return self.mode == "clamp"

    def result_dtype(self) -> DType:
        for index in self.indices:
            if index.type.dtype:
                self.require(index.dtype.is_integer, "dtype", f"indices must be integers, not {index.dtype}")
        return self.x.dtype

    def result_shape(self) -> Shape:
        count = len(self.indices)
        self.require(
            0 < count <= self.x.rank, "rank", f"it takes 1 to {self.x.rank} index tensors, not {count}"
        )
        shape = common_shape(self, self.indices) + self.x.shape[count:]
        for size, index in zip(self.x.shape, self.indices):
            readable = logic.any_of(logic.unequal(size, 0), logic.equal(dims.product(shape), 0))
            self.require(readable, "empty", "it cannot pick from an empty dim")
            for position in () if self.clamps or 0 in shape else index.type.values or ():
                if isinstance(position, int):
                    inside = logic.less(max(position, -position - 1), size)
                    self.require(inside, "index", f"index {position} is out of range for size {size}")
        return shape

    def strict(self, g: Builder) -> Value | None:
        shape = common_shape(self, self.indices)
        if all(index.shape == shape for index in self.indices):
            return None
        return g.lookup(self.x, [g.broadcast_to(index, shape) for index in self.indices], self.mode)

    def inner_extents(self) -> Shape:
        return self.x.shape[: len(self.indices)]

    def reads(self, index: Shape, inner: Shape) -> Sequence[Read]:
        split = self.indices[0].rank
        return [Read(self.x, inner + index[split:]), *(Read(i, index[:split]) for i in self.indices)]

    def track_element(self, index: Shape) -> Size | None:
        inner = []
        for read, size in zip(
            self.reads(index, ())[1:], map(int, self.inner_extents()) if self.x.type.values else ()
        ):
            if not isinstance(position := read.tracked(), int):
                return None
            inner.append(min(max(position, 0), size - 1) if self.clamps else position % size)
        return self.reads(index, tuple(inner))[0].tracked() if inner else None

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        return g.scatter(g.full(self.x.shape, 0, dz.dtype), dz, self.indices, "sum", self.mode)

    def reference(self, *operands: Array) -> Array:
        x, *indices = operands
        if 0 in self.out_shape:
            return np.empty(self.fixed_shape, x.dtype)
        wide = [np.minimum(i, dims.MAX_SIZE) if i.dtype == np.uint64 else i for i in indices]
        positions = [np.asarray(i, np.int64) for i in wide]
        if self.clamps:
            positions = [np.clip(i, 0, size - 1) for i, size in zip(positions, x.shape)]
        try:
            return np.asarray(x[tuple(positions)])
        except IndexError as error:
            raise VerifyError(str(error), code="index") from None


class Gather(Composite):
    """Picks slices along `axis`, which the shape of `indices` replaces. Modes are those of `lookup`."""

    aliases = ("take",)
    x: Tensor
    indices: Tensor
    axis: Integer = 0
    mode: IndexMode = "error"

    def decompose(self, g: Builder) -> Value:
        axis, count = self.axis_in(self.axis, self.x.rank), self.indices.rank
        front = g.transpose(self.x, [axis, *range(axis), *range(axis + 1, self.x.rank)])
        picked = g.lookup(front, [g.coerce(self.indices, self.indices.dtype)], self.mode)
        return g.transpose(
            picked, [*range(count, count + axis), *range(count), *range(count + axis, picked.rank)]
        )


class TakeAlongAxis(Composite):
    """Picks one element along `axis` for each element of `indices`; the other axes broadcast."""

    x: Tensor
    indices: Tensor
    axis: Integer = -1
    mode: IndexMode = "error"

    def decompose(self, g: Builder) -> Value:
        self.require(self.x.rank == self.indices.rank, "rank", "the operands need one rank")
        axis = self.axis_in(self.axis, self.x.rank)
        shape = broadcast_shapes(self, [with_size(self.x.shape, axis, 1), self.indices.shape])
        x = g.broadcast_to(self.x, with_size(shape, axis, self.x.shape[axis]))
        return g.lookup(
            x, [self.indices if k == axis else g.iota(shape, k) for k in range(x.rank)], self.mode
        )
