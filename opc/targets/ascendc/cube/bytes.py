"""Folding quantised products for the Cube, which multiplies signed bytes only."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from opc.dialect.definition import Op
from opc.dialect.function import FuncOp, ops_in
from opc.dialect.operation import GraphOp
from opc.dialect.ops.contraction import Contract
from opc.dialect.ops.elementwise import Cast
from opc.dialect.replay import Replay
from opc.dialect.syntax import type_of
from opc.dialect.value import Value
from opc.passes.affine import AffineReader, integer_product, under_views
from opc.passes.base import FunctionPass
from opc.passes.simplify import DecomposingSimplifier
from opc.shapes.dtypes import DType


class _ByteFolder(DecomposingSimplifier):
    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        result = super().rewrite(op)
        if result is not None or not isinstance(op, Contract) or op.is_depthwise:
            return result
        types = {op.x.dtype, op.y.dtype}
        if op.dtype is DType.i32 and DType.u8 in types and types <= {DType.u8, DType.i8}:
            return self._signed(op)
        return (
            None
            if self._is_of_signed_bytes(op)
            else integer_product(AffineReader(self, {}), op, lambda _: False)
        )

    def _is_of_signed_bytes(self, op: Contract) -> bool:
        """The Cube reads such factors as they are."""
        sources = (self.producer(under_views(self, factor)[0]) for factor in op.tensors)
        return op.out_dtype is DType.i32 and all(
            isinstance(s, Cast) and s.x.dtype is DType.i8 for s in sources
        )

    def _signed(self, op: Contract) -> Value:
        """`sum(u * w)` is `sum((u - 128) * w) + 128 * sum(w)`."""
        is_left = op.x.dtype is DType.u8
        unsigned, other = (op.x, op.y) if is_left else (op.y, op.x)
        centred = self.bitwise_xor(self.cast(unsigned, DType.i8), -128)
        sums = self.emit(Contract({**op.arguments, "x" if is_left else "y": centred}))[0]
        first = op.batch if is_left else other.rank - op.inner
        totals = self.reduce(self.cast(other, DType.i32), "sum", range(first, first + op.inner))
        at, ones = op.batch if is_left else totals.rank, [1] * (sums.rank - totals.rank)
        return self.add(sums, 128 * self.reshape(totals, [*totals.shape[:at], *ones, *totals.shape[at:]]))


@dataclass(frozen=True)
class MultiplyBytes(FunctionPass):
    """Makes a product of two quantised operands one of signed bytes, with corrections after it."""

    name = "opc-multiply-bytes"

    def run(self, function: FuncOp) -> FuncOp | None:
        ops = [op for op in ops_in(function.block) if isinstance(op, GraphOp)]
        has_bytes = any(type_of(x).dtype in (DType.i8, DType.u8) for op in ops for x in op.operands)
        is_needed = has_bytes and any(op.definition is Contract for op in ops)
        return Replay(_ByteFolder()).function(function) if is_needed else None
