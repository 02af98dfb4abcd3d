"""Giving threads a share of a reduction that has few results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from opc.dialect.definition import Op
from opc.dialect.function import FuncOp
from opc.dialect.operation import GraphOp
from opc.dialect.ops.reduction import Reduce
from opc.dialect.ops.slicing import narrow
from opc.dialect.primitives import COMBINERS
from opc.dialect.replay import Replay
from opc.dialect.value import Value
from opc.passes.base import FunctionPass
from opc.passes.fuse import LONG
from opc.passes.simplify import Simplifier
from opc.shapes import dims

BLOCK = 1 << 13
"""Elements for each partial result. It is fixed, so that results do not depend on the thread count."""


def _is_long(op: Op) -> bool:
    if not isinstance(op, Reduce) or not op.is_known or not op.inner_extents() or set(op.out_shape) - {1}:
        return False
    return dims.interval(op.x.size)[1] >= 2 * LONG


class _Splitter(Simplifier):
    splitting = False

    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        if self.splitting or not _is_long(op):
            return super().rewrite(op)
        assert isinstance(op, Reduce)
        self.splitting = True
        result = self._in_blocks(self.cast(op.x, op.out_dtype.wide), op.combiner)
        self.splitting = False
        return self.reshape(self.cast(result, op.out_dtype), op.out_shape)

    def _in_blocks(self, x: Value, kind: str) -> Value:
        x = self.reshape(x, [size for size in x.shape if size != 1])
        if x.rank > 1:
            return self.reduce(self.reduce(x, kind, range(1, x.rank)), kind)
        count = x.size // BLOCK
        blocks = self.reshape(narrow(self, x, 0, 0, count * BLOCK), (count, BLOCK))
        whole = self.reduce(self.reduce(blocks, kind, [1]), kind)
        rest = self.reduce(narrow(self, x, 0, count * BLOCK, x.size - count * BLOCK), kind)
        result: Value = self.apply(COMBINERS[kind].op, whole, rest)
        return result


@dataclass(frozen=True)
class SplitReductions(FunctionPass):
    """Rewrites a long reduction to one value as partial results, and a reduction of those."""

    name = "opc-split-reductions"

    def run(self, function: FuncOp) -> FuncOp | None:
        candidates = (op for op in function.block.ops if isinstance(op, GraphOp) and op.definition is Reduce)
        is_needed = any(_is_long(op.resolved()) for op in candidates)
        return Replay(_Splitter()).function(function) if is_needed else None
