"""Walking the body of a function or a region, and checking the types that it declares."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from opc.dialect.attributes import location_attr, read_location, tensor_type
from opc.dialect.builder import Builder
from opc.dialect.operation import GraphOp, agreement
from opc.dialect.replay import MAX_CALL_DEPTH
from opc.dialect.value import Unknown, Value
from opc.errors import OpcError, UnsupportedError, VerifyError
from opc.frontends.stablehlo.program import Function, Program
from opc.frontends.stablehlo.sizes import SizeArithmetic
from opc.frontends.stablehlo.syntax import RETURNS
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


class _Reported(Exception):
    """A value is missing, because of an error that has been noted."""


@dataclass(frozen=True)
class Scope:
    """The values of one function call or region. All scopes of a translation share `errors`.

    `guesses` has the platform index if the platforms are not known, as step 0, and what it selects.
    In the body of a reduction or the like, extremes stay plain so that it can be recognised.
    """

    program: Program
    g: Builder
    sizes: SizeArithmetic
    errors: dict[Operation, OpcError]
    apply_rule: Callable[[Scope, Operation, Sequence[Value]], Sequence[Value]]
    symbols: set[str] = field(default_factory=set)
    values: MutableMapping[SSAValue, Value] = field(default_factory=dict)
    callers: tuple[str, ...] = ()
    guesses: dict[Value, int] = field(default_factory=dict)
    is_body: bool = False

    def call(self, name: str, arguments: Sequence[Value]) -> Sequence[Value]:
        if name in self.callers:
            raise UnsupportedError(f"@{name} is recursive", code="function")
        if len(self.callers) > MAX_CALL_DEPTH:
            raise UnsupportedError(f"calls are nested more than {MAX_CALL_DEPTH} deep", code="limit")
        inner = replace(self, values={}, callers=(*self.callers, name))
        return inner.run_function(self.program.function(name), arguments)

    def run_region(self, region: Region, arguments: Sequence[Value]) -> Sequence[Value]:
        return replace(self, values=ChainMap({}, self.values))._run(only_block(region), arguments)

    def run_function(self, function: Function, arguments: Sequence[Value]) -> Sequence[Value]:
        self._compare(function.type.inputs.data, arguments, f"argument{{}} of @{function.name}")
        results = self._run(function.block, arguments)
        with self.reporting(function.block.last_op or function.op):
            self._compare(function.type.outputs.data, results, f"result{{}} of @{function.name}")
        return results

    def _run(self, block: Block, arguments: Sequence[Value]) -> Sequence[Value]:
        self._compare([argument.type for argument in block.args], arguments, "argument{} of the body")
        self.values.update(zip(block.args, arguments))
        if block.last_op is None or block.last_op.name not in RETURNS:
            raise VerifyError("the body must end in a return", code="function")
        for op in list(block.ops)[:-1]:
            with self.reporting(op):
                self.values.update(zip(op.results, self._translate(op)))
            for result in op.results:
                if result not in self.values:
                    self._stand_in(result)
        return self._operands(block.last_op)

    def _stand_in(self, result: SSAValue) -> None:
        """After an error, go on with the declared type so as to find the independent errors."""
        self.g.block = None
        try:
            type = tensor_type(result.type)
        except OpcError:
            return
        # Small integer tensors may be sizes, and ops that need their values would fail in turn.
        if type.is_known and (type.dtype not in (DType.i32, DType.i64) or (type.rank or 0) > 1):
            self.values[result] = Value(type, builder=self.g)

    def _operands(self, op: Operation) -> list[Value]:
        try:
            return [self.values[operand] for operand in op.operands]
        except KeyError:
            if not self.errors:
                raise VerifyError("it uses a value from outside its function", code="dominance") from None
            raise _Reported from None

    def _translate(self, op: Operation) -> Sequence[Value]:
        if op in self.errors:
            raise _Reported
        if op.name in (*RETURNS, "func.func"):
            raise VerifyError("it cannot stand in the middle of a body", code="function")
        operands = self._operands(op)
        if isinstance(op, GraphOp):
            results: Sequence[Value] = self.g.emit(op.bound(self.values.__getitem__, self._defined))
        else:
            results = self.apply_rule(self, op, operands)
        self._compare(op.result_types, results, "result{}")
        return results

    def _defined(self, size: Size) -> Size:
        for variable in dims.variables(size):
            if variable.name not in self.symbols:
                raise VerifyError(f"no input defines {variable.text}", code="unbound-dim")
        return size

    def _compare(self, declared: Sequence[Attribute], values: Sequence[Value], what: str) -> None:
        """`what` has `{}` where the plural ending or the position goes."""
        if len(declared) != len(values):
            message = f"the {what.replace('{}', 's')} number {len(values)}, but {len(declared)} are declared"
            raise VerifyError(message, code="declared-type")
        for position, (type, value) in enumerate(zip(map(tensor_type, declared), values)):
            if type != value.type:
                message = (
                    f"{what.replace('{}', f' {position}')} is declared as {type}, but it is {value.type}"
                )
                unbound = {
                    v for size in type.shape or () for v in dims.variables(size) if v.name not in self.symbols
                }
                try:
                    condition = agreement(type.substitute({v: dims.fresh() for v in unbound}), value.type)
                except VerifyError:
                    condition = 0
                self.g.ensure(condition, message, "declared-type")

    @contextmanager
    def reporting(self, op: Operation) -> Iterator[None]:
        """Build at the op's location, and note an error rather than raise it."""
        location, name = read_location(op.location), op.name.removeprefix("opc.")
        try:
            with self.g.at(location_attr(location, name)):
                yield
        except _Reported:
            pass
        except Unknown:
            message = "it needs the rank and the element type of its operands and results"
            self.errors.setdefault(
                op, UnsupportedError(message, code="unknown-type", location=location, op=name)
            )
        except OpcError as error:
            self.errors.setdefault(op, type(error)(replace(d, op=name) for d in error.diagnostics))


def only_block(region: Region) -> Block:
    if len(region.blocks) != 1:
        raise VerifyError(f"a region needs one block, not {len(region.blocks)}", code="function")
    return region.block
