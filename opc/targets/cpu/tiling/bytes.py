"""Exact products of unsigned and signed bytes."""

from __future__ import annotations

from opc.lowering.nodes import ScalarNode
from opc.shapes import dims
from opc.shapes.dims import Index
from opc.shapes.dtypes import DType
from opc.targets.cpu.tiling.products import (
    Product,
    in_order,
    plain_load,
    separated,
    steps_of,
    stride_along,
)
from opc.targets.cpu.tiling.tiler import Method, ProductBlock

STEP = 4
"""The adjacent bytes that an instruction multiplies and adds in each lane."""


def is_of_bytes(product: Product) -> bool:
    dtypes = [load and load.dtype for load in map(plain_load, (product.left, product.right))]
    return product.dtype is DType.i32 and dtypes == [DType.u8, DType.i8]


class Bytes(Method):
    tile_rows, at_once = 4, 4

    def multiply(self, block: ProductBlock) -> None:
        depth, (left, run) = self.product.depth, self._left()
        runs, length = depth[: -len(run)], steps_of(run)
        step = self.pool.unique(dims.ceildiv(length, STEP))
        start = STEP * step.dim
        start = start if length % STEP == 0 else dims.maximum(dims.minimum(start, length - STEP), 0)
        address = separated(left.sizes[0], depth)
        assert address is not None
        offsets = self.depth_table([*runs, step], dims.substitute(address[1], dict.fromkeys(run, 0)) + start)
        steps = steps_of([*runs, step])
        size = (2 + dims.ceildiv(steps, self.width) + steps) * self.width
        right = self._right()
        sizes = steps_of(runs), length, None, self.column_stride(right)
        panels = self.packed(("bytes::pack", self.width), DType.i32, size, right, *sizes)
        buffers = [
            (left.detail, 0),
            (panels, self.first_panel(block) * size),
            self.row_table(block, address[0]),
            offsets,
        ]
        self.call(block, ("bytes::product", self.lanes, self.vectors, self.tile_rows), buffers, steps)

    def _left(self) -> tuple[ScalarNode, tuple[Index, ...]]:
        """Its load, and the last loops of the depth, which run through adjacent bytes."""
        load, depth = self.product.left.args[0], self.product.depth
        for run in (depth[first:] for first in range(len(depth))):
            if stride_along(load.sizes[0], run) == 1 and dims.nonnegative(steps_of(run) - STEP):
                return load, run
        # A step reads on beyond a row that is too short.
        return self.tiler.stored(load, [*in_order(load.free - set(depth)), *depth], "copy", STEP), depth

    def _right(self) -> ScalarNode:
        product, load = self.product, self.product.right.args[0]
        if self.column_stride(load) is not None:
            return load
        return self.tiler.stored(load, [*product.matrices, product.column, *product.depth], "copy")
