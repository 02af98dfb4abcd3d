"""Attributes as Python values, the same from the pretty and from the generic form of an op."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation

from opc.dialect.attributes import ArgumentAttr
from opc.errors import VerifyError
from opc.frontends.mapping import OpNode
from opc.frontends.stablehlo.literals import Dense
from opc.shapes import dims
from opc.shapes.types import MAX_RANK

T = TypeVar("T")
_FIELD = re.compile(r"(\w+)\s*=\s*(?:\[([^\]]*)\]|(-?\d+))")
_NUMBER = re.compile(r"-?\d{1,20}")


def attributes_of(op: Operation) -> dict[str, Any]:
    """Every attribute and property. The fields of dimension numbers stand among them."""
    found = {name: _plain(attribute) for name, attribute in (op.attributes | op.properties).items()}
    # A CHLO op in a wrapper has its own attributes one level down.
    for name in ("composite_attributes", "mhlo.attributes"):
        found = (found[name] if isinstance(found.get(name), dict) else {}) | found
    for name in (
        "dimension_numbers",
        "dot_dimension_numbers",
        "scatter_dimension_numbers",
        "ragged_dot_dimension_numbers",
    ):
        for field, numbers, number in _FIELD.findall(str(found.get(name, ""))):
            found[field] = int(number) if number else [int(n) for n in _NUMBER.findall(numbers)]
    return found


def _plain(attribute: Attribute) -> Any:
    match attribute:
        case ArgumentAttr() | builtin.StringAttr():
            return attribute.data
        case builtin.BytesAttr():
            return attribute.data.decode(errors="replace")
        case builtin.IntegerAttr():
            return attribute.value.data
        case builtin.SymbolRefAttr():
            return attribute.root_reference.data
        case builtin.ArrayAttr():
            return [_plain(entry) for entry in attribute.data]
        case builtin.DenseArrayBase():
            return list(attribute.iter_values())
        case builtin.DictionaryAttr():
            return {name: _plain(entry) for name, entry in attribute.data.items()}
        case builtin.UnregisteredAttr():
            # The text between the angle brackets: `GT` for `#stablehlo<comparison_direction GT>`.
            return attribute.value.data.strip()
    return attribute


@dataclass(frozen=True)
class AttributeReader(OpNode):
    """No schema has checked the attributes, so a rule says what it expects of each."""

    attributes: Mapping[str, Any]

    def attribute(self, name: str, kind: type[T], default: T | None = None) -> T:
        value = self.attributes.get(name, default)
        if not isinstance(value, kind):
            problem = "is missing" if value is None else "has a value of the wrong kind"
            raise VerifyError(f"the attribute {name} {problem}", code="argument")
        return value

    def numbers(self, name: str, count: int | None = None, default: int | None = None) -> list[int]:
        """A list attribute, flattened. Left out, it is `count` times `default`, or else empty."""
        value = self.attributes.get(name, [])
        if isinstance(value, Dense) and (size := int(dims.product(value.shape))) <= 2 * MAX_RANK:
            value = value.elements.tolist() * (size if value.elements.size == 1 else 1)
        rows = (
            [row if isinstance(row, list) else [row] for row in value]
            if isinstance(value, list)
            else [[None]]
        )
        entries: list[Any] = [entry for row in rows for entry in row]
        self.require(
            all(isinstance(e, int) for e in entries), "argument", f"{name} must be a list of integers"
        )
        if not entries and default is not None:
            return [default] * (count or 0)
        self.require(
            count in (None, len(entries)), "rank", f"{name} needs {count} entries, not {len(entries)}"
        )
        return [int(entry) for entry in entries]

    def check_axes(self, axes: Sequence[int], rank: int, what: str) -> None:
        valid = all(0 <= axis < rank for axis in axes) and len(set(axes)) == len(axes)
        self.require(valid, "axis", f"{what} must be distinct axes below rank {rank}, not {list(axes)}")

    def axes(self, name: str, rank: int, count: int | None = None) -> list[int]:
        axes = self.numbers(name, count)
        self.check_axes(axes, rank, name)
        return axes

    def dimension(self, name: str, rank: int) -> int:
        axis = self.attribute(name, int)
        self.require(0 <= axis < rank, "axis", f"{name} {axis} is out of range for rank {rank}")
        return axis
