"""Which scratch buffers lie on the stack."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.rewriter import Rewriter

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.lowering.hoist import byte_count
from opc.shapes import dims
from opc.targets.cpu.passes import CpuPass

MAX_STACK_BYTES = 60 << 10
"""For all the scratch of a kernel, so that it runs on the 128 KiB stack of a thread under musl."""
SYMBOLIC_BYTES = 16 << 10
"""The room for a buffer whose size is not known until the call."""


@dataclass(frozen=True)
class PlaceScratch(CpuPass):
    """Gives each kernel's stack to its smallest buffers, for which allocating would cost the most."""

    name = "opc-place-scratch"

    def schedule(self, kernel: ir.KernelOp) -> None:
        sizes = {op: byte_count(op.results[0]) for op in kernel.walk() if isinstance(op, ir.ScratchOp)}
        left = MAX_STACK_BYTES
        for op, size in sorted(sizes.items(), key=lambda item: dims.interval(item[1])[1]):
            room = size * (size <= left) if isinstance(size, int) else min(SYMBOLIC_BYTES, left)
            on_stack, left = room // ir.dtype_of(op.buffer).itemsize, left - room
            Rewriter.replace_op(op, cpu.StackScratchOp.like(op, on_stack=on_stack))
