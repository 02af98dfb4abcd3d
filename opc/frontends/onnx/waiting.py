"""A function or a loop that needs types which only the call gives. It waits as a model of its own."""

from __future__ import annotations

import base64
from collections.abc import Mapping

import onnx

from opc.errors import VerifyError
from opc.frontends.onnx.files import ExternalData, parse_model
from opc.frontends.onnx.nodes import FunctionKey, attributes_of, callee, reads, with_nested
from opc.frontends.onnx.protos import array_of, parts
from opc.frontends.source import Source

Functions = Mapping[FunctionKey, onnx.FunctionProto]


def as_model(
    node: onnx.NodeProto,
    opsets: Mapping[str, int],
    outer_attributes: Mapping[str, onnx.AttributeProto],
    functions: Functions,
) -> onnx.ModelProto:
    """The node with all that it takes from its surroundings. The values that it reads are the inputs."""
    inputs = [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(reads(node)) if name]
    model = onnx.helper.make_model(
        onnx.GraphProto(node=[node], input=inputs),
        opset_imports=[onnx.helper.make_opsetid(*entry) for entry in opsets.items()],
        functions=_called(node, functions),
    )
    for inner in list(with_nested(model.graph.node)):
        if references := [k for k, attribute in enumerate(inner.attribute) if attribute.ref_attr_name]:
            given = attributes_of(inner, outer_attributes)
            for position in reversed(references):
                name = inner.attribute.pop(position).name
                inner.attribute.extend([given[name]] if name in given else [])
    return model


def _called(node: onnx.NodeProto, functions: Functions) -> list[onnx.FunctionProto]:
    found: dict[FunctionKey, onnx.FunctionProto] = {}
    pending = [node]
    while pending:
        for key in map(callee, with_nested([pending.pop()])):
            if key in functions and key not in found:
                found[key] = functions[key]
                pending += functions[key].node
    return list(found.values())


def pack(model: onnx.ModelProto, external: ExternalData) -> str:
    """External data moves into the model."""
    for part in list(parts(model)):
        if isinstance(part, onnx.NodeProto):
            # Exporters note a stack trace here, which is longer than all the rest.
            part.ClearField("doc_string")
            part.ClearField("metadata_props")
        elif isinstance(part, onnx.TensorProto) and part.data_location == part.EXTERNAL:
            part.CopyFrom(onnx.numpy_helper.from_array(array_of(part, external), part.name))
    return base64.b64encode(model.SerializeToString()).decode()


def unpack(text: str) -> onnx.ModelProto:
    try:
        return parse_model(Source("the stored node", data=base64.b64decode(text)))
    except ValueError:
        raise VerifyError("the stored node is damaged", code="argument") from None
