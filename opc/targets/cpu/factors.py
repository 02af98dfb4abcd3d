"""Decomposing for the CPU, where a product's operands take the forms that its microkernels read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from opc.dialect.definition import Op
from opc.dialect.function import FuncOp
from opc.dialect.ops.contraction import Contract
from opc.dialect.ops.creation import as_scalar
from opc.dialect.ops.joining import Pad
from opc.dialect.ops.windowed import Windows
from opc.dialect.replay import Replay
from opc.dialect.value import Value
from opc.passes.affine import AffineReader, Padding, integer_product, under_views, viewed
from opc.passes.base import FunctionPass
from opc.passes.simplify import DecomposingSimplifier
from opc.shapes import dims
from opc.shapes.dtypes import DType


class _Decomposer(DecomposingSimplifier):
    def __init__(self) -> None:
        super().__init__()
        self.paddings: dict[Value, Padding] = {}

    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        result = super().rewrite(op)
        if isinstance(op, Pad) and isinstance(result, Value) and result is not op.x:
            self._remember(op, result)
        if result is not None or not isinstance(op, Contract):
            return result
        integers = integer_product(AffineReader(self, self.paddings), op, self._is_weight)
        return integers or self._bordered(op) or self._with_one_scale(op)

    def _remember(self, op: Pad, result: Value) -> None:
        amounts = {axis: (low, high) for axis, low, high, _ in op.amounts()}
        only_adds = all(dims.nonnegative(amount) for pair in amounts.values() for amount in pair)
        if op.mode == "constant" and only_adds and not any(op.interior or ()) and op.x.rank:
            low, high = zip(*(amounts.get(axis, (0, 0)) for axis in range(op.x.rank)))
            value = self.coerce(as_scalar(self, op.value), op.out_dtype)
            self.paddings[result] = Padding(op.x, value, low, high)

    def _is_weight(self, value: Value, depth: int = 16) -> bool:
        if (op := self.producer(value)) is None or not (depth and op.is_fixed):
            return False
        return all(self._is_weight(x, depth - 1) for x in op.operands)

    def _scaled(self, factor: Value) -> tuple[Value, Value] | None:
        """A tensor and the number from 0 to 1 that scales it."""
        source, views = under_views(self, factor)
        op = self.producer(source)
        for x, scale in (op.tensors, op.tensors[::-1]) if op and op.name == "multiply" else ():
            if isinstance(number := self.splat_of(scale), float) and 2**-16 < number <= 1:
                return viewed(self, x, views), self.full((), number, x.dtype)
        return None

    def _with_one_scale(self, op: Contract) -> Value | None:
        """Exporters scale both the queries and the keys of an attention, which would copy all the keys."""
        if op.out_dtype in (DType.f32, DType.f64) and self._scaled(op.x) and (keys := self._scaled(op.y)):
            return self.emit(Contract({**op.arguments, "x": op.x * keys[1], "y": keys[0]}))[0]
        return None

    def _bordered(self, op: Contract) -> Value | None:
        """A convolution reads its padding from memory, where the kernel before it can leave it."""
        for name, factor in (("x", op.x), ("y", op.y)):
            source, views = under_views(self, factor)
            if (pad := self.paddings.get(source)) and any(isinstance(view, Windows) for view in views):
                factor = viewed(self, self.border(pad.x, pad.value, pad.low, pad.high), views)
                return self.emit(Contract({**op.arguments, name: factor}))[0]
        return None


@dataclass(frozen=True)
class DecomposeForCpu(FunctionPass):
    """Decomposes as `opc-decompose` does, but makes a product of two quantised operands one of integers,
    and the padding of a convolution a `border`."""

    name = "opc-decompose-for-cpu"

    def run(self, function: FuncOp) -> FuncOp:
        return Replay(_Decomposer()).function(function)
