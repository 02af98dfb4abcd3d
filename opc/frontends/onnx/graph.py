"""Walking a model's graph, the functions that it calls, and the branches that it takes."""

from __future__ import annotations

import base64
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import onnx
from onnx import AttributeProto

from opc.dialect.function import require_few_ops
from opc.dialect.replay import MAX_CALL_DEPTH
from opc.dialect.value import Unknown, Value
from opc.errors import Location, OpcError, UnsupportedError, VerifyError, combined, suggestion
from opc.frontends import Imported, Rejected
from opc.frontends.mapping import Call, Importer, Node, Rule
from opc.frontends.mapping.deferred import defer
from opc.frontends.mapping.folding import settled
from opc.frontends.onnx.files import parse_model
from opc.frontends.onnx.order import producers_first, reads, subgraphs
from opc.frontends.onnx.protos import array_of, attribute_value, check_names, dtype_of, parts, type_of
from opc.frontends.onnx.rules import TABLE
from opc.frontends.onnx.schemas import Schema, find_schema, first_opset
from opc.frontends.source import Source
from opc.shapes import dims, grammar, logic
from opc.shapes.dims import Size
from opc.shapes.types import TensorType

OLDEST_OPSET = 7
"""Before it, attributes had other meanings."""
_WAITING = "waiting node"
_MAX_WAITING = 1 << 16
"""The most bytes of a node that stays in the IR's text."""
Stored = onnx.TensorProto | onnx.SparseTensorProto
Inputs = Sequence[Value | None]


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _op(node: onnx.NodeProto) -> str:
    """The op's name as the text syntax writes it."""
    return f"{node.domain}.{node.op_type}" if _domain(node.domain) else node.op_type


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _trimmed(names: Sequence[str]) -> list[str]:
    """Without the optional ones that are left out at the end."""
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _initializers(graph: onnx.GraphProto) -> dict[str, Stored]:
    sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
    return {**{tensor.name: tensor for tensor in graph.initializer}, **sparse}


@dataclass(frozen=True)
class _Scope:
    """One graph, or one call of a function. An initializer stays stored until something reads it.

    Within a function that ONNX defines, everything is reported as the `origin`: the node that the user wrote.
    """

    opsets: Mapping[str, int]
    values: ChainMap[str, Value | Stored | None]
    declared: Mapping[str, TensorType] = field(default_factory=dict)
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    prefix: str = ""
    origin: tuple[Location, str] | None = None
    callers: tuple[str, ...] = ()

    def listed(self, name: str) -> str | None:
        """The name under which reports list a value."""
        return self.prefix + name if name and not self.origin else None


