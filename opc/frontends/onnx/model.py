"""A model as a whole: its opsets, its inputs and outputs, and the types that it declares."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache

import onnx

from opc.dialect.function import require_few_ops
from opc.dialect.value import Value
from opc.errors import Location, OpcError, UnsupportedError, VerifyError
from opc.frontends import Imported, Rejected
from opc.frontends.mapping import Importer
from opc.frontends.mapping.names import distinct
from opc.frontends.onnx.files import ExternalData
from opc.frontends.onnx.graph import GraphScope, GraphWalker
from opc.frontends.onnx.nodes import callee, domain_of, functions_of, initializers, opsets_of, with_nested
from opc.frontends.onnx.protos import check_names, type_of
from opc.frontends.onnx.rules import TABLE
from opc.shapes import dims, grammar
from opc.shapes.dims import Size
from opc.shapes.types import TensorType

NEWEST_IR_VERSION = 14


def import_model(model: onnx.ModelProto, file: str | None, external: ExternalData) -> Imported | Rejected:
    place = Location(file)
    try:
        _check_ir_version(model)
        _check_size(model)
        check_names(model)
        _check_opsets(model)
        opsets = opsets_of(model)
    except OpcError as error:
        raise error.at(place) from None
    if not opsets:
        hint = "set opset_import; if the file had one, it is cut short"
        raise VerifyError("the model imports no opset", code="opset", location=place, hint=hint)
    graph, importer = model.graph, Importer(TABLE, file, model.graph.name or None)
    stored, walker = initializers(graph), GraphWalker(model, importer, external)
    inputs = _inputs(importer, [each for each in graph.input if each.name not in stored])
    scope = GraphScope(opsets, ChainMap({**stored, **inputs}), _declared_types(importer, graph))
    walker.run(graph.node, scope)
    outputs = _outputs(walker, graph, scope)
    return importer.finish(outputs, files=list(external.paths.values()))


def _check_ir_version(model: onnx.ModelProto) -> None:
    if model.ir_version > NEWEST_IR_VERSION:
        message = f"the model has IR version {model.ir_version}, and opc reads up to {NEWEST_IR_VERSION}"
        raise UnsupportedError(message, code="version", hint="update opc, or export for an older ONNX")


def _check_opsets(model: onnx.ModelProto) -> None:
    """Nothing tells what an op means in an opset that the installed onnx does not know."""
    known = onnx.defs.C.schema_version_map()
    for owner, nodes in ((model, model.graph.node), *((each, each.node) for each in model.functions)):
        for domain, opset in opsets_of(owner).items():
            newest = known[domain][1] if domain in known else opset
            if opset > newest and any(domain_of(node) == domain for node in with_nested(nodes)):
                message = f"the model imports opset {opset} of {domain or 'ai.onnx'}, "
                message += f"and the installed onnx knows opsets up to {newest}"
                raise UnsupportedError(message, code="opset", hint="update onnx, or export an older opset")


def _check_size(model: onnx.ModelProto) -> None:
    def calls(nodes: Iterable[onnx.NodeProto]) -> tuple[int, list[str]]:
        callees = [str(callee(node)) for node in with_nested(nodes)]
        return len(callees), callees

    # The graph's own length is known without a look at any node.
    require_few_ops("main", {"main": (len(model.graph.node), ())})
    functions = {str(key): calls(each.node) for key, each in functions_of(model).items()}
    require_few_ops("main", {"main": calls(model.graph.node), **functions})


def _inputs(importer: Importer, infos: list[onnx.ValueInfoProto]) -> dict[str, Value]:
    # In opc a scalar input is also the dim of its name. In ONNX the two have nothing in common.
    scalars = {info.name for info in infos if not info.type.tensor_type.shape.dim}
    values = {info.name: importer.unknown() for info in infos}
    for info in infos:
        with importer.reporting(importer.place(info.name), "input"):
            type = type_of(info.type, lambda name: dims.symbol(f"{name}_" if name in scalars else name))
            values[info.name] = importer.input(info.name, type)
    return values


def _declared_types(importer: Importer, graph: onnx.GraphProto) -> dict[str, TensorType]:
    @cache
    def size(text: str) -> Size:
        """Exporters write sizes such as `2*n`."""
        with suppress(OpcError):
            if not text.isidentifier() and not importer.is_bound(dims.symbol(text)):
                return grammar.parse_dim(text)
        return dims.symbol(text)

    declared = {}
    for info in (*graph.value_info, *graph.output):
        # A type that opc lacks is reported where the value is made.
        with suppress(OpcError):
            declared[info.name] = type_of(info.type, size)
    return declared


def _outputs(walker: GraphWalker, graph: onnx.GraphProto, scope: GraphScope) -> Mapping[str, Value]:
    importer, place = walker.importer, walker.importer.place()
    computed, outputs = {name for node in graph.node for name in node.output}, {}
    names = [info.name for info in graph.output]
    for name, label in zip(names, distinct(names, scope.values)):
        outputs[label] = walker.value(name, scope, place, "output") or importer.unknown()
        if not isinstance(outputs[label], Value):
            message = f'the output "{name}" is a sequence or an optional, and a model gives only tensors'
            hint = "end with ConcatFromSequence, SequenceAt or OptionalGetElement"
            importer.fail(UnsupportedError(message, code="dtype", location=place, hint=hint))
        if name not in computed:
            importer.compare(name, scope.declared.get(name), outputs[label], place, "output")
    if not outputs or "" in outputs:
        message = "an output of the graph has no name" if outputs else "the graph has no output"
        importer.fail(VerifyError(message, code="function", location=place))
    return outputs
