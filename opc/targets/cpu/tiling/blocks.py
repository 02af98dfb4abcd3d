"""Writing a product block by block: packing its right operand, its tiles, and its epilogue."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.dialect.function import FusionOp
from opc.dialect.operation import value_of
from opc.dialect.syntax import type_of
from opc.lowering.axes import Nest
from opc.lowering.elements import Elements
from opc.lowering.lower import operands_of, sources_of
from opc.lowering.nodes import Nodes, ScalarNode, depending_on
from opc.lowering.writer import Blocks, KernelWriter, Scope
from opc.shapes import dims
from opc.shapes.dims import Index, Size
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType, unflatten
from opc.targets.cpu.schedule import estimate
from opc.targets.cpu.tiling.products import (
    Product,
    flattened,
    plain_load,
    products_in,
    steps_of,
    stride_along,
)

TILE_ROWS = 6
BLOCK_ROWS = 24 * TILE_ROWS
BLOCK_BYTES = 256
"""The width of a block. With its rows it is small enough for the stack and the second cache."""
LEAST_WORK = 1 << 13
"""Multiplications below which the general schedule is as quick, and compiles sooner."""
PACKING_COST = 8
TRANSPOSING_COST = 12
"""For one vector, in multiply-adds."""
NEAR_BYTES = 1 << 16
"""A right operand that spans no more than this stays in the cache without packing."""


@dataclass(frozen=True)
class Machine:
    vector_bytes: int
    registers: int

    def vectors(self, product: Product) -> int:
        """The width of a panel: a tile's sums take three quarters of the registers, or all the columns."""
        most = self.registers // 8
        needed = dims.ceildiv(product.column.extent, self.lanes(_dtype(product)))
        return min(most, needed) if isinstance(needed, int) else most

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize


