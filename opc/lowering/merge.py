"""Making each fusion a function that is launched, and one function of equal ones. The layers of a deep
model are then lowered and scheduled once."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from opc.dialect.attributes import ArgumentAttr, spell
from opc.dialect.definition import sizes_in
from opc.dialect.function import FuncOp, FusionOp, ReturnOp, blocks_in, entry, ops_in
from opc.dialect.host import KernelFuncOp, LaunchOp, kernel_functions
from opc.dialect.operation import GraphOp
from opc.dialect.primitives import Assertion, Indirection
from opc.dialect.syntax import type_of
from opc.lowering.lower import operands_of, source_of

Group = Sequence[FusionOp]
"""Fusions that are lowered together. Only the last one's results are read outside."""


def constants_in(function: FuncOp | KernelFuncOp) -> set[SSAValue]:
    """The values that no input of the model affects."""
    positions = function.constants if isinstance(function, KernelFuncOp) else ()
    constants: set[SSAValue] = {function.block.args[position] for position in positions}
    for op in ops_in(function.block):
        is_fusion = isinstance(op, FusionOp) and constants.issuperset(operands_of(op)) and _is_fixed(op)
        if is_fusion or (isinstance(op, GraphOp) and not op.regions):
            constants.update(op.results)
    return constants


def _is_fixed(fusion: FusionOp) -> bool:
    arguments = (
        a.data for op in fusion.block.ops for a in op.properties.values() if isinstance(a, ArgumentAttr)
    )
    return not any(True for argument in arguments for _ in sizes_in(argument))


def _inputs(group: Group) -> list[SSAValue]:
    inner = {result for fusion in group for result in fusion.results}
    return list(dict.fromkeys(x for fusion in group for x in operands_of(fusion) if x not in inner))


def _can_fail(op: Operation) -> bool:
    return isinstance(op, GraphOp) and issubclass(op.definition, Indirection | Assertion)


def in_order_of_use(fusion: FusionOp) -> None:
    """Puts each op just before its first use. Otherwise equal layers differ where one has an op that they
    share."""
    ordered: dict[Operation, None] = {}

    def visit(op: Operation) -> None:
        for source in (x.owner for x in op.operands):
            if isinstance(source, Operation) and source.parent is fusion.block and source not in ordered:
                visit(source)
        ordered[op] = None

    assert fusion.block.last_op is not None
    visit(fusion.block.last_op)
    if [op for op in fusion.block.ops if op in ordered] != list(ordered):
        fusion.block.add_ops([fusion.block.detach_op(op) for op in ordered])


def canonical_form(group: Group, constants: Collection[SSAValue]) -> Hashable:
    """Equal for groups that lower to the same kernels. An op that can fail names its place in the error."""
    inputs = _inputs(group)
    numbers = {value: number for number, value in enumerate(inputs)}
    form: list[Hashable] = [(type_of(x), x in constants) for x in inputs]
    for op in (op for fusion in group for op in (*fusion.block.ops, fusion)):
        arguments = [
            (name, spell(a.data)) for name, a in op.properties.items() if isinstance(a, ArgumentAttr)
        ]
        operands, types = map(numbers.get, op.operands), map(type_of, op.results)
        form.append((op.name, *arguments, *operands, *types, op.location if _can_fail(op) else None))
        numbers.update({result: len(numbers) + k for k, result in enumerate(op.results)})
    return tuple(form)


@dataclass(frozen=True)
class MergeFusions(ModulePass):
    """Makes a function of each distinct fusion, and launches it wherever that fusion stood."""

    name: ClassVar[str] = "opc-merge-fusions"

    def groups(self, fusions: Sequence[FusionOp], constants: Collection[SSAValue]) -> Iterator[Group]:
        """Where a target may keep several fusions together."""
        return ([fusion] for fusion in fusions)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        main, first = entry(op), len(kernel_functions(op))
        constants = constants_in(main)
        functions: dict[Hashable, KernelFuncOp] = {}
        fusions = ([f for f in block.ops if isinstance(f, FusionOp)] for block in blocks_in(main.block))
        for group in [group for own in fusions for group in self.groups(own, constants)]:
            form, inputs, last = canonical_form(group, constants), _inputs(group), group[-1]
            sources = tuple(source_of(member) for fusion in group for member in fusion.block.ops)
            if form not in functions:
                fixed = tuple(position for position, x in enumerate(inputs) if x in constants)
                symbol, body = f"fused{first + len(functions)}", _body(group, inputs)
                functions[form] = KernelFuncOp.make(
                    body=body, symbol=symbol, constants=fixed, sources=sources
                )
            launch = LaunchOp.make(
                inputs, map(type_of, last.results), kernel=functions[form].symbol, sources=sources
            )
            launch.reason, launch.location = last.reason, last.location
            constants.update(new for new, old in zip(launch.results, last.results) if old in constants)
            Rewriter.replace_op(last, launch)
            for fusion in reversed(group[:-1]):
                Rewriter.erase_op(fusion)
        op.body.block.add_ops(functions.values())


def _body(group: Group, inputs: Sequence[SSAValue]) -> Region:
    block = Block(arg_types=[x.type for x in inputs])
    values: dict[SSAValue, SSAValue] = dict(zip(inputs, block.args))
    block.add_ops([fusion.clone(values) for fusion in group])
    block.add_op(ReturnOp.create(operands=[values[result] for result in group[-1].results]))
    return Region(block)
