"""Walking a model's graph, the functions that it calls, and the graphs that its nodes hold."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from onnx import AttributeProto

from opc.dialect.replay import MAX_CALL_DEPTH
from opc.dialect.value import Unknown, Value
from opc.errors import Location, OpcError, UnsupportedError, VerifyError, combined, suggestion
from opc.frontends.mapping import Call, Importer, OpNode, Rule
from opc.frontends.mapping.deferred import defer
from opc.frontends.mapping.folding import settled
from opc.frontends.mapping.regions import Items
from opc.frontends.onnx.control import CONTROL, NestedGraph
from opc.frontends.onnx.files import ExternalData
from opc.frontends.onnx.nodes import (
    Stored,
    attributes_of,
    callee,
    captures,
    domain_of,
    functions_of,
    initializers,
    op_name,
    opsets_of,
    producers_first,
    subgraphs,
    trimmed,
    with_nested,
)
from opc.frontends.onnx.protos import array_of, attribute_value, dtype_of
from opc.frontends.onnx.rules import TABLE
from opc.frontends.onnx.rules.sequences import as_tensor, takes_containers
from opc.frontends.onnx.schemas import Schema, check_opset, find_schema
from opc.frontends.onnx.waiting import as_model, pack, unpack
from opc.shapes.types import TensorType

OLDEST_OPSET = 7
"""Before it, attributes had other meanings."""
NEWEST_OPSET = 29
"""The rules know the ops as they are up to here. A later opset may have left an op as it was."""
_TRAINING_BY_DEFAULT = ("BatchNormalization", "Dropout")
_WAITING = "waiting node"
Inputs = Sequence[Any]
"""Tensors, sequences and optionals, and `None` for one that is left out."""


@dataclass(frozen=True)
class GraphScope:
    """One graph, or one call of a function. An initializer stays stored until something reads it.

    Within a function that ONNX defines, everything is reported as the `origin`: the node that the user wrote.
    """

    opsets: Mapping[str, int]
    values: ChainMap[str, Any]
    declared: Mapping[str, TensorType] = field(default_factory=dict)
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    prefix: str = ""
    origin: tuple[Location, str] | None = None
    callers: tuple[str, ...] = ()

    def listed(self, name: str) -> str | None:
        """The name under which reports list a value."""
        return self.prefix + name if name and not self.origin else None

    def opset(self, node: onnx.NodeProto) -> int:
        return self.opsets.get(domain_of(node), 0)

    def schema(self, node: onnx.NodeProto) -> Schema | None:
        return find_schema(domain_of(node), node.op_type, self.opset(node))


class GraphWalker:
    def __init__(self, model: onnx.ModelProto, importer: Importer, external: ExternalData) -> None:
        self.importer, self.external = importer, external
        self._undefined: set[str] = set()
        self.functions = functions_of(model)

    def value(self, name: str, scope: GraphScope, location: Location, op: str) -> Any:
        if not name:
            return None
        importer = self.importer
        holder = next((names for names in scope.values.maps if name in names), None)
        if holder is None:
            if name not in self._undefined:
                self._undefined.add(name)
                message = f'"{name}" is not an input, an initializer or the output of an earlier node'
                error = VerifyError(message, code="undefined-value", hint=suggestion(name, scope.values))
                importer.fail(error.at(location, op))
            return importer.unknown()
        if isinstance(found := holder[name], Stored):
            found = holder[name] = self.initializer(name, found, scope)
        return found

    def initializer(self, name: str, stored: Stored, scope: GraphScope) -> Value:
        """If its data cannot be read, its type still serves to check the nodes."""
        importer = self.importer
        try:
            return importer.constant(scope.listed(name), array_of(stored, self.external))
        except OpcError as error:
            # All the weights of a missing file make one error.
            is_of_file = error.diagnostics[0].code == "external-data"
            importer.fail(error.at(importer.place(None if is_of_file else name), "initializer"))
        with suppress(OpcError):
            tensor = stored if isinstance(stored, onnx.TensorProto) else stored.values
            return importer.unknown(TensorType(dtype_of(tensor.data_type), tuple(stored.dims)))
        return importer.unknown()

    def run(self, nodes: Sequence[onnx.NodeProto], scope: GraphScope) -> None:
        order = producers_first(nodes)
        if order != sorted(order):
            message = "a node comes before one whose output it reads"
            self.importer.warn("node-order", message, self.importer.place(), hint="sort the nodes")
        for position in order:
            self.node(nodes[position], scope)

    def supports(self, node: onnx.NodeProto, scope: GraphScope) -> bool:
        if callee(node) in self.functions or op_name(node) in CONTROL:
            return True
        schema = scope.schema(node)
        return bool(TABLE.find(op_name(node), scope.opset(node)) or (schema and schema.has_body))

    def locate(self, node: onnx.NodeProto, scope: GraphScope) -> tuple[Location, str]:
        """A node without a name goes by that of its output."""
        name = node.name or next(filter(None, node.output), node.op_type)
        return scope.origin or (self.importer.place(scope.prefix + name), op_name(node))

    def node(self, node: onnx.NodeProto, scope: GraphScope) -> None:
        importer, schema, (location, op) = self.importer, scope.schema(node), self.locate(node, scope)
        # A Split has as many parts as outputs, named or not.
        names = list(node.output) if schema and schema.has_variadic_outputs else trimmed(node.output)
        inputs = [self.value(name, scope, location, op) for name in trimmed(node.input)]
        call = Call(op_name(node), inputs, {}, scope.opset(node), len(names))
        declared = [scope.declared.get(name) for name in names]
        results: Inputs = importer.stand_ins(call, declared)
        with importer.reporting(location, op):
            if callee(node) not in self.functions:
                check_opset(domain_of(node), node.op_type, call.version)
            if self.supports(node, scope):
                made = self.translate(node, call, scope, location)
                results = [settled(importer.g, x) if isinstance(x, Value) else x for x in made]
            else:
                guessed = schema.result_types(node, self.as_tensors(inputs)) if schema else {}
                types = [
                    own if own and own.rank is not None else guessed.get(name, own)
                    for name, own in zip(names, declared)
                ]
                results = importer.unsupported(replace(call, op=op), location, types)
                self.survey(node, scope)
        for name, type, value in zip(names, declared, results):
            if name in scope.values.maps[0]:
                message, hint = f'"{name}" is already defined', "each value needs a name of its own"
                importer.fail(VerifyError(message, code="redefined", location=location, op=op, hint=hint))
            if name:
                scope.values[name] = importer.define(scope.listed(name), value)
                importer.compare(name, type, value, location, op)

    def as_tensors(self, inputs: Inputs) -> Inputs:
        """For a schema's checks, which pass a value of no known type."""
        return [x if x is None or isinstance(x, Value) else self.importer.unknown() for x in inputs]

    def survey(self, node: onnx.NodeProto, scope: GraphScope) -> None:
        """List the unsupported ops of subgraphs that are not translated now."""
        for inner in with_nested(each for graph in subgraphs(node) for each in graph.node):
            if not self.supports(inner, scope):
                location, op = self.locate(inner, scope)
                self.importer.unsupported(Call(op), location)

    def translate(self, node: onnx.NodeProto, call: Call, scope: GraphScope, location: Location) -> Inputs:
        domain, attributes = domain_of(node), attributes_of(node, scope.attributes)
        inner = replace(scope, attributes=attributes, prefix=f"{location.name}/")
        if function := self.functions.get(callee(node)):
            return self.call(function, node, call, inner)
        if not takes_containers(call.op):
            for item in filter(None, call.args):
                as_tensor(item)
        if schema := scope.schema(node):
            schema.check(self.as_tensors(call.args), attributes, call.count)
        if rule := TABLE.find(call.op, call.version):
            if not domain:
                _check_version(call, rule, schema, bool(attributes))
            kwargs = self.arguments(rule, schema, attributes)
            return self.importer.apply(rule, replace(call, kwargs=kwargs), location)
        assert schema is not None
        resolved = onnx.helper.make_node(node.op_type, node.input, node.output, location.name, domain=domain)
        resolved.attribute.extend(attributes.values())
        if call.op in CONTROL:
            return self.control(resolved, call, replace(scope, prefix=inner.prefix), location)
        if (body := schema.body(resolved, call.args)) is None:
            return self.wait(resolved, call, scope, location)
        origin = scope.origin or (location, call.op)
        inner = replace(inner, attributes=schema.defaults | attributes, origin=origin)
        return self.call(body, node, call, inner)

    def arguments(
        self, rule: Rule, schema: Schema | None, attributes: Mapping[str, AttributeProto]
    ) -> dict[str, object]:
        """The attributes, and the defaults that the rule asks for. It need not know one that is not used."""
        given = {
            n: attribute_value(a, self.external) for n, a in attributes.items() if not n.startswith("__")
        }
        for name, default in schema.default_values.items() if schema else ():
            if given.setdefault(name, default) == default and name not in rule.parameters:
                del given[name]
        for name in given if schema else ():
            if not rule.takes(name):
                raise UnsupportedError(f"the attribute {name} is not supported")
        return given

    def call(
        self, function: onnx.FunctionProto, node: onnx.NodeProto, call: Call, scope: GraphScope
    ) -> Inputs:
        key = f"{call.op}:{function.overload}"
        if key in scope.callers:
            raise UnsupportedError("the function is recursive", code="function")
        if len(scope.callers) >= MAX_CALL_DEPTH and not scope.origin:
            raise UnsupportedError(f"calls are nested more than {MAX_CALL_DEPTH} deep", code="limit")
        if len(call.args) > len(function.input) or call.count > len(function.output):
            message = f"the function has {len(function.input)} inputs and {len(function.output)} outputs, "
            raise VerifyError(message + f"not {len(call.args)} and {call.count}", code="argument")
        inner = replace(
            scope,
            opsets={**scope.opsets, **opsets_of(function)},
            values=ChainMap(dict.fromkeys(function.input) | dict(zip(function.input, call.args))),
            declared={},
            attributes={**{a.name: a for a in function.attribute_proto}, **scope.attributes},
            callers=(*scope.callers, key),
        )
        self.run(function.node, inner)
        return self.results(
            [own if used else "" for own, used in zip(function.output, node.output)], inner, call
        )

    def control(self, node: onnx.NodeProto, call: Call, scope: GraphScope, location: Location) -> Inputs:
        """A node that holds graphs."""

        def nested(graph: onnx.GraphProto) -> NestedGraph:
            # An initializer that became a constant within a region could not be used after it.
            names = (name for name in captures(graph) if name in scope.values)
            outer = {name: x for name in names if (x := self.value(name, scope, location, call.op))}

            def run(inputs: Items) -> list[Any]:
                own: dict[str, Any] = initializers(graph) | {x.name: y for x, y in zip(graph.input, inputs)}
                inner = replace(scope, values=scope.values.new_child(own), declared={})
                self.run(graph.node, inner)
                return list(self.results([each.name for each in graph.output], inner, call))

            return NestedGraph(graph, run, outer)

        arguments = {
            a.name: nested(a.g) if a.type == a.GRAPH else attribute_value(a, self.external)
            for a in node.attribute
            if not a.name.startswith("__")
        }
        graphs = [each for each in arguments.values() if isinstance(each, NestedGraph)]
        operands: list[Any] = [
            *filter(None, call.args),
            *(x for graph in graphs for x in graph.outer.values()),
        ]
        is_plain = all(isinstance(x, Value) for x in operands) and not any(
            g.may_give_containers for g in graphs
        )
        # A branch can leave its types open, but the rows that a loop stacks cannot.
        if (
            call.op != "If"
            and is_plain
            and self.importer.g.block
            and not all(x.type.is_known for x in operands)
        ):
            return self.wait(node, call, scope, location)
        return CONTROL[call.op](OpNode(self.importer.g, call), *call.args, **arguments)

    def wait(self, node: onnx.NodeProto, call: Call, scope: GraphScope, location: Location) -> Inputs:
        """Keep a node in the IR, as a model of its own, until a call settles what it means."""
        if self.importer.g.block is None:
            raise Unknown
        model = as_model(node, scope.opsets, scope.attributes, self.functions)
        operands = [self.value(each.name, scope, location, call.op) for each in model.graph.input]
        waiting = Call(_WAITING, operands, {"model": pack(model, self.external)}, count=call.count)
        return defer(self.importer.g, TABLE, TABLE.rules[_WAITING][0], waiting)

    def results(self, names: Iterable[str], scope: GraphScope, call: Call) -> Inputs:
        location, op = scope.origin or (self.importer.place(scope.prefix[:-1]), call.op)
        return [self.value(name, scope, location, op) or self.importer.unknown() for name in names]


