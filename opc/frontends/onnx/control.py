"""The nodes that hold graphs: `If`, `Loop`, `Scan` and `SequenceMap`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import onnx

from opc.dialect.ops.control import always, decided
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms, regions, sequences
from opc.frontends.mapping.regions import Item, ItemLoop, Items
from opc.frontends.mapping.sequences import Listed
from opc.frontends.onnx.nodes import reads, with_nested
from opc.frontends.onnx.rules.sequences import as_sequence, as_tensor
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


@dataclass(frozen=True)
class NestedGraph:
    """`run` builds its nodes on the given inputs. `outer` has what it reads from around it."""

    proto: onnx.GraphProto
    run: Callable[[Items], list[Any]]
    outer: Mapping[str, Item]

    def require_counts(self, node: OpNode, inputs: int, outputs: int) -> None:
        found = len(self.proto.input), len(self.proto.output)
        message = f"its graph has {found[0]} inputs and {found[1]} outputs, not {inputs} and {outputs}"
        node.require(found == (inputs, outputs), "argument", message)

    @property
    def may_give_containers(self) -> bool:
        makers = (
            word in n.op_type for n in with_nested(self.proto.node) for word in ("Sequence", "Optional")
        )
        return any(makers) or not all(isinstance(item, Value) for item in self.outer.values())

    def reads_input(self, position: int) -> bool:
        names = {name for node in self.proto.node for name in reads(node)}
        return self.proto.input[position].name in names.union(each.name for each in self.proto.output)

    def as_declared(self, node: OpNode, position: int, x: Value) -> Value:
        """A loop's step and condition may be declared as vectors of one."""
        return (
            node.g.reshape(x, [1]) if len(self.proto.input[position].type.tensor_type.shape.dim) == 1 else x
        )


def _scalar(node: OpNode, x: Value, what: str) -> Value:
    if x.type.shape is not None:
        node.require(logic.equal(x.size, 1), "scalar", f"{what} needs one element, but is {x}")
    return x if x.type.shape == () else node.g.reshape(x, ())


def _branch(node: OpNode, condition: Value, *, then_branch: NestedGraph, else_branch: NestedGraph) -> Items:
    g, predicate = node.g, _scalar(node, condition, "the condition")
    is_true = decided(g, predicate)
    graphs = (then_branch, else_branch) if is_true is None else (then_branch if is_true else else_branch,)
    for graph in graphs:
        graph.require_counts(node, 0, max(node.call.count, len(graphs[0].proto.output)))
    functions = [partial(graph.run, ()) for graph in graphs]
    if is_true is not None:
        return functions[0]()
    if any(graph.may_give_containers for graph in graphs):
        return regions.branch(g, predicate, *functions)
    return g.cond(predicate, *functions, any_rank=True)


def _keeps_going(node: OpNode, body: NestedGraph) -> bool:
    """Whether the body's condition is the one that it was given, or a constant that is true."""
    name = body.proto.output[0].name
    for inner in reversed(body.proto.node):
        if name not in inner.output or inner.domain:
            continue
        if inner.op_type == "Constant":
            return any(_is_true(attribute.t) for attribute in inner.attribute)
        if inner.op_type not in ("Identity", "Cast") or not inner.input:
            return False
        name = inner.input[0]
    if isinstance(outer := body.outer.get(name), Value):
        return decided(node.g, outer) is True
    return name == body.proto.input[1].name or any(
        t.name == name and _is_true(t) for t in body.proto.initializer
    )


def _is_true(tensor: onnx.TensorProto) -> bool:
    return tensor.data_type == tensor.BOOL and [*tensor.raw_data, *tensor.int32_data] == [1]


