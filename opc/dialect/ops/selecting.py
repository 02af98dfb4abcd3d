"""Ops whose result has a size that depends on data."""

from __future__ import annotations

from opc.dialect.arguments import OptionalInteger, Tensor
from opc.dialect.builder import Builder, Composite
from opc.dialect.value import Value
from opc.shapes import dims, logic
from opc.shapes.dtypes import DType
from opc.shapes.types import strides


def true_positions(g: Builder, x: Value, name: str) -> Value:
    """The flat positions of the elements that are not zero, in order. One mask has one count."""
    mask = g.reshape(g.coerce(x, DType.bool), [x.size])
    if (key := ("count", x)) not in g.sizes_read:
        g.sizes_read[key] = g.read(g.sum(mask), name, x.size)
    turns = g.where(mask, g.cumsum(mask) - 1, -1)
    return g.scatter(g.full([g.sizes_read[key]], 0), g.iota([x.size]), [turns], mode="drop")


class Nonzero(Composite):
    """A row for each element that is not zero, in order, with its index along each axis."""

    x: Tensor

    def decompose(self, g: Builder) -> Value:
        positions = true_positions(g, self.x, "nonzero0")
        steps = enumerate(zip(strides(self.x.shape), self.x.shape))
        # An empty tensor has no positions, so its divisors only need to be valid.
        columns = [
            g.fmod(along, dims.maximum(size, 1)) if axis else along
            for axis, (stride, size) in steps
            for along in [positions if stride == 1 else g.quotient(positions, dims.maximum(stride, 1))]
        ]
        return g.stack(columns, 1) if columns else g.full([positions.shape[0], 0], 0)


class Compress(Composite):
    """The slices along `axis` where the vector `condition` is true; by default, of the flat tensor. A
    condition that is too short counts as false beyond its end."""

    x: Tensor
    condition: Tensor
    axis: OptionalInteger = None

    def decompose(self, g: Builder) -> Value:
        self.require(
            self.condition.rank == 1, "rank", f"the condition must be a vector, not {self.condition}"
        )
        x, axis = (g.reshape(self.x, [self.x.size]), 0) if self.axis is None else (self.x, self.axis)
        size = x.shape[self.axis_in(axis, x.rank)]
        is_inside = logic.at_least(size, self.condition.shape[0]) == 1
        positions = true_positions(g, self.condition, "compress0")
        if size == 0 and is_inside:
            return x
        return g.gather(x, positions, axis, "clamp" if is_inside else "error")
