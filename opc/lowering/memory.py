"""The memory plan, which completes the host program: what runs at load, and which buffers share a slot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from opc.dialect.function import FusionOp, ReturnOp, entry, returned
from opc.dialect.host import (
    HostAllocOp,
    HostFreeOp,
    HostGuardOp,
    KernelFuncOp,
    LaunchOp,
    SetupOp,
    kernel_functions,
)
from opc.dialect.loop import CheckOp, KernelOp, symbols_of
from opc.dialect.operation import GraphOp, value_of
from opc.dialect.ops.creation import SizeGuard
from opc.dialect.syntax import type_of
from opc.errors import UnsupportedError
from opc.passes.canonicalize import guard_of
from opc.shapes import dims, logic
from opc.shapes.dims import Size

MAX_SETUP_BYTES = 1 << 27
"""How much a loaded model may keep of values that no input affects, beyond a rearranged copy of weights."""


def byte_count(value: SSAValue) -> Size:
    tensor = value_of(value)
    return tensor.size * tensor.dtype.itemsize


def _at_load(
    launches: Sequence[LaunchOp], functions: Mapping[str, KernelFuncOp], outputs: set[SSAValue]
) -> list[LaunchOp]:
    """The launches that need to run only once."""
    is_fixed = {
        name: not symbols_of(function.kernel) and not any(isinstance(op, CheckOp) for op in function.walk())
        for name, function in functions.items()
    }
    chosen: dict[Operation | Block, LaunchOp] = {}
    budget: Size = MAX_SETUP_BYTES
    for launch in launches:
        is_constant = all(isinstance(x.owner, GraphOp) or x.owner in chosen for x in launch.operands)
        if is_constant and is_fixed[launch.kernel] and outputs.isdisjoint(launch.results):
            weights = (byte_count(x) for x in launch.operands if isinstance(x.owner, GraphOp))
            size = dims.maximum(dims.total(map(byte_count, launch.results)) - dims.total(weights), 0)
            if size <= budget:
                chosen[launch], budget = launch, budget - size
    return list(chosen.values())


def _waste(slot: Size, size: Size) -> tuple[int, int]:
    """Best is a slot that is known to be large enough, and of those the tightest."""
    fits, grows = dims.nonnegative(slot - size), dims.nonnegative(size - slot)
    return 0 if fits else 1 if grows else 2, max(map(abs, dims.interval(slot - size)))


def _free_intermediates(launches: Sequence[LaunchOp], outputs: set[SSAValue]) -> None:
    last_user = {buffer: launch for launch in launches for buffer in launch.operands}
    for buffer in (x for launch in launches for x in launch.outputs if x not in outputs):
        Rewriter.insert_op(HostFreeOp.make([buffer]), InsertPoint.after(last_user[buffer]))


def _assign_slots(block: Block, outputs: set[SSAValue]) -> None:
    sizes: list[Size] = []
    free: list[int] = []
    slots: dict[SSAValue, int] = {}
    for op in block.ops:
        if isinstance(op, HostFreeOp):
            free.append(slots[op.buffer])
        elif isinstance(op, HostAllocOp) and op.buffer not in outputs:
            size = byte_count(op.buffer)
            if not free:
                free.append(len(sizes))
                sizes.append(size)
            slot = op.slot = slots[op.buffer] = min(free[-16:], key=lambda slot: _waste(sizes[slot], size))
            free.remove(slot)
            sizes[slot] = dims.maximum(sizes[slot], size)


def _move_to_setup(launches: Sequence[LaunchOp], before: Operation) -> None:
    block, buffers = Block(), [buffer for launch in launches for buffer in launch.outputs]
    for op in (op for launch in launches for op in (*(buffer.owner for buffer in launch.outputs), launch)):
        assert isinstance(op, Operation) and before.parent
        block.add_op(before.parent.detach_op(op))
    kept = [buffer for buffer in buffers if any(use.operation.parent is not block for use in buffer.uses)]
    setup = SetupOp.make((), map(type_of, kept), Region(block))
    for buffer, result in zip(kept, setup.results):
        buffer.replace_uses_with_if(result, lambda use: use.operation.parent is not block)
    block.add_op(ReturnOp.create(operands=kept))
    Rewriter.insert_op(setup, InsertPoint.before(before))


@dataclass(frozen=True)
class PlanMemory(ModulePass):
    """Gives each launch buffers to write, which are freed after their last reader.

    On the `host` they share the slots of one workspace, what no input affects is computed at load, and a
    launch with no elements is skipped. A `device` has an allocator, and operators that take empty tensors.
    """

    name: ClassVar[str] = "opc-plan-memory"
    space: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        block = entry(op).block
        functions = kernel_functions(op)
        is_outlined = all(
            isinstance(f.block.first_op, KernelOp) and len(f.block.ops) == 2 for f in functions.values()
        )
        if not is_outlined or any(isinstance(inner, KernelOp | FusionOp) for inner in block.ops):
            raise UnsupportedError("the kernels must be lowered and outlined first")
        launches = [inner for inner in block.ops if isinstance(inner, LaunchOp) and inner.results]
        if not launches:
            return
        once = set(_at_load(launches, functions, set(returned(block))) if self.space == "host" else ())
        planned = {self._with_buffers(launch): launch in once for launch in launches}
        start = next(inner for inner in block.ops if isinstance(inner, HostAllocOp))
        # Guards and constants come first, so that a refused call has run nothing.
        for inner in [inner for inner in block.ops if isinstance(inner, GraphOp)]:
            block.detach_op(inner)
            Rewriter.insert_op(
                _host_guards(inner) if inner.definition is SizeGuard else inner, InsertPoint.before(start)
            )
        each_call = [launch for launch, is_once in planned.items() if not is_once]
        if once:
            first = each_call[0].outputs[0].owner
            assert isinstance(first, Operation)
            _move_to_setup([launch for launch, is_once in planned.items() if is_once], first)
        _free_intermediates(each_call, set(returned(block)))
        if self.space == "host":
            _assign_slots(block, set(returned(block)))

    def _with_buffers(self, launch: LaunchOp) -> LaunchOp:
        allocs = [HostAllocOp.make((), [type_of(result)], space=self.space) for result in launch.results]
        buffers = [alloc.buffer for alloc in allocs]
        planned = LaunchOp.create(operands=[*launch.operands, *buffers], properties=launch.properties)
        planned.writes, planned.location = len(buffers), launch.location
        if self.space == "host":
            planned.when = logic.all_of(*(logic.unequal(size, 0) for size in value_of(buffers[0]).shape))
        Rewriter.replace_op(launch, [*allocs, planned], buffers)
        return planned


def _host_guards(op: GraphOp) -> list[Operation]:
    guards: list[Operation] = [
        HostGuardOp.make(condition=guard.condition, message=guard.message, code=guard.code)
        for guard in guard_of(op)
    ]
    for guard in guards:
        guard.location = op.location
    return guards
