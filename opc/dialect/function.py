"""The ops that give a graph its structure: functions, calls and fusions."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.ir import Block, Operation, OpTraits, Region, SSAValue
from xdsl.irdl import var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoMemoryEffect
from xdsl.utils.exceptions import VerifyException

from opc.dialect import syntax
from opc.dialect.attributes import (
    ArgumentAttr,
    TextAttr,
    TypeAttr,
    parse_optional_text,
    quote,
    read_location,
    spell,
    tensor_type,
)
from opc.dialect.operation import GraphOp, agreement
from opc.dialect.plain import BlockOp, PlainOp, Property
from opc.dialect.syntax import type_of
from opc.errors import OpcError, UnsupportedError, VerifyError
from opc.shapes.signature import Signature
from opc.shapes.types import UNKNOWN

MAX_OPS = 1_000_000
_RESULT_NAME = re.compile(r"([A-Za-z_]\w*)\s*:", re.ASCII)


class ReturnOp(Operation):
    """`opc.return %a, %b` ends a function, a fusion or a region."""

    name = "opc.return"
    traits = OpTraits(lambda: (IsTerminator(), NoMemoryEffect()))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = []
        if syntax.peek(parser, "%"):
            operands = parser.parse_comma_separated_list(
                parser.Delimiter.NONE, lambda: syntax.parse_operand(parser)
            )
        syntax.parse_result_types(parser)
        return cls.create(operands=operands)

    def print(self, printer: Printer) -> None:
        printer.print_string(" " if self.operands else "")
        printer.print_list(self.operands, printer.print_ssa_value)

    def verify_(self) -> None:
        pass


def returned(block: Block) -> Sequence[SSAValue]:
    assert block.last_op is not None
    return block.last_op.operands


def blocks_in(block: Block) -> Iterator[Block]:
    """The block, and then those of the branches and loops within it."""
    yield block
    for op in block.ops:
        if op.regions and isinstance(op, GraphOp):
            for region in op.regions:
                yield from blocks_in(region.block)


def ops_in(block: Block) -> Iterator[Operation]:
    """Those of the block in order, each followed by those of its branches or its loop."""
    for op in block.ops:
        yield op
        if op.regions and isinstance(op, GraphOp):
            for region in op.regions:
                yield from ops_in(region.block)


class FuncOp(Operation):
    """`opc.func @main(%x: f32[n,4], %steps: i64 = 100) -> (y: f32[n,?]) { ... }`.

    Unlike `func.func` it names its inputs and results, has defaults, and lets result types stay open.
    """

    name = "opc.func"
    traits = OpTraits(lambda: (IsolatedFromAbove(),))
    symbol = Property(ArgumentAttr)
    input_names = Property(ArgumentAttr)
    defaults = Property(ArgumentAttr)
    output_names = Property(ArgumentAttr)

    @classmethod
    def of(cls, symbol: str, signature: Signature, body: Region) -> Self:
        function = cls.create(regions=[body])
        function.symbol = symbol
        function.input_names, function.output_names = tuple(signature.inputs), tuple(signature.outputs)
        function.defaults = tuple(map(signature.defaults.get, signature.inputs))
        function.properties["output_types"] = ArrayAttr(map(TypeAttr, signature.outputs.values()))
        return function

    @property
    def block(self) -> Block:
        return self.regions[0].block

    @property
    def signature(self) -> Signature:
        types = self.properties["output_types"]
        assert isinstance(types, ArrayAttr)
        names = [str(name) for name in self.input_names]
        return Signature(
            dict(zip(names, map(type_of, self.block.args), strict=True)),
            dict(zip(map(str, self.output_names), map(tensor_type, types), strict=True)),
            {name: value for name, value in zip(names, self.defaults, strict=True) if value is not None},
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_input() -> tuple[str, Parser.Argument, Any]:
            argument = parser.parse_argument(expect_type=False)
            name = parse_optional_text(parser)
            parser.parse_punctuation(":")
            type = syntax.parse_type(parser)
            default = syntax.parse_number(parser) if parser.parse_optional_punctuation("=") else None
            return argument.name.text[1:] if name is None else name, argument.resolve(type), default

        def parse_output() -> tuple[str | None, TypeAttr]:
            if (name := parse_optional_text(parser)) is not None:
                parser.parse_punctuation(":")
            elif match := syntax.take(parser, _RESULT_NAME):
                name = match[1]
            return name, syntax.parse_type(parser)

        position, symbol = parser.pos, parser.parse_symbol_name().data
        inputs = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_input)
        outputs = None
        if parser.parse_optional_punctuation("->"):
            outputs = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parse_output)
            outputs = [parse_output()] if outputs is None else outputs
        body = parser.parse_region([argument for _, argument, _ in inputs])
        if len(body.blocks) != 1 or not isinstance(body.block.last_op, ReturnOp):
            parser.raise_error("a function must end in opc.return", position, position + 1)
        if outputs is None:
            outputs = [(None, TypeAttr(type_of(value))) for value in returned(body.block)]
        signature = Signature(
            {name: tensor_type(argument.type) for name, argument, _ in inputs},
            {f"out{k}" if name is None else name: type.data for k, (name, type) in enumerate(outputs)},
            {name: default for name, _, default in inputs if default is not None},
        )
        if (len(signature.inputs), len(signature.outputs)) != (len(inputs), len(outputs)):
            parser.raise_error("two inputs or two results have the same name", position, position + 1)
        return cls.of(symbol, signature, body)

    def print(self, printer: Printer) -> None:
        signature = self.signature

        def print_input(item: tuple[str, SSAValue]) -> None:
            name, argument = item
            if printer.print_ssa_value(argument) != name:
                printer.print_string(f" {quote(name)}")
            type = type_of(argument)
            printer.print_string(f": {type.dtype if name in signature.scalars else type.spell()}")
            if name in signature.defaults:
                printer.print_string(f" = {spell(signature.defaults[name])}")

        printer.print_string(" ")
        printer.print_symbol_name(self.symbol)
        with printer.in_parens():
            printer.print_list(zip(signature.inputs, self.block.args), print_input)
        names = (name if _RESULT_NAME.fullmatch(f"{name}:") else quote(name) for name in signature.outputs)
        outputs = ", ".join(
            f"{name}: {type.spell()}" for name, type in zip(names, signature.outputs.values())
        )
        printer.print_string(f" -> ({outputs}) ")
        printer.print_region(self.regions[0], print_entry_block_args=False)

    def check_structure(self) -> None:
        try:
            outputs = self.signature.outputs
        except (KeyError, IndexError, ValueError, TypeError, AssertionError):
            raise VerifyException("opc.func lacks its names, its result types or its body") from None
        if not isinstance(self.block.last_op, ReturnOp):
            raise VerifyException("a function must end in opc.return")
        if len(outputs) != len(results := returned(self.block)):
            raise VerifyException(f"the function declares {len(outputs)} results, but returns {len(results)}")

    def verify_(self) -> None:
        self.check_structure()
        try:
            for declared, result in zip(self.signature.outputs.values(), returned(self.block)):
                agreement(declared, type_of(result))
        except OpcError as error:
            raise VerifyException(error.diagnostics[0].message) from error


class CallOp(PlainOp):
    """`%y = opc.call @f(%x) : f32[?]`. The callee's symbols take their values from the operands."""

    name = "opc.call"
    arguments = var_operand_def()
    outputs = var_result_def()
    callee = Property(ArgumentAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee = parser.parse_symbol_name().data
        operands = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: syntax.parse_operand(parser)
        )
        types = syntax.parse_result_types(parser) or [TypeAttr(UNKNOWN)]
        return cls.create(operands=operands, result_types=types, properties={"callee": ArgumentAttr(callee)})

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.callee)
        printer.print_operands(self.operands)
        syntax.print_result_types(printer, self.result_types)


