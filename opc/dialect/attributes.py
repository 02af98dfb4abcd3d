"""The dialect's xDSL type and attributes, and source locations."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from opc.errors import Location, OpcError, UnsupportedError
from opc.shapes import dims, grammar
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType, as_dtype
from opc.shapes.types import TensorType
from opc.weights import spell_number

T = TypeVar("T")


def spell(argument: Any) -> str:
    """An argument as the grammar reads it back."""
    if isinstance(argument, tuple):
        return f"[{', '.join(map(spell, argument))}]"
    if isinstance(argument, bool) or argument is None:
        return str(argument).lower()
    if isinstance(argument, grammar.OperandName):
        return f"%{argument.name}"
    if isinstance(argument, str):
        bare = argument.isidentifier() and argument not in dims.RESERVED_WORDS
        return argument if bare else json.dumps(argument, ensure_ascii=False)
    if isinstance(argument, float | complex):
        return spell_number(argument)
    return "?" if isinstance(argument, dims.Dim) and dims.is_unknown(argument) else str(argument)


def quote(text: str) -> str:
    """An MLIR string literal that leaves other scripts readable."""
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda match: f"\\{ord(match[0]):02X}", text) + '"'


def parse_optional_text(parser: AttrParser) -> str | None:
    # xDSL lexes a string as bytes when it has escapes and is not ASCII.
    if (raw := parser.parse_optional_bytes_literal()) is not None:
        return raw.decode(errors="replace")
    return parser.parse_optional_str_literal()


def _parse_quoted(parser: AttrParser, read: Callable[[str], T]) -> T:
    with parser.in_angle_brackets():
        position = parser.pos
        text = parser.expect(lambda: parse_optional_text(parser), "expected a string")
        try:
            return read(text)
        except OpcError as error:
            parser.raise_error(error.diagnostics[0].message, position, position + 1)


@irdl_attr_definition
class TypeAttr(Data[TensorType], TypeAttribute):
    """`!opc.tensor<"f32[n,4]">`. In the ops' own syntax it is just `f32[n,4]`."""

    name = "opc.tensor"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> TensorType:
        return _parse_quoted(parser, TensorType.parse)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string(quote(self.data.spell()))


class ValueAttr(Data[T]):
    """A Python value of one kind, such as `#opc.size<"2*n">`. In the ops' own syntax it is just `2*n`."""

    @classmethod
    def holds(cls, value: Any) -> bool:
        return True

    @classmethod
    def read(cls, parsed: Any) -> Any:
        """The value that the grammar's result stands for."""
        return parsed

    def verify(self) -> None:
        if not self.holds(self.data):
            raise VerifyException(f"{spell(self.data)} is no {self.name.removeprefix('opc.')}")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> T:
        return cast(T, cls.read(_parse_quoted(parser, grammar.parse_value)))

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string(quote(spell(self.data)))