def _check_version(call: Call, rule: Rule, schema: Schema | None, has_attributes: bool) -> None:
    if call.version < OLDEST_OPSET and (has_attributes or call.op in _TRAINING_BY_DEFAULT):
        message = f"its attributes are read from opset {OLDEST_OPSET} on, not in opset {call.version}"
        raise UnsupportedError(message, code="opset", hint="onnx.version_converter updates the model")
    if schema and schema.since > max(NEWEST_OPSET, rule.since):
        message = f"it changed in opset {schema.since}, and opc knows it up to opset {NEWEST_OPSET}"
        raise UnsupportedError(message, code="opset", hint="update opc, or export an older opset")


@TABLE.rule(_WAITING, reads=("condition",))
def _resume(node: OpNode, *operands: Value, model: str, condition: Value | None = None) -> Inputs:
    """In stored text, the node may be an `If` with its `condition`."""
    proto = unpack(model)
    walker = GraphWalker(proto, Importer(TABLE, g=node.g), ExternalData())
    names = (each.name for each in proto.graph.input)
    scope = GraphScope(opsets_of(proto), ChainMap(dict(zip(names, operands))))
    walker.run(proto.graph.node, scope)
    results = walker.results([name for each in proto.graph.node for name in each.output], scope, node.call)
    if walker.importer.errors:
        raise combined(walker.importer.errors)
    return results
