"""The base of the ops below the graph: IRDL ops whose properties read and write as Python values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, opt_prop_def, prop_def, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from opc.dialect import syntax
from opc.dialect.attributes import TypeAttr, ValueAttr
from opc.shapes.types import TensorType

T = TypeVar("T")


class Property(property, Generic[T]):
    """A property with an attribute of that `kind`. One that has its default is not stored."""

    def __init__(self, kind: type[ValueAttr[T]], *default: T) -> None:
        self.kind, self.default = kind, default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, op: Any, owner: type | None = None) -> T:  # type: ignore[override]
        if op is None:
            return self  # type: ignore[return-value]
        if (attribute := op.properties.get(self.name)) is not None:
            return attribute.data  # type: ignore[no-any-return]
        if not self.default:
            raise VerifyException(f"{op.name} lacks its argument {self.name}")
        return self.default[0]

    def __set__(self, op: Operation, value: T) -> None:
        if self.default and value == self.default[0]:
            op.properties.pop(self.name, None)
        else:
            op.properties[self.name] = self.kind(value)


class PlainOp(IRDLOperation):
    """A subclass with a `name` is defined as an IRDL op. It may extend another, as `cpu.for` does `opc.for`.

    What IRDL cannot state, it checks in `check`.
    """

    if TYPE_CHECKING:  # IRDL takes any other name or annotation for a field
        __fields__: ClassVar[dict[str, Any]]
        __properties__: ClassVar[dict[str, Property[Any]]]

    def __init_subclass__(cls) -> None:
        own = {name: field for name, field in vars(cls).items() if isinstance(field, Property)}
        # Defining an op puts accessors in the place of its fields, so an op that extends it needs them again.
        fields = {
            name: field for name, field in vars(cls).items() if type(field).__name__.endswith("FieldDef")
        }
        for name, field in own.items():
            fields[f"{name}_attr"] = (opt_prop_def if field.default else prop_def)(field.kind, prop_name=name)
        for base in reversed(cls.__bases__):
            fields, own = getattr(base, "__fields__", {}) | fields, getattr(base, "__properties__", {}) | own
        cls.__fields__, cls.__properties__ = fields, own
        if "name" in vars(cls):
            for name, field in fields.items():
                setattr(cls, name, field)
            setattr(cls, "verify_", cls.check)  # noqa: B010
            irdl_op_definition(cls)

    def check(self) -> None:
        pass

    def require(self, holds: object, problem: str) -> None:
        if not holds:
            raise VerifyException(f"{self.name}: {problem}")

    @classmethod
    def make(
        cls,
        operands: Sequence[SSAValue] = (),
        types: Iterable[TensorType] = (),
        body: Region | None = None,
        **values: Any,
    ) -> Self:
        results = [TypeAttr(type) for type in types]
        op = cls.create(operands=operands, result_types=results, regions=[body] if body else [])
        for name, value in values.items():
            cls.__properties__[name].__set__(op, value)
        return op

    @classmethod
    def like(cls, op: Operation, **values: Any) -> Self:
        """An op of this kind with all that `op` has. It takes the body of `op`, which it is to replace."""
        regions = [op.detach_region(region) for region in op.regions]
        new = cls.create(
            operands=op.operands, result_types=op.result_types, properties=op.properties, regions=regions
        )
        for name, value in values.items():
            cls.__properties__[name].__set__(new, value)
        return new

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        operands, parsed = syntax.parse_arguments(parser)
        known = cls.__properties__
        if not all(isinstance(operand, SSAValue) for operand in operands) or parsed.keys() - known.keys():
            arguments = ", ".join(known) or "(none)"
            parser.raise_error(
                f"{cls.name} takes operands, then the arguments {arguments}", position, position + 1
            )
        try:
            properties = {
                name: known[name].kind(known[name].kind.read(value)) for name, value in parsed.items()
            }
        except VerifyException as error:
            parser.raise_error(f"{cls.name}: {error}", position, position + 1)
        types = syntax.parse_result_types(parser) or ()
        regions = [parser.parse_region() for _ in cls.get_irdl_definition().regions]
        for region in regions:
            if not region.blocks:
                region.add_block(Block())
        return cls.create(operands=operands, properties=properties, result_types=types, regions=regions)

    def print(self, printer: Printer) -> None:
        named = [(name, a.data) for name, a in self.properties.items() if isinstance(a, ValueAttr)]
        syntax.print_arguments(printer, [*((None, operand) for operand in self.operands), *named])
        syntax.print_result_types(printer, self.result_types)
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region)


class BlockOp(PlainOp):
    """An op that holds one block, and has the effects of the ops in it."""

    body = region_def("single_block")
    traits = traits_def(NoTerminator(), RecursiveMemoryEffect())

    @property
    def block(self) -> Block:
        return self.regions[0].block
