"""Printing C++: what every target that emits it shares."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from typing import Any

from opc.dialect.ops.creation import number_as
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.shapes.signature import Number

_OPERATORS = {"equal": "==", "unequal": "!=", "at_least": ">=", "all": "&&", "any": "||"}


class Writer:
    """Lines of source, indented by the blocks that they are in."""

    def __init__(self, depth: int = 0) -> None:
        self.lines: list[str] = []
        self.depth = depth

    def line(self, text: str = "") -> None:
        self.lines.append("  " * self.depth + text if text else "")

    @contextmanager
    def block(self, opening: str = "", closing: str = "}") -> Iterator[None]:
        self.line(f"{opening} {{".lstrip())
        self.depth += 1
        yield
        self.depth -= 1
        self.line(closing)

    def __str__(self) -> str:
        return "\n".join(self.lines)


def identifier(name: str) -> str:
    """The letters and digits of a name. It may still be a keyword, so it is used with a prefix or suffix."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", name))[:64]


def string(text: str) -> str:
    """A string literal. Whatever could end it or form a trigraph is written in octal."""
    data = text.encode(errors="replace")
    return (
        '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in data) + '"'
    )


def comment(text: str) -> str:
    """Text that cannot end or continue a comment of either kind."""
    printable = "".join(c if c.isprintable() and c != "\\" else "_" for c in text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable)


def storage(dtype: DType) -> str:
    """The C++ type of an element in memory. Half types are their bits."""
    return "u8" if dtype.is_bool else "u16" if dtype.wide is not dtype else dtype.name


def _integer(value: int) -> str:
    if abs(value) < 2**31:
        return str(value)
    return "INT64_MIN" if value <= -(2**63) else f"i64({min(value, 2**63 - 1)})"


def literal(number: Number, dtype: DType) -> str:
    """A number, exactly, in the type that holds it in a register."""
    array = number_as(number, dtype)
    if dtype.is_bool:
        return "true" if array else "false"
    if dtype.wide is not dtype:
        return f"u16({int(array.view('uint16')):#06x})"
    if dtype.is_integer:
        return f"{dtype}({f'{array}u' if dtype.is_unsigned else _integer(int(array))})"
    suffix = "f" if dtype is DType.f32 else ""
    if math.isfinite(array):
        return f"{array[()]!s}{suffix}"
    sign = "-" if math.copysign(1, array) < 0 else ""
    return f'{sign}__builtin_nan{suffix}("")' if math.isnan(array) else f"{sign}__builtin_inf{suffix}()"


def size(value: Size, names: Mapping[Any, str], *, checked: bool = False) -> str:
    """A dim expression. `checked` arithmetic saturates, for sizes that are not yet known to be sane.

    `names` has those of the variables, by name, and may have one for an application of a function.
    """

    def atom(atom: dims.Atom) -> str:
        if isinstance(atom, dims.Variable):
            return names[atom.name]
        assert isinstance(atom, dims.Apply)
        if atom in names:
            return names[atom]
        name, args = atom.function.name, [size(arg, names, checked=checked) for arg in atom.args]
        if name == "where":
            return f"({args[0]} ? {args[1]} : {args[2]})"
        if name in _OPERATORS:
            return f"({f' {_OPERATORS[name]} '.join(args)})"
        if name in ("floordiv", "mod") and isinstance(atom.args[1], int) and dims.nonnegative(atom.args[0]):
            return f"i64(u64({args[0]}) {'/' if name == 'floordiv' else '%'} {args[1]})"
        return _nested(f"opc::size_{name}", args)

    if isinstance(value, int):
        return _integer(value)
    if not checked:
        return dims.spell_terms(value.terms, atom, " ")
    factors = ([_integer(c)] * (c != 1 or not m) + [atom(a) for a in m] for m, c in value.terms)
    return _nested("opc::checked_add", [_nested("opc::checked_multiply", term) for term in factors])


def _nested(function: str, args: list[str]) -> str:
    return reduce(lambda a, b: f"{function}({a}, {b})", args)
