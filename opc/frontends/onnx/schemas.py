"""Checking a node against ONNX's own definition of its op."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import onnx
from onnx import AttributeProto, defs

from opc.caching import cached_property
from opc.dialect.value import Unknown, Value
from opc.errors import OpcError, VerifyError, suggestion
from opc.frontends.onnx.files import ExternalData
from opc.frontends.onnx.protos import CODES, DTYPES, attribute_value, type_of
from opc.shapes import dims
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType

_BY_SPELLING = {f"tensor({onnx.TensorProto.DataType.Name(code).lower()})": t for code, t in DTYPES.items()}
_ONNX_ERRORS = (
    RuntimeError,
    ValueError,
    LookupError,
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
)
_OPTION = defs.OpSchema.FormalParameterOption
_MAX_OPSET = 2**31 - 1
"""A file holds 64 bits, and onnx takes 32."""


@cache
def find_schema(domain: str, op: str, opset: int) -> Schema | None:
    version = min(max(opset, 0), _MAX_OPSET)
    return Schema(defs.get_schema(op, version, domain), opset) if defs.has(op, version, domain) else None


def check_opset(domain: str, op: str, opset: int) -> None:
    """Fail if ONNX has the op, but only in later opsets."""
    if find_schema(domain, op, opset) or not defs.has(op, domain):
        return
    versions = (
        s.since_version for s in defs.get_all_schemas_with_history() if (s.domain, s.name) == (domain, op)
    )
    problem = (
        f"it is not in opset {opset}, which the model imports" if opset else "its domain is not imported"
    )
    raise VerifyError(problem, code="opset", hint=f"it is in ONNX from opset {min(versions)} on")


def _count(low: int, high: int) -> str:
    return str(low) if low == high else f"at least {low}" if high > 1000 else f"{low} to {high}"


class Schema:
    """An op as one opset defines it."""

    def __init__(self, schema: defs.OpSchema, opset: int) -> None:
        self._schema, self._opset, self.since = schema, opset, schema.since_version
        self._inputs, self._attributes = schema.inputs, schema.attributes
        self._allowed = [{_BY_SPELLING.get(text) for text in formal.types} for formal in self._inputs]

    @cached_property
    def defaults(self) -> dict[str, AttributeProto]:
        return {name: a.default_value for name, a in self._attributes.items() if a.default_value.type}

    @cached_property
    def default_values(self) -> dict[str, Any]:
        return {name: attribute_value(default, ExternalData()) for name, default in self.defaults.items()}

    @cached_property
    def has_variadic_outputs(self) -> bool:
        return any(formal.option == _OPTION.Variadic for formal in self._schema.outputs)

    def check(
        self, inputs: Sequence[Value | None], attributes: Mapping[str, AttributeProto], outputs: int
    ) -> None:
        schema = self._schema
        self._check_attributes(attributes)
        for what, count, low, high in (
            ("inputs", len(inputs), schema.min_input, schema.max_input),
            ("outputs", outputs or schema.min_output, schema.min_output, schema.max_output),
        ):
            if not low <= count <= high:
                message = f"its {what} number {_count(low, high)} in opset {self._opset}, not {count}"
                raise VerifyError(message, code="argument", hint=self._moved_input(len(inputs)))
        self._check_inputs(inputs)

    def _newest(self) -> defs.OpSchema:
        return defs.get_schema(self._schema.name, domain=self._schema.domain)

    def _moved_input(self, count: int) -> str | None:
        later = [formal.name for formal in self._newest().inputs[len(self._inputs) : count]]
        moved = [name for name in later if name in self._attributes]
        return f"in this opset {moved[0]} is an attribute" if moved else None

    def _check_attributes(self, attributes: Mapping[str, AttributeProto]) -> None:
        for name, given in attributes.items():
            if name.startswith("__"):
                continue
            if (formal := self._attributes.get(name)) is None:
                hint = suggestion(name, self._attributes)
                if any(name == each.name for each in self._inputs):
                    hint = f"in this opset {name} is an input"
                elif name in self._newest().attributes:
                    hint = "a later opset has it"
                message = f"it has no attribute {name} in opset {self._opset}"
                raise VerifyError(message, code="attribute", hint=hint)
            kind: Any = formal.type
            if given.type != kind.value:
                wanted, found = kind.name, AttributeProto.AttributeType.Name(given.type)
                message = f"the attribute {name} must be {wanted}, not {found}"
                raise VerifyError(message, code="attribute")
        for name, formal in self._attributes.items():
            if formal.required and name not in attributes:
                raise VerifyError(f"the attribute {name} is missing", code="attribute")

    def _check_inputs(self, inputs: Sequence[Value | None]) -> None:
        bound: dict[str, tuple[str, Value]] = {}
        for position, value in enumerate(inputs):
            index = min(position, len(self._inputs) - 1)
            formal = self._inputs[index]
            name = f"input {position}" if formal.option == _OPTION.Variadic else formal.name
            if value is None and formal.option != _OPTION.Optional:
                raise VerifyError(f"{name} is required, but its name is empty", code="argument")
            if value is None or value.type.dtype is None:
                continue
            if value.dtype not in self._allowed[index]:
                message = f"{name} is {value}, but opset {self._opset} allows {_listed(self._allowed[index])}"
                raise VerifyError(message, code="dtype", hint="insert a Cast")
            first, other = bound.setdefault(formal.type_str, (name, value))
            if other.dtype is not value.dtype and formal.is_homogeneous:
                message = f"{first} and {name} need one element type, but are {other} and {value}"
                raise VerifyError(message, code="dtype", hint="ONNX does not promote types; insert a Cast")

    def result_types(self, node: onnx.NodeProto, inputs: Sequence[Value | None]) -> dict[str, TensorType]:
        """What ONNX's own inference says of an op that opc lacks."""
        given = {name: value for name, value in zip(node.input, inputs) if value}
        sizes = {str(size): size for value in given.values() for size in value.type.shape or ()}
        with suppress(*_ONNX_ERRORS, Unknown, OpcError):
            protos = {name: _type_proto(value) for name, value in given.items()}
            found = onnx.shape_inference.infer_node_outputs(self._schema, node, protos)
            return {
                name: type_of(proto, lambda text: sizes.get(text, dims.fresh()))
                for name, proto in found.items()
            }
        return {}

    @property
    def has_body(self) -> bool:
        schema: Any = self._schema
        return bool(schema.has_function or schema.has_context_dependent_function)

    def body(self, node: onnx.NodeProto, inputs: Sequence[Value | None]) -> onnx.FunctionProto | None:
        """The function that defines the op for this node, or `None` if that needs more of the types."""
        schema: Any = self._schema
        versions = [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]
        version = max((v for v in versions if v <= self._opset), default=min(versions))
        if version in schema.function_opset_versions:
            return _function(schema.get_function_with_opset_version(version))
        if any(value and value.type.dtype is None for value in inputs):
            return None
        types, data = [_type_proto(value).SerializeToString() for value in inputs], b""
        with suppress(*_ONNX_ERRORS):
            data = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        if not data:
            if not all(_is_fixed(value) for value in inputs if value):
                return None
            shown = ", ".join(str(value) for value in inputs if value)
            raise VerifyError(f"ONNX does not define it for these attributes and {shown}", code="attribute")
        return _function(data)


def _function(data: bytes) -> onnx.FunctionProto:
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(data)
    return function


def _is_fixed(value: Value) -> bool:
    return value.type.shape is not None and all(isinstance(size, int) for size in value.shape)


def _listed(dtypes: Iterable[DType | None]) -> str:
    return ", ".join(str(dtype) for dtype in DType if dtype in set(dtypes)) or "none of opc's types"


def _type_proto(value: Value | None) -> onnx.TypeProto:
    if value is None:
        return onnx.TypeProto()
    shape = value.type.shape
    sizes = None if shape is None else [size if isinstance(size, int) else str(size) for size in shape]
    return onnx.helper.make_tensor_type_proto(CODES[value.dtype], sizes)
