"""Writing inferred types back into a model."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import onnx

from opc.errors import BuildError
from opc.frontends.onnx.files import parse_model
from opc.frontends.onnx.protos import CODES, parts
from opc.frontends.source import Source
from opc.shapes import dims
from opc.shapes.types import TensorType

_MARK = "opc.annotated"


def is_annotated(source: Source) -> bool:
    """Whether `annotated` wrote it."""
    return _is_marked(parse_model(source))


def _is_marked(model: onnx.ModelProto) -> bool:
    return any(entry.key == _MARK for entry in model.metadata_props)


def annotated(source: Source, types: Mapping[str, TensorType], destination: Path) -> bytes:
    """The model with a type for each value that has one, in the encoding of the destination's suffix."""
    model = parse_model(source)
    moves = source.path and destination.parent.resolve() != source.path.parent.resolve()
    if moves and any(
        getattr(part, "data_location", None) == onnx.TensorProto.EXTERNAL for part in parts(model)
    ):
        message = f"{destination} would not find the weights that are beside the model"
        raise BuildError(message, code="external-data", hint="write it into the model's folder")
    graph = model.graph
    stored = {tensor.name for tensor in graph.initializer}
    infos = [info for info in (*graph.input, *graph.output, *graph.value_info) if info.name not in stored]
    described = {info.name for info in infos}
    computed = dict.fromkeys(name for node in graph.node for name in node.output if name not in described)
    infos += [graph.value_info.add(name=name) for name in computed if name in types and types[name].dtype]
    for info in infos:
        if info.name in types:
            _write(types[info.name], info.type.tensor_type)
    if not _is_marked(model):
        model.metadata_props.add(key=_MARK, value="true")
    registry = onnx.serialization.registry
    encoding = registry.get_format_from_file_extension(destination.suffix.lower()) or "protobuf"
    return bytes(registry.get(encoding).serialize_proto(model))


def _write(type: TensorType, tensor: onnx.TypeProto.Tensor) -> None:
    """What inference leaves open stays as it was declared."""
    if type.dtype:
        tensor.elem_type = CODES[type.dtype]
    if type.shape is None:
        return
    if len(tensor.shape.dim) != type.rank:
        del tensor.shape.dim[:]
        tensor.shape.dim.extend(onnx.TensorShapeProto.Dimension() for _ in type.shape)
    tensor.shape.SetInParent()
    for dim, size in zip(tensor.shape.dim, type.shape):
        if isinstance(size, int):
            dim.dim_value = size
        elif not any(isinstance(v, dims.Symbol) and v.is_anonymous for v in size.variables):
            dim.dim_param = size.atom.name if isinstance(size.atom, dims.Symbol) else str(size)
