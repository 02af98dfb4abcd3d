"""A lowered function, as the facts that a target needs."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import SSAValue

from opc.dialect.function import FuncOp, returned
from opc.dialect.loop import KernelOp
from opc.dialect.operation import GraphOp, value_of
from opc.dialect.ops.creation import Constant
from opc.lowering.memory import ALIGNMENT, byte_count, symbols_of
from opc.passes.canonicalize import guards_of
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.weights import Weight


def aligned(size: Size) -> Size:
    return dims.ceildiv(size, ALIGNMENT) * ALIGNMENT


class Program:
    """Each buffer is an input, an output, a weight, a result of setup, or a slot of the workspace."""

    def __init__(self, function: FuncOp) -> None:
        block = function.block
        self.signature = function.signature
        self.guards = guards_of(function)
        self.inputs: list[SSAValue] = list(block.args)
        self.outputs = list(returned(block))
        self.kernels = [op for op in block.ops if isinstance(op, KernelOp)]
        self.weights: dict[SSAValue, Weight] = {}
        for op in block.ops:
            if isinstance(op, GraphOp) and isinstance(constant := op.bound(), Constant):
                self.weights[op.results[0]] = constant.arguments["value"]
        self.kept = [result for kernel in self.kernels if kernel.setup for result in kernel.results]
        self.slots = {
            r: slot for k in self.kernels for r, slot in zip(k.results, k.slots) if slot is not None
        }
        needs: list[Size] = [0] * (max(self.slots.values(), default=-1) + 1)
        for value, slot in self.slots.items():
            needs[slot] = dims.maximum(needs[slot], byte_count(value))
        self.slot_sizes = list(map(aligned, needs))
        self.shapes = list(
            dict.fromkeys(value_of(r).shape for kernel in self.kernels for r in kernel.results)
        )
        self.symbols = sorted({name for kernel in self.kernels for name in symbols_of(kernel)})

    def sizes(self) -> Iterable[Size]:
        """Every expression that a call evaluates."""
        yield from (guard.condition for guard in self.guards)
        yield from (size for shape in self.shapes for size in shape)
        yield from map(dims.symbol, self.symbols)
