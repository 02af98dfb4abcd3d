"""Asking for memory ahead of its use, where the processor would not see the need in time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from xdsl.ir import SSAValue

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.dialect.operation import value_of
from opc.shapes.dims import Size, variables
from opc.targets.cpu.passes import CpuPass
from opc.targets.cpu.schedule import CACHE_LINE, estimate, instruction_count

FAR_ELEMENTS = 1 << 16
"""The elements from which a buffer is taken to be outside the near caches."""
MAX_PREFETCHED_ROW = 1 << 15
AHEAD = 32

Access = ir.LoadOp | ir.StoreOp


def _is_far(buffer: SSAValue) -> bool:
    return not isinstance(buffer.owner, ir.ScratchOp) and estimate(value_of(buffer).size) >= FAR_ELEMENTS


def _cost(loop: cpu.CpuLoop) -> int:
    return sum(map(instruction_count, loop.block.ops))


def _ask(loop: cpu.CpuLoop, wanted: Iterable[tuple[SSAValue, Size]]) -> None:
    for buffer, at in dict.fromkeys(wanted):
        assert loop.block.first_op is not None
        loop.block.insert_op_before(request := cpu.PrefetchOp.make([buffer], at=at), loop.block.first_op)
        if vector := cpu.vector_loop_of(request):
            request.every = max(CACHE_LINE // (vector.lanes * ir.dtype_of(buffer).itemsize), 1)


class _Prefetcher:
    def __init__(self, kernel: ir.KernelOp) -> None:
        self.dependence = ir.Dependence(kernel)

    def _far_accesses(self, *loops: cpu.CpuLoop) -> Iterator[Access]:
        """Without those at an index that is data, which is not known ahead."""
        for op in (op for loop in loops for op in loop.block.ops if isinstance(op, Access)):
            if _is_far(op.operands[0]) and not any(v.name in self.dependence.bound for v in variables(op.at)):
                yield op

    def _next_step(self, accesses: Iterable[Access], outer: cpu.CpuLoop) -> Iterator[tuple[SSAValue, Size]]:
        for op in accesses:
            if (stride := self.dependence.stride(op.at, outer.variable)) is not None and stride != 0:
                yield op.operands[0], op.at + stride * outer.lanes * outer.unroll

    def _along(self, accesses: Iterable[Access], loop: cpu.CpuLoop) -> list[Access]:
        return [op for op in accesses if self.dependence.stride(op.at, loop.variable) == 1]

    def visit(self, outer: cpu.CpuLoop) -> None:
        passes = list(cpu.loops_in(outer.block))
        is_flat = all(loop.index == passes[0].index and loop.is_innermost for loop in passes)
        if is_flat and passes[1:] and isinstance(passes[0], cpu.CpuFoldOp):
            # Memory would idle during the later passes over a row, so the busiest asks for the next row.
            busiest = max(passes[1:], key=_cost)
            if estimate(busiest.extent) * outer.lanes * outer.unroll <= MAX_PREFETCHED_ROW:
                streams = self._along(self._far_accesses(*passes), outer if outer.lanes > 1 else busiest)
                _ask(busiest, self._next_step(streams, outer))
            return
        for loop in passes:
            if outer.unroll >= loop.lanes >= 8:
                # A transpose has more rows under way than the processor follows.
                streams = self._along(self._far_accesses(loop), loop)
                _ask(loop, ((op.operands[0], op.at + AHEAD) for op in streams))
            self.visit(loop)


@dataclass(frozen=True)
class Prefetch(CpuPass):
    """Asks for the next row during later passes over this one, and ahead along the rows of a transpose."""

    name = "opc-prefetch"

    def schedule(self, kernel: ir.KernelOp) -> None:
        prefetcher = _Prefetcher(kernel)
        for nest in cpu.loops_in(kernel.block):
            prefetcher.visit(nest)
