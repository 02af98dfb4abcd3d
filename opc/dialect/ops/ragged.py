"""Ops on runs of rows whose lengths are data: embedding bags, and the products of a mixture of experts."""

from __future__ import annotations

from typing import Annotated

from opc.dialect.arguments import OptionalTensor, Tensor, choice
from opc.dialect.builder import Builder, Composite
from opc.dialect.value import Value, common_dtype
from opc.shapes import dims, logic
from opc.shapes.dtypes import DType


class EmbeddingBag(Composite):
    """Combines rows of `table` in bags. Bag `k` has the `indices` from `starts[k]` up to the next start, each
    scaled by its entry of `weights`, but for those equal to `skipped`. An empty bag gives zeros."""

    table: Tensor
    indices: Tensor
    starts: Tensor
    mode: Annotated[str, choice("sum", "mean", "max")] = "sum"
    weights: OptionalTensor = None
    skipped: OptionalTensor = None

    def decompose(self, g: Builder) -> Value:
        ranks = self.table.rank, self.indices.rank, self.starts.rank
        self.require(ranks == (2, 1, 1), "rank", "it needs a matrix and two vectors")
        self.require(self.table.dtype.is_float, "dtype", f"it takes floats, not {self.table.dtype}")
        dtype, count = self.table.dtype.wide, self.starts.shape[0]
        bags = g.searchsorted(self.starts, g.iota(self.indices.shape), "right") - 1
        bags = bags if self.skipped is None else g.where(g.equal(self.indices, self.skipped), -1, bags)
        rows = g.coerce(g.gather(self.table, self.indices), dtype)
        if self.weights is not None:
            rows = rows * g.unsqueeze(g.coerce(self.weights, dtype, self.indices.shape), 1)
        first, combiner = (dtype.limits[0], "max") if self.mode == "max" else (0, "sum")
        y = g.scatter(g.full((count, rows.shape[1]), first, dtype), rows, [bags], combiner, "drop")
        if self.mode != "sum":
            sizes = g.scatter(g.full((count, 1), 0, dtype), 1, [bags], "sum", "drop")
            y = g.where(sizes > 0, y, 0) if self.mode == "max" else y / g.maximum(sizes, 1)
        return g.coerce(y, self.table.dtype)


class GroupedMatmul(Composite):
    """Multiplies the rows of `x` from `ends[k - 1]` up to `ends[k]` by the matrix `weights[k]`. Rows after
    the last end give zeros. It takes at most twice the work of one product, for any number of groups."""

    x: Tensor
    weights: Tensor
    ends: Tensor

    def decompose(self, g: Builder) -> Value:
        ranks = self.x.rank, self.weights.rank, self.ends.rank
        self.require(ranks == (2, 3, 1), "rank", "it needs a matrix, a stack of matrices and a vector")
        self.require(self.ends.dtype.is_integer, "dtype", f"the ends must be integers, not {self.ends.dtype}")
        self.same_size([self.x.shape[1], self.weights.shape[1]], "the inner size")
        rows = self.x.shape[0]
        groups = self.same_size([self.weights.shape[0], self.ends.shape[0]], "the number of groups")
        self.require(logic.at_least(groups, 1), "empty", "it needs at least one group")
        dtype = common_dtype(self.x, self.weights)
        if rows == 0:
            return g.full((0, self.weights.shape[2]), 0, dtype)

        # Each group is padded to whole blocks of rows, so that one batched product serves all.
        height = dims.maximum(dims.ceildiv(rows, groups), 1)
        blocks = dims.minimum(rows, 2 * groups - 1)
        ends = g.accumulate(g.clip(g.coerce(self.ends, DType.i64), 0, rows), "max")
        starts = g.pad(ends, [1], [-1])
        counts = g.quotient(ends - starts + (height - 1), height)
        last_blocks = g.cumsum(counts)
        shifts = (last_blocks - counts) * height - starts
        owners = g.searchsorted(last_blocks, g.iota([blocks]), "right")
        sources = g.reshape(g.iota([blocks * height]), (blocks, height))
        sources = sources - g.unsqueeze(g.gather(shifts, owners, mode="clamp"), 1)
        x, weights = (g.gather(*pair, mode="clamp") for pair in ((self.x, sources), (self.weights, owners)))
        products = g.reshape(g.matmul(x, weights), (blocks * height, weights.shape[2]))
        group = g.searchsorted(ends, g.iota([rows]), "right")
        y = g.gather(products, g.iota([rows]) + g.gather(shifts, group, mode="clamp"), mode="clamp")
        return g.where(g.unsqueeze(group < groups, 1), y, g.full((), 0, dtype))
