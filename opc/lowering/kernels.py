"""What the memory plan needs to know of a kernel."""

from __future__ import annotations

from opc.caching import cached_property
from opc.dialect import loop as ir
from opc.dialect.definition import definition
from opc.dialect.operation import value_of
from opc.dialect.routine import Routine
from opc.shapes import dims


class KernelUse:
    def __init__(self, kernel: ir.KernelOp) -> None:
        self.kernel = kernel

    @cached_property
    def symbols(self) -> frozenset[str]:
        """An empty result needs none to be computed, but its shape may."""
        sizes = (size for result in self.kernel.results for size in value_of(result).shape)
        return frozenset(
            [*ir.symbols_of(self.kernel), *(v.name for size in sizes for v in dims.variables(size))]
        )

    @cached_property
    def can_fail(self) -> bool:
        return any(isinstance(op, ir.CheckOp) for op in self.kernel.walk())

    @cached_property
    def updates(self) -> bool:
        """Whether it changes a part of a copy of its first operand."""
        first = self.kernel.block.first_op
        kind = definition(first.function) if isinstance(first, ir.RoutineOp) else None
        if kind is None or not issubclass(kind, Routine) or not kind.starts_as_operand:
            return False
        return (
            first is not None
            and first.operands[0] is self.kernel.block.args[0]
            and first.operands[0].has_one_use()
        )

    @cached_property
    def is_copy(self) -> bool:
        """Whether its one result has the bytes of its one operand, as that of a reshape has."""
        buffers = self.kernel.block.args
        if len(buffers) != 2 or not self.kernel.operands or len({value_of(x).size for x in buffers}) > 1:
            return False
        match [op for op in self.kernel.block.walk() if not isinstance(op, ir.ForOp)]:
            case [ir.LoadOp() as load, ir.StoreOp() as store]:
                return load.at == store.at and load.when == 1 and list(store.values) == [load.element]
        return False

    def can_overwrite(self, operand: int, result: int) -> bool:
        """Whether each element of the operand is read only just before that of the result is written."""
        buffers = self.kernel.block.args
        source, target = buffers[operand], buffers[len(self.kernel.operands) + result]
        if ir.dtype_of(source).itemsize != ir.dtype_of(target).itemsize:
            return False

        def is_replaced(load: object) -> bool:
            op = load.next_op if isinstance(load, ir.LoadOp) else None
            while op is not None and not (isinstance(op, ir.StoreOp) and op.buffer is target):
                op = op.next_op
            return isinstance(op, ir.StoreOp) and isinstance(load, ir.LoadOp) and op.at == load.at

        return all(is_replaced(use.operation) for use in source.uses)