class Tiler:
    """Makes one kernel of the last of `fusions`, and puts the kernels that prepare its operands before it."""

    def __init__(
        self, fusions: Sequence[FusionOp], machine: Machine, constants: Collection[SSAValue]
    ) -> None:
        self.fusions, self.machine, self.constants, self.nodes = fusions, machine, constants, Nodes()
        self.operands = dict(enumerate(dict.fromkeys(x for fusion in fusions for x in operands_of(fusion))))
        self.numbers = {value: number for number, value in self.operands.items()}
        results = dict(enumerate(map(type_of, fusions[-1].results), len(self.operands)))
        self.writer = KernelWriter(self.nodes, self.operands, results)

    def elements(self, fusion: FusionOp) -> Elements:
        return Elements(fusion, self.numbers, self.nodes)

    def finish(self) -> None:
        last = self.fusions[-1]
        kernel = self.writer.finish(sources_of(*self.fusions), last.reason)
        kernel.location = last.location
        Rewriter.replace_op(last, kernel)
        for fusion in reversed(self.fusions[:-1]):
            Rewriter.erase_op(fusion)

    def column_blocks(self, product: Product) -> Blocks:
        return self.writer.blocks(product.column.extent, BLOCK_BYTES // _dtype(product).itemsize)

    def load(self, buffer: int, dtype: DType | None, at: Size, when: Size = 1) -> ScalarNode:
        return self.nodes.make(ir.LoadOp, dtype, (), (at, when), buffer)

    def store(self, buffer: int, value: ScalarNode, at: Size) -> ScalarNode:
        return self.nodes.make(ir.StoreOp, None, [value], (at,), buffer)

    def is_constant(self, factor: ScalarNode) -> bool:
        loads = (node for node in depending_on([factor], factor.free) if node.kind is ir.LoadOp)
        is_fixed = isinstance(steps_of(factor.free), int)
        return is_fixed and all(self.operands.get(load.detail) in self.constants for load in loads)

    def cost(self, product: Product, stores: Sequence[ScalarNode]) -> float:
        """Multiply-adds of vectors. Infinite where packing would swell the operand, as it would patches."""
        lanes, columns = self.machine.lanes(_dtype(product)), estimate(product.column.extent)
        packed, results = (estimate(steps_of(node.free)) for node in (product.right, product.fold))
        load = plain_load(product.right)
        if load and packed > 2 * estimate(value_of(self.operands[load.detail]).size):
            return math.inf
        vectors = results / columns * math.ceil(columns / lanes)
        # A tile of one vector, or of few rows, waits on loads and latency.
        total = vectors * estimate(steps_of(product.depth)) * (1.5 if columns <= lanes else 1)
        if not self.is_constant(product.right) and self._strides_in_place(product) is None:
            total += packed / lanes * PACKING_COST
        return total + vectors * TRANSPOSING_COST * (stride_along(stores[0].sizes[0], [product.column]) != 1)

    def repays(self, product: Product) -> bool:
        rows, columns, depth = (
            estimate(steps_of(x)) for x in (product.rows, [product.column], product.depth)
        )
        has_reuse = rows >= 4 or self.is_constant(product.right)
        is_wide = 2 * columns >= self.machine.lanes(_dtype(product))
        return (
            has_reuse
            and is_wide
            and depth >= 4
            and estimate(steps_of(product.fold.free)) * depth >= LEAST_WORK
        )

    def _strides_in_place(self, product: Product) -> Size | None:
        """The right operand's stride along the depth, if it can be read where it is."""
        right, dtype = product.right, _dtype(product)
        if plain_load(right) is not right or product.column.extent % self.machine.lanes(dtype) != 0:
            return None
        stride = stride_along(right.sizes[0], product.depth)
        if stride is None or stride_along(right.sizes[0], [product.column]) != 1:
            return None
        span = abs(estimate(stride * steps_of(product.depth))) * dtype.itemsize
        return stride if span <= NEAR_BYTES else None

    def _prepare(self, type: TensorType, reason: str, write: Callable[[KernelWriter, int], None]) -> int:
        """A kernel whose body `write` gives for the number of its result, and that number."""
        number = len(self.operands) + len(self.writer.results)
        write(writer := KernelWriter(self.nodes, dict(self.operands), {number: type}), number)
        last = self.fusions[-1]
        kernel = writer.finish((reason,), "a product reads it in this form")
        kernel.location = last.location
        assert last.parent is not None
        last.parent.insert_op_before(kernel, last)
        self.operands[number] = kernel.results[0]
        return number

    def _fill(self, writer: KernelWriter, loops: Sequence[Index], store: ScalarNode) -> None:
        writer.parallel(Nest(self.nodes, tuple(loops), (store,)).simplified(), writer.top)

    def _left_buffer(self, product: Product) -> int:
        load, dtype = plain_load(product.left), _dtype(product)
        assert load is not None
        if load is product.left:
            return int(load.detail)
        index = self.nodes.pool.unique(value_of(self.operands[load.detail]).size)
        wide = self.nodes.make(
            ir.ComputeOp, dtype, [self.load(load.detail, load.dtype, index.dim)], detail="cast"
        )
        return self._prepare(
            TensorType(dtype, (index.extent,)),
            "widen",
            lambda writer, result: self._fill(writer, [index], self.store(result, wide, index.dim)),
        )

    def _right_operand(self, product: Product, start: Size) -> tuple[int, dict[str, Size]]:
        """Its buffer, and where the panels from column `start` on lie in it."""
        right, column, depth, dtype = product.right, product.column, product.depth, _dtype(product)
        width = self.machine.vectors(product) * self.machine.lanes(dtype)
        if (stride := self._strides_in_place(product)) is not None:
            at = dims.substitute(right.sizes[0], {column: start, **dict.fromkeys(depth, 0)})
            return right.detail, {"at": at, "stride": stride, "panel_stride": width}
        outer = sorted(right.free - {column, *depth}, key=lambda loop: int(loop.name[1:]))
        panels, panel_size = dims.ceildiv(column.extent, width), steps_of(depth) * width
        matrix = flattened(outer) * panels * panel_size
        strides = (
            [stride_along(right.sizes[0], loops) for loops in (depth, [column])]
            if plain_load(right) is right
            else []
        )

        def by_microkernel(writer: KernelWriter, result: int) -> None:
            panel = self.nodes.pool.unique(panels)
            left_over = column.extent - panel.dim * width
            sizes = {
                "to": matrix + panel.dim * panel_size,
                "at": dims.substitute(right.sizes[0], {column: panel.dim * width, **dict.fromkeys(depth, 0)}),
                "depth": steps_of(depth),
                "columns": width if column.extent % width == 0 else dims.minimum(left_over, width),
            }
            with writer.loops([*outer, panel], writer.top) as scope:
                placed = {name: scope.size(size) for name, size in sizes.items()}
                shape = {"width": width, "lanes": self.machine.lanes(dtype)}
                steps = dict(zip(("depth_stride", "column_stride"), strides))
                scope.add(
                    cpu.PackOp, None, *map(writer.buffer, (result, right.detail)), **placed, **shape, **steps
                )

        def by_element(writer: KernelWriter, result: int) -> None:
            whole = column.extent // width
            panel, last, lane = map(self.nodes.pool.unique, (whole, panels - whole, width))
            for loop, number in ((panel, panel.dim), (last, whole + last.dim)):
                # The last panel repeats the last column, so that its spare lanes hold ordinary numbers.
                position = number * width + lane.dim
                position = position if loop is panel else dims.minimum(position, column.extent - 1)
                (value,) = self.nodes.substitute([right], {column: position})
                at = matrix + number * panel_size + flattened(depth) * width + lane.dim
                self._fill(writer, [*outer, loop, *depth, lane], self.store(result, value, at))

        type = TensorType(dtype, (steps_of(outer), panels, steps_of(depth), width))
        place = {"at": matrix + start // width * panel_size, "stride": width, "panel_stride": panel_size}
        is_matrix = 1 in strides and None not in strides
        return self._prepare(type, "pack", by_microkernel if is_matrix else by_element), place

    def _table(self, loops: Sequence[Index], offset: Size, scope: Scope) -> SSAValue:
        table = self.writer.scratch(scope, DType.i64, steps_of(loops))
        entry = self.nodes.make(ir.ScalarOp, DType.i64, (), (offset,))
        store = self.store(table, entry, flattened(loops))
        self.writer.parallel(Nest(self.nodes, tuple(loops), (store,)), scope)
        return self.writer.buffer(table)

    def write(
        self, product: Product, stores: Sequence[ScalarNode], rows: Blocks, columns: Blocks, scope: Scope
    ) -> None:
        """One block, within the loops over the blocks and over whatever is neither a row nor the column."""
        writer, dtype, address = self.writer, _dtype(product), product.left_address
        assert address is not None
        values = dict(
            zip(product.rows, unflatten(rows.position, tuple(loop.extent for loop in product.rows)))
        )
        left, (right, place) = self._left_buffer(product), self._right_operand(product, columns.start)
        width = BLOCK_BYTES // dtype.itemsize
        tile = writer.scratch(scope, dtype, dims.ceildiv(rows.inner.extent, TILE_ROWS) * TILE_ROWS * width)
        tables = [self._table([rows.inner], dims.substitute(address[0], values), scope)]
        if (left_stride := stride_along(address[1], product.depth)) is None:
            tables.append(self._table(product.depth, address[1], scope))
        sizes = {"rows": rows.count, "columns": columns.count, "depth": steps_of(product.depth), **place}
        scope.add(
            cpu.ProductOp,
            None,
            *map(writer.buffer, (tile, left, right)),
            *tables,
            **{name: scope.size(size) for name, size in sizes.items()},
            left_stride=0 if left_stride is None else left_stride,
            width=width,
            lanes=self.machine.lanes(dtype),
            vectors=self.machine.vectors(product),
        )
        total = self.load(tile, dtype, rows.inner.dim * width + columns.inner.dim)
        body = self.nodes.replace(stores, {product.fold: total})
        body = self.nodes.substitute(body, {**values, product.column: columns.position})
        runs_down = stride_along(body[0].sizes[0], [rows.inner]) == 1
        loops = (columns.inner, rows.inner) if runs_down else (rows.inner, columns.inner)
        writer.parallel(Nest(self.nodes, loops, body), scope)


def _dtype(product: Product) -> DType:
    assert product.fold.dtype is not None
    return product.fold.dtype


def _adjacent_rows(product: Product, at: Size) -> tuple[Index, ...]:
    """Where results lie along the rows, those of them that form one run. Otherwise all."""
    runs = (product.rows[first:] for first in range(len(product.rows)))
    return next((rows for rows in runs if stride_along(at, rows) == 1), product.rows)


def _block_rows(count: Size) -> int:
    """Blocks of a fixed count are made even, so that the threads end together."""
    if not isinstance(count, int) or count <= BLOCK_ROWS:
        return BLOCK_ROWS
    return math.ceil(count / math.ceil(count / BLOCK_ROWS) / TILE_ROWS) * TILE_ROWS


def tile_product(fusion: FusionOp, machine: Machine, constants: Collection[SSAValue]) -> None:
    tiler = Tiler([fusion], machine, constants)
    loops, stores = tiler.elements(fusion).stores()
    nest = Nest(tiler.nodes, loops, tuple(stores)).simplified()
    candidates = [p for p in products_in(nest.loops, nest.body) if tiler.repays(p)]
    costs = {product: tiler.cost(product, nest.body) for product in candidates}
    if min(costs.values(), default=math.inf) == math.inf:
        return
    product = min(candidates, key=costs.__getitem__)
    product = replace(product, rows=_adjacent_rows(product, nest.body[0].sizes[0]))
    count = steps_of(product.rows)
    rows, columns = tiler.writer.blocks(count, _block_rows(count)), tiler.column_blocks(product)
    outer = [loop for loop in nest.loops if loop not in (*product.rows, product.column)]
    # With rows outside, they stay in one core's cache, and what moves is the operand that is read in order.
    with tiler.writer.loops([*outer, *rows.outer, *columns.outer], tiler.writer.top) as scope:
        tiler.write(product, nest.body, rows, columns, scope)
    tiler.finish()
