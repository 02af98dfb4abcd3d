"""Decomposing the updates of an input so that they write only what changes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from opc.dialect.definition import Op
from opc.dialect.function import FuncOp
from opc.dialect.ops.broadcast import common_shape
from opc.dialect.ops.creation import Constant
from opc.dialect.ops.joining import Border
from opc.dialect.ops.lasting import Marker
from opc.dialect.ops.reshape import Transpose
from opc.dialect.ops.scattering import Scatter
from opc.dialect.ops.slicing import UpdateSlice
from opc.dialect.ops.updating import DynamicUpdateSlice
from opc.dialect.replay import Replay
from opc.dialect.value import Value
from opc.passes.base import FunctionPass
from opc.passes.in_place import in_place_form, is_reusable
from opc.passes.lasting import updates_of
from opc.passes.simplify import Simplifier


def references_of(function: FuncOp) -> dict[str, str]:
    """For each output that replaces an input of its own type, that input."""
    inputs, outputs = function.signature.inputs, function.signature.outputs
    return {
        new: old
        for old, new in updates_of(function).outputs.items()
        if inputs[old].shape is not None
        and (inputs[old].dtype, inputs[old].shape) == (outputs[new].dtype, outputs[new].shape)
    }


class _PartWriter(Simplifier):
    def __init__(self, updated: Collection[str]) -> None:
        super().__init__()
        self._updated = updated

    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        self.reusable.update(self.inputs[name] for name in self._updated)
        if isinstance(op, Marker):
            return ()
        if isinstance(op, Border):
            # The 310p could not write the short rows around the middle on their own.
            return self.pad(op.x, op.low, op.high, op.value)
        simpler = super().rewrite(op)
        simpler = self._part(op) if simpler is None and self._updated else simpler
        return op.decompose(self) if simpler is None and not (op.is_primitive or op.has_effect) else simpler

    def _fold(self, op: Op) -> Value | None:
        """Positions that were folded into a constant would be one more input of the operator."""
        is_generated = not any(isinstance(self.producer(x), Constant) for x in op.operands)
        return None if self._updated and is_generated and op.out_shape else super()._fold(op)

    def _part(self, op: Op) -> Value | None:
        if isinstance(op, UpdateSlice):
            return in_place_form(self, op)
        if isinstance(op, DynamicUpdateSlice) and is_reusable(self, op.x):
            return self._scattered_box(op)
        view = self.producer(op.x) if isinstance(op, Scatter) else None
        if isinstance(op, Scatter) and isinstance(view, Transpose) and is_reusable(self, view.x):
            return self._untransposed(op, view)
        return None

    def _along(self, vector: Value, axis: int, rank: int) -> Value:
        return self.reshape(vector, [vector.size if k == axis else 1 for k in range(rank)])

    def _scattered_box(self, op: DynamicUpdateSlice) -> Value | None:
        """Its starts are data, which only a scatter can follow."""
        shape, box, indices = op.x.shape, op.updates.shape, []
        rank = max((axis + 1 for axis in range(op.x.rank) if shape[axis] != box[axis]), default=0)
        for axis, start in enumerate(op._clamped(self)[:rank]):
            steps = self.iota([box[axis]])
            indices.append(self._along(steps if shape[axis] == box[axis] else steps + start, axis, rank))
        return self.scatter(op.x, op.updates, indices, "set", "drop") if indices else None

    def _untransposed(self, op: Scatter, view: Transpose) -> Value | None:
        """A scatter along inner axes moves those to the front. Here the axes before them get indices."""
        x, count = view.x, len(op.indices)
        picked, others = view.order[:count], view.order[count:]
        if list(others) != sorted(others):
            return None
        skipped, shape = [axis for axis in others if axis < max(picked)], common_shape(op, op.indices)
        rank, indices = len(skipped) + len(shape), dict(zip(picked, op.indices))
        indices |= {axis: self._along(self.iota([x.shape[axis]]), k, rank) for k, axis in enumerate(skipped)}
        updates = self.coerce(op.updates, x.dtype, (*shape, *(x.shape[axis] for axis in others)))
        front = [*range(len(shape), rank), *range(len(shape)), *range(rank, updates.rank)]
        ordered = [indices[axis] for axis in sorted(indices)]
        return self.transpose(
            self.scatter(x, self.transpose(updates, front), ordered, op.combiner, op.mode), view.order
        )


@dataclass(frozen=True)
class DecomposeForCore(FunctionPass):
    """`decompose`. Where the SoC `writes_parts`, an update of an input that an output replaces is an
    `overwrite` or a `scatter_rows` of that input as it lies."""

    name = "opc-decompose-for-core"
    writes_parts: bool = True

    def run(self, function: FuncOp) -> FuncOp:
        return Replay(_PartWriter(references_of(function).values() if self.writes_parts else ())).function(
            function
        )
