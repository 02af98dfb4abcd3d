"""Running things earlier: guards before the work that needs them, and launches before a loop or at load."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from opc.dialect.function import blocks_in, ops_in, returned
from opc.dialect.host import HostGuardOp, LaunchOp
from opc.dialect.operation import GraphOp, value_of
from opc.dialect.ops.control import WhileLoop
from opc.dialect.ops.creation import Constant, SizeGuard
from opc.dialect.ops.symbols import SizeDefinition
from opc.lowering.kernels import KernelUse
from opc.passes.canonicalize import guard_of
from opc.passes.data_sizes import symbols_defined_by
from opc.shapes import dims
from opc.shapes.dims import Size

MAX_SETUP_BYTES = 1 << 27
"""How much a loaded model may keep of values that no input affects, beyond a rearranged copy of weights."""
Facts = Mapping[str, KernelUse]


def byte_count(value: SSAValue) -> Size:
    tensor = value_of(value)
    return tensor.size * tensor.dtype.itemsize


def symbols_in(*sizes: Size) -> set[str]:
    return {variable.name for size in sizes for variable in dims.variables(size)}


def _is(op: Operation | Block, kind: type) -> bool:
    return isinstance(op, GraphOp) and issubclass(op.definition, kind)


def _defined_by(op: Operation) -> set[str]:
    return {op.arguments()["symbol"]} if _is(op, SizeDefinition) else set(symbols_defined_by(op))  # type: ignore[attr-defined]


def hoist_guards(main: Block) -> None:
    """Each guard comes as soon as its sizes are known, so that a refused call has run as little as it can.
    Constants come first too."""
    ends: dict[Block, Operation] = {}

    def place(op: Operation, block: Block, after: Operation | None) -> None:
        Rewriter.insert_op(op, InsertPoint.after(after) if after else InsertPoint.at_start(block))
        if after is ends.get(block):
            ends[block] = op

    for block in list(blocks_in(main)):
        definers: dict[str, list[Operation]] = {}
        order: dict[int, int] = {}
        for op in list(block.ops):
            if _is(op, Constant):
                place(block.detach_op(op), main, ends.get(main))
            elif _is(op, SizeGuard):
                for guard in guard_of(op):
                    new = HostGuardOp.make(condition=guard.condition, message=guard.message, code=guard.code)
                    new.location = op.location
                    runs = (definers[name] for name in symbols_in(guard.condition) & definers.keys())
                    run = max(runs, key=lambda run: order[id(run)], default=[])
                    place(new, block, run[-1] if run else ends.get(block))
                    run += [new] * bool(run)
                block.erase_op(op)
            elif isinstance(op, GraphOp) and (names := _defined_by(op)):
                definers.update(dict.fromkeys(names, run := list[Operation]([op])))
                order[id(run)] = len(order)


def hoist_invariants(main: Block, facts: Facts) -> None:
    """What each step of a loop would repeat, such as the packing of a weight, runs before the loop."""
    for loop in reversed([op for op in ops_in(main) if _is(op, WhileLoop)]):
        varying = {loop.arguments().get("counter", "step"), *symbols_defined_by(loop)}  # type: ignore[attr-defined]
        for block in (region.block for region in loop.regions):
            for op in list(block.ops):
                if isinstance(op, HostGuardOp):
                    # The launches after it may need it to hold.
                    varying |= symbols_in(op.condition)
                elif not isinstance(op, LaunchOp):
                    varying |= _defined_by(op)
                elif not (facts[op.kernel].can_fail or facts[op.kernel].symbols & varying or _reads_own(op)):
                    Rewriter.insert_op(block.detach_op(op), InsertPoint.before(loop))


def _reads_own(op: Operation) -> bool:
    """Whether it reads a value of its own block."""
    return any(op.parent in (x.owner, x.owner.parent) for x in op.operands)


def launches_at_load(main: Block, facts: Facts) -> list[LaunchOp]:
    """Those that need to run only once."""
    chosen: dict[Operation | Block, LaunchOp] = {}
    budget: Size = MAX_SETUP_BYTES
    outputs = set(returned(main))
    for launch in (op for op in ops_in(main) if isinstance(op, LaunchOp)):
        is_constant = all(_is(x.owner, Constant) or x.owner in chosen for x in launch.operands)
        kernel = facts[launch.kernel]
        if is_constant and not kernel.symbols and not kernel.can_fail and outputs.isdisjoint(launch.results):
            # A weight of 4 bits that no microkernel unpacks grows eightfold.
            weights = (8 * byte_count(x) for x in launch.operands if isinstance(x.owner, GraphOp))
            size = dims.maximum(dims.total(map(byte_count, launch.results)) - dims.total(weights), 0)
            if size <= budget:
                chosen[launch], budget = launch, budget - size
    return list(chosen.values())