class FusionOp(BlockOp):
    """Ops that become one kernel. Only what it returns is written to memory, and `reason` says why its
    first result has to be."""

    name = "opc.fusion"
    outputs = var_result_def()
    reason = Property(TextAttr, "")

    def check(self) -> None:
        ends = isinstance(self.block.last_op, ReturnOp) and len(returned(self.block)) == len(self.results)
        self.require(ends, "it must end by returning its results")
        is_own = all(
            isinstance(x.owner, Operation) and x.owner.parent is self.block for x in returned(self.block)
        )
        self.require(is_own, "it returns only the results of its own ops")


def functions(module: ModuleOp) -> dict[str, FuncOp]:
    found: dict[str, FuncOp] = {}
    for op in module.ops:
        if isinstance(op, FuncOp) and found.setdefault(op.symbol, op) is not op:
            message = f"there are two functions named @{op.symbol}"
            raise VerifyError(message, code="function", location=read_location(op.location))
    return found


def entry(module: ModuleOp) -> FuncOp:
    """`@main`, or else the one function that nothing calls."""
    found = functions(module)
    if "main" in found or len(found) == 1:
        return found.get("main") or next(iter(found.values()))
    called = {op.callee for op in module.walk() if isinstance(op, CallOp)}
    if len(roots := [name for name in found if name not in called]) != 1:
        problem = f"any of {', '.join(roots)} could be the entry" if roots else "there is no entry function"
        raise VerifyError(problem, code="function", hint="name the entry function @main")
    return found[roots[0]]


def require_few_ops(root: str, bodies: Mapping[str, tuple[int, Sequence[str]]]) -> None:
    """Count what inlining would make before it does, since each level of calls can double that.

    `bodies` has each function's own number of ops, and its calls. Bad calls are for the inliner to refuse.
    """
    total, calls = 0, Counter({root: 1})
    for _ in bodies:
        inner: Counter[str] = Counter()
        for name, times in calls.items():
            count, callees = bodies.get(name, (0, ()))
            total += times * count
            for callee in callees:
                inner[callee] += times
        if total > MAX_OPS:
            raise UnsupportedError(
                f"with its calls inlined, @{root} has more than {MAX_OPS:,} ops", code="limit"
            )
        calls = inner
