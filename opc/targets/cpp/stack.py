"""Which scratch buffers lie on the stack."""

from __future__ import annotations

from dataclasses import dataclass

from opc.dialect import loop as ir
from opc.dialect.function import FuncOp
from opc.lowering.memory import byte_count
from opc.passes.base import FunctionPass
from opc.shapes import dims
from opc.targets.cpp.schedule import kernels_in

MAX_STACK_BYTES = 60 << 10
"""For all the scratch of a kernel, so that it runs on the 128 KiB stack of a thread under musl."""
SYMBOLIC_BYTES = 16 << 10
"""The room for a buffer whose size is not known until the call."""


@dataclass(frozen=True)
class PlaceScratch(FunctionPass):
    """Gives each kernel's stack to its smallest buffers, for which allocating would cost the most."""

    name = "opc-place-scratch"

    def run(self, function: FuncOp) -> None:
        for kernel in kernels_in(function):
            sizes = {op: byte_count(op.results[0]) for op in kernel.walk() if isinstance(op, ir.ScratchOp)}
            left = MAX_STACK_BYTES
            for op, size in sorted(sizes.items(), key=lambda item: dims.interval(item[1])[1]):
                room = size * (size <= left) if isinstance(size, int) else min(SYMBOLIC_BYTES, left)
                op.on_stack, left = room // ir.dtype_of(op.results[0]).itemsize, left - room
