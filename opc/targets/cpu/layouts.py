"""Storing the tensors around convolutions with their channels last.

A vector then holds adjacent channels of one place: in a convolution's results, in its epilogue, and in the
pooling, resizing and depthwise convolutions between two others.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from opc.dialect.function import FuncOp, FusionOp, ReturnOp, ops_in, returned
from opc.dialect.operation import GraphOp, new_operation, value_of
from opc.dialect.ops.contraction import Contract
from opc.dialect.ops.reduction import Reduce
from opc.dialect.ops.windowed import Windows
from opc.dialect.primitives import Primitive, Scan, View
from opc.dialect.syntax import type_of
from opc.lowering.lower import operands_of, routine_of
from opc.lowering.merge import constants_in
from opc.passes.base import FunctionPass
from opc.passes.indices import IndexPool, indices_in
from opc.shapes import dims
from opc.shapes.dims import Index

LEAST_CHANNELS = 8
"""Fewer cannot fill a vector."""
LONG_ROW = 12
"""A window of this width is read as quickly along its rows as across its channels."""


def _windows_under(value: SSAValue | None) -> Windows | None:
    """The windows that `value` is a view of."""
    while value and isinstance(value.owner, GraphOp) and isinstance(op := value.owner.resolved(), View):
        if isinstance(op, Windows):
            return op
        value = op.tensors[0].ssa
    return None


class _Reads:
    """One index at which a fusion reads each value, and what its convolution does with the loops."""

    def __init__(self, fusion: FusionOp) -> None:
        pool, results = IndexPool(), returned(fusion.block)
        self.at = {value: pool.over(value_of(value).shape) for value in results[:1]}
        self.is_depthwise = False
        self.channels: frozenset[Index] = frozenset()
        """The loops over the convolution's output channels."""
        self.windows: Windows | None = None
        for operation in reversed([op for op in fusion.block.ops if isinstance(op, GraphOp)]):
            op = operation.resolved()
            assert isinstance(op, Primitive)
            index = self.at.setdefault(operation.results[0], pool.over(op.out_shape))
            inner = tuple(pool.unique(extent).dim for extent in op.inner_extents())
            reads = op.reads(index, inner)
            self.at |= {read.value.ssa: read.index for read in reads if read.value.ssa}
            for patches, weight in (reads, reads[::-1]) if isinstance(op, Contract) else ():
                if windows := _windows_under(patches.value.ssa):
                    self.windows, self.channels = windows, indices_in(weight.index) - indices_in(inner)
                    self.is_depthwise = isinstance(op, Contract) and op.is_depthwise

    @property
    def has_long_rows(self) -> bool:
        """Whether the product reads its windows in long runs as they are, as a filter's gradient does."""
        row = dims.product(self.windows.window[-1:]) if self.windows and not self.is_depthwise else 0
        return dims.interval(row)[1] >= LONG_ROW

    def axis_of(self, value: SSAValue, loops: Collection[Index]) -> int | None:
        """The one axis that the loops run along."""
        axes = [
            axis for axis, i in enumerate(self.at.get(value, ())) if not indices_in([i]).isdisjoint(loops)
        ]
        return axes[0] if len(axes) == 1 else None


def _is_wide(value: SSAValue, axis: int | None) -> bool:
    return axis is not None and dims.interval(value_of(value).shape[axis])[1] >= LEAST_CHANNELS


def _can_reorder(fusion: object) -> bool:
    return (
        isinstance(fusion, FusionOp)
        and not routine_of(fusion)
        and not any(isinstance(op, GraphOp) and issubclass(op.definition, Scan) for op in fusion.block.ops)
    )


def _normalises(fusion: object) -> bool:
    """Whether it reduces more than windows. It then ends one channel before it starts the next, and would
    scatter a result whose channels are last."""
    assert isinstance(fusion, FusionOp)
    ops = (op.resolved() for op in fusion.block.ops if isinstance(op, GraphOp))
    return any(isinstance(op, Reduce) and not _windows_under(op.x.ssa) for op in ops)


def _is_free(value: SSAValue) -> bool:
    """Whether only kernels that take any order write and read it."""
    return _can_reorder(value.owner) and all(_can_reorder(use.operation.parent_op()) for use in value.uses)


def _transposed(value: SSAValue, order: Sequence[int]) -> Operation:
    return new_operation("transpose", x=value_of(value), axes=tuple(order))


