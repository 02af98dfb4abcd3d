"""Scans, sorts and scatters, whose elements depend on each other.

Each is a phase of its own, which calls a function of `opc_routines.h` on dense tensors of 32 bits. Ordinary
phases before and after it convert, so they merge with their neighbours.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from opc.dialect import loop as ir
from opc.dialect.function import FuncOp
from opc.dialect.primitives import COMBINERS
from opc.lowering.kernels import KernelUse
from opc.lowering.nodes import After, Nodes, ScalarNode
from opc.passes.indices import loops_of
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.shapes.types import flat_index
from opc.targets.ascendc import dialect as tile
from opc.targets.ascendc.emitter import Emitter
from opc.targets.ascendc.indexing import Widened, cast, compute, number, saturated, with_narrow_indices
from opc.targets.ascendc.indices import LARGEST
from opc.targets.ascendc.lanes import F32, I32
from opc.targets.ascendc.nest import TileNest
from opc.targets.ascendc.phases import Phase, Roots
from opc.targets.ascendc.wide import TOO_WIDE
from opc.targets.operators import Operator
from opc.targets.operators.addresses import stride_of
from opc.targets.operators.computation import Computation, GlobalBuffer, Refusal, Stores, of_kind
from opc.targets.operators.generic import Generic

SORTED_RUN = 4096
"""The keys that the vector unit sorts at once, as in `opc_routines.h`."""
_RUNNING_LIMIT = 2.0**31 * 0.999


def _routine_of(kernel: ir.KernelOp) -> ir.RoutineOp | None:
    return first if isinstance(first := kernel.block.first_op, ir.RoutineOp) else None


class CoreComputation(Computation):
    """Without `has_routines`, the SoC lacks the instructions or the short copies that they need."""

    def __init__(self, operator: Operator, function: FuncOp, nodes: Nodes, *, has_routines: bool) -> None:
        super().__init__(operator, function, nodes)
        self._has_routines = has_routines
        self.kernels = [kernel for kernel in self.kernels if not self._shares_memory(kernel)]

    def _shares_memory(self, kernel: ir.KernelOp) -> bool:
        """A reshape into or out of a routine is no copy, if one of its sides can lie in the other."""
        if not KernelUse(kernel).is_copy or not self._is_dense(kernel.operands[0]):
            return False
        (source,), (result,) = kernel.operands, kernel.results
        users = [source.owner, *(use.operation for use in result.uses)]
        if not any(isinstance(op, ir.KernelOp) and _routine_of(op) for op in users):
            return False
        for old, new in (
            (self.numbers[result], self.numbers[source]),
            (self.numbers[source], self.numbers[result]),
        ):
            if self.buffers[old].role == "workspace":
                self.numbers |= {x: new for x, own in self.numbers.items() if own == old}
                return True
        return False

    def _is_dense(self, tensor: SSAValue) -> bool:
        """Whether it lies in memory, as an attribute and an input that is left out do not."""
        inputs, place = self.operator.inputs, self.numbers.get(tensor)
        return place is not None and (place >= len(inputs) or inputs[place].fill is None)

    def parts(self, kernel: ir.KernelOp) -> list[Stores]:
        """What a kernel writes, in order."""
        self._parts: list[Roots] = []
        if routine := _routine_of(kernel):
            tensors: dict[SSAValue, SSAValue] = dict(
                zip(kernel.block.args, (*kernel.operands, *kernel.results))
            )
            *operands, result = (tensors[x] for x in routine.operands)
            write: Any = {"order": self._order, "scatter_rows": self._scatter, "overwrite": self._overwrite}
            if routine.function not in write:
                raise Refusal(f"it has no {routine.function}")
            write[routine.function](routine, self.numbers[result], *operands)
        else:
            roots = with_narrow_indices(self.nodes, self.stores(kernel).roots)
            self._scan(*roots) if of_kind(ir.RunningOp, roots) else self._parts.append(roots)
        return [Stores(roots, kernel) for roots in self._parts]

    def _buffer(self, dtype: DType, count: Size) -> int:
        self.buffers.append(GlobalBuffer(f"work{len(self.buffers)}", "workspace", dtype, count))
        return len(self.buffers) - 1

    def _read(self, buffer: int, at: Size) -> ScalarNode:
        return self.nodes.make(ir.LoadOp, self.buffers[buffer].dtype, (), (at, 1), buffer)

    def _write(self, buffer: int, value: ScalarNode, at: Size) -> None:
        self._parts.append((self.nodes.make(ir.StoreOp, None, [value], (at,), buffer),))

    def _dense(self, value: ScalarNode, at: Size, count: Size) -> int:
        """A buffer that has the value at that address."""
        assert value.dtype is not None
        if value.kind is ir.LoadOp and value.sizes == (at, 1):
            return int(value.detail)
        self._write(buffer := self._buffer(value.dtype, count), value, at)
        return buffer

    def _mapped(self, tensor: SSAValue, count: Size, change: Callable[[ScalarNode], ScalarNode]) -> int:
        (at,) = self.nodes.pool.over((count,))
        return self._dense(change(self.load(tensor, ir.dtype_of(tensor), at, 1)), at, count)

    def _call(
        self, function: str, combiner: str, results: Sequence[int], operands: Sequence[int], *extents: Size
    ) -> None:
        if not self._has_routines:
            raise Refusal(f"only ascend910b can {function.removesuffix('_rows')}")
        reads = [self._read(buffer, 0) for buffer in operands]
        call = self.nodes.make(ir.RoutineOp, None, reads, extents, (function, combiner))
        self._parts.append(
            tuple(self.nodes.make(ir.StoreOp, None, [call], (0,), buffer) for buffer in results)
        )

    def _order(self, routine: ir.RoutineOp, result: int, x: SSAValue) -> None:
        (rows, length), nodes = routine.extents, self.nodes
        keys, count = self._mapped(x, rows * length, self._key), rows * length
        order, spare = self._buffer(I32, count), logic.where(logic.at_least(SORTED_RUN, length), 0, 4 * count)
        self._call("sort_rows", "", [order, self._buffer(I32, spare)], [keys], rows, length)
        (at,) = nodes.pool.over((count,))
        self._write(result, saturated(nodes, self._read(order, at), length), at)

    def _key(self, x: ScalarNode) -> ScalarNode:
        """An i32 in the order of the elements. The two zeros are equal, and NaN is the largest."""
        nodes = self.nodes
        if x.dtype is not F32:
            if not x.dtype or x.dtype.is_float or x.dtype.limits[1] > LARGEST:
                raise Refusal(f"it sorts keys of up to 32 bits, not {x.dtype}")
            return cast(nodes, x, I32)
        bits = compute(nodes, "bitcast", I32, x)
        is_negative = compute(nodes, "less", DType.bool, bits, number(nodes, 0, I32))
        opposite = compute(nodes, "subtract", I32, number(nodes, -LARGEST - 1, I32), bits)
        key = compute(nodes, "where", I32, is_negative, opposite, bits)
        is_number = compute(nodes, "equal", DType.bool, x, x)
        return compute(nodes, "where", I32, is_number, key, number(nodes, LARGEST, I32))

    def _copy(self, x: SSAValue, result: int) -> None:
        (at,) = self.nodes.pool.over((self.buffers[result].count,))
        self._write(result, self.load(x, ir.dtype_of(x), at, 1), at)

    def _scatter(
        self, routine: ir.RoutineOp, result: int, x: SSAValue, positions: SSAValue, updates: SSAValue
    ) -> None:
        (rows, width, count), dtype = routine.extents, ir.dtype_of(x)
        if routine.combiner != "set" and dtype not in (F32, I32):
            raise Refusal(f"its scatters combine floats and i32, not {dtype}")
        places = self._mapped(
            positions, count, lambda p: cast(self.nodes, saturated(self.nodes, p, rows + 1), I32)
        )
        given = self._mapped(updates, count * width, lambda update: update)
        self._copy(x, result)
        words = width * (1 + (dtype.itemsize == 8))
        self._call("scatter_rows", routine.combiner, [result], [places, given], rows, words, count)

    def _overwrite(self, routine: ir.RoutineOp, result: int, x: SSAValue, part: SSAValue) -> None:
        runs, pitch, start, length = routine.extents
        run, step = self.nodes.pool.over((runs, length))
        self._copy(x, result)
        value = self.load(part, ir.dtype_of(part), flat_index((run, step), (runs, length)), 1)
        self._write(result, value, run * pitch + start + step)

    def _scan(self, store: ScalarNode) -> None:
        nodes, (at,), result = self.nodes, store.sizes, self.buffers[store.detail]
        (running,), (value,), dtype = of_kind(ir.RunningOp, [store]), store.args, result.dtype
        (index,), (term,), combiner = loops_of(running.sizes), running.args, running.detail
        if dtype in (DType.f64, DType.u64, DType.u32, DType.u16):
            raise Refusal(f"it has no scan of {dtype}")
        inner = stride_of(at, index)
        assert inner is not None
        extents = dims.product(other.extent for other in store.free - {index}), index.extent, inner
        checks = value.args[1:] if value.kind is After else ()

        def scanned(term: ScalarNode, combiner: str, totals: int | None = None) -> ScalarNode:
            assert term.dtype is not None
            totals = self._buffer(term.dtype, result.count) if totals is None else totals
            terms = self._dense(self.after(term, checks), at, result.count)
            self._call("scan", combiner, [totals], [terms], *extents)
            return self._read(totals, at)

        if dtype.is_bool:
            combiner = "min" if COMBINERS[combiner].op in ("bitwise_and", "minimum", "multiply") else "max"
        # A sum of floats would run in f64 on a CPU. Here it is a tree of f32.
        term = term.args[0] if term.dtype is DType.f64 else term
        if dtype in (F32, I32):
            scanned(term, combiner, store.detail)
        elif dtype is DType.i64:
            self._write(store.detail, self._wide_scan(term, combiner, index.extent, scanned), at)
        else:
            total = scanned(cast(nodes, term, F32 if dtype.is_float else I32), combiner)
            self._write(store.detail, cast(nodes, total, dtype), at)

    def _wide_scan(
        self, term: ScalarNode, combiner: str, length: Size, scanned: Callable[[ScalarNode, str], ScalarNode]
    ) -> ScalarNode:
        """The low 32 bits. Unless it counts a mask, a scan of the magnitudes shows that they are all."""
        nodes = self.nodes
        if term.detail == "cast" and term.args[0].dtype is DType.bool:
            return saturated(nodes, scanned(cast(nodes, term.args[0], I32), combiner), length)
        low, magnitude = (
            scanned(cast(nodes, term, I32), combiner),
            compute(nodes, "abs", F32, cast(nodes, term, F32)),
        )
        if combiner == "prod":
            magnitude = compute(nodes, "maximum", F32, magnitude, number(nodes, 1.0, F32))
        estimate = scanned(magnitude, "max" if combiner == "min" else combiner)
        fits = compute(nodes, "less", DType.bool, estimate, number(nodes, _RUNNING_LIMIT, F32))
        check = nodes.make(ir.CheckOp, None, [fits], detail=(TOO_WIDE, "call"))
        return self.after(nodes.make(Widened, DType.i64, [low]), [check])


def routine_schedule(
    phase: Phase, nest: TileNest, generic: Generic, *, ends_in_sync: bool
) -> tile.ScheduleOp:
    """`nest` has no axes yet."""
    call, out = phase.routine, Emitter(nest, generic, 0)
    assert call is not None
    (function, combiner), extents = call.detail, tuple(map(nest.size, call.sizes))
    nest.tasks(
        dims.ceildiv(dims.product(call.sizes[1:]), 32) if function == "scatter_rows" else call.sizes[0]
    )
    tensors = [out.top.args[node.detail] for node in (*phase.stores, *call.args)]
    identity = COMBINERS[combiner].identity(ir.dtype_of(tensors[0])) if function == "scan" else None
    out.stage("Compute")
    work = out.buffer(I32, (10 * SORTED_RUN,), "work", is_long=True)
    out.add(
        tile.RoutineCallOp,
        work,
        *tensors,
        function=function,
        combiner=combiner,
        extents=extents,
        identity=identity,
    )
    if ends_in_sync:
        out.add(tile.SyncOp)
    return out.finish(title="streamed")