class _ComparedAsText(ValueAttr[Any]):
    """In Python 0.0 == -0.0 == 0 == False, and nan != nan."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and spell(self.data) == spell(other.data)

    def __hash__(self) -> int:
        return hash(spell(self.data))


@irdl_attr_definition
class ArgumentAttr(_ComparedAsText):
    """Any argument of a graph op, whose definition checks it."""

    name = "opc.arg"


@irdl_attr_definition
class NumberAttr(_ComparedAsText):
    """A number, or a dim expression."""

    name = "opc.number"

    @classmethod
    def holds(cls, value: Any) -> bool:
        return isinstance(value, int | float | dims.Dim)

    @classmethod
    def read(cls, parsed: Any) -> Any:
        return SizeAttr.read(parsed)


@irdl_attr_definition
class SizeAttr(ValueAttr[Size]):
    name = "opc.size"

    @classmethod
    def holds(cls, value: Any) -> bool:
        return type(value) in dims.SIZE_TYPES

    @classmethod
    def read(cls, parsed: Any) -> Any:
        return dims.symbol(str(parsed)) if isinstance(parsed, str) else parsed


@irdl_attr_definition
class IndexAttr(ValueAttr[dims.Dim]):
    name = "opc.index"

    @classmethod
    def holds(cls, value: Any) -> bool:
        return isinstance(dims.atom_of(value), dims.Index)


@irdl_attr_definition
class CountAttr(ValueAttr[int]):
    name = "opc.count"

    @classmethod
    def holds(cls, value: Any) -> bool:
        return type(value) is int and value >= 0


@irdl_attr_definition
class FlagAttr(ValueAttr[bool]):
    name = "opc.flag"

    @classmethod
    def holds(cls, value: Any) -> bool:
        return type(value) is bool


@irdl_attr_definition
class TextAttr(ValueAttr[str]):
    name = "opc.text"

    @classmethod
    def holds(cls, value: Any) -> bool:
        return isinstance(value, str)


class _ListAttr(ValueAttr[tuple[T, ...]]):
    ENTRY: ClassVar[type[ValueAttr[Any]]]

    @classmethod
    def holds(cls, value: Any) -> bool:
        return isinstance(value, tuple) and all(map(cls.ENTRY.holds, value))

    @classmethod
    def read(cls, parsed: Any) -> Any:
        return tuple(map(cls.ENTRY.read, parsed)) if isinstance(parsed, tuple) else parsed


@irdl_attr_definition
class SizesAttr(_ListAttr[Size]):
    name = "opc.sizes"
    ENTRY = SizeAttr


@irdl_attr_definition
class CountsAttr(_ListAttr[int]):
    name = "opc.counts"
    ENTRY = CountAttr


@irdl_attr_definition
class TextsAttr(_ListAttr[str]):
    name = "opc.texts"
    ENTRY = TextAttr


ATTRIBUTES: list[type[Attribute]] = [
    *(TypeAttr, ArgumentAttr, NumberAttr, SizeAttr, IndexAttr, CountAttr, FlagAttr, TextAttr),
    *(SizesAttr, CountsAttr, TextsAttr),
]


def element_type(attribute: Attribute) -> DType:
    try:
        return DType.i64 if isinstance(attribute, builtin.IndexType) else as_dtype(str(attribute))
    except OpcError:
        raise UnsupportedError(f"the element type {attribute} is not supported", code="dtype") from None


def tensor_type(attribute: Attribute) -> TensorType:
    """opc's type for its own type attribute, or for a built-in tensor or scalar type."""
    if isinstance(attribute, TypeAttr):
        return attribute.data
    if isinstance(attribute, builtin.UnrankedTensorType):
        return TensorType(element_type(attribute.element_type), None)
    if isinstance(attribute, builtin.TensorType):
        shape = (dims.fresh() if size == builtin.DYNAMIC_INDEX else size for size in attribute.get_shape())
        return TensorType(element_type(attribute.element_type), tuple(shape))
    return TensorType(element_type(attribute), ())


def location_attr(location: Location | None, op: str | None = None) -> builtin.LocationAttr:
    """The source op's name around the node's name around the position, as far as each is known."""
    attribute: builtin.LocationAttr = builtin.UnknownLoc()
    if location and location.file:
        position = builtin.IntAttr(location.line), builtin.IntAttr(location.column)
        attribute = builtin.FileLineColLoc(builtin.StringAttr(location.file), *position)
    if location and location.name:
        attribute = builtin.NameLoc(builtin.StringAttr(location.name), attribute)
    return builtin.NameLoc(builtin.StringAttr(_OP_MARK + op), attribute) if op else attribute


_OP_MARK = "op:"


def source_op(attribute: Attribute) -> str | None:
    """The op that the user wrote, from which the op at this location was derived."""
    if isinstance(attribute, builtin.NameLoc) and attribute.desc.data.startswith(_OP_MARK):
        return attribute.desc.data.removeprefix(_OP_MARK)
    return None


def read_location(attribute: Attribute) -> Location | None:
    name = None
    while isinstance(attribute, builtin.NameLoc):
        name = name if source_op(attribute) else attribute.desc.data
        attribute = attribute.location
    if isinstance(attribute, builtin.FileLineColLoc):
        return Location(attribute.filename.data, attribute.line.data, attribute.column.data, name)
    return Location(name=name) if name else None
