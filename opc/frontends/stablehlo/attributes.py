"""Attributes as Python values, the same from the pretty and from the generic form of an op."""

from __future__ import annotations

import re
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation

from opc.dialect.attributes import ArgumentAttr

_FIELD = re.compile(r"(\w+)\s*=\s*(?:\[([^\]]*)\]|(-?\d+))")
_NUMBER = re.compile(r"-?\d{1,20}")


def attributes_of(op: Operation) -> dict[str, Any]:
    """Every attribute and property. The fields of dimension numbers stand among them."""
    found = {name: _plain(attribute) for name, attribute in (op.attributes | op.properties).items()}
    # A CHLO op in a wrapper has its own attributes one level down.
    for name in ("composite_attributes", "mhlo.attributes"):
        found = (found[name] if isinstance(found.get(name), dict) else {}) | found
    for name in ("dimension_numbers", "dot_dimension_numbers", "scatter_dimension_numbers"):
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
