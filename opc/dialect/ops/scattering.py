"""Writing at indices that are data."""

from __future__ import annotations

from typing import Annotated

from opc.dialect.arguments import Tensor, Tensors, choice
from opc.dialect.builder import Builder, Composite
from opc.dialect.primitives import COMBINERS
from opc.dialect.routine import Routine
from opc.dialect.value import Value
from opc.shapes import dims
from opc.shapes.dims import Shape
from opc.shapes.dtypes import Array, DType

Update = Annotated[str, choice("set", "sum", "prod", "max", "min")]
_ON_BOOL = {"sum": "max", "prod": "min"}


class ScatterRows(Routine):
    """The matrix `x`, after row `k` of `updates` was set at, or combined into, row `positions[k]`, for each
    `k` in turn. A position out of range is skipped."""

    starts_as_operand = True
    x: Tensor
    positions: Tensor
    updates: Tensor
    combiner: Update = "set"

    def result_dtype(self) -> DType:
        self.require(self.x.dtype is self.updates.dtype, "dtype", "x and updates need one element type")
        self.require(self.positions.dtype is DType.i64, "dtype", "positions must be i64")
        is_defined = self.combiner not in ("max", "min") or not self.x.dtype.is_complex
        self.require(is_defined, "dtype", "complex numbers have no order")
        return self.x.dtype

    def result_shape(self) -> Shape:
        ranks = self.x.rank, self.positions.rank, self.updates.rank
        self.require(ranks == (2, 1, 2), "rank", "the operands need the ranks 2, 1 and 2")
        self.same_size([self.positions.shape[0], self.updates.shape[0]], "the number of updates")
        self.same_size([self.x.shape[1], self.updates.shape[1]], "the length of a row")
        return self.x.shape

    def strict(self, g: Builder) -> Value | None:
        dtype = self.x.dtype
        wide = DType.u8 if dtype.is_bool else dtype.wide
        if wide is dtype or self.combiner == "set":
            return None
        combiner = _ON_BOOL.get(self.combiner, self.combiner) if dtype.is_bool else self.combiner
        x, updates = g.cast(self.x, wide), g.cast(self.updates, wide)
        return g.cast(g.scatter_rows(x, self.positions, updates, combiner), dtype)

    def extents(self) -> Shape:
        return *self.x.shape, self.positions.shape[0]

    @property
    def combiner_name(self) -> str:
        return self.combiner

    def gradient(self, g: Builder, wrt: int, z: Value, dz: Value) -> Value:
        x, updates, rows = self.x, self.updates, self.x.shape[0]
        lands = g.unsqueeze((self.positions >= 0) & (self.positions < rows), 1)

        def scattered(matrix: Value, values: Value, combiner: str) -> Value:
            return g.scatter_rows(matrix, self.positions, values, combiner)

        def picked(matrix: Value) -> Value:
            # Where there are no rows, every update is skipped, but the lookup still needs one to read.
            spare = dims.maximum(1 - rows, 0)
            return g.lookup(g.pad(matrix, [0, 0], [spare, 0]), [self.positions], "clamp")

        if self.combiner in ("max", "min"):
            kept, hit = g.equal(x, z), g.equal(updates, picked(z))
            ties = scattered(g.cast(kept, x.dtype), g.cast(hit, x.dtype), "sum")
            return g.where(kept, dz / ties, 0) if wrt == 0 else g.where(lands & hit, picked(dz / ties), 0)
        if wrt == 0:
            if self.combiner == "set":
                return scattered(dz, g.full(updates.shape, 0, dz.dtype), "set")
            return dz if self.combiner == "sum" else scattered(dz, updates, "prod")
        if self.combiner == "set":
            turn = g.iota([updates.shape[0], 1])
            lands = lands & g.equal(picked(scattered(g.full([rows, 1], -1), turn, "set")), turn)
        if self.combiner != "prod":
            return g.where(lands, picked(dz), 0)
        is_zero = g.equal(updates, 0)
        divisor, zeros = g.where(is_zero, 1, updates), g.cast(is_zero, DType.i64)
        has_no_other_zero = g.equal(picked(scattered(g.full(x.shape, 0), zeros, "sum")), zeros)
        return g.where(lands & has_no_other_zero, picked(dz * scattered(x, divisor, "prod")) / divisor, 0)

    def reference(self, *operands: Array) -> Array:
        x, positions, updates = operands
        result = x.copy()
        for position, row in zip(positions.tolist(), updates):
            if 0 <= position < len(x):
                is_set = self.combiner == "set"
                result[position] = row if is_set else COMBINERS[self.combiner].numpy(result[position], row)
        return result


class Scatter(Composite):
    """`x` after NumPy's `x[i, j, ...] = updates`, or after combining `updates` into those places. Where
    an index repeats, the last update is the one that is set. The modes are those of `lookup`, and `drop`,
    which skips an index that is negative or too large."""

    x: Tensor
    updates: Tensor
    indices: Tensors
    combiner: Update = "set"
    mode: Annotated[str, choice("error", "clamp", "drop")] = "error"

    def decompose(self, g: Builder) -> Value:
        count = len(self.indices)
        self.require(0 < count <= self.x.rank, "rank", f"it takes 1 to {self.x.rank} index tensors")
        leading, row = self.x.shape[:count], self.x.shape[count:]
        rows, width = dims.product(leading), dims.product(row)
        if self.mode == "drop":
            positions = self._rows_or_none(g, leading)
        else:
            positions = g.lookup(g.reshape(g.iota([rows], 0), leading), self.indices, self.mode)
        updates = g.coerce(self.updates, self.x.dtype, positions.shape + row)
        matrix, updates = g.reshape(self.x, (rows, width)), g.reshape(updates, (positions.size, width))
        positions = g.reshape(positions, (positions.size,))
        return g.reshape(g.scatter_rows(matrix, positions, updates, self.combiner), self.x.shape)

    def _rows_or_none(self, g: Builder, leading: Shape) -> Value:
        """The number of the row that the indices name, or -1. No index is valid where `x` is empty."""
        row, is_inside = g.full((), 0), g.full((), True)
        for index, size in zip(self.indices, leading):
            self.require(index.dtype.is_integer, "dtype", f"indices must be integers, not {index.dtype}")
            wide = g.coerce(index, DType.i64)
            row, is_inside = row * size + wide, is_inside & (wide >= 0) & (wide < size)
        return g.where(is_inside, row, -1)