def _loop(
    node: OpNode, most: Value | None = None, condition: Value | None = None, *initial: Item, body: NestedGraph
) -> Items:
    g, count = node.g, len(initial)
    body.require_counts(node, 2 + count, max(1 + count, 1 + node.call.count, len(body.proto.output)))
    goes = _scalar(node, condition, "the condition") if condition else g.full((), True)
    limit: Size | Value | None = most and _scalar(node, most, "the trip count")
    is_counted = isinstance(limit, Value) and _keeps_going(node, body)
    if is_counted and decided(g, goes) is not True:
        limit = g.where(goes, limit, 0)
    if isinstance(limit, Value) and limit.type.is_known:
        limit = g.read(limit, "trips0")
        limit = None if isinstance(limit, int) and limit >= dims.MAX_SIZE else dims.maximum(limit, 0)

    def advance(step: Value, carries: Items) -> list[Any]:
        return body.run(
            [body.as_declared(node, 0, step), body.as_declared(node, 1, g.full((), True)), *carries]
        )

    def collecting(step: Size, goes: Value, *state: Any) -> Items:
        again, *results = advance(g.full((), step, DType.i64), state[:count])
        rows = (
            sequences.inserted(g, rows, as_tensor(row)) for rows, row in zip(state[count:], results[count:])
        )
        return [
            goes if is_counted else _scalar(node, as_tensor(again), "the condition"),
            *results[:count],
            *rows,
        ]

    stacks = [Listed()] * (len(body.proto.output) - 1 - count)
    loop = ItemLoop(g, [goes, *initial, *stacks], lambda step, goes, *_: [goes], collecting, limit)
    carries = [x for x in initial if isinstance(x, Value)]
    is_regular = all(form.pattern and None not in form.pattern.shape for form in loop.forms[1 + count :])
    if is_counted and is_regular and limit is not None and len(carries) == count:
        if not body.reads_input(0):
            return g.scan(carries, lambda *carries: advance(g.full((), 0), carries)[1:], length=limit)
        counting = [g.full((), 0), *carries]
        return g.scan(counting, lambda k, *carries: [k + 1, *advance(k, carries)[1:]], length=limit)[1:]
    _, *results = loop.build()
    return [*results[:count], *(sequences.joined(g, as_sequence(x), 0, stacks=True) for x in results[count:])]


def _scan(
    node: OpNode,
    *operands: Value,
    body: NestedGraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
    directions: Sequence[int] = (),
) -> Items:
    g, is_batched = node.g, node.call.version < 9
    if is_batched and operands[0] is not None:
        node.refuse("sequence_lens is not supported", "onnx.version_converter updates the model")
    operands = operands[is_batched:]
    count = len(operands) - num_scan_inputs
    node.require(0 <= count < len(operands), "attribute", f"it cannot scan {num_scan_inputs} of its inputs")
    body.require_counts(node, len(operands), max(count, node.call.count, len(body.proto.output)))

    def for_each(entries: Sequence[int], tensors: Sequence[Value]) -> Sequence[int]:
        message = f"it has {len(entries)} axes or directions for {len(tensors)} tensors"
        node.require(len(entries) in (0, len(tensors)), "attribute", message)
        return entries or [0] * len(tensors)

    def scan(*operands: Value) -> list[Value]:
        xs = operands[count:]
        backs = for_each(scan_input_directions or directions, xs)
        is_reversed = all(backs)

        def directed(x: Value, is_back: int) -> Value:
            return x if bool(is_back) == is_reversed else g.reverse(x, [0])

        rows = [
            directed(idioms.move_axis(g, x, node.axis(axis, x.rank), 0) if axis else x, is_back)
            for x, axis, is_back in zip(xs, for_each(scan_input_axes, xs), backs)
        ]
        results = g.scan(
            operands[:count], lambda *own: [*map(as_tensor, body.run(own))], rows, None, is_reversed
        )
        ys = results[count:]
        stacks = (
            idioms.move_axis(g, directed(y, is_back), 0, node.axis(axis, y.rank))
            if axis
            else directed(y, is_back)
            for y, axis, is_back in zip(
                ys, for_each(scan_output_axes, ys), for_each(scan_output_directions, ys)
            )
        )
        return [*results[:count], *stacks]

    return g.scan([], scan, operands) if is_batched else scan(*operands)


def _map(node: OpNode, first: Item, *others: Item, body: NestedGraph) -> Items:
    g, inputs, count = node.g, (as_sequence(first), *others), as_sequence(first).count
    body.require_counts(node, len(inputs), max(node.call.count, len(body.proto.output)))
    for other in (x for x in others if not isinstance(x, Value)):
        node.require(logic.equal(as_sequence(other).count, count), "size", "the sequences need one length")

    def advance(step: Size, *lists: Item) -> list[Item]:
        place = g.full((), step, DType.i64)
        own = [x if isinstance(x, Value) else sequences.element(g, as_sequence(x), place) for x in inputs]
        return [sequences.inserted(g, as_sequence(x), as_tensor(y)) for x, y in zip(lists, body.run(own))]

    lists: Items = [Listed()] * len(body.proto.output)
    if not isinstance(first, Listed):
        return ItemLoop(g, lists, always(g), advance, count).build()
    for step in range(len(first.items)):
        lists = advance(step, *lists)
    return lists


CONTROL: dict[str, Callable[..., Items]] = {"If": _branch, "Loop": _loop, "Scan": _scan, "SequenceMap": _map}
