"""Keeping a row that one loop computes for the next, as softmax does with its exponentials."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import NoMemoryEffect

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.dialect.primitives import EXPENSIVE
from opc.dialect.syntax import type_of
from opc.shapes.types import TensorType
from opc.targets.cpu.passes import CpuPass
from opc.targets.cpu.schedule import estimate, instruction_count

MAX_CACHED_ROW = 1 << 16
"""A longer row would leave the cache, and is better computed again."""
NEAR_ROW, NEAR_ROW_COST = 2048, 4
"""In a row that stays in the nearest cache, even a cheap value is worth a store and a load."""


class _Rows:
    """The loops of one block, in order. Equal computations in different loops get one number."""

    def __init__(self, block: Block) -> None:
        self.block, outer = block, block.parent_op()
        # Rows that run side by side each have a part of the scratch.
        self.rows = outer.unroll if isinstance(outer, cpu.CpuLoop) else 1
        self.row = outer.index % self.rows if isinstance(outer, cpu.CpuLoop) else 0
        self.numbers: dict[Any, int] = {}
        self.first: dict[int, Operation] = {}
        self.scratch: dict[int, SSAValue] = {}

    def visit(self, loop: cpu.CpuLoop) -> None:
        numbered: dict[SSAValue, int] = {}
        costs: dict[SSAValue, int] = {}
        for op in loop.block.ops:
            if isinstance(op, ir.LoadOp) or (op.results and op.has_trait(NoMemoryEffect)):
                operands = (numbered.get(x, x) for x in op.operands)
                key = (
                    loop.index,
                    loop.extent,
                    op.name,
                    op.result_types[0],
                    *op.properties.items(),
                    *operands,
                )
                numbered[op.results[0]] = self.numbers.setdefault(key, len(self.numbers))
                costs[op.results[0]] = instruction_count(op) + sum(costs.get(x, 0) for x in op.operands)
        least_cost = NEAR_ROW_COST if estimate(loop.extent) <= NEAR_ROW else EXPENSIVE
        for value, number in reversed(numbered.items()):
            op = value.owner
            assert isinstance(op, Operation)
            if value.first_use and number in self.first and costs[value] >= least_cost:
                load = ir.LoadOp.make(
                    [self._kept(number)], [type_of(value)], at=self.row * loop.extent + loop.index
                )
                loop.block.insert_op_before(load, op)
                value.replace_all_uses_with(load.results[0])
            if value.first_use is None:
                loop.block.erase_op(op)
            else:
                self.first.setdefault(number, op)

    def _kept(self, number: int) -> SSAValue:
        if number not in self.scratch:
            source = self.first[number]
            loop = source.parent_op()
            assert isinstance(loop, cpu.CpuLoop)
            scratch = ir.ScratchOp.make(
                (), [TensorType(ir.dtype_of(source.results[0]), (self.rows * loop.extent,))]
            )
            self.block.insert_op_before(scratch, loop)
            loop.block.insert_op_after(
                ir.StoreOp.make([*scratch.results, *source.results], at=self.row * loop.extent + loop.index),
                source,
            )
            self.scratch[number] = scratch.results[0]
        return self.scratch[number]


def _has_only_vector_loops(block: Block) -> bool:
    return all(loop.lanes > 1 for loop in cpu.loops_in(block))


def _visit(block: Block) -> None:
    rows = _Rows(block)
    for loop in list(cpu.loops_in(block)):
        if loop.lanes > 1 and estimate(loop.extent) <= MAX_CACHED_ROW:
            rows.visit(loop)
        elif loop.lanes == 1 and (loop.unroll == 1 or _has_only_vector_loops(loop.block)):
            _visit(loop.block)


@dataclass(frozen=True)
class CacheRows(CpuPass):
    """Lets a vector loop reuse the costly values of an earlier loop over the same row."""

    name = "opc-cache-rows"

    def schedule(self, kernel: ir.KernelOp) -> None:
        _visit(kernel.block)
