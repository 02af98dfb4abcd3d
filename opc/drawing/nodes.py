"""The nodes of a model as its author knows them. One of them may be several opc ops."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import groupby

from xdsl.ir import Operation, SSAValue

from opc.dialect.attributes import read_location, source_op
from opc.dialect.function import FuncOp, ReturnOp, returned
from opc.dialect.syntax import type_of
from opc.errors import Location
from opc.shapes import dims
from opc.shapes.types import TensorType


@dataclass(eq=False)
class DrawnNode:
    """`kind` is `input`, `output`, `op`, or `known` for constants and arithmetic on sizes."""

    number: int
    kind: str
    op: str
    name: str
    types: list[TensorType]
    operands: list[tuple[DrawnNode, TensorType]] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    location: Location | None = None

    @property
    def is_drawn(self) -> bool:
        return self.kind != "known"


def _is_known(operation: Operation) -> bool:
    """Whether it reads no data: it is a constant, or its elements are expressions of the inputs' sizes."""
    if operation.name in ("opc.constant", "opc.guard"):
        return True
    types = [type_of(result) for result in operation.results]
    if not operation.operands and all(type.shape in ((), (1,)) for type in types):
        return True
    symbols = (v for type in types for element in type.values or () for v in dims.variables(element))
    reads_input = any(isinstance(symbol, dims.Symbol) and symbol.signed for symbol in symbols)
    return all(type.values is not None for type in types) and not reads_input


def _origin(operation: Operation) -> object:
    """The ops that a front end builds for one node lie together and share its name."""
    location = read_location(operation.location)
    return operation.location if location and location.name else operation


def nodes_of(function: FuncOp) -> list[DrawnNode]:
    """In an order in which operands come first. The names of the ops are distinct."""
    nodes: list[DrawnNode] = []
    makers: dict[SSAValue, DrawnNode] = {}
    taken: set[str] = set()

    def add(kind: str, op: str, name: str, operands: list[SSAValue], results: list[SSAValue]) -> DrawnNode:
        read = [(makers[value], type_of(value)) for value in dict.fromkeys(operands) if value in makers]
        nodes.append(DrawnNode(len(nodes), kind, op, name, list(map(type_of, results)), read))
        return nodes[-1]

    signature = function.signature
    for name, argument in zip(signature.inputs, function.block.args):
        makers[argument] = add("input", "input", name, [], [argument])
    for _, group in groupby((op for op in function.block.ops if not isinstance(op, ReturnOp)), _origin):
        operations = list(group)
        inside, last = set(operations), operations[-1]
        made = [result for operation in operations for result in operation.results]
        results = [r for r in made if any(use.operation not in inside for use in r.uses)] or made[-1:]
        location, op = (
            read_location(last.location),
            source_op(last.location) or last.name.removeprefix("opc."),
        )
        name = (location and location.name) or (results and results[0].name_hint) or ""
        name = name if name and name not in taken else f"{name}#{len(nodes)}"
        taken.add(name)
        kind = "known" if all(map(_is_known, operations)) else "op"
        node = add(kind, op, name, [x for operation in operations for x in operation.operands], results)
        node.operations, node.location = operations, location
        makers.update(dict.fromkeys(made, node))
    for name, value in zip(signature.outputs, returned(function.block)):
        add("output", "output", name, [value], [value])
    return nodes
