"""Sizes that are data. The host program reads each from a tensor, and from there on it is a symbol.

The `g` of each function is the `Builder`, which is built on this module.
"""

from __future__ import annotations

from typing import Any

from opc.dialect.arguments import SIZE_KINDS
from opc.dialect.definition import Op, values_in
from opc.dialect.operation import map_leaves
from opc.dialect.value import Value
from opc.errors import VerifyError
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.shapes.types import MAX_TRACKED

_LOOKED_THROUGH = (
    "concat",
    "stack",
    "reshape",
    "squeeze",
    "unsqueeze",
    "cast",
    "add",
    "subtract",
    "multiply",
)
"""A shape such as `[1, 192, n + 1]` is built by these. Only `n` is read, so the rest stays known."""
_MAX_DEPTH = 12


def read(g: Any, x: Value, name: str, bound: Size | None) -> Size:
    if (
        x.type.values is not None
        and len(x.type.values) == 1
        and not dims.is_unknown(size := x.type.values[0])
    ):
        if bound is None:
            return size
        is_within = logic.all_of(logic.at_least(size, 0), logic.at_least(bound, size))
        g.ensure(is_within, f"the size {name} must be from 0 to {bound}", "size")
        return logic.as_size(size)
    if x.type.is_known and not (x.dtype.is_integer and x.size == 1):
        raise VerifyError(f"a size must be one integer, not {x}", code="argument")
    if (key := (x, bound)) not in g.sizes_read:
        scalar = x if x.type.shape == () else g.reshape(x, ())
        scalar = scalar if x.type.dtype is DType.i64 else g.cast(scalar, DType.i64)
        g.read_size(scalar, symbol := g.new_symbol(name), bound)
        size = g.sizes_read[key] = dims.Symbol(symbol, signed=bound is None).dim
        if bound is not None and logic.at_least(bound, size) != 1:
            g.record(logic.Guard(logic.at_least(bound, size), f"{symbol} is at most {bound}"))
    return g.sizes_read[key]  # type: ignore[no-any-return]


def _is_list_of_sizes(x: Value) -> bool:
    return x.type.is_known and x.dtype.is_integer and isinstance(x.size, int) and x.size <= MAX_TRACKED


def tracked(g: Any, x: Value, name: str, depth: int = 0) -> Value:
    """The small integer tensor `x`, with elements that shape rules can see."""
    if x.type.values is not None:
        return x
    op = g.producer(x)
    if op and op.name in _LOOKED_THROUGH and depth < _MAX_DEPTH:
        kinds = {y.type.dtype for y in (x, *op.operands)}
        if all(map(_is_list_of_sizes, op.operands)) and kinds <= {DType.i32, DType.i64}:
            parts = {y: tracked(g, y, name, depth + 1) for y in op.operands}
            again: Value = g.emit(_with_operands(op, parts))[0]
            if again.type.values is not None:
                return again
    flat = g.reshape(x, [x.size]) if x.size != 1 else x
    for k in range(int(x.size)) if x.size != 1 else ():
        if (x, k) not in g.sizes_read:
            g.sizes_read[x, k] = g.read(g.strided(flat, [k], [1], [1]), name)
    elements = [g.read(x, name)] if x.size == 1 else [g.sizes_read[x, k] for k in range(int(x.size))]
    dtype = x.dtype if x.dtype is DType.i32 else DType.i64
    return g.reshape(g.concat([g.full([1], size, dtype) for size in elements]), x.shape)  # type: ignore[no-any-return]


def _with_operands(op: Op, operands: dict[Value, Value], names: Any = None) -> Op:
    def replaced(leaf: Any) -> Any:
        return operands.get(leaf, leaf) if isinstance(leaf, Value) else leaf

    given = op.arguments.items()
    return type(op)({n: map_leaves(a, replaced) if names is None or n in names else a for n, a in given})


def with_sizes_read(g: Any, op: Op, names: Any = None) -> tuple[Value, ...] | None:
    """`op`, with symbols for the sizes among its arguments that are data. `names` are those arguments."""
    names = names or [field.name for field in op.fields() if field.kind in SIZE_KINDS]
    given = dict.fromkeys(x for name in names for x in values_in(op.arguments[name]))
    data = [x for x in given if x.type.values is None and x.literal is None]
    # Where a type is still open, the call may yet make these known.
    if not data or not all(map(_is_list_of_sizes, data)) or not all(x.type.is_known for x in op.operands):
        return None
    return g.emit(_with_operands(op, {x: tracked(g, x, op.name) for x in data}, names))  # type: ignore[no-any-return]