def _read_through(stored: SSAValue, old: SSAValue, order: Sequence[int], readers: Sequence[FusionOp]) -> None:
    for reader in readers:
        view = _transposed(stored, sorted(range(len(order)), key=order.__getitem__))
        for use in [use for use in old.uses if use.operation.parent_op() is reader]:
            use.operation.operands[use.index] = view.results[0]
        Rewriter.insert_op(view, InsertPoint.at_start(reader.block))


def _with_last(value: SSAValue, axis: int) -> list[int] | None:
    """The order with `axis` last, unless it is the last that is longer than 1."""
    shape = value_of(value).shape
    return None if set(shape[axis + 1 :]) <= {1} else [*range(axis), *range(axis + 1, len(shape)), axis]


def _store_with_last(fusion: FusionOp, axes: dict[SSAValue, int]) -> None:
    end = fusion.block.last_op
    assert end is not None
    orders = {
        k: order for k, x in enumerate(fusion.results) if x in axes and (order := _with_last(x, axes[x]))
    }
    for number, order in orders.items():
        Rewriter.insert_op(view := _transposed(end.operands[number], order), InsertPoint.before(end))
        end.operands[number] = view.results[0]
    if not orders:
        return
    new = FusionOp.make((), map(type_of, end.operands), fusion.detach_region(0), reason=fusion.reason)
    new.location = fusion.location
    for number, (old, stored) in enumerate(zip(fusion.results, new.results)):
        stored.name_hint = old.name_hint
        if number in orders:
            readers = dict.fromkeys(use.operation.parent_op() for use in old.uses)
            _read_through(stored, old, orders[number], [x for x in readers if isinstance(x, FusionOp)])
    Rewriter.replace_op(fusion, new)


def _copy_with_last(value: SSAValue, axis: int, reader: FusionOp) -> None:
    if order := _with_last(value, axis):
        view = _transposed(value, order)
        body = Region(Block([view, ReturnOp.create(operands=view.results)]))
        copy = FusionOp.make((), map(type_of, view.results), body, reason="its channels are read as vectors")
        copy.location = reader.location
        Rewriter.insert_op(copy, InsertPoint.before(reader))
        _read_through(copy.results[0], value, order, [reader])


def _follow_channels(fusion: FusionOp, axes: dict[SSAValue, int], constants: Collection[SSAValue]) -> None:
    """Adds to `axes` the channels of the fusion's results, and of what its convolution slides over."""
    reads, operands, results = _Reads(fusion), operands_of(fusion), returned(fusion.block)
    followed = (indices_in([reads.at[x][axes[x]]]) for x in operands if x in axes and x in reads.at)
    wide = (
        own for own in (reads.channels, *followed) if _is_wide(results[0], reads.axis_of(results[0], own))
    )
    if (loops := next(wide, None)) is None:
        return
    for result, value in zip(fusion.results, results):
        if (axis := reads.axis_of(value, loops)) is not None and _is_free(result):
            axes[result] = axis
    windows = None if reads.has_long_rows else reads.windows
    if windows and (source := windows.x.ssa) and source in operands and _is_free(source):
        channels = max(windows.x.rank - len(windows.window) - 1, 0)
        if source not in axes and _normalises(source.owner):
            _copy_with_last(source, channels, fusion)
        else:
            axes.setdefault(source, channels)
    for weight in operands if reads.is_depthwise and fusion.results[0] in axes else ():
        if weight in constants and (axis := reads.axis_of(weight, loops)) is not None:
            _copy_with_last(weight, axis, fusion)


@dataclass(frozen=True)
class ChooseLayouts(FunctionPass):
    """Stores the results of convolutions, and what is computed from them, with their channels last."""

    name = "opc-choose-layouts"

    def run(self, function: FuncOp) -> None:
        fusions = [op for op in ops_in(function.block) if isinstance(op, FusionOp) and _can_reorder(op)]
        constants, axes = constants_in(function), dict[SSAValue, int]()
        for fusion in fusions:
            slides = any(isinstance(op, GraphOp) and op.definition is Windows for op in fusion.block.ops)
            if slides or (axes and not axes.keys().isdisjoint(operands_of(fusion))):
                _follow_channels(fusion, axes, constants)
        for fusion in fusions if axes else ():
            _store_with_last(fusion, axes)
