"""The protobuf form of a program, which Paddle wrote before version 3, as plain data."""

from __future__ import annotations

import struct
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from opc.frontends.paddle.parameters import TYPE_CODES
from opc.frontends.source import Source
from opc.shapes import dims
from opc.shapes.types import TensorType

_DENSE_TENSOR = 7
_FIXED_WIDTHS = {1: 8, 5: 4}
_ATTRIBUTE_FIELDS = {
    0: (3, "integer"),
    1: (4, "float"),
    2: (5, "text"),
    3: (6, "integers"),
    4: (7, "floats"),
    5: (8, "texts"),
    6: (10, "flag"),
    7: (11, "flags"),
    9: (13, "integer"),
    11: (15, "integers"),
    12: (16, "floats"),
    13: (17, "text"),
    14: (18, "texts"),
    15: (19, "float"),
    16: (20, "scalar"),
    17: (21, "scalars"),
}
"""By an attribute's type: the number of the field that holds it, and what that is."""
_VARIABLE_TYPES = (13, 14)


@dataclass(frozen=True)
class LegacyVariable:
    """`type` is `None` for what is no dense tensor."""

    type: TensorType | None
    is_persistable: bool


@dataclass(frozen=True)
class LegacyOp:
    """Each slot holds the names of variables. An attribute that names variables is among the inputs.
    `release` is the major version of the Paddle that wrote it."""

    name: str
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attributes: dict[str, Any]
    release: int


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """A signed number, and the position after it."""
    number = 0
    for k in range(10):
        number |= (data[position + k] & 0x7F) << 7 * k
        if data[position + k] < 0x80:
            return (number + 2**63) % 2**64 - 2**63, position + k + 1
    raise ValueError


def _fields(data: bytes) -> defaultdict[int, list[Any]]:
    """The values of a message by the number of their field: integers, or bytes."""
    found, position = defaultdict[int, list[Any]](list), 0
    while position < len(data):
        key, position = _varint(data, position)
        number, kind = divmod(key, 8)
        value, position = (_FIXED_WIDTHS[kind], position) if kind not in (0, 2) else _varint(data, position)
        if kind and not 0 <= value <= len(data) - position:
            raise ValueError
        found[number].append(data[position : (position := position + value)] if kind else value)
    return found


def _read(kind: str, value: Any) -> Any:
    if kind == "scalar":
        fields = _fields(value)
        return _read(
            *{1: ("flag", fields[2]), 2: ("integer", fields[3])}.get(fields[1][0], ("float", fields[4]))
        )
    value = value[0] if isinstance(value, list) else value
    if kind == "float":
        return struct.unpack("<f" if len(value) == 4 else "<d", value)[0]
    return value.decode() if kind == "text" else value != 0 if kind == "flag" else value + 0


def _variable(data: bytes) -> tuple[str, LegacyVariable]:
    fields = _fields(data)
    kind, type = _fields(fields[2][0]), None
    if kind[1] == [_DENSE_TENSOR] and kind[3]:
        tensor = _fields(_fields(kind[3][0])[1][0])
        shape = tuple(size if 0 <= size <= dims.MAX_SIZE else dims.fresh() for size in tensor[2])
        type = TensorType(TYPE_CODES.get(tensor[1][0]), shape)
    return fields[1][0].decode(), LegacyVariable(type, any(fields[3]))


def _op(data: bytes, release: int) -> LegacyOp:
    fields = _fields(data)
    inputs, outputs = (
        {
            slot[1][0].decode(): [name.decode() for name in slot[2]]
            for slot in map(_fields, fields[k])
            if slot[2]
        }
        for k in (1, 2)
    )
    attributes: dict[str, Any] = {}
    for attribute in map(_fields, fields[4]):
        name, type = attribute[1][0].decode(), attribute[2][0]
        number, kind = _ATTRIBUTE_FIELDS.get(type, (0, "blocks"))
        values = [_read(kind.removesuffix("s"), value) for value in attribute[number]]
        if type in _VARIABLE_TYPES:
            inputs[name] = values
        elif kind.endswith("s") or values:
            attributes[name] = values if kind.endswith("s") else values[0]
    return LegacyOp(fields[3][0].decode(), inputs, outputs, attributes, release)


def read_program(source: Source) -> tuple[dict[str, LegacyVariable], list[LegacyOp]]:
    """The variables and the ops of the outermost block."""
    try:
        program = _fields(source.read())
        block, release = _fields(program[1][0]), sum(_fields(b"".join(program[4]))[1]) // 10**6
        return dict(map(_variable, block[3])), [_op(op, release) for op in block[4]]
    except (ValueError, LookupError, TypeError, AttributeError, struct.error):
        hint = "it may be cut short, encrypted, or changed by a transfer as text"
        raise source.error("the file is no valid program of Paddle 2", hint) from None