class _Walker:
    def __init__(self, model: onnx.ModelProto, importer: Importer, path: Path | None = None) -> None:
        self.importer, self.path = importer, path
        self._undefined: set[str] = set()
        self.functions = {(_domain(f.domain), f.name, f.overload): f for f in model.functions}

    def main(self, graph: onnx.GraphProto, opsets: Mapping[str, int]) -> Imported | Rejected:
        importer, stored = self.importer, _initializers(graph)
        scope = _Scope(opsets, ChainMap(dict(stored)))
        inputs = [each for each in graph.input if each.name not in stored]
        # In opc a scalar input is also the dim of its name. In ONNX the two have nothing in common.
        scalars = {each.name for each in inputs if not each.type.tensor_type.shape.dim}
        for each in inputs:
            scope.values[each.name] = importer.unknown()
            with importer.reporting(importer.place(each.name), "input"):
                type = type_of(each.type, lambda name: dims.symbol(f"{name}_" if name in scalars else name))
                scope.values[each.name] = importer.input(each.name, type)
        scope = replace(scope, declared=self.declarations(graph))
        self.run(graph.node, scope)
        computed, outputs = {name for node in graph.node for name in node.output}, {}
        for name in (each.name for each in graph.output):
            outputs[name] = self.value(name, scope, importer.place(), "output") or importer.unknown()
            if name not in computed:
                importer.compare(name, scope.declared.get(name), outputs[name], importer.place(), "output")
        if not outputs or "" in outputs:
            message = "an output of the graph has no name" if outputs else "the graph has no output"
            importer.fail(VerifyError(message, code="function", location=importer.place()))
        return importer.finish(outputs)

    def declarations(self, graph: onnx.GraphProto) -> dict[str, TensorType]:
        def size(text: str) -> Size:
            """Exporters write sizes such as `2*n`."""
            with suppress(OpcError):
                if not text.isidentifier() and not self.importer.is_bound(dims.symbol(text)):
                    return grammar.parse_dim(text)
            return dims.symbol(text)

        declared = {}
        for each in (*graph.value_info, *graph.output):
            # A type that opc lacks is reported where the value is made.
            with suppress(OpcError):
                declared[each.name] = type_of(each.type, size)
        return declared

    def value(self, name: str, scope: _Scope, location: Location, op: str) -> Value | None:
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
            stored, found = found, importer.unknown()
            with suppress(OpcError):
                tensor = stored if isinstance(stored, onnx.TensorProto) else stored.values
                found = importer.unknown(TensorType(dtype_of(tensor.data_type), tuple(stored.dims)))
            try:
                found = importer.constant(scope.listed(name), array_of(stored, self.path))
            except OpcError as error:
                # All the weights of a missing file make one error.
                is_of_file = error.diagnostics[0].code == "external-data"
                importer.fail(error.at(importer.place(None if is_of_file else name), "initializer"))
            holder[name] = found
        return found

    def run(self, nodes: Sequence[onnx.NodeProto], scope: _Scope) -> None:
        order = producers_first(nodes)
        if order != sorted(order):
            message = "a node comes before one whose output it reads"
            self.importer.warn("node-order", message, self.importer.place(), hint="sort the nodes")
        for position in order:
            self.node(nodes[position], scope)

    def supports(self, node: onnx.NodeProto, scope: _Scope) -> bool:
        domain, version = _domain(node.domain), scope.opsets.get(_domain(node.domain), 0)
        if (domain, node.op_type, node.overload) in self.functions or _op(node) == "If":
            return True
        schema = find_schema(domain, node.op_type, version)
        return bool(TABLE.find(_op(node), version) or (schema and schema.has_body))

    def locate(self, node: onnx.NodeProto, scope: _Scope) -> tuple[Location, str]:
        """A node without a name goes by that of its output."""
        name = node.name or next(filter(None, node.output), node.op_type)
        return scope.origin or (self.importer.place(scope.prefix + name), _op(node))

    def node(self, node: onnx.NodeProto, scope: _Scope) -> None:
        importer, names, (location, op) = self.importer, _trimmed(node.output), self.locate(node, scope)
        inputs = [self.value(name, scope, location, op) for name in _trimmed(node.input)]
        call = Call(_op(node), inputs, {}, scope.opsets.get(_domain(node.domain), 0), len(names))
        declared = [scope.declared.get(name) for name in names]
        results: Inputs = importer.stand_ins(call, declared)
        with importer.reporting(location, op):
            if self.supports(node, scope):
                results = [x and settled(importer.g, x) for x in self.translate(node, call, scope, location)]
            else:
                _check_opset(node, call.version)
                schema = find_schema(_domain(node.domain), node.op_type, call.version)
                guessed = schema.result_types(node, inputs) if schema else {}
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

    def survey(self, node: onnx.NodeProto, scope: _Scope) -> None:
        """List the unsupported ops of subgraphs that are not translated now."""
        for inner in (each for graph in subgraphs(node) for each in graph.node):
            if not self.supports(inner, scope):
                location, op = self.locate(inner, scope)
                self.importer.unsupported(Call(op), location)
            self.survey(inner, scope)

    def translate(self, node: onnx.NodeProto, call: Call, scope: _Scope, location: Location) -> Inputs:
        domain, attributes = _domain(node.domain), _resolved(node, scope)
        inner = replace(scope, attributes=attributes, prefix=f"{location.name}/")
        if function := self.functions.get((domain, node.op_type, node.overload)):
            return self.call(function, node, call, inner)
        if (schema := find_schema(domain, node.op_type, call.version)) is None:
            _check_opset(node, call.version)
        else:
            schema.check(call.args, attributes, call.count)
        if rule := TABLE.find(call.op, call.version):
            if not domain and attributes and call.version < OLDEST_OPSET:
                message = f"its attributes are read from opset {OLDEST_OPSET} on, not in opset {call.version}"
                raise UnsupportedError(message, code="opset", hint="onnx.version_converter updates the model")
            kwargs = self.arguments(rule, schema, attributes)
            return self.importer.apply(rule, replace(call, kwargs=kwargs), location)
        assert schema is not None
        resolved = onnx.helper.make_node(node.op_type, node.input, node.output, location.name, domain=domain)
        resolved.attribute.extend(attributes.values())
        if call.op == "If":
            return self.branch(resolved, call, replace(scope, prefix=inner.prefix), location)
        if (body := schema.body(resolved, call.args)) is None:
            return self.wait(resolved, call, scope, location)
        origin = scope.origin or (location, call.op)
        inner = replace(inner, attributes=schema.defaults | attributes, origin=origin)
        return self.call(body, node, call, inner)

    def arguments(
        self, rule: Rule, schema: Schema | None, attributes: Mapping[str, AttributeProto]
    ) -> dict[str, object]:
        """The attributes, and the defaults that the rule asks for. It need not know one that is not used."""
        given = {n: attribute_value(a, self.path) for n, a in attributes.items() if not n.startswith("__")}
        for name, default in schema.default_values.items() if schema else ():
            if given.setdefault(name, default) == default and name not in rule.parameters:
                del given[name]
        for name in given if schema else ():
            if not rule.takes(name):
                raise UnsupportedError(f"the attribute {name} is not supported")
        return given

    def call(self, function: onnx.FunctionProto, node: onnx.NodeProto, call: Call, scope: _Scope) -> Inputs:
        key = f"{call.op}:{function.overload}"
        if key in scope.callers or len(scope.callers) > MAX_CALL_DEPTH:
            raise UnsupportedError("the function is recursive, or nested too deeply", code="function")
        if len(call.args) > len(function.input) or call.count > len(function.output):
            message = f"the function has {len(function.input)} inputs and {len(function.output)} outputs, "
            raise VerifyError(message + f"not {len(call.args)} and {call.count}", code="argument")
        inner = replace(
            scope,
            opsets={**scope.opsets, **_opsets(function.opset_import)},
            values=ChainMap(dict.fromkeys(function.input) | dict(zip(function.input, call.args))),
            declared={},
            attributes={**{a.name: a for a in function.attribute_proto}, **scope.attributes},
            callers=(*scope.callers, key),
        )
        self.run(function.node, inner)
        return self.results(
            [own if used else "" for own, used in zip(function.output, node.output)], inner, call
        )

    def branch(self, node: onnx.NodeProto, call: Call, scope: _Scope, location: Location) -> Inputs:
        """The results of the branch that an `If` takes."""
        condition = call.args[0].type.values
        if condition is None or len(condition) != 1 or not isinstance(condition[0], int):
            fits = call.args[0].type.shape is None or logic.equal(call.args[0].size, 1)
            self.importer.g.ensure(fits, f"the condition needs one element, but is {call.args[0]}", "scalar")
            self.survey(node, scope)
            return self.wait(node, call, scope, location)
        taken = onnx.helper.get_node_attr_value(node, "then_branch" if condition[0] else "else_branch")
        if len(taken.output) != call.count:
            raise VerifyError(
                f"its branch has {len(taken.output)} outputs, not {call.count}", code="argument"
            )
        inner = replace(scope, values=scope.values.new_child(dict(_initializers(taken))), declared={})
        self.run(taken.node, inner)
        return self.results([each.name for each in taken.output], inner, call)

    def wait(self, node: onnx.NodeProto, call: Call, scope: _Scope, location: Location) -> Inputs:
        """Keep a node in the IR, as a model of its own, until a call settles what it means."""
        if self.importer.g.block is None:
            raise Unknown
        names = [name for name in dict.fromkeys(reads(node)) if name]
        graph = onnx.GraphProto(node=[node], input=[onnx.ValueInfoProto(name=name) for name in names])
        opsets = [onnx.helper.make_opsetid(*entry) for entry in scope.opsets.items()]
        functions = self.functions.values() if call.op == "If" else ()
        data = onnx.helper.make_model(graph, opset_imports=opsets, functions=functions).SerializeToString()
        if len(data) > _MAX_WAITING:
            hint = "export each branch as a model of its own"
            raise UnsupportedError(
                "its branches are large, and only the call decides between them", hint=hint
            )
        operands = [self.value(name, scope, location, call.op) for name in names]
        condition = call.args[0] if call.op == "If" else None
        stored = {"model": base64.b64encode(data).decode(), "condition": condition}
        return defer(
            self.importer.g,
            TABLE,
            TABLE.rules[_WAITING][0],
            Call(_WAITING, operands, stored, count=call.count),
        )

    def results(self, names: Iterable[str], scope: _Scope, call: Call) -> Inputs:
        location, op = scope.origin or (self.importer.place(scope.prefix[:-1]), call.op)
        return [self.value(name, scope, location, op) or self.importer.unknown() for name in names]


