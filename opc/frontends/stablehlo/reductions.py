"""`reduce` and `reduce_window`. A body that is recognised becomes a reduction or a scan of opc; any other
is applied in a tree, which StableHLO allows since it leaves the order open."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from opc.dialect.ops.reduction import reduce_keeping
from opc.dialect.ops.slicing import narrow
from opc.dialect.primitives import COMBINERS
from opc.dialect.value import Value
from opc.frontends.stablehlo.bodies import BITWISE, Body
from opc.frontends.stablehlo.movement import padded
from opc.frontends.stablehlo.shaping import other_axes, reshape, stretch, transpose
from opc.frontends.stablehlo.table import rule
from opc.frontends.stablehlo.walker import HloNode
from opc.frontends.stablehlo.zeros import ordered
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

_KINDS = {combiner.op: kind for kind, combiner in COMBINERS.items()}


def _operands(node: HloNode, values: Sequence[Value]) -> tuple[Body, list[Value], list[Value]]:
    """The body, the inputs and the init values, in the types of the body."""
    count = len(values) // 2
    node.require(count > 0 and len(values) % 2 == 0, "argument", "it needs one init value for each input")
    inputs, inits = node.same_shape(*values[:count]), values[count:]
    for x, init in zip(inputs, inits):
        node.require(init.rank == 0, "rank", f"an init value must have rank 0, but is {init}")
        node.same_dtype(x, init)
    body = Body(node, [x.dtype for x in inputs])
    for x, dtype in zip(inputs, body.dtypes):
        widens = x.dtype.kind == dtype.kind
        node.require(widens and x.dtype.bits <= dtype.bits, "dtype", f"a body on {dtype} cannot reduce {x}")
    inputs, inits = (
        [node.g.coerce(x, dtype) for x, dtype in zip(part, body.dtypes)] for part in (inputs, inits)
    )
    return body, inputs, inits


def _extreme_sought(body: Body) -> str | None:
    """`max` or `min`, if the body is JAX's argmax or argmin: NaN wins, and then the lower index."""
    if len(body.left) != 2 or not body.dtypes[1].is_integer or body.dtypes[0].is_complex:
        return None
    g, (a, i), (b, j) = body.scratch, body.left, body.right
    for kind, better in (("max", a > b), ("min", a < b)):
        for wins in (better | g.not_equal(a, a), *(() if a.dtype.is_float else [better])):
            is_first = wins | (g.equal(a, b) & (i < j))
            if body.gives(0, g.where(wins, a, b)) and body.gives(1, g.where(is_first, i, j)):
                return kind
    return None


def _combine(node: HloNode, op: str, x: Value, init: Value, over: Callable[[Value, str], Value]) -> Value:
    """`over` reduces or scans, by a kind of `opc.reduce`; it leaves an added last axis alone."""
    g = node.g
    if op in _KINDS and (op not in BITWISE or x.dtype.is_bool):
        identity = COMBINERS[_KINDS[op]].identity(x.dtype)
        # A window of -0 alone sums to the init value's +0.
        is_zero_seen = node.shows_zero_signs and op == "add" and x.dtype.is_float and "window" in node.call.op
        inits = [] if g.splat_of(init) == identity and not is_zero_seen else [init]

        def combine(x: Value, *inits: Value) -> Value:
            result: Value = over(x, _KINDS[op])
            return g.apply(op, *inits, result) if inits else result

        return ordered(g, op, combine, x, *inits) if node.shows_zero_signs else combine(x, *inits)
    if x.dtype.is_bool:
        return g.bitwise_xor(init, g.cast(over(g.cast(x, DType.u8), "sum") & 1, DType.bool))
    # opc has no bitwise reductions of integers, so each bit is reduced by itself.
    places = g.iota([x.dtype.bits], 0, x.dtype)
    bits = over((g.unsqueeze(x, [-1]) >> places) & 1, dict(zip(BITWISE, ("min", "max", "sum")))[op]) & 1
    combined: Value = g.apply(op, init, g.reduce(bits << places, "sum", [-1]))
    return combined


def _reduce(body: Body, inputs: Sequence[Value], inits: Sequence[Value], axes: Sequence[int]) -> list[Value]:
    g = body.node.g
    if ops := body.plain_ops():
        return [
            _combine(body.node, *part, lambda x, kind: g.reduce(x, kind, axes))
            for part in zip(ops, inputs, inits)
        ]
    if kind := _extreme_sought(body):
        x, positions = inputs
        best = reduce_keeping(g, x, kind, axes)
        is_best = g.equal(x, best) | g.isnan(x) if x.dtype.is_float else g.equal(x, best)
        first = g.reduce(g.where(is_best, positions, positions.dtype.limits[1]), "min", axes)
        return body.apply(inits, [reshape(g, best, first.shape), first])
    return _reduce_in_tree(body, inputs, inits, axes)


def _length(body: Body, sizes: Sequence[Size]) -> int:
    return int(
        dims.product(body.node.constants(sizes, "with a body that opc does not recognise, the reduced sizes"))
    )


