"""The memory plan: intermediate buffers share the slots of one workspace."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from opc.dialect.function import FuncOp, returned
from opc.dialect.loop import CheckOp, KernelOp, ScratchOp, expressions
from opc.dialect.operation import GraphOp, value_of
from opc.passes.base import FunctionPass
from opc.shapes import dims
from opc.shapes.dims import Size

ALIGNMENT = 64
MAX_SETUP_BYTES = 1 << 27
"""How much a loaded model may keep of values that no input affects, beyond a rearranged copy of weights."""


def byte_count(value: SSAValue) -> Size:
    tensor = value_of(value)
    return tensor.size * tensor.dtype.itemsize


def symbols_of(kernel: KernelOp) -> list[str]:
    """The names of the sizes that a kernel needs."""
    sizes = [size for op in kernel.block.walk() for size in expressions(op)]
    sizes += map(byte_count, kernel.results)
    sizes += (byte_count(op.results[0]) for op in kernel.block.walk() if isinstance(op, ScratchOp))
    return sorted({v.name for size in sizes for v in dims.variables(size) if isinstance(v, dims.Symbol)})


def _mark_setup(kernels: list[KernelOp], outputs: set[SSAValue]) -> None:
    budget: Size = MAX_SETUP_BYTES
    for kernel in kernels:
        owners = (operand.owner for operand in kernel.operands)
        is_constant = all(isinstance(o, GraphOp) or (isinstance(o, KernelOp) and o.setup) for o in owners)
        if is_constant and outputs.isdisjoint(kernel.results) and not symbols_of(kernel):
            weights = (byte_count(x) for x in kernel.operands if isinstance(x.owner, GraphOp))
            size = dims.maximum(dims.total(map(byte_count, kernel.results)) - dims.total(weights), 0)
            kernel.setup = size <= budget and not any(isinstance(op, CheckOp) for op in kernel.walk())
            budget -= size * kernel.setup


def _waste(slot: Size, size: Size) -> tuple[int, int]:
    """Best is a slot that is known to be large enough, and of those the tightest."""
    fits, grows = dims.nonnegative(slot - size), dims.nonnegative(size - slot)
    return 0 if fits else 1 if grows else 2, max(map(abs, dims.interval(slot - size)))


@dataclass(frozen=True)
class PlanMemory(FunctionPass):
    """Gives each intermediate a slot that is free again after its last reader, and marks the kernels that
    need to run only once."""

    name = "opc-plan-memory"

    def run(self, function: FuncOp) -> None:
        kernels = [op for op in function.block.ops if isinstance(op, KernelOp)]
        outputs = set(returned(function.block))
        _mark_setup(kernels, outputs)
        last_user = {value: kernel for kernel in kernels for value in (*kernel.results, *kernel.operands)}
        sizes: list[Size] = []
        free: list[int] = []
        slots: dict[SSAValue, int] = {}
        for kernel in kernels:
            for result in kernel.results:
                if kernel.setup or result in outputs:
                    continue
                size = byte_count(result)
                if not free:
                    free.append(len(sizes))
                    sizes.append(size)
                slot = slots[result] = min(free[-16:], key=lambda slot: _waste(sizes[slot], size))
                free.remove(slot)
                sizes[slot] = dims.maximum(sizes[slot], size)
            kernel.slots = tuple(map(slots.get, kernel.results))
            free += (
                slots[v] for v in (*kernel.operands, *kernel.results) if v in slots and last_user[v] is kernel
            )
