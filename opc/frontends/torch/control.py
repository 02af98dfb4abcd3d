"""The ops that hold graphs: `cond`, `while_loop`, `scan`, `associative_scan` and `map`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.torch.table import TABLE, Operand, Scalar, as_value, convert, is_number
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

Body = Callable[..., list[Any]]
"""Builds a graph's nodes on the given inputs."""


def _tensors(node: OpNode, items: Sequence[Any]) -> list[Value]:
    """A region gives `None` for a gradient that is not needed."""
    values = (as_value(False if item is None else item) for item in items)
    return [node.g.coerce(value, value.dtype) for value in values]


def as_number(node: OpNode, x: Value) -> Operand:
    """A number that has passed through a region as a tensor."""
    return node.g.read(x, "number0") if x.dtype.is_integer else Scalar(x)


def _predicate(node: OpNode, condition: Operand) -> Value:
    return node.g.reshape(convert(node.g, condition, DType.bool), ())


def _cond(node: OpNode, condition: Operand, if_true: Body, if_false: Body, operands: list[Any]) -> Any:
    branches = (lambda body=body: _tensors(node, body(*operands)) for body in (if_true, if_false))
    return node.g.cond(_predicate(node, condition), *branches)


@TABLE.rule("higher_order.cond")
def _choose(node: OpNode, condition: Operand, x: Operand, other: Operand) -> Value:
    """Stored text may defer a choice between two results under this name."""
    return node.g.where(_predicate(node, condition), x, other)


def _while_loop(node: OpNode, condition: Body, body: Body, initial: list[Any], others: list[Any]) -> Any:
    def inputs(carries: Sequence[Value]) -> list[Any]:
        return [
            *(as_number(node, x) if is_number(first) else x for x, first in zip(carries, initial)),
            *others,
        ]

    def test(step: Size, *carries: Value) -> list[Value]:
        return [_predicate(node, condition(*inputs(carries))[0])]

    def advance(step: Size, *carries: Value) -> list[Value]:
        return _tensors(node, body(*inputs(carries)))

    return node.g.while_loop(_tensors(node, initial), test, advance)


def _scan(node: OpNode, step: Body, initial: list[Value], xs: list[Value], others: list[Any]) -> Any:
    return node.g.scan(initial, lambda *own: _tensors(node, step(*own, *others)), xs)


def _map(node: OpNode, function: Body, xs: list[Value], others: list[Any]) -> Any:
    return _scan(node, function, [], xs, others)


def _associative_scan(node: OpNode, combine: Body, xs: list[Value], others: list[Any]) -> Any:
    g, rest = node.g, dims.maximum(xs[0].shape[0] - 1, 0)
    firsts = [narrow(g, x, 0, 0, 1) for x in xs]
    tails = [narrow(g, x, 0, 1, rest) for x in xs]
    results = _scan(node, lambda *own: combine(*own) * 2, [g.squeeze(x, 0) for x in firsts], tails, others)
    return [g.concat(pair) for pair in zip(firsts, results[len(xs) :])]


CONTROL: dict[str, Callable[..., Sequence[Value]]] = {
    "higher_order.associative_scan": _associative_scan,
    "higher_order.cond": _cond,
    "higher_order.map_impl": _map,
    "higher_order.scan": _scan,
    "higher_order.while_loop": _while_loop,
}
