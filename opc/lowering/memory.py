"""The memory plan, which completes the host program: what runs at load, and which buffers share a slot."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from opc.dialect import host
from opc.dialect.function import FuncOp, FusionOp, ReturnOp, entry, ops_in, returned
from opc.dialect.host import HostAllocOp, HostFreeOp, LaunchOp, allocation_of, host_ops
from opc.dialect.loop import KernelOp
from opc.dialect.operation import value_of
from opc.dialect.syntax import type_of
from opc.errors import UnsupportedError
from opc.lowering.buffers import Bufferizer, with_buffers
from opc.lowering.hoist import byte_count, hoist_guards, hoist_invariants, launches_at_load, symbols_in
from opc.lowering.kernels import KernelUse
from opc.lowering.ties import tie_results
from opc.passes.lasting import detached_markers, updates_of
from opc.shapes import dims
from opc.shapes.dims import Size

MAX_UNUSED_BYTES = 1 << 20
"""A buffer of a branch or a loop may never be needed. Up to this size, it is in the workspace anyway."""


def _waste(slot: Size, size: Size) -> tuple[int, int]:
    """Best is a slot that is known to be large enough, and of those the tightest."""
    fits, grows = dims.nonnegative(slot - size), dims.nonnegative(size - slot)
    return 0 if fits else 1 if grows else 2, max(map(abs, dims.interval(slot - size)))


def _choose_heap(function: FuncOp) -> None:
    """The workspace is laid out when the call starts, and its buffers stay where they are."""
    known = function.signature.definitions.keys()
    for op in host_ops(function.block):
        if isinstance(op, HostAllocOp | host.ReuseOp) and not isinstance(op.parent_op(), host.SetupOp):
            if op.parent is function.block:
                is_planned = symbols_in(*value_of(op.buffer).shape) <= known
            else:
                is_planned = dims.interval(byte_count(op.buffer))[1] <= MAX_UNUSED_BYTES
                is_planned = is_planned and not symbols_in(*value_of(op.buffer).shape)
            moving: SSAValue | None = None if is_planned else op.buffer
        else:
            moving = op.source if isinstance(op, host.MoveOp) else None
        if moving and (alloc := allocation_of(moving)):
            alloc.on_heap = True


def _copy_out(function: FuncOp) -> None:
    """A result whose size the inputs give goes to the caller's memory."""
    end, known = function.block.last_op, function.signature.definitions.keys()
    assert end is not None
    for number, value in enumerate(list(end.operands)):
        if (home := allocation_of(value)) and home.on_heap and symbols_in(*value_of(value).shape) <= known:
            alloc = HostAllocOp.make((), [type_of(value)])
            Rewriter.insert_op([alloc, host.CopyOp.make([value, alloc.buffer])], InsertPoint.before(end))
            end.operands[number] = alloc.buffer


def _free_intermediates(block: Block, kept: Collection[HostAllocOp | None]) -> None:
    last_user: dict[HostAllocOp, Operation] = {}
    for op in [op for op in block.ops if not isinstance(op, host.SetupOp)]:
        if isinstance(op, HostAllocOp):
            last_user[op] = op
        for x in (x for inner in op.walk() for x in inner.operands):
            if (alloc := allocation_of(x)) in last_user:
                last_user[alloc] = op
        for region in op.regions:
            _free_intermediates(region.block, ())
    for alloc, user in last_user.items():
        if alloc not in kept and not isinstance(user, ReturnOp):
            Rewriter.insert_op(HostFreeOp.make([alloc.buffer]), InsertPoint.after(user))


def _assign_slots(block: Block, outputs: Collection[HostAllocOp | None]) -> None:
    """The workspace and the heap each have slots of their own."""
    sizes: dict[bool, list[Size]] = {False: [], True: []}
    free: dict[bool, list[int]] = {False: [], True: []}
    for op in host_ops(block):
        if isinstance(op, HostFreeOp) and (alloc := allocation_of(op.buffer)):
            free[alloc.on_heap].append(int(alloc.slot))
        elif isinstance(op, HostAllocOp) and not isinstance(op.parent_op(), host.SetupOp):
            if op in outputs and not op.on_heap:
                continue
            own, unused = sizes[op.on_heap], free[op.on_heap]
            size = 0 if op.on_heap else byte_count(op.buffer)
            if not unused:
                unused.append(len(own))
                own.append(size)
            slot = op.slot = min(
                unused[:-17:-1] if op.on_heap else unused[-16:], key=lambda k: _waste(own[k], size)
            )
            unused.remove(slot)
            own[slot] = dims.maximum(own[slot], size)


def _move_to_setup(launches: Sequence[LaunchOp], main: Block) -> None:
    block, buffers = Block(), [buffer for launch in launches for buffer in launch.outputs]
    for op in (op for launch in launches for op in (*(buffer.owner for buffer in launch.outputs), launch)):
        assert isinstance(op, Operation) and op.parent
        block.add_op(op.parent.detach_op(op))
    kept = [buffer for buffer in buffers if any(use.operation.parent is not block for use in buffer.uses)]
    setup = host.SetupOp.make((), map(type_of, kept), Region(block))
    for buffer, result in zip(kept, setup.results):
        buffer.replace_uses_with_if(result, lambda use: use.operation.parent is not block)
    block.add_op(ReturnOp.create(operands=kept))
    first = next(op for op in main.ops if op.name not in ("opc.constant", host.HostGuardOp.name))
    Rewriter.insert_op(setup, InsertPoint.before(first))


@dataclass(frozen=True)
class PlanMemory(ModulePass):
    """Gives each launch buffers to write, which are freed after their last reader.

    On the `host` they share slots, what no input affects is computed at load, an update takes over the memory
    of what it updates, and a launch with no elements is skipped. A `device` has an allocator, and operators
    that take empty tensors.
    """

    name: ClassVar[str] = "opc-plan-memory"
    space: str = "host"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function, functions = entry(op), host.kernel_functions(op)
        block, ops = function.block, list(ops_in(function.block))
        is_outlined = all(
            isinstance(f.block.first_op, KernelOp) and len(f.block.ops) == 2 for f in functions.values()
        )
        if not is_outlined or any(isinstance(inner, KernelOp | FusionOp) for inner in ops):
            raise UnsupportedError("the kernels must be lowered and outlined first")
        if any(isinstance(inner, HostAllocOp) for inner in ops):
            return
        facts = {name: KernelUse(f.kernel) for name, f in functions.items()}
        updates, markers = updates_of(function), detached_markers(function)
        hoist_guards(block)
        hoist_invariants(block, facts)
        if once := self.space == "host" and launches_at_load(block, facts):
            _move_to_setup([with_buffers(launch, None, self.space) for launch in once], block)
        Bufferizer(facts, self.space, {marker.operands[0] for marker in markers}).block(block, set())
        _choose_heap(function)
        _copy_out(function)
        if markers:
            tie_results(function, updates, facts)
        outputs = set(map(allocation_of, returned(block)))
        _free_intermediates(block, outputs)
        if self.space == "host":
            _assign_slots(block, outputs)
        Rewriter.insert_op(markers, InsertPoint.at_start(block))
        for name in functions.keys() - {
            step.kernel for step in host_ops(block) if isinstance(step, LaunchOp)
        }:
            Rewriter.erase_op(functions[name])
