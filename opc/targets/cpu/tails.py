"""How a loop ends whose extent is no multiple of its step."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.shapes import dims
from opc.targets.cpu.passes import CpuPass, apply_pattern


def _can_overlap(loop: cpu.CpuLoop) -> bool:
    """Steps may be repeated, unless another thread could have them, or a result may also be an operand."""
    kernel = [loop, *cpu.loops_around(loop)][-1].parent_op()
    assert isinstance(kernel, ir.KernelOp)
    may_repeat = isinstance(loop, cpu.CpuForOp) and not loop.threaded and not kernel.in_place
    return (
        may_repeat and loop.extent % loop.least_step != 0 and dims.interval(loop.extent)[0] >= loop.least_step
    )


class SplitIntoParts(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not isinstance(op, cpu.CpuLoop) or (step := op.lanes * op.unroll) == 1:
            return
        rest = op.extent % step
        if _can_overlap(op):
            # Moving the last step back is quicker than a partial one.
            parts = {"whole": step > op.least_step, "overlap": True}
        else:
            parts = {
                "whole": not isinstance(op.extent, int) or op.extent >= step,
                # A heavy body is not printed a third time: its single vectors are all taken as partial.
                "single": op.unroll > 1
                and (op.lanes == 1 or isinstance(rest, int))
                and rest // op.lanes != 0,
                "partial": op.lanes > 1 and (not isinstance(rest, int) or rest % op.lanes != 0),
            }
        op.parts = tuple(part for part, is_needed in parts.items() if is_needed)
        rewriter.notify_op_modified(op)


@dataclass(frozen=True)
class ChooseTails(CpuPass):
    """Ends each vector or unrolled loop with single steps, a partial vector, or a step that overlaps."""

    name = "opc-choose-tails"

    def schedule(self, kernel: ir.KernelOp) -> None:
        apply_pattern(SplitIntoParts(), kernel)
