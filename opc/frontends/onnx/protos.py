"""ONNX's types, tensors and attributes as opc's and Python's own."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, numpy_helper

from opc.errors import ParseError, UnsupportedError, VerifyError
from opc.frontends.onnx.files import ExternalData
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import Array, DType
from opc.shapes.types import TensorType

DTYPES: dict[int, DType] = {
    TensorProto.BOOL: DType.bool,
    TensorProto.INT8: DType.i8,
    TensorProto.INT16: DType.i16,
    TensorProto.INT32: DType.i32,
    TensorProto.INT64: DType.i64,
    TensorProto.UINT8: DType.u8,
    TensorProto.UINT16: DType.u16,
    TensorProto.UINT32: DType.u32,
    TensorProto.UINT64: DType.u64,
    TensorProto.FLOAT16: DType.f16,
    TensorProto.BFLOAT16: DType.bf16,
    TensorProto.FLOAT: DType.f32,
    TensorProto.DOUBLE: DType.f64,
    TensorProto.COMPLEX64: DType.c64,
    TensorProto.COMPLEX128: DType.c128,
}
_NARROW = {
    "INT2": DType.i2,
    "INT4": DType.i4,
    "UINT2": DType.u2,
    "UINT4": DType.u4,
    "FLOAT4E2M1": DType.f4e2m1fn,
    "FLOAT6E2M3": DType.f6e2m3fn,
    "FLOAT6E3M2": DType.f6e3m2fn,
    "FLOAT8E4M3FN": DType.f8e4m3fn,
    "FLOAT8E4M3FNUZ": DType.f8e4m3fnuz,
    "FLOAT8E5M2": DType.f8e5m2,
    "FLOAT8E5M2FNUZ": DType.f8e5m2fnuz,
    "FLOAT8E8M0": DType.f8e8m0fnu,
}
DTYPES |= {code: _NARROW[name] for name, code in TensorProto.DataType.items() if name in _NARROW}
CODES = {dtype: code for code, dtype in DTYPES.items()}
_NAMELESS_DIMS = ("", "None", "-1", "*")
"""What exporters write for a dim that has no name. Two of them are not the same size."""
_NAME_FIELDS: dict[type, tuple[str, ...]] = {
    onnx.NodeProto: ("name", "op_type", "domain", "overload", "input", "output"),
    onnx.FunctionProto: ("name", "domain", "overload", "input", "output"),
    onnx.AttributeProto: ("name", "ref_attr_name"),
    onnx.OperatorSetIdProto: ("domain",),
    onnx.TensorShapeProto.Dimension: ("dim_param",),
    **dict.fromkeys((onnx.GraphProto, onnx.ValueInfoProto, TensorProto), ("name",)),
}
_MAX_SPARSE = 1 << 31


def parts(message: Any) -> Iterator[Any]:
    """A message and those within it, but for metadata. Reading the data of a tensor would copy it."""
    pending = [message]
    while pending:
        yield (part := pending.pop())
        for field, value in () if isinstance(part, TensorProto) else part.ListFields():
            if field.message_type and field.name != "metadata_props":
                pending += [value] if hasattr(value, "ListFields") else value


def check_names(model: onnx.ModelProto) -> None:
    """Protobuf hands over as bytes a string that is not UTF-8."""
    for part in parts(model):
        for field in _NAME_FIELDS.get(type(part), ()):
            value = getattr(part, field)
            for name in [value] if isinstance(value, str | bytes) else value:
                if isinstance(name, bytes):
                    raise ParseError(
                        f"the name {name!r} is not UTF-8", code="file", hint="ONNX requires that"
                    )


def dtype_of(code: int) -> DType:
    if code in DTYPES:
        return DTYPES[code]
    if code and code in TensorProto.DataType.values():
        name = TensorProto.DataType.Name(code).lower()
        raise UnsupportedError(f"the element type {name} is not supported", code="dtype")
    raise VerifyError(f"{code} is not an element type of ONNX", code="dtype")


def type_of(proto: onnx.TypeProto, named: Callable[[str], Size] = dims.symbol) -> TensorType:
    if (kind := proto.WhichOneof("value")) not in (None, "tensor_type"):
        raise UnsupportedError(f"an input must be a tensor, and has a {kind.replace('_', ' ')}", code="dtype")

    def size(dim: onnx.TensorShapeProto.Dimension) -> Size:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return int(dim.dim_value)
        is_nameless = dim.dim_param in _NAMELESS_DIMS or dim.dim_param.startswith("?")
        return dims.fresh() if is_nameless else named(dim.dim_param)

    tensor = proto.tensor_type
    shape = tuple(map(size, tensor.shape.dim)) if tensor.HasField("shape") else None
    return TensorType(dtype_of(tensor.elem_type) if tensor.elem_type else None, shape)


def array_of(tensor: TensorProto | onnx.SparseTensorProto, external: ExternalData) -> Array:
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError("a dim is negative")
        if isinstance(tensor, onnx.SparseTensorProto):
            return _densified(tensor, external)
        dtype = dtype_of(tensor.data_type)
        if tensor.data_location == TensorProto.EXTERNAL:
            data = external.read(tensor, (math.prod(tensor.dims) * dtype.bits + 7) // 8)
        elif not external.held or not (data := external.held.get(tensor.raw_data, b"")):
            return numpy_helper.to_array(tensor)
        if dtype.bits < 8:
            return numpy_helper.to_array(
                TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
            )
        return np.frombuffer(data, dtype.dtype).reshape(tensor.dims)
    except (ValueError, TypeError, IndexError) as error:
        message = f"the data does not fit the shape {list(tensor.dims)}: {error}"
        raise VerifyError(message, code="constant") from None


def _densified(tensor: onnx.SparseTensorProto, external: ExternalData) -> Array:
    values, indices = array_of(tensor.values, external), array_of(tensor.indices, external)
    if math.prod(tensor.dims) > _MAX_SPARSE:
        message = f"the sparse tensor of shape {list(tensor.dims)} has more than {_MAX_SPARSE:,} elements"
        raise UnsupportedError(message, code="limit")
    dense = np.zeros(tensor.dims, values.dtype)
    dense.reshape(-1)[indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, dense.shape)] = values
    return dense


def attribute_value(attribute: AttributeProto, external: ExternalData) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, TensorProto | onnx.SparseTensorProto):
            return array_of(value, external)
        if isinstance(value, list):
            return [plain(entry) for entry in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    if attribute.type == AttributeProto.UNDEFINED:
        raise VerifyError(f"the attribute {attribute.name} has no type", code="attribute")
    return plain(onnx.helper.get_attribute_value(attribute))
