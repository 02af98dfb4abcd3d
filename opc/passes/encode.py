"""Removing the element types that no target computes in."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from opc.dialect.builder import Results
from opc.dialect.definition import Op
from opc.dialect.function import FuncOp, ops_in
from opc.dialect.operation import GraphOp, map_leaves
from opc.dialect.ops.complex_numbers import Complex, Imag
from opc.dialect.ops.contraction import Contract
from opc.dialect.ops.creation import Constant
from opc.dialect.ops.elementwise import Bitcast, Cast, Where
from opc.dialect.ops.slicing import narrow
from opc.dialect.primitives import Generator, Indirection, Selection
from opc.dialect.replay import Replay
from opc.dialect.syntax import type_of
from opc.dialect.value import Value
from opc.passes.base import FunctionPass
from opc.passes.narrow import decoded, encoded
from opc.passes.simplify import DecomposingSimplifier
from opc.shapes.dtypes import Array, DType, stored
from opc.shapes.types import TensorType

Pair = tuple[Value, Value]
"""A real and an imaginary part."""


def _is_encoded(value: SSAValue) -> bool:
    dtype = type_of(value).dtype
    return dtype is not None and dtype.is_encoded


class _Encoder(Replay):
    """Each value becomes its stored form. Where the parts of a complex one are at hand, they are used in
    place of that, which is then dead."""

    def __init__(self) -> None:
        super().__init__(DecomposingSimplifier())
        self._pairs: dict[Value, Pair] = {}

    def declare(
        self, function: FuncOp, types: Mapping[str, TensorType], constants: Mapping[str, Array]
    ) -> list[Value]:
        signature = function.signature
        return [
            self.g.input(n, type.stored, signature.defaults.get(n)) for n, type in signature.inputs.items()
        ]

    def enter(self, function: FuncOp, arguments: Sequence[Value]) -> None:
        self.values.update(zip(function.block.args, arguments, strict=True))
        self._defined = set(function.signature.definitions)

    def _compare(
        self, declared: Sequence[TensorType], results: Sequence[Value], names_sizes: bool = False
    ) -> None:
        super()._compare([type.stored for type in declared], results, names_sizes)

    def _run_region(self, block: Block, *arguments: Any) -> list[Value]:
        outer, self._pairs = self._pairs, dict(self._pairs)
        results = super()._run_region(block, *arguments)
        self._pairs = outer
        return results

    def emit(self, op: Operation) -> Results:
        is_primitive = isinstance(op, GraphOp) and op.results and not op.regions
        if not is_primitive or not any(map(_is_encoded, (*op.operands, *op.results))):
            return super().emit(op)
        assert isinstance(op, GraphOp)
        primitive = op.resolved()
        if isinstance(primitive, Constant):
            return (self.g.constant(stored(primitive.value.array)),)
        if not any(
            type.dtype and type.dtype.is_complex for type in map(type_of, (*op.operands, *op.results))
        ):
            return (self._on_bytes(primitive),)
        result = self._on_pairs(primitive)
        if isinstance(result, Value):
            return (result,)
        self._pairs[both := self.g.stack(result, -1)] = result
        return (both,)

    def _stored(self, x: Value) -> Value:
        assert x.ssa is not None
        return self.values[x.ssa]

    def _again(self, op: Op, operand: Callable[[Value], Value], **changed: Any) -> Value:
        """`op` with `operand` of each of its operands."""

        def replaced(leaf: Any) -> Any:
            return operand(leaf) if isinstance(leaf, Value) and leaf.ssa else leaf

        arguments = {name: map_leaves(argument, replaced) for name, argument in op.arguments.items()}
        return self.g.emit(type(op)(arguments | changed))[0]

    def _numbers(self, x: Value) -> Value:
        return decoded(self.g, self._stored(x), x.dtype) if x.dtype.is_narrow else self._stored(x)

    def _cast(self, x: Value, dtype: DType) -> Value:
        return encoded(self.g, x, dtype) if dtype.is_narrow else self.g.coerce(x, dtype)

    def _on_bytes(self, op: Op) -> Value:
        """What only moves elements moves their bytes. The rest computes in the wide type, and rounds."""
        dtype = op.out_dtype
        if isinstance(op, Bitcast):
            return self.g.coerce(self._stored(op.x), DType.u8 if dtype.is_narrow else dtype)
        if isinstance(op, Selection | Where | Indirection):
            return self._again(op, lambda x: self._stored(x) if _is_moved(op, x) else self._numbers(x))
        if isinstance(op, Cast):
            return self._cast(self._numbers(op.x), dtype)
        wide = {"dtype": dtype.wide} if isinstance(op, Generator) else {}
        return self._cast(self._again(op, self._numbers, **wide), dtype)

    def _pair(self, x: Value) -> Pair:
        g, both = self.g, self._stored(x)
        if both not in self._pairs:
            real, imaginary = (g.reshape(narrow(g, both, x.rank, k, 1), x.shape) for k in (0, 1))
            self._pairs[both] = real, imaginary
        return self._pairs[both]

    def _on_pairs(self, op: Op) -> Value | Pair:
        """The elementwise functions are in terms of parts already. What is left is linear, or a product."""
        g, dtype = self.g, op.out_dtype
        if isinstance(op, Complex):
            return self._stored(op.x), self._stored(op.y)
        if isinstance(op, Imag):
            return self._pair(op.x)[1]
        if isinstance(op, Cast):
            return self._converted(op.x, dtype)
        if isinstance(op, Generator):
            if (number := op.splat()) is None:
                return self._again(op, self._stored, dtype=dtype.real), g.full(op.out_shape, 0, dtype.real)
            return g.full(op.out_shape, number.real, dtype.real), g.full(
                op.out_shape, number.imag, dtype.real
            )
        if isinstance(op, Contract):
            return self._product(op)
        if getattr(op, "combiner", None) == "prod":
            return self._polar_product(op)
        return self._on_part(op, lambda real, _: real), self._on_part(op, lambda _, imaginary: imaginary)

    def _on_part(self, op: Op, part: Callable[[Value, Value], Value], **changed: Any) -> Value:
        return self._again(
            op, lambda x: part(*self._pair(x)) if x.dtype.is_complex else self._numbers(x), **changed
        )

    def _converted(self, x: Value, dtype: DType) -> Value | Pair:
        g = self.g
        if not x.dtype.is_complex:
            return g.coerce(self._numbers(x), dtype.real), g.full(x.shape, 0, dtype.real)
        real, imaginary = self._pair(x)
        if dtype.is_complex:
            return g.cast(real, dtype.real), g.cast(imaginary, dtype.real)
        return g.logical_or(real, imaginary) if dtype.is_bool else self._cast(real, dtype)

    def _product(self, op: Contract) -> Pair:
        """Four real products, or two where one factor was real."""
        g, (a, b), (c, d) = self.g, self._pair(op.x), self._pair(op.y)

        def times(x: Value, y: Value) -> Value:
            return g.contract(x, y, op.batch, op.inner)

        if g.splat_of(b) == 0:
            return times(a, c), times(a, d)
        if g.splat_of(d) == 0:
            return times(a, c), times(b, c)
        return times(a, c) - times(b, d), times(a, d) + times(b, c)

    def _polar_product(self, op: Op) -> Pair:
        """Magnitudes multiply and angles add, so a reduction, a scan or a scatter of reals serves."""
        g, dtype = self.g, op.out_dtype.real

        def wide(function: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
            return lambda real, imaginary: function(g.coerce(imaginary, DType.f64), g.coerce(real, DType.f64))

        size = self._on_part(op, wide(g.hypot))
        angle = self._on_part(op, wide(g.atan2), **{"kind" if "kind" in op.arguments else "combiner": "sum"})
        imaginary = g.where(g.equal(angle, 0), angle, size * g.sin(angle))
        return g.coerce(size * g.cos(angle), dtype), g.coerce(imaginary, dtype)


def _is_moved(op: Op, x: Value) -> bool:
    return x is op.tensors[0] or not isinstance(op, Indirection)


@dataclass(frozen=True)
class EncodeTypes(FunctionPass):
    """Turns complex numbers into pairs of floats, and narrow elements into bytes. The inputs and results keep
    their memory: a complex one gains a last axis of 2, and a narrow one becomes u8."""

    name = "opc-encode-types"

    def run(self, function: FuncOp) -> FuncOp | None:
        values = (*function.block.args, *(result for op in ops_in(function.block) for result in op.results))
        return _Encoder().function(function) if any(map(_is_encoded, values)) else None
