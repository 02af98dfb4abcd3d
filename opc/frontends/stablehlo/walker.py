"""Walking the body of a function or a region, and checking the types that it declares."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container, Mapping, MutableMapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from opc.dialect.attributes import read_location, tensor_type
from opc.dialect.builder import Builder
from opc.dialect.operation import GraphOp, agreement
from opc.dialect.replay import MAX_CALL_DEPTH
from opc.dialect.value import Unknown, Value
from opc.errors import OpcError, UnsupportedError, VerifyError
from opc.frontends.mapping import Call, Importer
from opc.frontends.stablehlo.attributes import AttributeReader, attributes_of
from opc.frontends.stablehlo.program import HloFunction, HloModule
from opc.frontends.stablehlo.rows import RowAccess
from opc.frontends.stablehlo.sizes import SizeArithmetic
from opc.frontends.stablehlo.syntax import RETURNS
from opc.frontends.stablehlo.table import RULES, rule_name
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import DType
from opc.shapes.logic import Condition
from opc.shapes.types import TensorType, show_shape


@dataclass(frozen=True)
class HloFrame:
    """The values of one function call or region. `refused` are the ops that were reported beforehand.

    `guesses` has the platform index if the platforms are not known, as step 0, and what it selects.
    The body of a reduction or the like has a builder `g` apart from the importer's.
    """

    program: HloModule
    importer: Importer
    refused: Container[Operation]
    g: Builder
    sizes: SizeArithmetic
    values: MutableMapping[SSAValue, Value] = field(default_factory=dict)
    callers: tuple[str, ...] = ()
    guesses: dict[Value, int] = field(default_factory=dict)
    rows: RowAccess = field(default_factory=RowAccess)
    is_unrolled: bool = False

    def call(self, name: str, arguments: Sequence[Value]) -> Sequence[Value]:
        if name in self.callers:
            raise UnsupportedError(f"@{name} is recursive", code="function")
        if len(self.callers) > MAX_CALL_DEPTH:
            message = f"the call of @{name} is nested too deeply: the limit is {MAX_CALL_DEPTH} levels"
            raise UnsupportedError(message, code="limit")
        inner = replace(self, values={}, callers=(*self.callers, name))
        return inner.run_function(self.program.function(name), arguments)

    def run_region(self, region: Region, arguments: Sequence[Value]) -> Sequence[Value]:
        return replace(self, values=ChainMap({}, self.values))._run(only_block(region), arguments)

    def run_function(self, function: HloFunction, arguments: Sequence[Value]) -> Sequence[Value]:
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
                self.values.update(zip(op.results, self.translate(op)))
            for result in op.results:
                if result not in self.values:
                    self._stand_in(result)
        return self._operands(block.last_op)

    def _stand_in(self, result: SSAValue) -> None:
        """After an error, go on with the declared type so as to find the independent errors."""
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
            if not self.importer.errors:
                raise VerifyError("it uses a value from outside its function", code="dominance") from None
            raise Unknown from None

    def translate(self, op: Operation) -> Sequence[Value]:
        if op in self.refused:
            raise Unknown
        if op.name in (*RETURNS, "func.func"):
            raise VerifyError("it cannot stand in the middle of a body", code="function")
        operands = self._operands(op)
        if isinstance(op, GraphOp):
            results: Sequence[Value] = self.g.emit(op.bound(self.values.__getitem__, self._defined))
        else:
            # In a body, extremes stay plain so that it can be recognised.
            shows = self.g is self.importer.g and not self.program.unseen_zeros.issuperset(op.results)
            attributes, declared = attributes_of(op), [tensor_type(type) for type in op.result_types]
            results = self.apply(rule_name(op, attributes), attributes, declared, operands, op.regions, shows)
        self._compare(op.result_types, results, "result{}")
        return results

    def apply(
        self,
        name: str,
        attributes: Mapping[str, Any],
        declared: Sequence[TensorType],
        operands: Sequence[Value],
        regions: Sequence[Region] = (),
        shows_zero_signs: bool = False,
    ) -> Sequence[Value]:
        call = Call(name, operands, count=0)
        node = HloNode(self.g, call, attributes, self, declared, regions, shows_zero_signs)
        return RULES[name][0].apply(node)

    def _defined(self, size: Size) -> Size:
        for variable in dims.variables(size):
            if not self.importer.is_bound(variable.dim):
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
                named = (v for size in type.shape or () for v in dims.variables(size))
                unbound = {v for v in named if not self.importer.is_bound(v.dim)}
                try:
                    condition = agreement(type.substitute({v: dims.fresh() for v in unbound}), value.type)
                except VerifyError:
                    condition = 0
                self.g.ensure(condition, message, "declared-type")

    def reporting(self, op: Operation) -> AbstractContextManager[None]:
        return self.importer.reporting(read_location(op.location), op.name.removeprefix("opc."))


@dataclass(frozen=True)
class HloNode(AttributeReader):
    """`declared` are the result types as written. `shows_zero_signs` says whether the sign of a zero in the
    results can change an output. What only the call can tell is refused, as regions cannot be deferred."""

    frame: HloFrame
    declared: Sequence[TensorType]
    regions: Sequence[Region] = ()
    shows_zero_signs: bool = False

    def require(self, condition: Condition, code: str, message: str, hint: str | None = None) -> None:
        super().require(self.frame.sizes.decide(condition), code, message, hint)

    @property
    def result(self) -> Value:
        """A stand-in that has the declared type of the one result."""
        self.require(len(self.declared) == 1, "declared-type", f"it has 1 result, not {len(self.declared)}")
        return Value(self.declared[0])

    @property
    def result_shape(self) -> Shape:
        fixed = all(isinstance(size, int) for size in self.result.shape)
        self.require(fixed, "declared-type", f"its result needs a fixed shape, not {self.result}")
        return self.result.shape

    def elements(self, value: Value, what: str, count: int | None = None) -> Shape:
        """The elements of a tensor of sizes."""
        fits = value.dtype.is_integer and count in (None, value.size)
        self.require(fits, "argument", f"{what} must be {count or 'some'} integers, not {value}")
        if value.type.values is None and value.size != 0:
            self.refuse(f"the sizes in {what} depend on computed data")
        return value.type.values or ()

    def constants(self, sizes: Sequence[Size], what: str) -> list[int]:
        if not all(isinstance(size, int) for size in sizes):
            self.refuse(f"{what} must be fixed, not {show_shape(tuple(sizes))}")
        return [int(size) for size in sizes]

    def conform(self, x: Value, shape: Shape, what: str) -> Value:
        """`x`, which must have `shape`, with its sizes in that very form. Nothing broadcasts."""
        if x.shape == shape:
            return x
        equal = logic.all_of(int(x.rank == len(shape)), *map(logic.equal, x.shape, shape))
        self.require(
            equal, "size", f"{what} must agree, but are {show_shape(shape)} and {show_shape(x.shape)}"
        )
        return self.g.strided(x, [0] * x.rank, shape, [1] * x.rank)

    def same_shape(self, *values: Value) -> list[Value]:
        shape = min((value.shape for value in values), key=_complexity)
        return [self.conform(value, shape, "the shapes of the operands") for value in values]


def _complexity(shape: Shape) -> int:
    return sum(len(str(size)) for size in shape if not isinstance(size, int))


def only_block(region: Region) -> Block:
    if len(region.blocks) != 1:
        raise VerifyError(f"a region needs one block, not {len(region.blocks)}", code="function")
    return region.block
