"""What the passes of the CPU's schedule share."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.rewriter import InsertPoint

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.passes.base import KernelPass
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType


def apply_pattern(pattern: RewritePattern, kernel: ir.KernelOp) -> None:
    """Once to each op, inner ops first."""
    PatternRewriteWalker(pattern, walk_regions_first=True, apply_recursively=False).rewrite_region(
        kernel.body
    )


def compute_before(
    rewriter: PatternRewriter,
    before: Operation,
    function: str,
    *args: SSAValue | float,
    dtype: DType = DType.f32,
) -> SSAValue:
    """Among the arguments, a float is an f32 and an int an i32."""
    point = InsertPoint.before(before)

    def number(value: float) -> SSAValue:
        type = TensorType(DType.f32 if isinstance(value, float) else DType.i32, ())
        return rewriter.insert(ir.ScalarOp.make((), [type], value=value), point).result

    operands = [arg if isinstance(arg, SSAValue) else number(arg) for arg in args]
    return rewriter.insert(
        ir.ComputeOp.make(operands, [TensorType(dtype, ())], function=function), point
    ).result


class AdoptLoop(RewritePattern):
    """A loop of the shared IR becomes the CPU's, with nothing decided yet."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, ir.LoopOp) and not isinstance(op, cpu.CpuLoop):
            rewriter.replace(op, (cpu.CpuForOp if isinstance(op, ir.ForOp) else cpu.CpuFoldOp).like(op))


@dataclass(frozen=True)
class CpuPass(KernelPass):
    def schedule(self, kernel: ir.KernelOp) -> None:
        raise NotImplementedError

    def rewrite(self, kernel: ir.KernelOp) -> None:
        if not all(isinstance(loop, cpu.CpuLoop) for loop in ir.loops_in(kernel.block)):
            apply_pattern(AdoptLoop(), kernel)
        self.schedule(kernel)
