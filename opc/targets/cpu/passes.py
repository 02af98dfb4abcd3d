"""What the passes of the CPU's schedule share."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.passes.base import KernelPass


def apply_pattern(pattern: RewritePattern, kernel: ir.KernelOp) -> None:
    """Once to each op, inner ops first."""
    PatternRewriteWalker(pattern, walk_regions_first=True, apply_recursively=False).rewrite_region(
        kernel.body
    )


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
