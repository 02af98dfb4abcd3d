"""Distinct elements, their counts, and repeating by counts. The sizes of the results depend on data."""

from __future__ import annotations

from collections.abc import Sequence

from opc.dialect.arguments import Flag, OneSize, OptionalInteger, OptionalSize, OptionalTensor, Tensor
from opc.dialect.builder import Builder, Composite
from opc.dialect.ops.selecting import true_positions
from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


def _along(op: Composite, g: Builder, x: Value, axis: int | None) -> tuple[Value, int]:
    return (g.reshape(x, [x.size]), 0) if axis is None else (x, op.axis_in(axis, x.rank))


def _picked(g: Builder, x: Value, positions: Value, axis: int = 0) -> Value:
    return x if x.shape[axis] == 0 else g.gather(x, positions, axis, "clamp")


def _lexical_order(g: Builder, columns: Value) -> Value:
    """Each row of `columns` is a key, and the first counts most."""
    if columns.shape[0] == 1:
        return g.argsort(g.squeeze(columns, 0))

    def refine(order: Value, key: Value) -> list[Value]:
        return [_picked(g, order, g.argsort(_picked(g, key, order)))]

    return g.scan([g.iota(columns.shape[1:])], refine, [columns], reverse=True)[0]


class Unique(Composite):
    """The distinct slices along `axis`, by default the distinct elements; where each first occurs; which of
    them each slice is; and their counts. They ascend, unless `sorted` is off, which keeps the order in which
    they occur. With `consecutive`, only equal neighbours count as one. No NaN equals another."""

    returns_tuple = True
    x: Tensor
    axis: OptionalInteger = None
    sorted: Flag = True
    consecutive: Flag = False

    def result_count(self) -> int:
        return 4

    def decompose(self, g: Builder) -> Sequence[Value]:
        x, axis = _along(self, g, self.x, self.axis)
        others, count = [k for k in range(x.rank) if k != axis], x.shape[axis]
        if count == 0:
            return [x, *[g.full([0], 0)] * 3]
        columns = g.transpose(x, [*others, axis])
        columns = g.reshape(columns, (dims.product(columns.shape[:-1]), count))
        keys = g.concat([g.real(columns), g.imag(columns)]) if x.dtype.is_complex else columns
        place = g.iota([count])
        order = place if self.consecutive else _lexical_order(g, keys)
        keys = keys if self.consecutive else _picked(g, keys, order, 1)
        is_new = g.any(g.not_equal(keys, _picked(g, keys, place - 1, 1)), [0]) | g.equal(place, 0)
        starts = true_positions(g, is_new, "unique0")
        counts = narrow(g, g.pad(starts, [0], [1], count), 0, 1, starts.shape[0]) - starts
        firsts, groups = _picked(g, order, starts), g.cumsum(is_new) - 1
        if not self.sorted and not self.consecutive:
            by_turn = g.argsort(firsts)
            firsts, counts = _picked(g, firsts, by_turn), _picked(g, counts, by_turn)
            groups = _picked(g, g.argsort(by_turn), groups)
        inverse = groups if self.consecutive else g.scatter(place, groups, [order], mode="drop")
        return [_picked(g, x, firsts, axis), firsts, inverse, counts]


def owners(g: Builder, counts: Value, total: Size) -> Value:
    """Each index of `counts`, as often as its count says."""
    return g.cumsum(g.scatter(g.full([total], 0), 1, [g.cumsum(counts)], "sum", "drop"))


class Repeat(Composite):
    """Each slice along `axis` as often as its entry in `counts` says; by default, each element. `total` is
    the sum of the counts, if that is known."""

    x: Tensor
    counts: Tensor
    axis: OptionalInteger = None
    total: OptionalSize = None

    def decompose(self, g: Builder) -> Value:
        x, axis = _along(self, g, self.x, self.axis)
        self.require(self.counts.dtype.is_integer, "dtype", f"counts must be integers, not {self.counts}")
        counts = g.coerce(self.counts, DType.i64, (x.shape[axis],))
        g.check(counts >= 0, "a count cannot be negative")
        total = self.total
        if total is None:
            total = g.read(g.sum(g.maximum(counts, 0)), "repeat0", dims.MAX_SIZE)
        else:
            g.check(g.equal(g.sum(counts), total), f"the counts must add up to {total}")
        return _picked(g, x, owners(g, counts, total), axis)


class Bincount(Composite):
    """For each number from 0 to the greatest of the vector `x`, and for at least `length` numbers, how often
    it occurs, or the sum of its `weights`."""

    x: Tensor
    weights: OptionalTensor = None
    length: OneSize = 0

    def decompose(self, g: Builder) -> Value:
        is_list = self.x.rank == 1 and self.x.dtype.is_integer
        self.require(is_list, "dtype", f"it counts a vector of integers, not {self.x}")
        self.require(logic.at_least(self.length, 0), "negative-size", f"the length cannot be {self.length}")
        x, weights = g.coerce(self.x, DType.i64), self.weights or g.full(self.x.shape, 1)
        self.require(weights.rank == 1, "rank", f"the weights must be a vector, not {weights}")
        self.same_size([x.shape[0], weights.shape[0]], "the lengths of x and the weights")
        g.check(x >= 0, "bincount counts no negative number")
        size = g.read(g.maximum(g.reduce(x, "max") + 1, self.length), "bincount0", dims.MAX_SIZE)
        return g.scatter(g.full([size], 0, weights.dtype), weights, [x], "sum", "drop")
