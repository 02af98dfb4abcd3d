"""Dividing a row by its sum, or by a norm, with multiplications.

Only divisors that come from a sum are touched, since their last bits depend on the order already. Any other
quotient stays correctly rounded.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from opc.dialect import loop as ir
from opc.passes.base import KernelPass
from opc.shapes.dtypes import DType
from opc.targets.cpu.passes import apply_pattern, compute_before
from opc.targets.cpu.schedule import estimate

LEAST_USES = 32
_SCALE = 2.0**24
"""Brings the reciprocal of any finite f32, subnormal or huge, into the normal range."""


class MultiplyByReciprocal(RewritePattern):
    """`x / d` is `(x*s) * (1 / (d*s))`, where `s` is 1 unless `1 / d` would overflow or lose bits."""

    def __init__(self, kernel: ir.KernelOp) -> None:
        self.summed: set[SSAValue] = set()
        for op in kernel.block.walk():
            if (isinstance(op, ir.FoldOp) and op.combiner == "sum") or self.summed.intersection(op.operands):
                self.summed.update(op.results)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, ir.ComputeOp) or op.function != "divide" or op.operands[1] not in self.summed:
            return
        (x, divisor), uses = op.operands, 1
        loop: Operation = op
        while loop.parent is not divisor.owner.parent and isinstance(outer := loop.parent_op(), ir.LoopOp):
            loop, uses = outer, uses * estimate(outer.extent)
        if uses < LEAST_USES or ir.dtype_of(op.result) is not DType.f32:
            return
        hoisted = partial(compute_before, rewriter, loop)
        size = hoisted("abs", divisor)
        scale = hoisted("where", hoisted("less", 2.0**125, size, dtype=DType.bool), 1 / _SCALE, 1.0)
        scale = hoisted("where", hoisted("less", size, 2.0**-125, dtype=DType.bool), _SCALE, scale)
        reciprocal = hoisted("divide", 1.0, hoisted("multiply", divisor, scale))
        multiply = partial(compute_before, rewriter, op, "multiply")
        product = multiply(multiply(x, scale), reciprocal)
        self.summed.add(product)
        rewriter.replace(op, [], [product])


@dataclass(frozen=True)
class HoistReciprocals(KernelPass):
    """Takes the reciprocal of a sum once, outside the loop that divides by it."""

    name = "opc-hoist-reciprocals"

    def rewrite(self, kernel: ir.KernelOp) -> None:
        apply_pattern(MultiplyByReciprocal(kernel), kernel)
