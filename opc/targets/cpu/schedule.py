"""The CPU schedule: which loop of each nest becomes a vector, what is interleaved, and what is threaded."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.ir import Block, Operation

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.dialect.definition import definition
from opc.dialect.primitives import Primitive
from opc.passes.indices import indices_in
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.targets.cpu.passes import CpuPass

ASSUMED_SIZE = 256
"""What a symbol is taken to be when schedules are compared."""
SHORT_STRIDE = 8
"""Up to this stride, a vector is put together from whole loads and shuffles."""
HORIZONTAL_COST, QUOTIENT_COST = 10, 7
ROW_COST = 2
"""The extra cost of a load whose innermost loop jumps from row to row, which defeats prefetching."""
CACHE_LINE = 64
SQUARE_LANES, SQUARE_COST = 16, 512
"""The most lanes and instructions of a transposed block. A larger one exceeds the registers."""
SHORT_ROW, SIDE_BY_SIDE = 256, 4
SUM_CHUNK = 128
SMALL_WORK = 4096
ENOUGH_STEPS = 64
"""A nest with this many outer steps keeps the threads evenly busy."""


def estimate(size: Size) -> int:
    return int(
        dims.substitute(size, {v: ASSUMED_SIZE * isinstance(v, dims.Symbol) for v in dims.variables(size)})
    )


def _at_first_step(size: Size) -> Size:
    """An extent that depends on an outer loop is that of a block, of which the first is the largest."""
    return dims.substitute(size, dict.fromkeys(indices_in([size]), 0))


def _is_block_loop(loop: cpu.CpuLoop) -> bool:
    """Whether its steps have scratch memory, a microkernel or loops of their own lengths."""
    return any(
        isinstance(op, ir.ScratchOp | cpu.MicrokernelOp)
        or (isinstance(op, cpu.CpuLoop) and loop.variable in indices_in([op.extent]))
        for op in loop.block.walk()
    )


def _can_interleave(loop: cpu.CpuForOp) -> bool:
    return not (loop.is_sequential or _is_block_loop(loop))


def _fills_table(loop: cpu.CpuLoop) -> bool:
    """A product's offsets take no time beside it, but vectors of them would be slow to compile."""
    tables = (op.buffer for op in loop.block.walk() if isinstance(op, ir.StoreOp))
    uses = (use for table in tables if ir.dtype_of(table) is DType.i64 for use in table.uses)
    return any(isinstance(use.operation, cpu.MicrokernelOp) for use in uses)


def _is_alone(loop: cpu.CpuLoop) -> bool:
    return loop.parent is not None and len(list(cpu.loops_in(loop.parent))) == 1


def instruction_count(op: Operation) -> int:
    if isinstance(op, ir.ComputeOp) and issubclass(function := definition(op.function), Primitive):
        return function.cost
    if isinstance(op, cpu.QuotientOp):
        return QUOTIENT_COST
    return len(op.operands) - 1 if isinstance(op, ir.StoreOp) else int(not isinstance(op, cpu.CpuLoop))


def _body_cost(loop: cpu.CpuLoop) -> int:
    return sum(map(instruction_count, loop.block.walk()))


