"""How each vector is loaded and stored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.targets.cpu.passes import CpuPass, apply_pattern
from opc.targets.cpu.schedule import SHORT_STRIDE


class VectorizeAccess(RewritePattern):
    def __init__(self, kernel: ir.KernelOp) -> None:
        self.dependence = ir.Dependence(kernel)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if type(op) not in (ir.LoadOp, ir.StoreOp) or not (vector := cpu.vector_loop_of(op)):
            return
        if vector.variable.name not in (varies := self.dependence.of(op)):
            return
        assert isinstance(op, ir.LoadOp | ir.StoreOp)
        stride = self.dependence.stride(op.at, vector.variable)
        if isinstance(op, ir.LoadOp):
            load = cpu.VectorLoadOp.like(op, **self._load(op, vector, stride))
            self.dependence.values[load.element] = varies
            rewriter.replace(op, load)
        elif stride is None:
            rewriter.replace(op, cpu.VectorStoreOp.like(op, kind="scatter"))
        else:
            kind = "contiguous" if stride == 1 else "interleaved" if stride == len(op.values) else "strided"
            rewriter.replace(op, cpu.VectorStoreOp.like(op, kind=kind, stride=stride))

    def _load(self, op: ir.LoadOp, vector: cpu.CpuLoop, stride: Size | None) -> dict[str, Any]:
        if stride is None or not self._holds_between_ends(op.when, vector):
            return {"kind": "gather"}
        for rows in cpu.loops_around(op) if op.when == 1 and stride not in (0, 1) else ():
            # As many interleaved rows as lanes, each a column in memory, load as one square block.
            is_square = rows is not vector and rows.unroll % vector.lanes == 0
            is_column = self.dependence.stride(op.at, rows.variable) == 1
            if is_square and is_column and rows.variable.name not in self.dependence.of_size(stride):
                return {"kind": "transposed", "stride": stride, "across": rows.variable.name}
        is_short = isinstance(stride, int) and 1 < stride <= SHORT_STRIDE
        return {
            "kind": "contiguous" if stride == 1 else "spaced" if is_short else "strided",
            "stride": stride,
        }

    def _holds_between_ends(self, condition: Size, vector: cpu.CpuLoop) -> bool:
        """Whether a condition that holds in the first and the last lane holds in all."""
        parts = dims.applied(condition, logic.ALL) or (condition,)
        sides = (side for part in parts for side in dims.applied(part, logic.AT_LEAST) or (part,))
        return all(self.dependence.stride(side, vector.variable) is not None for side in sides)


@dataclass(frozen=True)
class ChooseAccesses(CpuPass):
    """Gives each load and store of a vector its kind, by the stride between its lanes."""

    name = "opc-choose-accesses"

    def schedule(self, kernel: ir.KernelOp) -> None:
        apply_pattern(VectorizeAccess(kernel), kernel)
