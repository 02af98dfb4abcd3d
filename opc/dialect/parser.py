"""xDSL's parser, made to keep positions and to read what MLIR and JAX really print.

Every use of a private name of xDSL is in this module.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Sequence
from typing import Any

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import Parser
from xdsl.utils import exceptions
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRLexer

from opc.dialect.attributes import location_attr, read_location
from opc.errors import Location, OpcError, ParseError, SourceFile, VerifyError, spell_character

_LOCATION_PIECE = re.compile(r'"(?:\\.|[^"\\\n])*"|[()]')


def resume_at(parser: Parser, position: int) -> None:
    """Go on from `position`, after text that was read by other means."""
    parser._resume_from(position)


class _Lexer(MLIRLexer):
    # Possessive, because xDSL's own pattern takes exponential time on a string that is never closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')


class SourceParser(Parser):
    """Gives each op its position in the text that is read, and notes the names of values as written."""

    def __init__(self, context: Context, text: str, name: str) -> None:
        self.file = SourceFile.holding(name, text)
        self.names: dict[SSAValue, str] = {}
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._text, self._context = text, context

    def locate(self, position: int) -> Location:
        line = bisect.bisect_right(self._line_starts, position)
        return Location(self.file, line, position - self._line_starts[line - 1] + 1)

    def read(self) -> builtin.ModuleOp:
        try:
            super().__init__(self._context, "", self.file)
            self._parser_state.lexer = _Lexer(Input(self._text, self.file))
            resume_at(self, 0)
            module = self.parse_module()
        except exceptions.ParseError as error:
            location = self.locate(error.span.start)
            if isinstance(error.__cause__, OpcError):
                raise error.__cause__.at(location) from None
            # Some of xDSL's messages are only the context, such as " in block definition".
            ended = not self._text[error.span.start :].strip()
            cause = "the text ends too soon" if ended else error.msg
            cause = re.sub("^ ", "unexpected text ", cause).replace("{first_char}", "this character")
            if odd := re.match(r"[\w%@.]*?([^\n\t -~])", self._text[error.span.start : error.span.end + 1]):
                cause = f"{spell_character(odd[1])} cannot stand here"
            raise ParseError(cause, location=location, hint=self._truncation(error.span.start)) from None
        except OpcError as error:
            raise error.at(self.locate(self.pos)) from None
        except RecursionError:
            raise ParseError("the text is nested too deeply", location=self.locate(self.pos)) from None
        except Exception as error:
            # xDSL lets errors of every kind out on bad input: OverflowError, AssertionError and more.
            cause = str(error).split("\n")[0] or type(error).__name__
            raise ParseError(f"cannot read this: {cause}", location=self.locate(self.pos)) from None
        self._check_dominance(module, set())
        return module

    def _truncation(self, position: int) -> str | None:
        """A hint for an error on the last line, where a whole file has only closing braces or locations."""
        is_last = "\n" not in self._text[position:].rstrip()
        is_open = self._text.count("{") > self._text.count("}")
        return "a `{` is never closed: is the file truncated?" if is_last and is_open else None

    def parse_operation(self) -> Operation:
        start = self.pos
        op = super().parse_operation()
        named = re.compile(r"(%[^=\n]*=\s*)?").match(self._text, start)
        op.location = location_attr(self.locate(named.end() if named else start))
        return op

    def parse_optional_location(self) -> builtin.LocationAttr | None:
        """Skip `loc(...)`. Errors point into the text at hand, and xDSL rejects several valid forms."""
        if self._current_token.text != "loc":
            return None
        depth = 0
        for piece in _LOCATION_PIECE.finditer(self._text, self.pos):
            depth += {"(": 1, ")": -1}.get(piece[0], 0)
            if depth == 0:
                resume_at(self, piece.end())
                return builtin.UnknownLoc()
        self.raise_error("this location is never closed")

    def parse_optional_attribute(self) -> Attribute | None:
        return self.parse_optional_location() or super().parse_optional_attribute()

    def _get_op_by_name(self, name: str) -> type[Operation]:
        return self.op_type(name) or super()._get_op_by_name(name)

    def op_type(self, name: str) -> type[Operation] | None:
        """A hook for ops that the context does not hold."""
        return None

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Span[Any]) -> None:
        super()._register_ssa_definition(name, values, span)
        for number, value in enumerate(values):
            self.names[value] = name if len(values) == 1 else f"{name}#{number}"

    def _check_dominance(self, parent: Operation, defined: set[SSAValue]) -> None:
        """xDSL accepts a use before the definition, and so cycles."""
        for block in (block for region in parent.regions for block in region.blocks):
            local: list[SSAValue] = list(block.args)
            defined.update(local)
            for op in block.ops:
                for operand in op.operands:
                    if operand not in defined:
                        message = f"%{self.names.get(operand, '?')} is not defined before this use"
                        raise VerifyError(message, code="dominance", location=read_location(op.location))
                self._check_dominance(op, defined)
                local += op.results
                defined.update(op.results)
            defined.difference_update(local)
