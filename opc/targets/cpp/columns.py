"""Reducing down columns a few rows at a time, so that memory is read in order and by all threads."""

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
from opc.passes.simplify import Simplifier
from opc.shapes import dims
from opc.shapes.dims import Size

STREAMS = 32
"""Rows that are read side by side: about as many as a prefetcher follows."""
WIDE, LANES = 256, 16
"""Narrower rows are joined until they have this many elements, in whole vectors."""
TALL = 1024
LARGE = 1 << 17


def _as_columns(op: Op) -> tuple[Size, Size, Size] | None:
    """The sizes before, of and after the reduced axes, if those are adjacent, long and not the last."""
    if not isinstance(op, Reduce) or not op.is_known:
        return None
    shape = op.x.shape
    axes = [axis for axis in op.reduced if shape[axis] != 1]
    if not axes:
        return None
    outer, rows, width = map(
        dims.product, (shape[: min(axes)], shape[min(axes) : max(axes) + 1], shape[max(axes) + 1 :])
    )
    is_long = dims.interval(rows)[1] >= TALL and dims.interval(op.x.size)[1] >= LARGE
    return (
        (outer, rows, width) if is_long and width != 1 and rows == dims.product(op.inner_extents()) else None
    )


class _Blocker(Simplifier):
    blocking = False

    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        if self.blocking or not (sizes := _as_columns(op)):
            return super().rewrite(op)
        assert isinstance(op, Reduce)
        self.blocking = True
        result = self._in_blocks(self.reshape(self.cast(op.x, op.out_dtype.wide), sizes), op.combiner)
        self.blocking = False
        return self.reshape(self.cast(result, op.out_dtype), op.out_shape)

    def _in_blocks(self, x: Value, kind: str) -> Value:
        outer, rows, width = x.shape
        joined = -(-WIDE // width // LANES) * LANES if isinstance(width, int) and 0 < width < WIDE // 4 else 1
        count = rows // (STREAMS * joined)
        whole = count * STREAMS * joined
        partial = self.reduce(
            self.reshape(narrow(self, x, 1, 0, whole), (outer, count, STREAMS, joined, width)), kind, [2]
        )
        total = self.reduce(self.reduce(partial, kind, [1]), kind, [1])
        rest = self.reduce(narrow(self, x, 1, whole, rows - whole), kind, [1])
        result: Value = self.apply(COMBINERS[kind].op, total, rest)
        return result


@dataclass(frozen=True)
class BlockColumns(FunctionPass):
    """Rewrites a long reduction over an outer axis as partial results for blocks of rows."""

    name = "opc-block-columns"

    def run(self, function: FuncOp) -> FuncOp | None:
        candidates = (op for op in function.block.ops if isinstance(op, GraphOp) and op.definition is Reduce)
        is_needed = any(_as_columns(op.resolved()) for op in candidates)
        return Replay(_Blocker()).function(function) if is_needed else None
