"""opc's own `.mlir` text, at any stage of the pipeline."""

from __future__ import annotations

import re

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException

from opc.dialect.attributes import read_location
from opc.dialect.builder import Builder, strict_form
from opc.dialect.context import check_version, new_context, version_of
from opc.dialect.definition import definitions
from opc.dialect.function import (
    MAX_OPS,
    CallOp,
    FuncOp,
    FusionOp,
    ReturnOp,
    entry,
    functions,
    ops_in,
    require_few_ops,
)
from opc.dialect.host import KernelFuncOp, is_lowered
from opc.dialect.operation import GraphOp, operation_class
from opc.dialect.parser import SourceParser
from opc.dialect.replay import Replay
from opc.dialect.syntax import type_of
from opc.dialect.value import Value
from opc.errors import Location, ParseError, UnsupportedError, VerifyError, suggestion
from opc.frontends import Imported

_OP_NAME = re.compile(r'(=\s*"?opc\.)|//.*|"(?:\\.|[^"\\\n])*+"')


class _Parser(SourceParser):
    def op_type(self, name: str) -> type[Operation] | None:
        known = definitions()
        if found := known.get(name.removeprefix("opc.")):
            return operation_class(found) if name.startswith("opc.") else None
        if "." in name and self.ctx.get_optional_op(name) is None:
            hint = suggestion(name, (f"opc.{op}" for op in known)) or "`opc ops` lists the ops"
            place = self.locate(self.lexer.input.content.rfind(name, 0, self.pos + 1))
            raise UnsupportedError(f"there is no op {name}", code="unknown-op", location=place, hint=hint)
        return None


def _refuse_early(text: str, file_name: str) -> None:
    """Parsing a million ops would take minutes, and a later version may have a syntax of its own."""
    if version := re.match(r"(?:\s|//.*+)*+[^\n]*?\bopc\.version\"? *= *(\d{1,9})\b", text):
        check_version(int(version[1]))
    if text.count("opc.") > MAX_OPS and sum(map(bool, _OP_NAME.findall(text))) > MAX_OPS:
        message = f"the text has more than {MAX_OPS:,} ops"
        raise UnsupportedError(message, code="limit", location=Location(file_name))


def _verify_fused(operation: GraphOp) -> None:
    """Lowering reads such an op as it stands."""
    operation.verify_()
    g = Builder(types_only=True)
    op = operation.bound(lambda ssa: Value(type_of(ssa), builder=g))
    op.check()
    if not (op.is_primitive and op.is_known and strict_form(g, op) is None):
        raise VerifyException("a fusion holds only strict primitives, with no implicit broadcast or cast")


def verify_structure(module: ModuleOp) -> None:
    """All but the graph's types, which inference checks. Outer ops come first, and errors have a place."""
    for op in module.walk():
        try:
            if isinstance(op, FuncOp):
                op.check_structure()
            elif not isinstance(op, GraphOp):
                op.verify_()
            elif isinstance(op.parent_op(), FusionOp):
                _verify_fused(op)
        except VerifyException as error:
            raise VerifyError(str(error), location=read_location(op.location)) from None


def parse_ir(text: str, file_name: str) -> tuple[ModuleOp, SourceParser]:
    """The module as written, with its structure checked but not its types."""
    _refuse_early(text, file_name)
    parser = _Parser(new_context(), text, file_name)
    module = parser.read()
    check_version(version_of(module))
    for op in module.walk():
        location = read_location(op.location)
        if op.parent_op() is module and not isinstance(op, FuncOp | KernelFuncOp):
            raise ParseError(f"{op.name} must be inside an opc.func", location=location)
        if isinstance(op, ReturnOp) and op.next_op:
            raise ParseError("opc.return must be the last op of its block", location=location)
    verify_structure(module)
    bodies = {
        name: (sum(1 for _ in f.block.walk()), [op.callee for op in f.walk() if isinstance(op, CallOp)])
        for name, f in functions(module).items()
    }
    require_few_ops(entry(module).symbol, bodies)
    return module, parser


def read(text: str, file_name: str) -> Imported:
    module, parser = parse_ir(text, file_name)
    function, name = entry(module), module.sym_name.data if module.sym_name else None
    kinds = {type(op) for op in ops_in(function.block)}
    if is_lowered(function):
        return Imported(function, {}, name)
    replay = Replay(Builder(), checked=True)
    checked = replay.function(function)
    types = {parser.names[ssa]: value.type for ssa, value in replay.values.items() if ssa in parser.names}
    # Text that the fusion pass wrote keeps its fusions.
    is_fused = FusionOp in kinds and function.signature == checked.signature and len(module.ops) == 1
    return Imported(function if is_fused else checked, types, name, guards=list(replay.g.guards.values()))
