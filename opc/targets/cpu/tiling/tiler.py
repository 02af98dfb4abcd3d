"""Writing a product block by block: the kernels that prepare its operands, its tiles, and its epilogue."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.dialect.function import FusionOp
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
from opc.targets.cpu.tiling.products import Product, flattened, separated, steps_of, stride_along

BLOCK_ROWS, BLOCK_BYTES = 144, 256
"""The height and the width of a block, which is small enough for the stack and the second cache."""
LEAST_BLOCKS, SHARED_WORK = 4, 1 << 21
"""A product of so many multiply-adds is cut into enough blocks for several threads."""
WHOLE_TILES = 12
"""A multiple of every tile's height."""
Address = tuple[int, Size]
"""A buffer's number, and an offset in it."""


@dataclass(frozen=True)
class Machine:
    vector_bytes: int
    registers: int

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize

    def vectors(self, product: Product) -> int:
        """The width of a panel: a tile's sums take three quarters of the registers, or all the columns."""
        most = self.registers // 8
        needed = dims.ceildiv(product.column.extent, self.lanes(product.dtype))
        return min(most, needed) if isinstance(needed, int) else most


@dataclass(frozen=True)
class ProductBlock:
    """Some rows and columns of a product, whose sums go to the scratch buffer `sums`."""

    rows: Blocks
    columns: Blocks
    sums: int
    scope: Scope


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
        return self.writer.blocks(product.column.extent, BLOCK_BYTES // product.dtype.itemsize)

    def load(self, buffer: int, dtype: DType | None, at: Size) -> ScalarNode:
        return self.nodes.make(ir.LoadOp, dtype, (), (at, 1), buffer)

    def store(self, buffer: int, value: ScalarNode, at: Size) -> ScalarNode:
        return self.nodes.make(ir.StoreOp, None, [value], (at,), buffer)

    def compute(self, function: str, dtype: DType, *args: ScalarNode | int) -> ScalarNode:
        nodes = [self.nodes.make(ir.ScalarOp, dtype, detail=x) if isinstance(x, int) else x for x in args]
        is_needed = function != "cast" or nodes[0].dtype is not dtype
        return self.nodes.make(ir.ComputeOp, dtype, nodes, detail=function) if is_needed else nodes[0]

    def is_constant(self, factor: ScalarNode) -> bool:
        loads = (node for node in depending_on([factor], factor.free) if node.kind is ir.LoadOp)
        is_fixed = isinstance(steps_of(factor.free), int)
        return is_fixed and all(self.operands.get(load.detail) in self.constants for load in loads)

    def prepare(self, type: TensorType, reason: str, write: Callable[[KernelWriter, int], None]) -> int:
        """A kernel whose body `write` gives for the number of its result, and that number."""
        number = len(self.operands) + len(self.writer.results)
        write(writer := KernelWriter(self.nodes, dict(self.operands), {number: type}), number)
        kernel = writer.finish((reason,), "a product reads it in another form")
        kernel.location = self.fusions[-1].location
        Rewriter.insert_op(kernel, InsertPoint.before(self.fusions[-1]))
        self.operands[number] = kernel.results[0]
        return number

    def fill(self, writer: KernelWriter, loops: Sequence[Index], store: ScalarNode) -> None:
        writer.parallel(Nest(self.nodes, tuple(loops), (store,)).simplified(), writer.top)

    def stored(self, value: ScalarNode, loops: Sequence[Index], reason: str, spare: int = 0) -> ScalarNode:
        """A load of `value` from a new buffer, in the order of `loops`, with `spare` elements after it."""
        buffer = self.prepare(
            TensorType(value.dtype, (steps_of(loops) + spare,)),
            reason,
            lambda writer, result: self.fill(writer, loops, self.store(result, value, flattened(loops))),
        )
        return self.load(buffer, value.dtype, flattened(loops))

    def table(self, writer: KernelWriter, scope: Scope, loops: Sequence[Index], offset: Size) -> Address:
        table = writer.scratch(scope, DType.i64, steps_of(loops))
        entry = self.nodes.make(ir.ScalarOp, DType.i64, (), (offset,))
        writer.parallel(Nest(self.nodes, tuple(loops), (self.store(table, entry, flattened(loops)),)), scope)
        return table, 0


def call(
    writer: KernelWriter,
    scope: Scope,
    function: tuple[object, ...],
    buffers: Sequence[Address],
    sizes: Sequence[Size],
    work: Size,
    multiply_adds: Size = 0,
) -> None:
    """`function` is a microkernel's name, then its parameters."""
    scope.add(
        cpu.MicrokernelOp,
        None,
        *(writer.buffer(number) for number, _ in buffers),
        function=function[0],
        parameters=tuple(map(str, function[1:])),
        offsets=tuple(scope.size(at) for _, at in buffers),
        sizes=tuple(map(scope.size, sizes)),
        work=scope.size(work),
        multiply_adds=multiply_adds,
    )


class Method:
    """A way to compute the blocks of a product, by the microkernels of one header."""

    tile_rows: ClassVar[int] = 6
    at_once: ClassVar[int] = 1
    """The most terms of the sums for which one multiplication in a lane stands."""

    def __init__(self, tiler: Tiler, product: Product) -> None:
        self.tiler, self.product, self.pool = tiler, product, tiler.nodes.pool
        self.lanes, self.vectors = tiler.machine.lanes(product.dtype), tiler.machine.vectors(product)
        self.width = self.lanes * self.vectors
        self.panels = dims.ceildiv(product.column.extent, self.width)
        self.length = steps_of(product.depth)

    @property
    def multiply_adds(self) -> Size:
        return (
            steps_of(self.product.fold.free) * self.length * self.product.dtype.itemsize // (4 * self.at_once)
        )

    def multiply(self, block: ProductBlock) -> None:
        raise NotImplementedError

    def outer_loops(self, nest: Nest) -> list[Index]:
        return [loop for loop in nest.loops if loop not in (*self.product.rows, self.product.column)]

    def row_blocks(self, count: Size, most: int) -> Blocks:
        """Blocks of a fixed count are made even, so that the threads end together."""
        if isinstance(count, int) and count > most:
            most = math.ceil(count / math.ceil(count / most) / self.tile_rows) * self.tile_rows
        return self.tiler.writer.blocks(count, most)

    def _block_height(self) -> int:
        """A weight's gradient has few results, each a long sum, and would otherwise be one block."""
        product = self.product
        rows, results = steps_of(product.rows), steps_of(product.fold.free)
        if (
            not (isinstance(rows, int) and isinstance(results, int))
            or estimate(results * self.length) < SHARED_WORK
        ):
            return BLOCK_ROWS
        width = min(estimate(product.column.extent), BLOCK_BYTES // product.dtype.itemsize)
        return min(max(math.ceil(results / width / LEAST_BLOCKS), WHOLE_TILES), BLOCK_ROWS)

    def write_all(self, nest: Nest) -> None:
        writer, product = self.tiler.writer, self.product
        rows = self.row_blocks(steps_of(product.rows), self._block_height())
        columns = self.tiler.column_blocks(product)
        # With rows outside, they stay in one core's cache. What moves is the operand that is read in order.
        with writer.loops([*self.outer_loops(nest), *rows.outer, *columns.outer], writer.top) as scope:
            self.write(nest.body, rows, columns, scope)

    def write(self, stores: Sequence[ScalarNode], rows: Blocks, columns: Blocks, scope: Scope) -> None:
        """One block, within the loops over the blocks and over whatever is neither a row nor the column."""
        tiler, product, width = self.tiler, self.product, BLOCK_BYTES // self.product.dtype.itemsize
        height = dims.ceildiv(rows.inner.extent, WHOLE_TILES) * WHOLE_TILES
        sums = tiler.writer.scratch(scope, product.dtype, height * width)
        self.multiply(ProductBlock(rows, columns, sums, scope))
        total = tiler.load(sums, product.dtype, rows.inner.dim * width + columns.inner.dim)
        body = tiler.nodes.replace(stores, {product.fold: total})
        body = tiler.nodes.substitute(body, {**self.row_loops(rows), product.column: columns.position})
        runs_down = stride_along(body[0].sizes[0], [rows.inner]) == 1
        loops = (columns.inner, rows.inner) if runs_down else (rows.inner, columns.inner)
        tiler.writer.parallel(Nest(tiler.nodes, loops, body), scope)

    def row_loops(self, rows: Blocks) -> Mapping[Index, Size]:
        loops = self.product.rows
        return dict(zip(loops, unflatten(rows.position, tuple(loop.extent for loop in loops))))

    def row_table(self, block: ProductBlock, offset: Size) -> Address:
        offset = dims.substitute(offset, self.row_loops(block.rows))
        return self.tiler.table(self.tiler.writer, block.scope, [block.rows.inner], offset)

    def depth_table(self, loops: Sequence[Index], offset: Size) -> Address:
        """All blocks share it."""
        return self.tiler.table(self.tiler.writer, self.tiler.writer.top, loops, offset)

    def first_panel(self, block: ProductBlock) -> Size:
        """Its number among those of all matrices."""
        return flattened(self.product.matrices) * self.panels + block.columns.start // self.width

    def call(
        self, block: ProductBlock, function: tuple[object, ...], buffers: Sequence[Address], *sizes: Size
    ) -> None:
        rows, columns = block.rows.count, block.columns.count
        # Reading a panel takes as long as a few rows do.
        work = (rows + 3) * dims.ceildiv(columns, self.lanes) * self.length
        buffers, sizes = [(block.sums, 0), *buffers], (rows, columns, *sizes)
        call(self.tiler.writer, block.scope, function, buffers, sizes, work, self.multiply_adds)

    def packed(
        self,
        function: tuple[object, ...],
        dtype: DType,
        panel_size: Size,
        load: ScalarNode,
        *sizes: Size | None,
    ) -> int:
        """The panels that a microkernel makes of `load`. A size of `None` stands for a panel's columns.
        Each function but `floats::pack` also takes a table of the depth's offsets."""
        product, width = self.product, self.width
        matrices, column, at = product.matrices, product.column, load.sizes[0]
        origin = dims.substitute(at, dict.fromkeys(product.depth, 0))

        def write(writer: KernelWriter, result: int) -> None:
            panel, needs_table = self.pool.unique(self.panels), function[0] != "floats::pack"
            tables = [self.tiler.table(writer, writer.top, product.depth, at - origin)] if needs_table else []
            left_over = column.extent - panel.dim * width
            columns = width if column.extent % width == 0 else dims.minimum(left_over, width)
            to = result, flattened([*matrices, panel]) * panel_size
            source = load.detail, dims.substitute(origin, {column: panel.dim * width})
            with writer.loops([*matrices, panel], writer.top) as scope:
                given = [columns if size is None else size for size in sizes]
                call(writer, scope, function, [to, source, *tables], given, self.length * 3 * self.vectors)

        return self.tiler.prepare(
            TensorType(dtype, (steps_of(matrices), self.panels, panel_size)), "pack", write
        )

    def packed_by_element(self, value: ScalarNode, depth: Sequence[Index]) -> int:
        """The panels of any expression. Spare lanes repeat the last column, and so hold ordinary numbers."""
        tiler, matrices, column, width = self.tiler, self.product.matrices, self.product.column, self.width

        def write(writer: KernelWriter, result: int) -> None:
            whole = column.extent // width
            panel, last, lane = map(self.pool.unique, (whole, self.panels - whole, width))
            for loop, number in ((panel, panel.dim), (last, whole + last.dim)):
                position = number * width + lane.dim
                position = position if loop is panel else dims.minimum(position, column.extent - 1)
                (own,) = tiler.nodes.substitute([value], {column: position})
                row = (flattened(matrices) * self.panels + number) * steps_of(depth) + flattened(depth)
                tiler.fill(
                    writer, [*matrices, loop, *depth, lane], tiler.store(result, own, row * width + lane.dim)
                )

        type = TensorType(value.dtype, (steps_of(matrices), self.panels, steps_of(depth), width))
        return tiler.prepare(type, "pack", write)

    def column_stride(self, load: ScalarNode) -> Size | None:
        """If a table of offsets and this stride describe each matrix of `load`."""
        depth = self.product.depth
        return stride_along(load.sizes[0], [self.product.column]) if separated(load.sizes[0], depth) else None
