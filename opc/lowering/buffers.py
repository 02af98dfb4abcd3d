"""From values to buffers. Launches write to memory, and branches and loops assign to variables."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from opc.dialect import host
from opc.dialect.function import ReturnOp, returned
from opc.dialect.host import HostAllocOp, LaunchOp, allocation_of
from opc.dialect.operation import GraphOp, value_of
from opc.dialect.ops.control import Cond, WhileLoop
from opc.dialect.ops.symbols import Draw, ReadSize
from opc.dialect.syntax import type_of
from opc.lowering.hoist import Facts, byte_count
from opc.passes.data_sizes import symbols_defined_by
from opc.shapes import dims, logic

Symbols = dict[str, tuple[int, int]]


def with_buffers(launch: LaunchOp, first: Operation | None, space: str) -> LaunchOp:
    """The launch, writing to new buffers, or to the one that `first` gives."""
    makers = [first] if first else [HostAllocOp.make((), [type_of(x)], space=space) for x in launch.results]
    buffers = [maker.results[0] for maker in makers]
    planned = LaunchOp.create(operands=[*launch.operands, *buffers], properties=launch.properties)
    planned.writes, planned.location = len(buffers), launch.location
    if space == "host":
        planned.when = logic.all_of(*(logic.unequal(size, 0) for size in value_of(buffers[0]).shape))
    Rewriter.replace_op(launch, [*makers, planned], buffers)
    return planned


def _dies_at(buffer: SSAValue, op: Operation, later: Collection[Operation]) -> bool:
    """Whether no op of the block after `op` reads it."""
    assert op.parent is not None
    return not any(op.parent.find_ancestor_op_in_block(use.operation) in later for use in buffer.uses)


class Bufferizer:
    """A block owns the buffers that it makes. It may take over their memory where they die, and a branch may
    do so with those that die at it."""

    def __init__(self, facts: Facts, space: str, donated: Collection[SSAValue]) -> None:
        self.facts, self.space, self.donated = facts, space, donated

    def block(self, block: Block, owned: set[SSAValue]) -> set[SSAValue]:
        """Gives what it owns at its end."""
        later = dict.fromkeys(block.ops)
        for op in list(later):
            del later[op]
            read = {x for inner in op.walk() for x in inner.operands} if op.regions else op.operands[:1]
            dying = (
                {x for x in read if x in owned and _dies_at(x, op, later)} if self.space == "host" else set()
            )
            if isinstance(op, LaunchOp):
                owned.update(self._launch(op, dying))
            elif isinstance(op, GraphOp):
                owned.update(self._graph_op(op, dying))
        return owned

    def _launch(self, op: LaunchOp, dying: Collection[SSAValue]) -> Sequence[SSAValue]:
        kernel = self.facts[op.kernel]
        if self.space != "host" or not (dying or (op.operands and op.operands[0] in self.donated)):
            return with_buffers(op, None, self.space).outputs
        source, result = op.operands[0], op.results[0]
        reuse = (
            host.ReuseOp.make([source], [type_of(result)])
            if dying and (kernel.is_copy or kernel.updates)
            else None
        )
        if kernel.is_copy:
            maker = reuse or HostAllocOp.make((), [type_of(result)])
            copies = [] if reuse else [host.CopyOp.make([source, *maker.results])]
            Rewriter.replace_op(op, [maker, *copies], maker.results)
            return maker.results
        can_grow = isinstance(allocation_of(source), host.VariableOp)
        if reuse and not (can_grow or byte_count(source) == byte_count(result)):
            reuse.erase()
            reuse = None
        return with_buffers(op, reuse, self.space).outputs

    def _graph_op(self, operation: GraphOp, dying: set[SSAValue]) -> Sequence[SSAValue]:
        if operation.definition is Cond:
            return self._cond(operation, dying)
        if operation.definition is WhileLoop:
            return self._while(operation, dying)
        if operation.definition not in (ReadSize, Draw):
            return ()
        op, new = operation.resolved(), list[Operation]()
        if isinstance(op, Draw):
            new.append(host.HostDrawOp.make(symbol=op.symbol, seed=() if op.seed is None else (op.seed,)))
        elif isinstance(op, ReadSize):
            new.append(host.HostSizeOp.make(operation.operands[:1], symbol=op.symbol))
            if op.bound is not None:
                size = dims.Symbol(op.symbol, signed=True).dim
                is_within = logic.all_of(logic.at_least(size, 0), logic.at_least(op.bound, size))
                message = f"the size {op.symbol} must be from 0 to {op.bound}"
                new.append(host.HostGuardOp.make(condition=is_within, message=message, code="size"))
        _replace(operation, new, ())
        return ()

    def _cond(self, op: GraphOp, dying: set[SSAValue]) -> Sequence[SSAValue]:
        symbols, variables = symbols_defined_by(op), _variables(op)
        for region in op.regions:
            self._finish(region.block, set(dying), variables, symbols)
        branch = host.HostIfOp.create(
            operands=op.operands[:1], regions=list(map(op.detach_region, op.regions))
        )
        _replace(op, [branch], variables)
        return variables

    def _while(self, op: GraphOp, dying: set[SSAValue]) -> Sequence[SSAValue]:
        loop, symbols, variables = op.resolved(), symbols_defined_by(op), _variables(op)
        assert isinstance(loop, WhileLoop)
        within = {x for region in op.regions for inner in region.walk() for x in inner.operands}
        initial = [x.ssa for x in loop.initial if x.ssa]
        start = _assignments(initial, variables, dying - within, symbols)
        for block in (region.block for region in op.regions):
            for argument, variable in reversed(list(zip(block.args, variables))):
                argument.replace_all_uses_with(variable)
                block.erase_arg(argument)
        self.block(op.regions[0].block, set())
        self._finish(op.regions[1].block, set(variables), variables, symbols)
        new = host.HostWhileOp.create(regions=list(map(op.detach_region, op.regions)))
        new.counter, new.limit = loop.counter, () if loop.limit is None else (loop.limit,)
        _replace(op, [*start, new], variables)
        return variables

    def _finish(
        self, block: Block, owned: set[SSAValue], variables: Sequence[SSAValue], symbols: Symbols
    ) -> None:
        """The block ends by assigning its results."""
        owned = self.block(block, owned)
        assert isinstance(block.last_op, ReturnOp)
        Rewriter.replace_op(block.last_op, _assignments(returned(block), variables, owned, symbols))


def _variables(op: Operation) -> list[SSAValue]:
    makers = [host.VariableOp.make((), [type_of(result)], on_heap=True) for result in op.results]
    Rewriter.insert_op(makers, InsertPoint.before(op))
    return [maker.results[0] for maker in makers]


def _replace(op: Operation, new: Sequence[Operation], results: Sequence[SSAValue]) -> None:
    for step in new:
        step.location = op.location
    Rewriter.replace_op(op, new, results)


def _assignments(
    values: Sequence[SSAValue], variables: Sequence[SSAValue], owned: Collection[SSAValue], symbols: Symbols
) -> list[Operation]:
    """They act all at once, so a value that lies in another of the variables first goes to a spare one."""
    first: list[Operation] = []
    then: list[Operation] = []
    for value, variable in zip(values, variables):
        home = allocation_of(value)
        if home is variable.owner:
            continue
        kind = host.MoveOp if value in owned and list(values).count(value) == 1 else host.CopyOp
        if home and home.buffer in variables:
            spare = host.VariableOp.make((), [type_of(value)], on_heap=True)
            first += [spare, kind.make([value, *spare.results])]
            value, kind = spare.results[0], host.MoveOp
        then.append(kind.make([value, variable]))
    sizes = tuple(value_of(values[number]).shape[axis] for number, axis in symbols.values())
    return [*first, *then, *([host.SetSizesOp.make(symbols=tuple(symbols), values=sizes)] if symbols else [])]
