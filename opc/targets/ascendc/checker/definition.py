"""What an `OpDef` declares, and whether a call fits it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opc.errors import Location, UnsupportedError, VerifyError, suggestion
from opc.shapes.dtypes import TYPE_CODES, DType
from opc.targets.operators.names import snake_case

UNDEFINED_TYPE = 28
DTYPES = {code: dtype for dtype, code in TYPE_CODES.items()}
_OPTIONAL, _DYNAMIC = 1, 3
_FOLLOWS_ALL, _FOLLOWS_DTYPE, _FOLLOWS_SHAPE = 0, 1, 3


class Spec(NamedTuple):
    """A tensor's type. For inference, a size may be -1 and a shape `(-2,)`."""

    dtype: DType
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Parameter:
    """An input or an output. `dtypes` has one entry for each variant, unless it is a free list."""

    name: str
    dtypes: tuple[DType | None, ...]
    is_optional: bool = False
    is_free_list: bool = False
    dtype_follows: str | None = None
    shape_follows: str | None = None
    takes_strides: bool = False

    def allows(self, dtype: DType, variant: int) -> bool:
        if self.is_free_list or len(self.dtypes) == 1:
            return dtype in self.dtypes
        return not self.dtypes or self.dtypes[variant] is dtype


@dataclass(frozen=True)
class DeclaredAttribute:
    """`kind` is `int`, `float`, `bool` or `string`, or `list_` and one of the first three."""

    name: str
    kind: str
    default: Any = None
    is_required: bool = False

    def encode(self, value: Any) -> tuple[int, bytes]:
        """The length of a list or else -1, and the bytes that the host code reads."""
        element, is_list = self.kind.removeprefix("list_"), self.kind.startswith("list_")
        if element == "string" and isinstance(value, str):
            return -1, value.encode(errors="surrogateescape")
        dtype, kinds = {"int": ("i8", "biuf"), "float": ("f4", "iuf"), "bool": ("?", "biu")}.get(
            element, ("?", "")
        )
        try:
            given = np.asarray(value)
        except ValueError:
            given = np.asarray(None)
        if given.ndim <= is_list and (given.dtype.kind in kinds or not given.size):
            with np.errstate(all="ignore"):
                array = given.astype(dtype)
            if element == "float" or array.tolist() == given.tolist():
                return array.size if is_list else -1, array.tobytes()
        raise VerifyError(
            f"attribute {self.name!r} is of type {self.kind}, and cannot be {value!r}", code="attribute"
        )


@dataclass(frozen=True)
class Definition:
    type: str
    location: Location | None
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    attributes: tuple[DeclaredAttribute, ...]
    socs: tuple[str, ...]
    entry: str
    kernel_file: str
    has_tiling: bool
    infers_shapes: bool
    problem: str | None
    """Why the checker cannot run the operator, if it cannot."""

    @classmethod
    def parse(cls, record: Mapping[str, Any], location: Location | None) -> Definition:
        tensors = [*record["inputs"], *record["outputs"]]
        listed = [tensor for tensor in tensors if tensor["types"] and not tensor["is_type_list"]]
        lengths = {len(tensor["types"]) for tensor in listed} | {t["formats"] for t in listed if t["formats"]}
        if len(lengths - {1}) > 1:
            message = (
                f"the lists of types and formats must be equally long, and they are {sorted(lengths)} long"
            )
            raise VerifyError(message, code="definition", location=location, op=record["type"])
        dynamic = [tensor["name"] for tensor in tensors if tensor["option"] == _DYNAMIC]
        entry = record["entry"] or snake_case(record["type"])
        return cls(
            record["type"],
            location,
            tuple(map(_parameter, record["inputs"])),
            tuple(map(_parameter, record["outputs"])),
            tuple(map(_attribute, record["attributes"])),
            tuple(record["socs"]),
            entry,
            record["kernel_file"] or entry,
            has_tiling=bool(record["has_tiling"]),
            infers_shapes=bool(record["infers_shapes"]),
            problem=f"{dynamic[0]!r} is a list of tensors (DYNAMIC)" if dynamic else None,
        )

    def require_runnable(self, soc: str) -> None:
        if self.problem:
            message = f"the checker cannot run this operator: {self.problem}"
            raise UnsupportedError(message, location=self.location, op=self.type)
        if soc not in self.socs:
            message = (
                f"the operator is not registered for {soc}, only for {', '.join(self.socs) or 'nothing'}"
            )
            hint = f'choose another SoC, or add AddConfig("{soc}")'
            raise UnsupportedError(message, code="soc", location=self.location, op=self.type, hint=hint)

    def encode_attributes(self, given: Mapping[str, Any]) -> list[tuple[int, bytes]]:
        names = [attribute.name for attribute in self.attributes]
        for name in given:
            if name not in names:
                message = f"there is no attribute {name!r}"
                raise VerifyError(message, code="attribute", op=self.type, hint=suggestion(name, names))
        if missing := [a.name for a in self.attributes if a.default is None and a.name not in given]:
            message = f"no value is given for the attribute {', '.join(map(repr, missing))}"
            raise VerifyError(message, code="attribute", op=self.type)
        return [a.encode(given.get(a.name, a.default)) for a in self.attributes]

    def complete_dtypes(self, known: Sequence[DType | None]) -> list[DType | None]:
        """The types of the inputs and outputs in the first registered variant that has the known ones."""
        parameters = [*self.inputs, *self.outputs]
        count = max((len(p.dtypes) for p in parameters if not p.is_free_list), default=1)
        variants = [
            [p.dtypes[i if len(p.dtypes) == count else 0] if p.dtypes else None for p in parameters]
            for i in range(max(count, 1))
        ]
        for index, variant in enumerate(variants):
            if all(dtype is None or p.allows(dtype, index) for p, dtype in zip(parameters, known)):
                return [dtype or default for dtype, default in zip(known, variant)]

        def show(dtypes: Sequence[DType | None]) -> str:
            return f"({', '.join(f'{p.name}: {dtype}' for p, dtype in zip(parameters, dtypes) if dtype)})"

        hint = f"it takes {' or '.join(dict.fromkeys(map(show, variants)))}"
        message = f"the operator is not registered for {show(known)}"
        raise VerifyError(message, code="input-type", location=self.location, op=self.type, hint=hint)


def _parameter(record: Mapping[str, Any]) -> Parameter:
    follows, followed = record["follows"], record["followed"]
    return Parameter(
        record["name"],
        tuple(DTYPES.get(code) for code in record["types"]),
        is_optional=record["option"] == _OPTIONAL,
        is_free_list=bool(record["is_type_list"]),
        dtype_follows=follows if followed in (_FOLLOWS_ALL, _FOLLOWS_DTYPE) else None,
        shape_follows=follows if followed in (_FOLLOWS_ALL, _FOLLOWS_SHAPE) else None,
        takes_strides=bool(record["takes_strides"]),
    )


def _attribute(record: Mapping[str, Any]) -> DeclaredAttribute:
    kind, default = record["kind"], record["default"]
    if default is not None:
        convert = {"int": int, "float": float, "bool": bool, "string": str}[kind.removeprefix("list_")]
        values = [convert(value) for value in default]
        default = values if kind.startswith("list_") else values[0]
    return DeclaredAttribute(record["name"], kind, default, bool(record["is_required"]))
