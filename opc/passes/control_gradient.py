"""Gradients through branches and scans. The backward region computes the forward one again."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from opc.dialect.body import BuiltRegion
from opc.dialect.builder import Builder
from opc.dialect.ops.control import Cond, Control, ScanLoop
from opc.dialect.replay import Replay
from opc.dialect.value import Value
from opc.errors import UnsupportedError
from opc.shapes.dims import Shape

PullBack = Callable[[Builder, Iterable[tuple[Value, Value]], Sequence[Value]], list[Value]]


def through_control(
    g: Builder, op: Control, seeds: Mapping[int, Value], active: Collection[Value], pull_back: PullBack
) -> list[tuple[Value, Value]]:
    """Gradients of what the op reads, given those of its results by position."""
    if any(inner.name == "opc.draw" for body in op.bodies if body.block for inner in body.block.walk()):
        raise UnsupportedError(
            "a region that draws random numbers has no gradient", code="gradient", op=op.name
        )
    captured = [x for x in dict.fromkeys(x for body in op.bodies for x in body.captured) if x in active]

    def backward(body: BuiltRegion, arguments: Sequence[Value], given: Mapping[int, Value]) -> list[Value]:
        """The gradients of the region's floating arguments, and then of `captured`."""
        # Values of their own stop the walk back at the region's border.
        own = {x: g.reshape(x, x.shape) for x in captured}
        results = _again(g, body, arguments, own)
        pairs = [(results[k], _shaped(g, dz, results[k].shape)) for k, dz in given.items()]
        return pull_back(g, pairs, [*(x for x in arguments if x.dtype.is_inexact), *own.values()])

    if isinstance(op, Cond):
        branches = (lambda body=body: backward(body, (), seeds) for body in op.bodies)
        return list(zip(captured, g.cond(op.predicate, *branches)))
    if isinstance(op, ScanLoop):
        return _through_scan(g, op, seeds, captured, backward)
    hint = "use scan, whose number of steps is known before it starts"
    raise UnsupportedError("while_loop has no gradient", code="gradient", op=op.name, hint=hint)


def _again(
    g: Builder, body: BuiltRegion, arguments: Sequence[Value], own: Mapping[Value, Value]
) -> list[Value]:
    assert body.block is not None
    replay = Replay(g).within(body.captured, body.symbols)
    replay.values.update({x.ssa: copy for x, copy in own.items() if x.ssa})
    return replay.region(body.block)(*arguments)


def _shaped(g: Builder, x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else g.reshape(x, shape)


def _through_scan(
    g: Builder,
    op: ScanLoop,
    seeds: Mapping[int, Value],
    captured: Sequence[Value],
    backward: Callable[[BuiltRegion, Sequence[Value], Mapping[int, Value]], list[Value]],
) -> list[tuple[Value, Value]]:
    """One scan keeps each step's carries, and another goes back through the steps."""
    count, length = len(op.initial), op.arguments["length"]
    if any(x.shape != type.shape for x, type in zip(op.initial, op.results)):
        raise UnsupportedError(
            "a scan whose carry changes shape has no gradient", code="gradient", op=op.name
        )

    def keeping(*arguments: Value) -> list[Value]:
        return [*_again(g, op.step, arguments, {})[:count], *arguments[:count]]

    history = g.scan(op.initial, keeping, op.xs, length, op.reverse)[count:]
    floats = [k for k, x in enumerate(op.initial) if x.dtype.is_inexact]
    stacked = [k for k in seeds if k >= count]
    sums = len(floats) + len(captured)

    def step(*arguments: Value) -> list[Value]:
        totals, forward = arguments[len(floats) : sums], arguments[sums : sums + count + len(op.xs)]
        given = dict(zip(floats, arguments)) | dict(zip(stacked, arguments[sums + len(forward) :]))
        found = backward(op.step, forward, given)
        own, parts = found[: len(found) - len(captured)], found[len(found) - len(captured) :]
        return [
            *own[: len(floats)],
            *(total + part for total, part in zip(totals, parts)),
            *own[len(floats) :],
        ]

    last = [seeds.get(k) or g.full(op.initial[k].shape, 0, op.initial[k].dtype) for k in floats]
    zeros = [g.full(x.shape, 0, x.dtype.wide) for x in captured]
    rows = [*history, *op.xs, *(seeds[k] for k in stacked)]
    gradients = g.scan([*last, *zeros], step, rows, length, not op.reverse)
    return list(
        zip(
            [*(op.initial[k] for k in floats), *captured, *(x for x in op.xs if x.dtype.is_inexact)],
            gradients,
        )
    )
