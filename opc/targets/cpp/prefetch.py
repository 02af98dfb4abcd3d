"""Keeping memory busy while a kernel goes over a row for the second and third time."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from opc.dialect import loop as ir
from opc.dialect.function import FuncOp
from opc.dialect.operation import value_of
from opc.passes.base import FunctionPass
from opc.shapes.dims import Size
from opc.targets.cpp.schedule import estimate, instruction_count, kernels_in

LARGE = 1 << 16
"""The elements from which a buffer is taken to be outside the near caches."""
MAX_ROW = 1 << 15


def _add_prefetches(outer: ir.ForOp, dependence: ir.Dependence) -> None:
    passes = list(ir.loops_in(outer.block))
    if len(passes) < 2 or not isinstance(passes[0], ir.FoldOp):
        return
    if any(loop.index != passes[0].index or next(ir.loops_in(loop.block), None) for loop in passes):
        return
    step = outer.lanes * outer.unroll
    busiest = max(passes[1:], key=lambda loop: sum(map(instruction_count, loop.block.ops)))
    if estimate(busiest.extent) * step > MAX_ROW:
        return
    vector = outer if outer.lanes > 1 else busiest
    wanted: dict[tuple[SSAValue, Size], None] = {}
    for op in (op for loop in passes for op in loop.block.ops if isinstance(op, ir.LoadOp | ir.StoreOp)):
        buffer, stride = op.operands[0], dependence.stride(op.at, outer.variable)
        is_far = not isinstance(buffer.owner, ir.ScratchOp) and estimate(value_of(buffer).size) >= LARGE
        if is_far and stride not in (None, 0) and dependence.stride(op.at, vector.variable) == 1:
            assert stride is not None
            wanted[buffer, op.at + stride * step] = None
    for buffer, at in wanted:
        assert busiest.block.first_op is not None
        busiest.block.insert_op_before(ir.PrefetchOp.make([buffer], at=at), busiest.block.first_op)


@dataclass(frozen=True)
class Prefetch(FunctionPass):
    """Where several loops go over one row, lets the busiest of the later ones ask for the next row."""

    name = "opc-prefetch"

    def run(self, function: FuncOp) -> None:
        for kernel in kernels_in(function):
            dependence = ir.Dependence(kernel)
            for op in list(kernel.block.walk()):
                if isinstance(op, ir.ForOp):
                    _add_prefetches(op, dependence)
