"""Giving every core a share of a large reduction that has fewer results than there are cores."""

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
from opc.passes.fuse import FEW_RESULTS
from opc.passes.simplify import Simplifier
from opc.shapes import dims

PARTS = 240
"""A multiple of the core count of every chip: 8, 10, 40 and 48."""
LARGE = 1 << 19
"""From this many elements on, the other cores repay a second launch."""


def _longest_axis(op: Op) -> int | None:
    """The axis to split, if the op is such a reduction."""
    if not isinstance(op, Reduce) or not op.reduced or not isinstance(op.x.size, int):
        return None
    axis = max(op.reduced, key=lambda axis: dims.interval(op.x.shape[axis]))
    is_lopsided = op.x.size >= LARGE and dims.product(op.out_shape) < FEW_RESULTS
    return axis if is_lopsided and op.x.shape[axis] >= 8 * PARTS else None


class _Sharer(Simplifier):
    sharing = False

    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        if self.sharing or (axis := _longest_axis(op)) is None:
            return super().rewrite(op)
        assert isinstance(op, Reduce)
        self.sharing = True
        result = self._in_parts(self.cast(op.x, op.out_dtype.wide), op.combiner, op.reduced, axis)
        self.sharing = False
        return self.reshape(self.cast(result, op.out_dtype), op.out_shape)

    def _in_parts(self, x: Value, kind: str, reduced: Sequence[int], axis: int) -> Value:
        length, rest = x.shape[axis] // PARTS, x.shape[axis] % PARTS
        shape = (*x.shape[:axis], PARTS, length, *x.shape[axis + 1 :])
        parts = self.reshape(narrow(self, x, axis, 0, PARTS * length), shape)
        partial = self.reduce(parts, kind, [a + (a >= axis) for a in reduced])
        whole = self.reduce(partial, kind, [axis - sum(a < axis for a in reduced)])
        others = self.reduce(narrow(self, x, axis, PARTS * length, rest), kind, reduced)
        result: Value = self.apply(COMBINERS[kind].op, whole, others)
        return result


@dataclass(frozen=True)
class ShareReductions(FunctionPass):
    """Rewrites such a reduction as one operator for partial results, and one that combines them."""

    name = "opc-share-reductions"

    def run(self, function: FuncOp) -> FuncOp | None:
        candidates = (op for op in function.block.ops if isinstance(op, GraphOp) and op.definition is Reduce)
        is_needed = any(_longest_axis(op.resolved()) is not None for op in candidates)
        return Replay(_Sharer()).function(function) if is_needed else None
