"""The custom syntax that the dialect's ops share: `%y = opc.name(%x, key=value) : f32[n,4]`.

Types and argument lists are cut from the text and read by the lark grammar, as MLIR's tokens do not
suit them: `//` would start a comment.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from opc.dialect.attributes import TypeAttr, spell, tensor_type
from opc.dialect.parser import resume_at
from opc.errors import OpcError
from opc.shapes import grammar
from opc.shapes.grammar import OperandName
from opc.shapes.types import UNKNOWN, TensorType

T = TypeVar("T")

_STRING = r'"(?:\\.|[^"\\\n])*"'
_TYPE = re.compile(rf'tensor<[^>\n]*>|[\w?]+ *\[(?:{_STRING}|[^\]"\n])*\]?|[\w?]+')
_ARGUMENT_PIECE = re.compile(rf"{_STRING}|(?P<comment>[,(\[](?:\s*//.*)+)|[()]")
_NUMBER = re.compile(r"[-+\w.]+|\[[-+\w.,\s]*\]")


@contextmanager
def errors_at(parser: Parser, position: int) -> Iterator[None]:
    """Report opc's errors as xDSL's, at a place in the text."""
    try:
        yield
    except OpcError as error:
        try:
            parser.raise_error(error.diagnostics[0].message, position, position + 1)
        except Exception as reported:
            raise reported from error


def _text(parser: Parser) -> str:
    return parser.lexer.input.content


def peek(parser: Parser, prefix: str) -> bool:
    return _text(parser).startswith(prefix, parser.pos)


def take(parser: Parser, pattern: re.Pattern[str]) -> re.Match[str] | None:
    """Consume text that matches `pattern`, whatever tokens it holds."""
    if match := pattern.match(_text(parser), parser.pos):
        resume_at(parser, match.end())
    return match


def _parse_matching(parser: Parser, pattern: re.Pattern[str], what: str, read: Callable[[str], T]) -> T:
    match = take(parser, pattern)
    if match is None:
        parser.raise_error(f"expected a {what}")
    with errors_at(parser, match.start()):
        return read(match[0])


def parse_type(parser: Parser) -> TypeAttr:
    if peek(parser, "!"):
        with errors_at(parser, parser.pos):
            return TypeAttr(tensor_type(parser.parse_type()))
    return TypeAttr(_parse_matching(parser, _TYPE, "type", TensorType.parse))


def parse_number(parser: Parser) -> Any:
    return _parse_matching(parser, _NUMBER, "value", grammar.parse_value)


def parse_result_types(parser: Parser) -> list[TypeAttr] | None:
    if parser.parse_optional_punctuation(":") is None:
        return None
    types = [parse_type(parser)]
    while parser.parse_optional_punctuation(","):
        types.append(parse_type(parser))
    return types


def lookup(parser: Parser, name: str, position: int) -> SSAValue:
    base, _, number = name.partition("#")
    values = parser.ssa_values.get(base, ())
    if int(number or 0) >= len(values):
        position = max(_text(parser).find(f"%{name}", position), position)
        parser.raise_error(f"%{name} is not defined before this use", position, position + 1)
    return values[int(number or 0)]


def parse_operand(parser: Parser) -> SSAValue:
    operand = parser.parse_unresolved_operand()
    return lookup(
        parser, operand.operand_name + f"#{operand.index}" * bool(operand.index), operand.span.start
    )


def parse_arguments(parser: Parser) -> tuple[list[Any], dict[str, Any]]:
    """A list in parentheses. Each `%name` in it becomes its SSA value."""
    text, start, depth = _text(parser), parser.pos, 0
    if not peek(parser, "("):
        parser.raise_error("expected '(' and the op's arguments")
    for piece in _ARGUMENT_PIECE.finditer(text, start):
        depth += {"(": 1, ")": -1}.get(piece[0][0], 0)
        if depth == 0:
            break
    else:
        parser.raise_error("this '(' is never closed")
    inside = _ARGUMENT_PIECE.sub(lambda m: m[0][0] if m["comment"] else m[0], text[start : piece.end()])
    with errors_at(parser, start):
        items = grammar.parse_arguments(inside[1:-1])

    def resolve(item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(resolve, item))
        return lookup(parser, item.name, start) if isinstance(item, OperandName) else item

    named = [(name, resolve(item)) for name, item in items if name]
    if len(dict(named)) < len(named):
        parser.raise_error("an argument is given twice")
    resume_at(parser, piece.end())
    return [resolve(item) for name, item in items if not name], dict(named)


def print_arguments(printer: Printer, items: Iterable[tuple[str | None, Any]]) -> None:
    def print_value(value: Any) -> None:
        if isinstance(value, SSAValue):
            printer.print_ssa_value(value)
        elif isinstance(value, tuple):
            with printer.in_square_brackets():
                printer.print_list(value, print_value)
        else:
            printer.print_string(spell(value))

    def print_item(item: tuple[str | None, Any]) -> None:
        printer.print_string(f"{item[0]}=" if item[0] else "")
        print_value(item[1])

    with printer.in_parens():
        printer.print_list(items, print_item)


def print_result_types(printer: Printer, types: Sequence[Attribute]) -> None:
    if types:
        printer.print_string(" : " + ", ".join(tensor_type(type).spell() for type in types))


def parse_body(parser: Parser, name: str) -> Block:
    """`name(%a: f32[n], %b) { ... }`. The arguments and their types are optional."""

    def parse_argument() -> Parser.Argument:
        argument = parser.parse_argument(expect_type=False)
        return argument.resolve(
            parse_type(parser) if parser.parse_optional_punctuation(":") else TypeAttr(UNKNOWN)
        )

    position = parser.pos
    parser.parse_keyword(name)
    arguments = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parse_argument)
    region = parser.parse_region(arguments or [])
    if len(region.blocks) != 1 or not region.block.last_op or region.block.last_op.name != "opc.return":
        parser.raise_error(f"the region {name} must end in opc.return", position, position + 1)
    return region.detach_block(0)


def print_body(printer: Printer, name: str, region: Region) -> None:
    def print_argument(argument: SSAValue) -> None:
        printer.print_ssa_value(argument)
        printer.print_string(f": {type_of(argument).spell()}")

    printer.print_string(f" {name}")
    if region.block.args:
        with printer.in_parens():
            printer.print_list(region.block.args, print_argument)
    printer.print_string(" ")
    printer.print_region(region, print_entry_block_args=False)


def type_of(value: SSAValue) -> TensorType:
    return tensor_type(value.type)
