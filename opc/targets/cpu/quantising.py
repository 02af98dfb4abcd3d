"""Quantising to bytes with no division, which would take longer than the rest of a product's epilogue."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.transforms.dead_code_elimination import region_dce

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.passes.base import KernelPass
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType
from opc.targets.cpu.passes import apply_pattern, compute_before


def _arguments(value: SSAValue, function: str) -> tuple[SSAValue, ...]:
    op = value.owner
    return tuple(op.operands) if isinstance(op, ir.ComputeOp) and op.function == function else ()


def _number(value: SSAValue) -> float | None:
    op = value.owner
    return op.value if isinstance(op, ir.ScalarOp) and not op.expressions else None


class QuantiseByProducts(RewritePattern):
    """For a cast of `round(x / scale) + zero` to a byte, where the scale and the zero are numbers."""

    def __init__(self) -> None:
        self.has_matched = False

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, ir.ComputeOp) or op.function != "cast":
            return
        (steps,), dtype = op.operands, ir.dtype_of(op.result)
        if dtype not in (DType.u8, DType.i8) or ir.dtype_of(steps) is not DType.f32:
            return
        terms, (low, high) = _arguments(steps, "add"), map(int, dtype.limits)
        steps, zero = (terms[0], _number(terms[1])) if terms else (steps, 0)
        quotient = _arguments(steps, "round")
        if not quotient or not (parts := _arguments(quotient[0], "divide")) or zero is None:
            return
        x, scale = parts[0], _number(parts[1])
        if zero not in range(low, high + 1) or scale is None or not cpu.QuotientOp.takes(scale):
            return
        zero, i32 = int(zero), DType.i32
        if low:
            # A NaN casts to 0, which for an i8 is not the lowest code.
            is_number = compute_before(rewriter, op, "equal", x, x, dtype=DType.bool)
            x = compute_before(rewriter, op, "where", is_number, x, -zero * float(scale))
        whole = cpu.QuotientOp.make(
            [x], [TensorType(i32, ())], divisor=scale, low=low - zero, high=high - zero
        )
        code = compute_before(rewriter, op, "add", rewriter.insert(whole).result, zero, dtype=i32)
        for user in [use.operation for use in op.result.uses]:
            if isinstance(user, ir.ComputeOp) and user.function == "cast" and ir.dtype_of(user.result) is i32:
                rewriter.replace_all_uses_with(user.result, code)
        op.operands, self.has_matched = [code], True


@dataclass(frozen=True)
class Quantise(KernelPass):
    """Gives the codes that a division by a fixed scale would, by multiplications."""

    name = "opc-quantise"

    def rewrite(self, kernel: ir.KernelOp) -> None:
        apply_pattern(pattern := QuantiseByProducts(), kernel)
        if pattern.has_matched:
            region_dce(kernel.body)
