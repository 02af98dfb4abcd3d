"""Giving every core a share of a large reduction that has fewer results than there are cores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from opc.dialect.builder import Builder
from opc.dialect.ops.reduction import Reduce
from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.passes.fuse import FEW_RESULTS
from opc.passes.split import ReductionPass
from opc.shapes import dims

PARTS = 240
"""A multiple of the core count of every chip: 8, 10, 40 and 48."""
LARGE = 1 << 19
"""From this many elements on, the other cores repay a second launch."""


def _longest_axis(op: Reduce) -> int:
    return max(op.reduced, key=lambda axis: dims.interval(op.x.shape[axis]))


@dataclass(frozen=True)
class ShareReductions(ReductionPass):
    """Rewrites such a reduction as one operator for partial results, and one that combines them."""

    name = "opc-share-reductions"

    def applies(self, op: Reduce) -> bool:
        if not op.reduced or not isinstance(op.x.size, int):
            return False
        is_lopsided = op.x.size >= LARGE and dims.product(op.out_shape) < FEW_RESULTS
        return is_lopsided and op.x.shape[_longest_axis(op)] >= 8 * PARTS

    def parts(self, g: Builder, op: Reduce, x: Value) -> Sequence[Value]:
        axis, kind, reduced = _longest_axis(op), op.combiner, op.reduced
        length, rest = x.shape[axis] // PARTS, x.shape[axis] % PARTS
        shape = (*x.shape[:axis], PARTS, length, *x.shape[axis + 1 :])
        parts = g.reshape(narrow(g, x, axis, 0, PARTS * length), shape)
        partial = g.reduce(parts, kind, [a + (a >= axis) for a in reduced])
        whole = g.reduce(partial, kind, [axis - sum(a < axis for a in reduced)])
        return whole, g.reduce(narrow(g, x, axis, PARTS * length, rest), kind, reduced)
