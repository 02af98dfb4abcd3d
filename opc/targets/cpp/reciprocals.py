"""Dividing a row by its sum, or by a norm, with multiplications.

Only divisors that come from a sum are touched, since their last bits depend on the order already. Any other
quotient stays correctly rounded.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from opc.dialect import loop as ir
from opc.dialect.function import FuncOp
from opc.dialect.syntax import type_of
from opc.passes.base import FunctionPass
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType
from opc.targets.cpp.schedule import estimate, kernels_in

LEAST_USES = 32
_SCALE = 2.0**24
"""Brings the reciprocal of any finite f32, subnormal or huge, into the normal range."""


def _compute(before: Operation, function: str, *args: SSAValue | float) -> SSAValue:
    block, scalar = before.parent, TensorType(DType.f32, ())
    assert block is not None
    operands = []
    for arg in args:
        if isinstance(arg, float):
            block.insert_op_before(number := ir.ScalarOp.make((), [scalar], value=arg), before)
            arg = number.results[0]
        operands.append(arg)
    op = ir.ComputeOp.make(
        operands, [TensorType(DType.bool, ()) if function == "less" else scalar], function=function
    )
    block.insert_op_before(op, before)
    return op.results[0]


def _hoist(division: ir.ComputeOp, loop: Operation) -> None:
    """`x / d` is `(x*s) * (1 / (d*s))`, where `s` is 1 unless `1 / d` would overflow or lose bits."""
    x, divisor = division.operands
    size = _compute(loop, "abs", divisor)
    scale = _compute(loop, "where", _compute(loop, "less", 2.0**125, size), 1 / _SCALE, 1.0)
    scale = _compute(loop, "where", _compute(loop, "less", size, 2.0**-125), _SCALE, scale)
    reciprocal = _compute(loop, "divide", 1.0, _compute(loop, "multiply", divisor, scale))
    division.operands, division.function = [_compute(division, "multiply", x, scale), reciprocal], "multiply"


@dataclass(frozen=True)
class HoistReciprocals(FunctionPass):
    """Takes the reciprocal of a sum once, outside the loop that divides by it."""

    name = "opc-hoist-reciprocals"

    def run(self, function: FuncOp) -> None:
        for kernel in kernels_in(function):
            summed: set[SSAValue] = set()
            for op in list(kernel.block.walk()):
                if (isinstance(op, ir.FoldOp) and op.combiner == "sum") or summed.intersection(op.operands):
                    summed.update(op.results)
                if isinstance(op, ir.ComputeOp) and op.function == "divide" and op.operands[1] in summed:
                    home, uses = op.operands[1].owner.parent, 1
                    loop: Operation = op
                    while loop.parent is not home and isinstance(outer := loop.parent_op(), ir.LoopOp):
                        loop, uses = outer, uses * estimate(outer.extent)
                    if uses >= LEAST_USES and type_of(op.results[0]).dtype is DType.f32:
                        _hoist(op, loop)
