"""The xDSL operation that each op definition gets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from xdsl.ir import Attribute, Block, Operation, OpTraits, Region, SSAValue
from xdsl.parser import Parser
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.printer import Printer
from xdsl.traits import HasShapeInferencePatternsTrait, Pure
from xdsl.utils.exceptions import VerifyException

from opc.dialect import syntax
from opc.dialect.arguments import REGION, TENSOR, TENSORS
from opc.dialect.attributes import ArgumentAttr, TypeAttr
from opc.dialect.body import BuiltRegion
from opc.dialect.definition import Op, definition, is_default
from opc.dialect.syntax import type_of
from opc.dialect.value import Value
from opc.errors import OpcError, VerifyError
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.grammar import OperandName
from opc.shapes.types import UNKNOWN, TensorType


def value_of(ssa: SSAValue) -> Value:
    return Value(type_of(ssa), ssa)


def _body_of(block: Block) -> BuiltRegion:
    results = block.last_op.operands if block.last_op else ()
    return BuiltRegion(tuple(map(value_of, block.args)), tuple(map(value_of, results)), block)


def _no_constants(array: Any) -> Any:
    raise VerifyError("an array operand must be defined by opc.constant", code="argument")


def map_leaves(argument: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(argument, tuple | list):
        return tuple(map_leaves(entry, function) for entry in argument)
    return function(argument)


class GraphOp(Operation):
    """Required tensors are the leading operands. Every other argument that differs from its default is
    a property, in which `%k` stands for the k-th operand. The regions are in the order of their fields.
    """

    definition: ClassVar[type[Op]]

    @classmethod
    def of(cls, op: Op, types: Sequence[Attribute]) -> Self:
        operands: list[SSAValue] = []
        properties: dict[str, Attribute] = {}

        def store(leaf: Any) -> Any:
            if not isinstance(leaf, Value):
                return leaf
            if leaf.ssa is None:
                return leaf.literal
            operands.append(leaf.ssa)
            return OperandName(str(len(operands) - 1))

        leading, regions = 0, []
        for field in op.fields():
            argument = op.arguments[field.name]
            if field.kind is REGION:
                regions.append(Region(argument.block))
                continue
            # Only operands before the first that an argument names can be found by their place.
            is_leading = len(operands) == leading
            stored = map_leaves(argument, store)
            if is_leading and field.is_operand and isinstance(stored, OperandName | tuple):
                leading = len(operands)
                continue
            if not is_default(field, argument):
                properties[field.name] = ArgumentAttr(stored)
        return cls.create(operands=operands, result_types=types, properties=properties, regions=regions)

    @classmethod
    def region_names(cls) -> list[str]:
        return [field.name for field in cls.definition.fields() if field.kind is REGION]

    def arguments(self) -> dict[str, Any]:
        """The arguments that were given, with SSA values for tensors and blocks for regions."""
        referenced: list[int] = []

        def load(leaf: Any) -> Any:
            if not isinstance(leaf, OperandName):
                return leaf
            if not leaf.name.isdecimal() or int(leaf.name) >= len(self.operands):
                raise VerifyError(f"there is no operand {leaf.name}", code="argument")
            referenced.append(int(leaf.name))
            return self.operands[referenced[-1]]

        given = {
            n: map_leaves(a.data, load) for n, a in self.properties.items() if isinstance(a, ArgumentAttr)
        }
        leading = list(self.operands)[: min(referenced, default=len(self.operands))]
        for field in self.definition.fields():
            if field.is_operand and field.name not in given and (leading or field.kind is TENSORS):
                given[field.name], leading = (
                    (tuple(leading), []) if field.kind is TENSORS else (leading[0], leading[1:])
                )
        names = self.region_names() if self.definition.has_regions else ()
        if leading or len(self.regions) != len(names) or not self.properties.keys() <= given.keys():
            raise VerifyError("it has operands, regions or properties that it does not take", code="argument")
        for name, region in zip(names, self.regions):
            if (
                len(region.blocks) != 1
                or not region.block.last_op
                or region.block.last_op.name != "opc.return"
            ):
                raise VerifyError(f"its region {name} must end in opc.return", code="argument")
            given[name] = region.block
        return given

    def bound(
        self,
        value: Callable[[SSAValue], Value] = value_of,
        size: Callable[[Size], Size] | None = None,
        region: Callable[[Block], Any] = _body_of,
    ) -> Op:
        """The definition, applied to this operation's arguments as the three functions translate them."""

        def translated(leaf: Any) -> Any:
            return (
                value(leaf) if isinstance(leaf, SSAValue) else region(leaf) if type(leaf) is Block else leaf
            )

        arguments = {name: map_leaves(argument, translated) for name, argument in self.arguments().items()}
        op = self.definition.bind((), arguments, _no_constants)
        if size is None or op.is_fixed:
            return op

        def translate(leaf: Any) -> Any:
            if isinstance(leaf, Value) and isinstance(leaf.literal, dims.Dim):
                return TENSOR.accept(size(leaf.literal))
            return size(leaf) if isinstance(leaf, dims.Dim) else leaf

        return self.definition({name: map_leaves(a, translate) for name, a in op.arguments.items()})

    def resolved(self) -> Op:
        """The definition with its arguments and result types, for an operation that is known to be valid."""
        op = self.bound()
        op.resolve()
        op.results = tuple(map(type_of, self.results))
        return op

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        args, kwargs = syntax.parse_arguments(parser)

        def wrap(argument: Any) -> Any:
            return map_leaves(argument, lambda leaf: value_of(leaf) if isinstance(leaf, SSAValue) else leaf)

        types = syntax.parse_result_types(parser)
        regions = {name: _body_of(syntax.parse_body(parser, name)) for name in cls.region_names()}
        with syntax.errors_at(parser, position - len(cls.name)):
            named = {name: wrap(argument) for name, argument in kwargs.items()}
            op = cls.definition.bind(wrap(args), named | regions, _no_constants)
        return cls.of(op, types or [TypeAttr(UNKNOWN)] * op.result_count())

    def print(self, printer: Printer) -> None:
        given = self.arguments()
        items: list[tuple[str | None, Any]] = []
        is_named = False
        for field in (field for field in self.definition.fields() if field.kind is not REGION):
            is_named |= not field.is_operand
            if field.name in given:
                argument = given[field.name]
                entries = argument if field.kind is TENSORS and not is_named else [argument]
                items += [(field.name if is_named else None, entry) for entry in entries]
        syntax.print_arguments(printer, items)
        syntax.print_result_types(printer, self.result_types)
        for name, region in zip(self.region_names() if self.regions else (), self.regions):
            syntax.print_body(printer, name, region)

    def inferred_types(self) -> tuple[TensorType, ...]:
        """The shape-inference interface: the result types that the op's rule gives for its operands."""
        op = self.bound()
        op.check()
        return op.results

    def verify_(self) -> None:
        try:
            inferred = self.inferred_types()
            if len(inferred) != len(self.results):
                raise VerifyError(f"it has {len(inferred)} results, not {len(self.results)}")
            for type, result in zip(inferred, self.results):
                agreement(type_of(result), type)
        except OpcError as error:
            raise VerifyException(f"{self.name}: {error.diagnostics[0].message}") from error


