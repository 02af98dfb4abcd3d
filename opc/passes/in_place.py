"""Choosing the ops that can change a tensor in its own memory.

They fuse with nothing, so they pay only where that memory lasts: in a loop's carry, or in an input that the
caller gives up. Elsewhere an update is a choice between the old and the new elements, which fuses.
"""

from __future__ import annotations

from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.ops.control import WhileLoop
from opc.dialect.ops.joining import Concat
from opc.dialect.ops.reshape import Reshape, Transpose
from opc.dialect.ops.slicing import UpdateSlice
from opc.dialect.ops.updating import DynamicUpdateSlice, overwritten
from opc.dialect.routine import Routine
from opc.dialect.value import Value


def is_reusable(g: Builder, x: Value) -> bool:
    while x not in g.reusable:
        op = g.producer(x)
        if not isinstance(op, Reshape) and not (isinstance(op, Routine) and op.starts_as_operand):
            return isinstance(op, WhileLoop)
        x = op.tensors[0]
    return True


def in_place_form(g: Builder, op: Op) -> Value | None:
    """For a strict op."""
    if not g.reusable or not isinstance(op, UpdateSlice | DynamicUpdateSlice | Concat):
        return None
    if isinstance(op, Concat):
        return _appended(g, op) if op.xs[1:] else None
    if not is_reusable(g, op.x):
        return None
    if isinstance(op, DynamicUpdateSlice):
        return op.in_place(g)
    starts, _, steps = zip(*op.ranges()) if op.x.rank else ((), (), ())
    if set(steps) - {1}:
        return None
    return overwritten(g, op.x, g.coerce(op.updates, op.out_dtype, op.part_shape), starts)


def _appended(g: Builder, op: Concat) -> Value | None:
    """Only the outermost axis in memory can grow."""
    first, rank = op.xs[0], len(op.out_shape)
    view = g.producer(first)
    stored, order = (view.x, view.order) if isinstance(view, Transpose) else (first, tuple(range(rank)))
    if order[op.axis] != 0 or stored not in g.reusable:
        return None
    rest = g.transpose(g.concat(op.xs[1:], op.axis), [order.index(axis) for axis in range(rank)])
    return g.transpose(g.apply("append", stored, rest), order)