@TABLE.rule(_WAITING, reads=("condition",))
def _resume(node: Node, *operands: Value, model: str, condition: Value | None) -> Inputs:
    try:
        proto = parse_model(Source("the stored node", data=base64.b64decode(model)))
    except ValueError:
        raise VerifyError("the stored node is damaged", code="argument") from None
    walker = _Walker(proto, Importer(TABLE, g=node.g))
    names = (each.name for each in proto.graph.input)
    scope = _Scope(_opsets(proto.opset_import), ChainMap(dict(zip(names, operands))))
    walker.run(proto.graph.node, scope)
    results = walker.results([name for each in proto.graph.node for name in each.output], scope, node.call)
    if walker.importer.errors:
        raise combined(walker.importer.errors)
    return results


def _check_opset(node: onnx.NodeProto, opset: int) -> None:
    domain = _domain(node.domain)
    if not find_schema(domain, node.op_type, opset) and (first := first_opset(domain, node.op_type)):
        problem = (
            f"it is not in opset {opset}, which the model imports" if opset else "its domain is not imported"
        )
        raise VerifyError(problem, code="opset", hint=f"it is in ONNX from opset {first} on")


def _resolved(node: onnx.NodeProto, scope: _Scope) -> dict[str, AttributeProto]:
    """The node's attributes, with those that refer to its function's filled in."""
    attributes = {}
    for attribute in node.attribute:
        if not attribute.ref_attr_name:
            attributes[attribute.name] = attribute
        elif attribute.ref_attr_name in scope.attributes:
            copy = attributes[attribute.name] = AttributeProto()
            copy.CopyFrom(scope.attributes[attribute.ref_attr_name])
            copy.name = attribute.name
    return attributes