def agreement(declared: TensorType, inferred: TensorType) -> logic.Condition:
    """What must hold for a declared type to be the inferred one. Raises if it cannot be."""
    condition: logic.Condition = int(len({declared.dtype, inferred.dtype} - {None}) < 2)
    if declared.shape is not None and inferred.shape is not None and declared.shape != inferred.shape:
        pairs = [pair for pair in zip(declared.shape, inferred.shape) if not any(map(dims.is_unknown, pair))]
        same_rank = int(declared.rank == inferred.rank)
        condition = logic.all_of(condition, same_rank, *(logic.equal(a, b) for a, b in pairs))
    if condition == 0:
        raise VerifyError(
            f"the result is declared as {declared}, but it is {inferred}",
            code="declared-type",
            hint="correct the type, or write ? for inference to fill in",
        )
    return condition


class _RefineResultTypes(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        assert isinstance(op, GraphOp)
        for result, type in zip(op.results, op.inferred_types()):
            if type.is_known and not type_of(result).is_known:
                rewriter.replace_value_with_new_type(result, TypeAttr(type))


@dataclass(frozen=True)
class InfersShapes(HasShapeInferencePatternsTrait):
    """Offers the op's rule to xDSL's own `shape-inference` pass."""

    @classmethod
    def get_shape_inference_patterns(cls) -> tuple[RewritePattern, ...]:
        return (_RefineResultTypes(),)


_classes: dict[type[Op], type[GraphOp]] = {}


def operation_class(definition: type[Op]) -> type[GraphOp]:
    return _classes.get(definition) or _classes.setdefault(definition, _new_class(definition))


def _new_class(definition: type[Op]) -> type[GraphOp]:
    is_pure = not definition.has_effect and not definition.has_regions
    traits = (InfersShapes(), Pure()) if is_pure else (InfersShapes(),)
    members = {"name": f"opc.{definition.name}", "definition": definition, "traits": OpTraits(lambda: traits)}
    return type(f"{definition.__name__}Op", (GraphOp,), members | {"__doc__": definition.__doc__})


def new_operation(name: str, /, **arguments: Any) -> Operation:
    """A primitive on values of the IR, for a pass that changes a function in place."""
    op = definition(name).bind((), arguments, value_of)
    op.check()
    return operation_class(type(op)).of(op, [TypeAttr(type) for type in op.results])