def _reduce_in_tree(
    body: Body, inputs: Sequence[Value], inits: Sequence[Value], axes: Sequence[int]
) -> list[Value]:
    """Combines neighbours, so the elements keep their order."""
    g, shape = body.node.g, inputs[0].shape
    kept_axes = other_axes(len(shape), axes)
    kept, count = [shape[axis] for axis in kept_axes], _length(body, [shape[axis] for axis in axes])
    rows = [reshape(g, transpose(g, x, [*sorted(axes), *kept_axes]), (count, *kept)) for x in inputs]

    def every_other(start: int, length: int) -> list[Value]:
        return [g.strided(x, [start, *[0] * len(kept)], (length, *kept), [2, *[1] * len(kept)]) for x in rows]

    tail: list[Value] = []
    while count:
        if count % 2:
            last = [g.reshape(x, kept) for x in every_other(count - 1, 1)]
            tail = body.apply(last, tail) if tail else last
        if count := count // 2:
            rows = body.apply(every_other(0, count), every_other(1, count))
    return body.apply(inits, tail) if tail else [stretch(g, init, kept) for init in inits]


@rule("stablehlo.reduce")
def reduce(node: HloNode, *values: Value) -> list[Value]:
    body, inputs, inits = _operands(node, values)
    return _reduce(body, inputs, inits, node.axes("dimensions", inputs[0].rank))


def _scan(
    body: Body, inputs: Sequence[Value], inits: Sequence[Value], axis: int, reverse: bool
) -> list[Value]:
    g = body.node.g

    def oriented(values: Sequence[Value]) -> list[Value]:
        return [g.reverse(x, [axis]) if reverse else x for x in values]

    inputs = oriented(inputs)
    if ops := body.plain_ops():
        return oriented(
            [
                _combine(body.node, *part, lambda x, kind: g.accumulate(x, kind, axis))
                for part in zip(ops, inputs, inits)
            ]
        )
    # Each step doubles the run of elements that every position has combined.
    length = _length(body, [inputs[0].shape[axis]])
    for reach in (1 << step for step in range(max(length - 1, 0).bit_length())):
        earlier, later = ([narrow(g, x, axis, start, length - reach) for x in inputs] for start in (0, reach))
        joined = body.apply(later, earlier) if reverse else body.apply(earlier, later)
        inputs = [g.concat([narrow(g, x, axis, 0, reach), rest], axis) for x, rest in zip(inputs, joined)]
    return oriented(body.apply(inits, inputs))


def _reduce_window(
    node: HloNode,
    values: Sequence[Value],
    window: Sequence[Size],
    steps: Sequence[list[int]],
    padding: Sequence[Size],
) -> list[Value]:
    g, (body, inputs, inits) = node.g, _operands(node, values)
    (strides, spreads, dilations), lows, highs = steps, padding[::2], padding[1::2]
    node.require(
        min([*strides, *spreads, *dilations], default=1) > 0, "step", "strides and dilations must be positive"
    )
    shape, rank = inputs[0].shape, inputs[0].rank
    settings = list(zip(window, strides, spreads, dilations, lows, highs))
    active = [axis for axis, setting in enumerate(settings) if setting != (1, 1, 1, 1, 0, 0)]
    if len(active) == 1:
        size = shape[active[0]]
        for reverse, margins in ((False, (size - 1, 0)), (True, (0, size - 1))):
            if settings[active[0]] == (size, 1, 1, 1, *margins):
                return _scan(body, inputs, inits, active[0], reverse)
    if not active:
        return body.apply(inits, inputs)
    first, interior = active[0], [spread - 1 for spread in spreads]
    windows = [
        g.windows(
            padded(g, x, init, lows, highs, interior), window[first:], strides[first:], dilations[first:]
        )
        for x, init in zip(inputs, inits)
    ]
    return _reduce(body, windows, inits, range(rank, 2 * rank - first))


_STEPS = ("window_strides", "base_dilations", "window_dilations")


@rule("stablehlo.reduce_window")
def reduce_window(node: HloNode, first: Value, *others: Value) -> list[Value]:
    window, padding = (
        node.numbers("window_dimensions", first.rank),
        node.numbers("padding", 2 * first.rank, 0),
    )
    steps = [node.numbers(name, first.rank, 1) for name in _STEPS]
    return _reduce_window(node, (first, *others), window, steps, padding)


@rule("@stablehlo.dynamic_reduce_window")
def dynamic_reduce_window(node: HloNode, *operands: Value) -> list[Value]:
    node.require(len(operands) >= 7, "argument", f"it takes at least 7 operands, not {len(operands)}")
    (window, *given, padding), rank = operands[-5:], operands[0].rank
    steps = [node.constants(node.elements(value, name, rank), name) for name, value in zip(_STEPS, given)]
    sizes = node.elements(window, "window_dimensions", rank)
    return _reduce_window(node, operands[:-5], sizes, steps, node.elements(padding, "padding", 2 * rank))
