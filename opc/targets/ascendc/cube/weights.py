"""Packing the constant factors of products in the Cube's fractals, when compiling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.dialect.function import FuncOp, ops_in
from opc.dialect.operation import GraphOp
from opc.dialect.ops.contraction import Contract
from opc.dialect.ops.creation import Constant
from opc.dialect.ops.elementwise import Cast
from opc.dialect.ops.slicing import narrow
from opc.dialect.primitives import Selection, View
from opc.dialect.replay import Replay
from opc.dialect.value import Value
from opc.passes.affine import under_views
from opc.passes.base import FunctionPass
from opc.passes.simplify import evaluate
from opc.shapes import dims
from opc.shapes.dtypes import Array, DType, as_dtype
from opc.targets.ascendc.cube.costs import MAX_BYTE_DEPTH, SUM_TYPES, favours_cube, lanes_of


def _in_fractals(weight: Array, lanes: int, padded_depth: int) -> Array:
    """From `[matrices, lines, depth]` to `[matrices, depth / lanes, lines, lanes]`, the vendor's Nz."""
    padded = np.zeros((*weight.shape[:2], padded_depth), weight.dtype)
    padded[..., : weight.shape[2]] = weight
    return padded.reshape(*weight.shape[:2], -1, lanes).transpose(0, 2, 1, 3)


class _Packer(Builder):
    def __init__(self) -> None:
        super().__init__()
        self._is_packing = False

    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        if self._is_packing or not isinstance(op, Contract) or op.is_depthwise or not op.inner:
            return None
        self._is_packing = True
        packed = {name: value for name in ("x", "y") if (value := self._packed(op, name))}
        result = self.emit(Contract({**op.arguments, **packed}))[0] if packed else None
        self._is_packing = False
        return result

    def _elements(self, value: Value) -> tuple[Array, int, Value] | None:
        """Those of a constant under views and casts, with the bytes that it stores and its own value."""
        op = self.producer(value)
        if isinstance(op, Constant):
            return op.value.array, op.value.array.nbytes, value
        is_plain = isinstance(op, View | Cast) or (
            op and op.name == "bitwise_xor" and self.splat_of(op.tensors[1]) is not None
        )
        if not (op and is_plain and op.is_fixed and (source := self._elements(op.tensors[0]))):
            return None
        numbers = [np.asarray(self.splat_of(x), x.dtype.dtype) for x in op.tensors[1:]]
        return evaluate(op, [source[0], *numbers]), *source[1:]

    def _is_widened(self, value: Value, dtype: DType) -> bool:
        source = under_views(self, value)[0]
        op = self.producer(source)
        if isinstance(op, Selection) or (op and op.name == "where"):
            assert op is not None
            return all(self._is_widened(x, dtype) for x in op.tensors if x.dtype is value.dtype)
        return (isinstance(op, Cast) and op.x.dtype is dtype) or self.splat_of(source) == 0

    def _packed(self, op: Contract, name: str) -> Value | None:
        """The same factor, as a view of a packed constant."""
        factor, other = (op.x, op.y) if name == "x" else (op.y, op.x)
        if not (found := self._elements(factor)):
            return None
        weight, stored_bytes, source = found
        shared = (t for t, wide in SUM_TYPES.items() if wide is factor.dtype and self._is_widened(other, t))
        with np.errstate(all="ignore"):
            exact = (t for t in shared if np.array_equal(weight.astype(t.dtype).astype(weight.dtype), weight))
            weight = weight.astype(next(exact, factor.dtype).dtype, copy=False)
        dtype, first = as_dtype(weight.dtype), op.batch if name == "y" else factor.rank - op.inner
        depth = range(first, first + op.inner)
        inner = max(reversed(depth), key=lambda axis: weight.shape[axis])
        lines = [axis for axis in range(op.batch, factor.rank) if axis not in depth]
        count, length = math.prod(weight.shape[axis] for axis in lines), weight.shape[inner]
        own = (
            dims.product(op.out_shape[op.batch : op.x.rank - op.inner]),
            dims.product(op.y.shape[op.batch + op.inner :]),
        )
        if dtype not in SUM_TYPES or other.dtype is not factor.dtype or weight.nbytes > stored_bytes:
            return None
        is_too_deep = dtype is DType.i8 and math.prod(weight.shape[axis] for axis in depth) > MAX_BYTE_DEPTH
        if is_too_deep or count == 1 or not favours_cube(dtype, *own, length):
            return None
        order = [*(axis for axis in range(factor.rank) if axis not in (*lines, inner)), *lines, inner]
        # The constant has one shape in all float types, as the forms of an operator need.
        unit, lanes = max(lanes_of(dtype), 16), lanes_of(dtype)
        padded = -(-length // unit) * unit
        fractals = _in_fractals(weight.transpose(order).reshape(-1, count, length), lanes, padded)
        packed = self.constant(np.ascontiguousarray(fractals).reshape(-1, count * unit))
        self.label(packed, source.ssa.name_hint if source.ssa else None)
        packed = self.reshape(self.coerce(packed, factor.dtype), fractals.shape)
        rows = narrow(
            self,
            self.reshape(self.transpose(packed, [0, 2, 1, 3]), (len(fractals), count, padded)),
            2,
            0,
            length,
        )
        return self.transpose(
            self.reshape(rows, [weight.shape[axis] for axis in order]), np.argsort(order).tolist()
        )


@dataclass(frozen=True)
class PackWeights(FunctionPass):
    """Stores a product's constant factor as the Cube reads it, in the narrowest type that is exact."""

    name = "opc-pack-for-cube"

    def run(self, function: FuncOp) -> FuncOp | None:
        has_product = any(
            isinstance(op, GraphOp) and op.definition is Contract for op in ops_in(function.block)
        )
        return Replay(_Packer()).function(function) if has_product else None
