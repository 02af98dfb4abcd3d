"""The CPU dialect: loop ops with the decisions of a CPU's schedule. The C++ printer makes none of its own."""

from __future__ import annotations

import re
from collections.abc import Iterator

from xdsl.ir import Block, Dialect, Operation
from xdsl.irdl import operand_def, result_def, traits_def, var_operand_def
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, NoMemoryEffect

from opc.dialect import loop as ir
from opc.dialect.attributes import (
    CountAttr,
    FlagAttr,
    NumberAttr,
    SizeAttr,
    SizesAttr,
    TextAttr,
    TextsAttr,
    TypeAttr,
)
from opc.dialect.plain import Property
from opc.shapes.dims import Shape
from opc.shapes.dtypes import DType


class CpuLoop(ir.LoopOp):
    """`lanes` iterations of at most `lane_bytes` make a vector, and `unroll` iterations or vectors are
    interleaved. The loop runs as these `parts`, in order:

    - `whole`: steps of `unroll` vectors;
    - `single`: steps of one vector;
    - `partial`: vectors that may have inactive lanes;
    - `overlap`: the least steps, of which the last is moved back to end with the loop.
    """

    lanes = Property(CountAttr, 1)
    lane_bytes = Property(CountAttr, 0)
    unroll = Property(CountAttr, 1)
    parts = Property(TextsAttr, ("whole",))

    @property
    def least_step(self) -> int:
        return self.lanes if self.lanes > 1 else self.unroll

    def check(self) -> None:
        super().check()
        self.require(
            self.lanes.bit_count() == 1 and self.unroll, "it needs 2^k lanes, and an unroll of 1 or more"
        )
        self.require(self.lanes == 1 or not vector_loop_of(self), "it cannot be a vector within a vector")
        self.require(set(self.parts) <= {"whole", "single", "partial", "overlap"}, "it has an unknown part")


class CpuForOp(CpuLoop, ir.ForOp):
    """A `threaded` loop is shared among threads if the `work` of its nest, in instructions, repays that."""

    name = "cpu.for"
    threaded = Property(FlagAttr, False)
    work = Property(SizeAttr, 0)

    def check(self) -> None:
        super().check()
        is_reordered = self.threaded or self.lanes * self.unroll > 1
        self.require(not (is_reordered and self.is_sequential), "a running total needs its steps in order")
        self.require(
            not (self.threaded and "overlap" in self.parts), "threads cannot share steps that overlap"
        )


class CpuFoldOp(CpuLoop, ir.FoldOp):
    """With `chunk`, that many steps are summed apart and added to the total with compensation, which bounds
    the rounding error of a long sum."""

    name = "cpu.fold"
    chunk = Property(CountAttr, 0)

    def check(self) -> None:
        super().check()
        self.require(not self.chunk or self.combiner == "sum", "only a sum has chunks")
        self.require("overlap" not in self.parts, "it would count overlapping steps twice")


class VectorLoadOp(ir.LoadOp):
    """A load whose lanes lie `stride` apart, of the kind `contiguous`, `spaced` (whole loads and a shuffle),
    `strided` or `transposed` (square blocks, with the interleaved steps of the loop `across`); or else a
    `gather`. A step that is too small for its kind is strided."""

    name = "cpu.load"
    kind = Property(TextAttr)
    stride = Property(SizeAttr, 1)
    across = Property(TextAttr, "")

    def check(self) -> None:
        super().check()
        kinds = ("contiguous", "spaced", "strided", "transposed", "gather")
        self.require(
            self.kind in kinds and vector_loop_of(self), f"it needs a vector loop, and a kind of {kinds}"
        )


class VectorStoreOp(ir.StoreOp):
    """A store whose lanes lie `stride` apart, of the kind `contiguous`, `strided` or `interleaved` (several
    values, by shuffles); or else a `scatter`."""

    name = "cpu.store"
    kind = Property(TextAttr)
    stride = Property(SizeAttr, 1)

    def check(self) -> None:
        super().check()
        kinds = ("contiguous", "strided", "interleaved", "scatter")
        self.require(
            self.kind in kinds and vector_loop_of(self), f"it needs a vector loop, and a kind of {kinds}"
        )


class StackScratchOp(ir.ScratchOp):
    """It is on the stack if it has at most `on_stack` elements. Any other scratch is on the heap."""

    name = "cpu.scratch"
    on_stack = Property(CountAttr)