class _Scheduler:
    def __init__(self, kernel: ir.KernelOp, vector_bytes: int, registers: int) -> None:
        self.kernel, self.vector_bytes, self.registers = kernel, vector_bytes, registers
        self.dependence = ir.Dependence(kernel)
        self.interleaved: set[cpu.CpuForOp] = set()

    def varies(self, op: Operation, loop: cpu.CpuLoop) -> bool:
        found = self.dependence.values[op.results[0]] if op.results else self.dependence.of(op)
        return loop.variable.name in found

    def _widest(self, loop: cpu.CpuLoop) -> int:
        ops = [op for op in loop.block.walk() if self.varies(op, loop)]
        values = [*loop.results, *(value for op in ops for value in (*op.results, *op.operands))]
        # A half type is converted by way of f32.
        casts = [op for op in ops if isinstance(op, ir.ComputeOp) and op.function == "cast"]
        converted = (ir.dtype_of(value).wide for op in casts for value in (*op.results, *op.operands))
        return max((dtype.itemsize for dtype in (*map(ir.dtype_of, values), *converted)), default=1)

    def _lanes(self, loop: cpu.CpuLoop) -> int:
        """As many as the widest type allows: g++ handles a vector of two registers lane by lane."""
        if isinstance(loop, cpu.CpuForOp) and (not _can_interleave(loop) or _fills_table(loop)):
            return 1
        return min(
            self.vector_bytes // self._widest(loop), 1 << (max(estimate(loop.extent), 1) - 1).bit_length()
        )

    def _access_cost(self, op: ir.LoadOp | ir.StoreOp, vector: cpu.CpuLoop, lanes: int) -> float:
        stride = self.dependence.stride(op.at, vector.variable)
        is_masked = isinstance(op, ir.LoadOp) and vector.variable.name in self.dependence.of_size(op.when)
        if stride is None or (is_masked and stride != 1):
            return 3 * lanes
        if isinstance(op, ir.StoreOp) and (count := len(op.operands) - 1) > 1:
            return count * (3 if stride == count else 2 * lanes)
        if stride == 1:
            inner = next(cpu.loops_around(op))
            step = self.dependence.stride(op.at, inner.variable)
            return 1 + 3 * is_masked + ROW_COST * (step is None or abs(estimate(step)) > lanes)
        if isinstance(op, ir.StoreOp):
            return 2 * lanes
        low, high = dims.interval(stride)
        return min(max(high, 1) + 1, lanes) if low >= -1 and high <= SHORT_STRIDE else 1.5 * lanes

    def _vector_cost(self, block: Block, vector: cpu.CpuLoop, lanes: int) -> float:
        total = 1.0
        for op in block.ops:
            if isinstance(op, cpu.CpuLoop):
                total += estimate(op.extent) * self._vector_cost(op.block, vector, lanes)
            elif isinstance(op, ir.LoadOp | ir.StoreOp) and self.varies(op, vector):
                total += self._access_cost(op, vector, lanes)
            else:
                total += instruction_count(op)
        return total

    def _choose(self, loop: cpu.CpuLoop) -> tuple[float, list[cpu.CpuLoop]]:
        """The least cost of the nest, and the loops to vectorise for it."""
        extent, lanes = estimate(loop.extent), self._lanes(loop)
        inner = [self._choose(child) for child in cpu.loops_in(loop.block)]
        scalar = extent * (1 + sum(map(instruction_count, loop.block.ops)) + sum(cost for cost, _ in inner))
        if lanes > 1:
            vector = math.ceil(extent / lanes) * self._vector_cost(loop.block, loop, lanes)
            if (vector := vector + HORIZONTAL_COST * isinstance(loop, cpu.CpuFoldOp)) < scalar:
                return vector, [loop]
        return scalar, [chosen for _, loops in inner for chosen in loops]

    def vectorize(self) -> None:
        for nest in cpu.loops_in(self.kernel.block):
            for loop in self._choose(nest)[1]:
                loop.lanes, loop.lane_bytes = self._lanes(loop), self._widest(loop)
                if side := self._square(loop):
                    loop.lanes = side
                self._interleave(loop)
        for op in self.kernel.block.walk():
            if isinstance(op, cpu.CpuFoldOp) and op.combiner == "sum" and ir.dtype_of(op.results[0]).is_float:
                is_long = dims.interval(op.extent)[1] > 2 * SUM_CHUNK * op.lanes * op.unroll
                op.chunk = SUM_CHUNK if is_long else 0

    def _interleave(self, loop: cpu.CpuLoop) -> None:
        """Independent vectors hide latency, and rows that run together share what they both load."""
        cost, folds = _body_cost(loop), [op for op in loop.block.walk() if isinstance(op, cpu.CpuFoldOp)]
        long_folds = [fold for fold in folds if estimate(fold.extent) > 8]
        outer = loop.parent_op()
        if isinstance(outer, cpu.CpuForOp) and outer not in self.interleaved:
            self.interleaved.add(outer)
            if _can_interleave(outer):
                wanted = self._rows(outer, loop, cost) if _is_alone(loop) else _short_rows(outer)
                outer.unroll = min(wanted, max(estimate(outer.extent), 1))
        rows = outer.unroll if isinstance(outer, cpu.CpuLoop) else 1
        if long_folds and cost <= 12:
            most = self.registers // 2 // rows
        else:
            most = max((4 if cost <= 48 else 2 if cost <= 128 else 1) // rows, 1)
        vectors = max(estimate(loop.extent) // loop.lanes, 1)
        # A count that leaves no remainder saves a second copy of the body.
        counts = range(min(most, vectors), most // 2 if vectors > most else 0, -1)
        if long_folds and vectors > 4 * most:
            counts = counts[:1]
        loop.unroll = next((count for count in counts if vectors % count == 0), max(min(most, vectors), 1))

    def _loads(self, loop: cpu.CpuLoop) -> tuple[list[ir.LoadOp], list[ir.LoadOp]]:
        """Those that vary with a vector loop, and those of them whose lanes lie apart."""
        loads = [op for op in loop.block.walk() if isinstance(op, ir.LoadOp) and self.varies(op, loop)]
        return loads, [op for op in loads if self._access_cost(op, loop, loop.lanes) > 1 + ROW_COST]

    def _square(self, loop: cpu.CpuLoop) -> int | None:
        """The side of the blocks in which a loop and the one around it load a transposed operand."""
        outer = loop.parent_op()
        if not isinstance(outer, cpu.CpuForOp) or not _can_interleave(outer) or not _is_alone(loop):
            return None
        strided = self._loads(loop)[1]
        if not any(self.dependence.stride(op.at, outer.variable) == 1 and op.when == 1 for op in strided):
            return None
        extents, cost = (estimate(outer.extent), estimate(loop.extent)), _body_cost(loop)
        # A heavy body still gains from half a vector.
        side = min(loop.lanes // (1 if cost * loop.lanes <= SQUARE_COST else 2), SQUARE_LANES)
        # What no whole block covers is loaded lane by lane.
        while side > min(extents) or (side > 8 and any(8 * (n % side) > n for n in extents)):
            side //= 2
        return side if side >= min(loop.lanes, 4) and cost * side <= SQUARE_COST else None

    def _rows(self, outer: cpu.CpuForOp, loop: cpu.CpuLoop, cost: int) -> int:
        loads, strided = self._loads(loop)
        if self._square(loop):
            # Whole cache lines are used at once, where the body is light enough for so many copies.
            line = CACHE_LINE // loop.lane_bytes
            return line if loop.lanes < line <= estimate(outer.extent) and cost * line <= 128 else loop.lanes
        shared = [op for op in loads if not self.varies(op, outer) and (op in strided or _is_factor(op))]
        return 4 if cost <= 64 and shared else 1


def _is_factor(load: ir.LoadOp) -> bool:
    """Whether it is one of a sum of products."""
    fold = load.parent_op()
    is_written_out = any(isinstance(use.operation, cpu.MultiplyAddOp) for use in load.results[0].uses)
    return is_written_out or (isinstance(fold, cpu.CpuFoldOp) and len(fold.factors) > 1)


def _short_rows(outer: cpu.CpuForOp) -> int:
    """How many rows run side by side where each waits on the result of its reduction for much of its time."""
    passes = list(cpu.loops_in(outer.block))
    is_flat = all(loop.is_innermost for loop in passes)
    is_short = all(estimate(loop.extent) <= SHORT_ROW for loop in passes)
    is_light = _body_cost(outer) <= 128
    return SIDE_BY_SIDE if is_flat and is_short and is_light and isinstance(passes[0], cpu.CpuFoldOp) else 1


def _work(loop: cpu.CpuLoop) -> Size:
    """Roughly the instructions of the whole loop."""
    step = 1 + sum(map(instruction_count, loop.block.ops)) + dims.total(map(_work, cpu.loops_in(loop.block)))
    step += dims.total(_at_first_step(op.work) for op in loop.block.ops if isinstance(op, cpu.MicrokernelOp))
    return dims.ceildiv(_at_first_step(loop.extent), loop.lanes) * step


def _share(nest: cpu.CpuForOp) -> None:
    """Mark outer loops until they have steps enough, as long as nothing costly lies between them."""
    loop, steps = nest, 1
    while not loop.is_sequential:
        loop.threaded = True
        steps *= max(dims.interval(loop.extent)[0] // (loop.lanes * loop.unroll), 1)
        inner = list(cpu.loops_in(loop.block))
        has_effects = any(isinstance(op, ir.StoreOp | ir.ScratchOp) for op in loop.block.ops)
        if (
            has_effects
            or len(inner) != 1
            or not isinstance(inner[0], cpu.CpuForOp)
            or indices_in([inner[0].extent])
        ):
            break
        if steps >= ENOUGH_STEPS:
            break
        loop = inner[0]
    nest.work = _work(nest) if nest.threaded else 0


@dataclass(frozen=True)
class Vectorize(CpuPass):
    """Chooses each nest's vector loop by stride and extent, and how many vectors run side by side."""

    name = "opc-vectorize"
    vector_bytes: int = 32
    registers: int = 16

    def schedule(self, kernel: ir.KernelOp) -> None:
        _Scheduler(kernel, self.vector_bytes, self.registers).vectorize()


@dataclass(frozen=True)
class Parallelize(CpuPass):
    """Marks the loops that threads share."""

    name = "opc-parallelize"

    def schedule(self, kernel: ir.KernelOp) -> None:
        for nest in cpu.loops_in(kernel.block):
            is_table = _fills_table(nest) and not _is_block_loop(nest)
            if (
                isinstance(nest, cpu.CpuForOp)
                and not is_table
                and dims.interval(_work(nest))[1] >= SMALL_WORK
            ):
                _share(nest)
