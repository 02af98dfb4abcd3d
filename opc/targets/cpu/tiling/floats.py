"""Products of floats."""

from __future__ import annotations

from opc.dialect.operation import value_of
from opc.lowering.nodes import ScalarNode
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.targets import cxx
from opc.targets.cpu.schedule import estimate
from opc.targets.cpu.tiling.products import plain_load, stride_along
from opc.targets.cpu.tiling.tiler import Address, Method, ProductBlock

NEAR_BYTES = 1 << 16
"""A right operand that spans no more than this stays in the cache without packing."""


class Floats(Method):
    def multiply(self, block: ProductBlock) -> None:
        product, (right, *strides) = self.product, self._right(block)
        left, rows, deep = self.left(block)
        shape, sizes = (product.dtype, self.lanes, self.vectors), (self.length, *strides)
        if (stride := stride_along(deep, product.depth)) == 1:
            self.call(block, ("floats::product", *shape), [left, right, rows], *sizes)
        elif stride is not None:
            self.call(block, ("floats::strided_product", *shape), [left, right, rows], *sizes, stride)
        else:
            buffers = [left, right, rows, self.depth_table(product.depth, deep)]
            self.call(block, ("floats::tabled_product", *shape), buffers, *sizes)

    def left(self, block: ProductBlock) -> tuple[Address, Address, Size]:
        """Its buffer, in the product's type; the table of its rows; and the offset that the depth adds."""
        tiler, load, address = self.tiler, plain_load(self.product.left), self.product.left_address
        assert load is not None and address is not None
        if load is not self.product.left:
            index = self.pool.unique(value_of(tiler.operands[load.detail]).size)
            wide = tiler.compute("cast", self.product.dtype, tiler.load(load.detail, load.dtype, index.dim))
            load = tiler.stored(wide, [index], "widen")
        return (load.detail, 0), self.row_table(block, address[0]), address[1]

    @property
    def stride_in_place(self) -> Size | None:
        """The right operand's stride along the depth, if it can be read where it is."""
        product, right = self.product, self.product.right
        if plain_load(right) is not right or product.column.extent % self.lanes != 0:
            return None
        stride = stride_along(right.sizes[0], product.depth)
        if stride is None or stride_along(right.sizes[0], [product.column]) != 1:
            return None
        return stride if abs(estimate(stride * self.length)) * product.dtype.itemsize <= NEAR_BYTES else None

    def _right(self, block: ProductBlock) -> tuple[Address, Size, Size]:
        """Where the block's panels start, and the strides of their steps and from one to the next."""
        product, right, size = self.product, self.product.right, self.length * self.width
        if (stride := self.stride_in_place) is not None:
            start = {product.column: block.columns.start, **dict.fromkeys(product.depth, 0)}
            return (right.detail, dims.substitute(right.sizes[0], start)), stride, self.width
        return (self.panels_of(right), self.first_panel(block) * size), self.width, size

    def panels_of(self, value: ScalarNode) -> int:
        depth, dtype, size = self.product.depth, value.dtype, self.length * self.width
        if plain_load(value) is not value or (across := self.column_stride(value)) is None:
            return self.packed_by_element(value, depth)
        assert dtype is not None
        down, sizes = stride_along(value.sizes[0], depth), (self.width, self.length, None)
        if dtype is self.product.dtype and down is not None and 1 in (down, across):
            return self.packed(("floats::pack", dtype, self.lanes), dtype, size, value, *sizes, down, across)
        if not self.tiler.is_constant(value):
            return self.packed_by_element(value, depth)
        return self.packed(("floats::gather", cxx.storage(dtype)), dtype, size, value, *sizes, across)


class Direct(Floats):
    """Reads the right operand where it is, if it lies in rows or in columns."""

    def multiply(self, block: ProductBlock) -> None:
        product, right, address = self.product, self.product.right, self.product.left_address
        if address is None or plain_load(right) is not right:
            return super().multiply(block)
        at, depth = right.sizes[0], product.depth
        down, across = stride_along(at, depth), stride_along(at, [product.column])
        if down is None or across is None or 1 not in (down, across) or stride_along(address[1], depth) != 1:
            return super().multiply(block)
        left, rows, _ = self.left(block)
        start = dims.substitute(at, {product.column: block.columns.start, **dict.fromkeys(depth, 0)})
        function = "floats::direct_product", product.dtype, self.lanes, self.vectors
        return self.call(block, function, [left, (right.detail, start), rows], self.length, down, across)