def _check_size(model: onnx.ModelProto) -> None:
    def calls(nodes: Sequence[onnx.NodeProto]) -> tuple[int, list[str]]:
        found = [part for node in nodes for part in parts(node) if isinstance(part, onnx.NodeProto)]
        return len(found), [f"{_domain(node.domain)}.{node.op_type}{node.overload}" for node in found]

    if functions := {f"{_domain(f.domain)}.{f.name}{f.overload}": calls(f.node) for f in model.functions}:
        require_few_ops("main", {"main": calls(model.graph.node), **functions})


def import_model(model: onnx.ModelProto, file: str | None, path: Path | None) -> Imported | Rejected:
    opsets, place = _opsets(model.opset_import), Location(file)
    try:
        check_names(model)
        _check_size(model)
    except OpcError as error:
        raise error.at(place) from None
    if not opsets:
        hint = "set opset_import; if the file had one, it is cut short"
        raise VerifyError("the model imports no opset", code="opset", location=place, hint=hint)
    walker = _Walker(model, Importer(TABLE, file, model.graph.name or None), path)
    if opsets.get("", 0) > (newest := onnx.defs.onnx_opset_version()):
        message = f"opset {opsets['']} is read as {newest}, the newest that the installed onnx knows"
        walker.importer.warn("opset", message, place)
    return walker.main(model.graph, opsets)
