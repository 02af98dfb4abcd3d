"""A program, or one kernel of it, as a function of kernels that can be an operator."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from opc.dialect.builder import Builder
from opc.dialect.context import new_module
from opc.dialect.function import FuncOp, ReturnOp
from opc.dialect.host import HostAllocOp, HostFreeOp, HostGuardOp, LaunchOp
from opc.dialect.loop import KernelOp, symbols_of
from opc.dialect.syntax import type_of
from opc.dialect.value import Value
from opc.lowering.program import Program
from opc.shapes import dims
from opc.shapes.dtypes import DType
from opc.shapes.logic import Guard
from opc.shapes.signature import Signature
from opc.shapes.types import TensorType
from opc.targets.operators.names import EDITION


@dataclass(frozen=True)
class Outlined:
    """`function` returns the results of its kernels, and is no host program yet.

    Each of its inputs is in `values`, as the program's value that it stands for, or in `sizes`: a parameter
    that is named after a symbol of the program which the operands' shapes do not give. `results` has
    the program's value for each of its outputs.
    """

    function: FuncOp
    values: dict[str, SSAValue]
    sizes: tuple[str, ...]
    results: tuple[SSAValue, ...]

    @property
    def kernels(self) -> list[KernelOp]:
        return [op for op in self.function.block.ops if isinstance(op, KernelOp)]

    def ir(self) -> ModuleOp:
        """A copy, for passes to change."""
        return new_module([self.function.clone()])


def _ensure(g: Builder, guard: Guard) -> None:
    g.ensure(guard.condition, f"{guard.op}: {guard.message}" if guard.op else guard.message, guard.code)


def is_straight(program: Program) -> bool:
    """Whether it only launches kernels one after another, with no control flow and no size from data."""
    plain = LaunchOp | HostAllocOp | HostFreeOp | HostGuardOp | ReturnOp
    return all(isinstance(op, plain) for op in program.body)


def outline_all(program: Program, symbol: str) -> Outlined:
    """With the program's inputs, and then its constants."""
    signature, g = program.signature, Builder()
    values = dict(zip(signature.inputs, program.inputs))
    for number, constant in enumerate(program.weights):
        name = constant.name_hint or "constant"
        values[
            f"{name}_{number}" if name in (*values, *signature.outputs, *signature.definitions) else name
        ] = constant
    copies = {
        x: g.input(name, TensorType(type_of(x).dtype, type_of(x).shape), signature.defaults.get(name))
        for name, x in values.items()
    }
    for guard in program.guards:
        _ensure(g, guard)
    for launch in program.launches:
        kernel = program.kernels[launch.kernel]
        operands = (copies[x].ssa for x in launch.inputs)
        g.location = kernel.location
        copy = kernel.clone({own: ssa for own, ssa in zip(kernel.operands, operands) if ssa})
        copies.update(zip(launch.outputs, g.append(copy)))
    outputs = {name: copies[x] for name, x in zip(signature.outputs, program.outputs)}
    return Outlined(g.finish(symbol, outputs), values, (), tuple(program.outputs))


def outline(program: Program, launch: LaunchOp, edition: int = EDITION) -> Outlined:
    """The program's parameters stay parameters, and its guards on the kernel's sizes come along."""
    outer, kernel = program.signature, program.kernels[launch.kernel]
    taken = {*outer.inputs, *outer.outputs, *outer.definitions}

    def unused(name: str) -> str:
        return unused(f"{name}_") if name in taken else name

    shapes = [type_of(x).shape or () for x in (*kernel.operands, *kernel.results)]
    symbols = {
        *symbols_of(kernel),
        *(v.name for shape in shapes for size in shape for v in dims.variables(size)),
    }
    # Under another name an integer tensor defines no symbol, so no shape rule has to read its elements.
    names = {
        x: name
        for x, name in zip(program.inputs, outer.inputs)
        if name in outer.defaults or symbols.isdisjoint([name, *outer.element_symbols(name)])
    }
    values = {names.get(x, unused(f"x{k}")): x for k, x in enumerate(dict.fromkeys(launch.inputs))}
    types = {name: TensorType(type_of(x).dtype, type_of(x).shape) for name, x in values.items()}
    sizes: dict[str, TensorType] = {}
    while missing := sorted(symbols - Signature(types | sizes, {}).definitions.keys()):
        sizes[missing[0]] = TensorType(DType.i64, ())

    # The model's own inputs keep their order, ahead of the rest.
    places = {name: place for place, name in enumerate(outer.inputs)}
    g = Builder()
    for name in sorted(types | sizes, key=lambda name: places.get(name, len(places))):
        g.input(name, (types | sizes)[name], outer.defaults.get(name, 1 if name in sizes else None))
    arguments = {x: g.inputs[name].ssa for name, x in values.items()}
    for guard in program.guards:
        if {v.name for v in dims.variables(guard.condition)} <= symbols:
            _ensure(g, guard)
    operands = (arguments[x] for x in launch.inputs)
    copy = kernel.clone({own: ssa for own, ssa in zip(kernel.operands, operands) if ssa})
    g.location = kernel.location
    returned = dict(zip(program.outputs, outer.outputs))
    copies: dict[SSAValue, Value] = dict(zip(launch.outputs, g.append(copy)))
    # So do its outputs, whatever the order in which the kernel of some type computes them.
    results = tuple(dict.fromkeys([*(x for x in returned if x in copies and edition > 1), *copies]))
    outputs = {returned.get(x) or unused(f"y{k}"): copies[x] for k, x in enumerate(results)}
    return Outlined(g.finish("main", outputs), values, tuple(sizes), results)
