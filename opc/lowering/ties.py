"""Which results may be written over the inputs that the caller gives up."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from opc.dialect.function import FuncOp, returned
from opc.dialect.host import CopyOp, HostAllocOp, LaunchOp, allocation_of
from opc.lowering.hoist import Facts, byte_count
from opc.shapes.updates import Updates


def tie_results(function: FuncOp, updates: Updates, facts: Facts) -> None:
    """Sets `over` on their allocations. The program is right whether or not the caller makes use of that."""
    signature, block = function.signature, function.block
    outputs = dict(zip(signature.outputs, returned(block)))
    places = {op: place for place, op in enumerate(block.ops)}

    def users(buffer: SSAValue) -> Iterator[Operation]:
        return (op for use in buffer.uses if (op := block.find_ancestor_op_in_block(use.operation)))

    def writer(alloc: HostAllocOp) -> Operation:
        return min(users(alloc.buffer), key=places.__getitem__)

    def starts_from(x: SSAValue, op: Operation) -> bool:
        is_update = isinstance(op, CopyOp) or (isinstance(op, LaunchOp) and facts[op.kernel].updates)
        return is_update and op.operands[0] is x

    def fits(x: SSAValue, alloc: HostAllocOp, is_state: bool) -> bool:
        op = writer(alloc)
        if any(places[user] > places[op] for user in users(x)):
            return False
        if is_state:
            # A routine notes what it overwrites, so that a failed call can be undone.
            return starts_from(x, op)
        if byte_count(x) != byte_count(alloc.buffer):
            return False
        if x not in op.operands or starts_from(x, op):
            return True
        return isinstance(op, LaunchOp) and facts[op.kernel].can_overwrite(
            list(op.inputs).index(x), list(op.outputs).index(alloc.buffer)
        )

    given = [(k, n, x) for k, (n, x) in enumerate(zip(signature.inputs, block.args))]
    given = [(k, name, x) for k, name, x in given if name in updates.outputs or name in updates.donated]
    # An input that has an output of its own chooses first.
    for position, name, x in sorted(given, key=lambda item: item[1] not in updates.outputs):
        wanted = [outputs[updates.outputs[name]]] if name in updates.outputs else outputs.values()
        allocs = (
            alloc for alloc in map(allocation_of, wanted) if alloc and not alloc.on_heap and alloc.over == -1
        )
        fitting = [alloc for alloc in allocs if fits(x, alloc, name in updates.state)]
        if fitting:
            alloc = min(fitting, key=lambda alloc: x not in writer(alloc).operands)
            alloc.over = position
            if isinstance(op := writer(alloc), LaunchOp) and x in op.operands:
                facts[op.kernel].kernel.in_place = True
