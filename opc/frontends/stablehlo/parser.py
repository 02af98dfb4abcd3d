"""The parser of a module whose ops no xDSL dialect defines."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, Self

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, OpTraits, SSAValue, TypeAttribute
from xdsl.parser import Parser, UnresolvedOperand

from opc.dialect.attributes import ArgumentAttr, TypeAttr, tensor_type
from opc.dialect.context import new_context
from opc.dialect.definition import definitions
from opc.dialect.operation import agreement
from opc.dialect.parser import SourceParser, resume_at
from opc.dialect.syntax import take
from opc.errors import OpcError, VerifyError
from opc.frontends.stablehlo.literals import Dense
from opc.frontends.stablehlo.syntax import Parts, read_parts
from opc.shapes.types import UNKNOWN

_PLAIN_TENSOR = re.compile(r"tensor<[\w?]+>")
_DENSE = re.compile(r"(dense|dense_resource)\s*<([^>]*)>")
_METADATA = re.compile(r"^\{-#.*?#-\}", re.MULTILINE | re.DOTALL)
_RESULT_LIST = re.compile(r"(%[^=]*)=")
_RESULT = re.compile(r"%[^,:]+(?::\s*(\d{1,4}))?")
_PIECE = re.compile(r'"(?:\\.|[^"\\\n])*"|//.*|[(\[{}\])]|\n(?!\s*(?:[:{]|->|ins\b|outs\b))|\Z')


class SourceOp(Operation):
    """Any op that is not opc's own."""

    traits = OpTraits(lambda: ())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        assert isinstance(parser, ModuleParser)
        position, parts = parser.pos, read_parts(parser, cls.name) or parser.skip_op(cls.name)
        return cls.create(
            operands=parser.resolve_operands(parts.operands, parts.operand_types, position),
            result_types=parts.result_types,
            attributes=parts.attributes,
            regions=parts.regions,
        )


@cache
def _op_class(name: str) -> type[SourceOp]:
    return type("SourceOp", (SourceOp,), {"name": name})


class ModuleParser(SourceParser):
    def __init__(self, text: str, name: str) -> None:
        # Resource blobs are refused where they are used; xDSL would keep them for the whole process.
        text = _METADATA.sub(lambda match: "\n" * match[0].count("\n"), text)
        super().__init__(new_context(allow_unregistered=True), text, name)
        self.text = text
        self.op_start = 0
        self._types: dict[str, TypeAttribute | None] = {}

    def op_type(self, name: str) -> type[Operation] | None:
        if name in ("module", "builtin.module"):
            return builtin.ModuleOp
        if name.startswith("opc.") and name.removeprefix("opc.") in definitions():
            return None
        if name in ("return", "call"):
            return _op_class(f"func.{name}")
        if "." not in name:
            self.raise_error(f"expected an op, but found {name!r}", self.op_start, self.op_start + 1)
        return _op_class(name)

    def parse_operation(self) -> Operation:
        self.op_start = self.pos
        return super().parse_operation()

    def skip_op(self, name: str) -> Parts:
        """Go to the end of an op whose syntax is not known, so that the ops after it can be reported too."""
        results = _RESULT_LIST.match(self.text, self.op_start)
        count = sum(int(size or 1) for size in _RESULT.findall(results[1])) if results else 0
        depth = 0
        for piece in _PIECE.finditer(self.text, self.text.index(name, self.op_start)):
            depth += (piece[0] in ("(", "[", "{")) - (piece[0] in (")", "]", "}"))
            if depth < 0 or not piece[0] or (depth == 0 and piece[0] == "\n"):
                resume_at(self, piece.start())
                break
        return Parts(name, result_types=[TypeAttr(UNKNOWN)] * count)

    def parse_optional_type(self) -> TypeAttribute | None:
        """Types repeat, and reading them is most of xDSL's time."""
        match = _PLAIN_TENSOR.match(self.text, self.pos)
        if match is None:
            return super().parse_optional_type()
        if match[0] in self._types:
            resume_at(self, match.end())
        else:
            self._types[match[0]] = super().parse_optional_type()
        return self._types[match[0]]

    def parse_optional_attribute(self) -> Attribute | None:
        if (match := take(self, _DENSE)) is None:
            return super().parse_optional_attribute()
        self.parse_punctuation(":", " and the type of the literal")
        return ArgumentAttr(Dense(match[1], match[2], self.parse_type(), self.locate(match.start())))

    def resolve_operand(self, operand: UnresolvedOperand, type: Attribute) -> SSAValue[Any]:
        """Types need only agree, since opc's own ops give their results another kind of type."""
        values, location = self.ssa_values.get(operand.operand_name, ()), self.locate(operand.span.start)
        name = operand.span.text + f"#{operand.index}" * bool(operand.index)
        if operand.index >= len(values):
            raise VerifyError(f"{name} is not defined before this use", code="dominance", location=location)
        value = values[operand.index]
        if value.type is not type and value.type not in (type, TypeAttr(UNKNOWN)):
            try:
                agreement(tensor_type(type), tensor_type(value.type))
            except OpcError:
                message = f"{name} is used as {type}, but it is {value.type}"
                raise VerifyError(message, code="declared-type", location=location) from None
        return value