class PrefetchOp(ir.KernelPart):
    """Asks for the buffer's element `at`, which may lie outside it, in one of `every` interleaved vectors."""

    name = "cpu.prefetch"
    buffer = operand_def(TypeAttr)
    at = Property(SizeAttr)
    every = Property(CountAttr, 1)
    # It changes the cache. An op that only reads would be removed as dead.
    traits = traits_def(MemoryWriteEffect())

    @property
    def expressions(self) -> Shape:
        return (self.at,)

    def check(self) -> None:
        super().check()
        self.require_buffers(self.buffer)


class MultiplyAddOp(ir.KernelPart):
    """`a * b + total` of floats, as a step of a sum. It rounds once where the machine can."""

    name = "cpu.multiply_add"
    a = operand_def(TypeAttr)
    b = operand_def(TypeAttr)
    total = operand_def(TypeAttr)
    result = result_def(TypeAttr)
    traits = traits_def(NoMemoryEffect())

    def check(self) -> None:
        self.require_scalars(*self.operands, self.result, like=self.result)
        self.require(ir.dtype_of(self.result) in (DType.f32, DType.f64), "it takes f32 or f64")


class QuotientOp(ir.KernelPart):
    """An f32 over a fixed `divisor`, rounded to an i32 from `low` to `high`. A NaN gives `low`."""

    name = "cpu.quotient"
    dividend = operand_def(TypeAttr)
    result = result_def(TypeAttr)
    divisor = Property(NumberAttr)
    low = Property(SizeAttr)
    high = Property(SizeAttr)
    traits = traits_def(NoMemoryEffect())

    @staticmethod
    def takes(divisor: object) -> bool:
        """Whether no step can overflow, nor underflow where that would matter."""
        return isinstance(divisor, int | float) and 2.0**-60 <= divisor <= 2.0**60

    def check(self) -> None:
        super().check()
        self.require_scalars(self.dividend, self.result)
        dtypes = ir.dtype_of(self.dividend), ir.dtype_of(self.result)
        self.require(dtypes == (DType.f32, DType.i32), "it takes an f32 and gives an i32")
        self.require(self.takes(self.divisor), "its divisor must be from 2^-60 to 2^60")
        ends = self.low, self.high
        self.require(all(isinstance(end, int) and abs(end) < 256 for end in ends), "its ends must be small")


class MicrokernelOp(ir.KernelPart):
    """Calls a `function` of a header in `opc/targets/cpu/include/opc/microkernels/`, which describes it.

    Its arguments are the buffers from their `offsets` on, then the `sizes`. It writes the first buffer, in
    about `work` instructions. All its calls together take no less time than `multiply_adds` of f32.
    """

    name = "cpu.microkernel"
    buffers = var_operand_def(TypeAttr)
    function = Property(TextAttr)
    parameters = Property(TextsAttr)
    offsets = Property(SizesAttr)
    sizes = Property(SizesAttr)
    work = Property(SizeAttr)
    multiply_adds = Property(SizeAttr, 0)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    @property
    def expressions(self) -> Shape:
        return *self.offsets, *self.sizes, self.work

    @property
    def instance(self) -> str:
        return f"{self.function}<{', '.join(self.parameters)}>"

    def check(self) -> None:
        super().check()
        self.require(len(self.offsets) == len(self.buffers) > 0, "it needs buffers, and an offset for each")
        self.require(
            re.fullmatch(r"\w+::\w+<[\w, ]+>", self.instance), "its function and parameters must be names"
        )
        self.require_buffers(*self.buffers[:1], written=True)
        self.require_buffers(*self.buffers[1:])


def loops_in(block: Block) -> Iterator[CpuLoop]:
    return (op for op in block.ops if isinstance(op, CpuLoop))


def loops_around(op: Operation) -> Iterator[CpuLoop]:
    while isinstance(parent := op.parent_op(), CpuLoop):
        yield (op := parent)


def vector_loop_of(op: Operation) -> CpuLoop | None:
    return next((loop for loop in loops_around(op) if loop.lanes > 1), None)


CPU = Dialect(
    "cpu",
    [
        CpuForOp,
        CpuFoldOp,
        VectorLoadOp,
        VectorStoreOp,
        StackScratchOp,
        PrefetchOp,
        MultiplyAddOp,
        QuotientOp,
        MicrokernelOp,
    ],
)
