"""Reducing down columns a few rows at a time, so that memory is read in order and by all threads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from opc.dialect.builder import Builder
from opc.dialect.ops.reduction import Reduce
from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.passes.split import ReductionPass
from opc.shapes import dims
from opc.shapes.dims import Size

STREAMS = 32
"""Rows that are read side by side: about as many as a prefetcher follows, or half if they are wide."""
WIDE, LANES = 256, 16
"""Narrower rows are joined until they have this many elements, in whole vectors."""
LEAST_ROWS, LEAST_ELEMENTS = 1024, 1 << 17


def _as_columns(op: Reduce) -> tuple[Size, Size, Size]:
    """The sizes before, from the first to the last, and after the reduced axes."""
    shape = op.x.shape
    axes = [axis for axis in op.reduced if shape[axis] != 1]
    first, end = min(axes, default=0), max(axes, default=-1) + 1
    return dims.product(shape[:first]), dims.product(shape[first:end]), dims.product(shape[end:])


@dataclass(frozen=True)
class BlockColumns(ReductionPass):
    """Rewrites a long reduction over an outer axis as partial results for blocks of rows."""

    name = "opc-block-columns"

    def applies(self, op: Reduce) -> bool:
        _, rows, width = _as_columns(op)
        is_long = dims.interval(rows)[1] >= LEAST_ROWS and dims.interval(op.x.size)[1] >= LEAST_ELEMENTS
        return is_long and width != 1 and rows == dims.product(op.inner_extents())

    def parts(self, g: Builder, op: Reduce, x: Value) -> Sequence[Value]:
        outer, rows, width = _as_columns(op)
        x, kind = g.reshape(x, (outer, rows, width)), op.combiner
        joined = -(-WIDE // width // LANES) * LANES if isinstance(width, int) and 0 < width < WIDE // 4 else 1
        streams = STREAMS // 2 if dims.nonnegative(width - WIDE) else STREAMS
        count = rows // (streams * joined)
        whole = count * streams * joined
        blocks = g.reshape(narrow(g, x, 1, 0, whole), (outer, count, streams, joined, width))
        total = g.reduce(g.reduce(g.reduce(blocks, kind, [2]), kind, [1]), kind, [1])
        return total, g.reduce(narrow(g, x, 1, whole, rows - whole), kind, [1])
