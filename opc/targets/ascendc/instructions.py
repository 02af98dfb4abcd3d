"""Instruction selection: each scalar of the loop IR becomes a tile over the loops that it varies with."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from opc.dialect import loop as ir
from opc.dialect.ops.creation import number_as
from opc.dialect.primitives import COMBINERS
from opc.errors import ASSERTION_FAILED
from opc.shapes import dims
from opc.shapes.dims import Dim, Size
from opc.shapes.dtypes import DType
from opc.targets.ascendc import floats, integers, pairs
from opc.targets.ascendc.access import Access, analyse
from opc.targets.ascendc.indices import LARGEST, Indices, magnitude, result_magnitude
from opc.targets.ascendc.lanes import BF16, F16, F32, I32, MASK, LaneGraph, LaneNode
from opc.targets.ascendc.nest import Refusal, TileAxis, TileNest, enclosing
from opc.targets.ascendc.pairs import Pair
from opc.targets.ascendc.power import power

_COMPARISONS = {"equal": "EQ", "not_equal": "NE", "less": "LT", "less_equal": "LE"}
_LOGIC: dict[str, Callable[[LaneNode, LaneNode], LaneNode]] = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}
_FLOAT_FUNCTIONS = floats.FUNCTIONS | {"power": power}
_KEEP_LOW_BITS = {"add", "subtract", "multiply", "negative", *_LOGIC}
_STAY_IN_RANGE = {"maximum", "minimum", "fmod", "bitwise_right_shift", *_LOGIC}
_MAY_TURN_NEGATIVE = {"subtract", "negative"}
_MISSING = {
    "opc.running": "it has no scan",
    "opc.routine": "it neither sorts nor scatters",
    "opc.bind": "it cannot read at an index that is data",
    "opc.fail_unless": "it cannot check an index or an assertion",
}


@dataclass(frozen=True)
class HeldValue:
    """A value of `dtype`, held in any type that has room for it: i8 in f16, say, or bool in a mask.

    An integer has a `bound` on its magnitude, if one is known. `is_data` if it comes from a tensor.
    """

    held: LaneNode | Pair
    dtype: DType
    bound: Size | None = None
    is_data: bool = False

    @property
    def node(self) -> LaneNode:
        return self.held.head if isinstance(self.held, Pair) else self.held

    @property
    def pair(self) -> Pair:
        assert isinstance(self.held, Pair)
        return self.held


@dataclass(frozen=True)
class Store:
    """`tile` has the access's axes. For a type of one byte it is f16."""

    access: Access
    tile: LaneNode


def tail_field(field: str) -> str:
    """The field of the tiling data with what an f64 attribute's own field, an f32, leaves over."""
    return f"tail_{field}"


def _natural(dtype: DType) -> DType:
    """The type that a value computes in."""
    return F32 if dtype.is_float else I32 if dtype.is_integer else MASK


def _is_wide(dtype: DType) -> bool:
    return dtype.is_integer and dtype.limits[1] > LARGEST


def _limit(dtype: DType) -> Size | None:
    if dtype.is_float or _is_wide(dtype):
        return None
    return min(int(max(dtype.limits[1], -int(dtype.limits[0]))), LARGEST)


class InstructionSelection:
    """`parameters` names the field of the tiling data for each buffer that is an attribute."""

    def __init__(self, nest: TileNest, parameters: Mapping[SSAValue, str], *, has_bf16: bool) -> None:
        self.nest, self.graph, self._parameters, self._has_bf16 = nest, LaneGraph(), parameters, has_bf16
        self.indices = Indices(nest, self.graph)
        self.stores: list[Store] = []
        self._values: dict[SSAValue, HeldValue] = {}
        self._words: TileAxis | None = None
        if any(isinstance(op, ir.CheckOp) and ASSERTION_FAILED in op.message for op in nest.kernel.walk()):
            raise Refusal("it cannot stop a call whose elements break an assertion", "check")
        if missing := next((op for op in nest.kernel.walk() if op.name in _MISSING), None):
            raise Refusal(_MISSING[missing.name])
        self._block(nest.kernel.block)

    def _block(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, ir.LoopOp):
                self._block(op.block)
            if isinstance(op, ir.StoreOp):
                self._store(op, self._values[op.operands[1]])
            elif not isinstance(op, ir.ForOp | ir.YieldOp):
                value = self._value(op)
                self._values[op.results[0]] = value

    def _value(self, op: Operation) -> HeldValue:
        if not isinstance(op, ir.LoadOp | ir.ScalarOp | ir.FoldOp | ir.ComputeOp):
            raise Refusal(f"it has nothing for {op.name}")
        dtype = ir.dtype_of(op.results[0])
        if dtype is BF16 and not self._has_bf16:
            raise Refusal("it has no bf16")
        if isinstance(op, ir.LoadOp):
            return self._load(op, dtype)
        if isinstance(op, ir.ScalarOp):
            return self._scalar(
                self.nest.size(op.value, op) if isinstance(op.value, Dim) else op.value, dtype
            )
        if isinstance(op, ir.FoldOp):
            return self._fold(op, dtype)
        try:
            return self._compute(op.function, dtype, [self._values[x] for x in op.operands])
        except Refusal as refusal:
            raise Refusal(refusal.reason, op.function) from None

    def _scalar(self, number: Any, dtype: DType) -> HeldValue:
        if dtype.is_integer:
            number = number if isinstance(number, Dim) else int(number_as(number, dtype))
            is_wrapped = dtype.is_unsigned and not dims.nonnegative(number)
            return self._integer(self.indices.value(number), dtype, None if is_wrapped else magnitude(number))
        if isinstance(number, Dim):
            return self._cast(self._scalar(number, DType.i64), dtype)
        if dtype is DType.f64:
            return HeldValue(Pair.of_number(self.graph, number), dtype)
        return HeldValue(self.graph.scalar(number, dtype), dtype, _limit(dtype))

    def _integer(self, node: LaneNode, dtype: DType, bound: Size | None, is_data: bool = False) -> HeldValue:
        if not _is_wide(dtype) and (bound is None or not dims.nonnegative(LARGEST - bound)):
            bound = _limit(dtype)
        return HeldValue(node, dtype, bound, is_data)

    def _access(self, op: ir.LoadOp | ir.StoreOp, dtype: DType, at: Size, when: Size = 1) -> Access:
        return analyse(self.nest, self.nest.kernel.block.args.index(op.operands[0]), dtype, at, when)

    def _load(self, op: ir.LoadOp, dtype: DType) -> HeldValue:
        when = self.nest.size(op.when, op)
        if field := self._parameters.get(op.operands[0]):
            symbol = dims.Symbol(field, signed=True).dim
            if dtype.is_integer:
                return self._integer(self.graph.scalar(symbol, I32), dtype, magnitude(symbol))
            if dtype is DType.f64:
                tail = dims.Symbol(tail_field(field), signed=True).dim
                return HeldValue(Pair(self.graph.scalar(symbol, F32), self.graph.scalar(tail, F32)), dtype)
            return self._cast(HeldValue(self.graph.scalar(symbol, F32), F32), dtype)
        tile = self._read(op, dtype)
        if dtype is DType.i16:
            # The 310p widens i16 to f16 alone, which holds either byte exactly.
            high, low = ((tile & tile.like(bits)).cast(F16).to(I32) for bits in (-256, 255))
            tile = high + low
        elif dtype.is_bool:
            tile = tile.min(1)
        if when != 1:
            tile = self.indices.condition(when).select(tile, 0)
        return HeldValue(tile, dtype, _limit(dtype), bool(tile.axes))

    def _read(self, op: ir.LoadOp, dtype: DType) -> LaneNode:
        if dtype.itemsize > 4 or (dtype.is_unsigned and dtype.itemsize > 1):
            raise Refusal(f"it cannot read a tensor of {dtype}")
        if shift := self.nest.shifts.get(op):
            axis = next(self.nest.axis(loop) for loop in enclosing(op) if loop.variable == shift.loop)
            return self.graph.shifted(self._read(shift.source, dtype), axis, shift.steps)
        access = self._access(op, dtype, self.nest.size(op.at, op), self.nest.size(op.when, op))
        return self.graph.source("load", F16 if dtype.itemsize == 1 else dtype, access, access.axes)

    def _store(self, op: ir.StoreOp, value: HeldValue) -> None:
        dtype, at = value.dtype, self.nest.size(op.at, op)
        if dtype in (DType.f64, DType.u16):
            raise Refusal(f"it cannot write a tensor of {dtype}")
        if dtype.is_integer and dtype.itemsize == 8:
            self._words = self._words or self.nest.add_whole_axis(2)
            low, word = self._exact(value), self._words.index.dim
            tile = (self.indices.value(word) > 0).select(low.max(-1).min(0), low)
            dtype, at = I32, 2 * at + word
        elif dtype in (DType.i16, DType.u32):
            dtype = I32 if dtype is DType.u32 else dtype
            tile = value.node.to(I32) if dtype is I32 else value.node.to(I32).cast(dtype)
        else:
            tile = value.node.to(F16 if dtype.itemsize == 1 else dtype)
        access = self._access(op, dtype, at)
        are_rising = all(stride is not None and dims.nonnegative(stride) for stride in access.strides)
        if not are_rising or not tile.axes <= set(access.axes):
            raise Refusal("it writes a result in the order of its elements only")
        self.stores.append(Store(access, self.graph.spread(tile, frozenset(access.axes))))

    def _exact(self, value: HeldValue) -> LaneNode:
        if _is_wide(value.dtype):
            self.indices.require_narrow(value.bound)
        return value.node.to(I32)

    def _fold(self, op: ir.FoldOp, dtype: DType) -> HeldValue:
        term, *others = (self._values[x] for x in op.factors)
        for factor in others:
            term = self._compute("bitwise_and" if dtype.is_bool else "multiply", dtype, [term, factor])
        axis, combiner = self.nest.axis(op), op.combiner
        if dtype is DType.f64:
            raise Refusal("it has no f64")
        if dtype.is_bool:
            combiner = "min" if COMBINERS[combiner].op in ("bitwise_and", "minimum", "multiply") else "max"
        if not dtype.is_integer:
            total = self.graph.fold(term.node.to(F32), combiner, axis)
            return HeldValue(
                total.max(0).min(1) if dtype.is_bool else total, dtype, _limit(dtype), term.is_data
            )
        if combiner in ("sum", "prod"):
            total = integers.wrapped(self.graph.fold(term.node.to(I32), combiner, axis), dtype)
            bound = result_magnitude("multiply", [term.bound, axis.extent]) if combiner == "sum" else None
            return self._integer(total, dtype, bound if dtype.itemsize > 2 else None, term.is_data)
        total = self.graph.fold(self._exact(term), combiner, axis)
        if not dims.nonnegative(axis.extent - 1) and dtype.itemsize < 4:
            total = total.max(dtype.limits[0]).min(dtype.limits[1])
        return self._integer(total, dtype, term.bound, term.is_data)

    def _compute(self, function: str, dtype: DType, args: Sequence[HeldValue]) -> HeldValue:
        if function == "cast":
            return self._cast(args[0], dtype)
        is_data, source = any(x.is_data for x in args), args[-1].dtype
        if function == "where":
            bound = result_magnitude(function, [x.bound for x in args[1:]])
            return HeldValue(self._where(args[0].node.to(MASK), *args[1:]), dtype, bound, is_data)
        if function in _COMPARISONS:
            return HeldValue(self._compare(_COMPARISONS[function], *args), dtype, 1, is_data)
        if function == "bitcast" and {source, dtype} <= {F32, I32, DType.u32}:
            bits = self.graph.instruction("Copy", _natural(dtype), args[0].node.to(_natural(source)))
            return HeldValue(bits, dtype, _limit(dtype), is_data)
        if dtype.is_bool and function in _LOGIC:
            return HeldValue(_LOGIC[function](*(x.node.to(MASK) for x in args)), dtype, 1, is_data)
        if dtype is F32 and function in _FLOAT_FUNCTIONS:
            return HeldValue(
                _FLOAT_FUNCTIONS[function](*(x.node.to(F32) for x in args)), dtype, None, is_data
            )
        if dtype is DType.f64 and function in pairs.FUNCTIONS:
            return HeldValue(pairs.FUNCTIONS[function](*(x.pair for x in args)), dtype)
        if not dtype.is_integer or function not in integers.FUNCTIONS:
            raise Refusal(f"it has no {function} of {source}")
        operands = [x.node.to(I32) if function in _KEEP_LOW_BITS else self._exact(x) for x in args]
        result = integers.FUNCTIONS[function](*operands)
        bound = result_magnitude(function, [x.bound for x in args])
        if dtype.itemsize < 4 or (dtype.is_unsigned and function in _MAY_TURN_NEGATIVE):
            result, bound = result if function in _STAY_IN_RANGE else integers.wrapped(result, dtype), None
        return self._integer(result, dtype, bound, is_data)

    def _common(self, x: HeldValue, y: HeldValue) -> tuple[LaneNode, LaneNode]:
        """Both in one type: that which they have, if they agree."""
        held = {value.node.dtype for value in (x, y) if not value.node.is_literal}
        is_small = x.dtype.itemsize == 1 or held == {x.dtype}
        dtype = held.pop() if len(held) == 1 and is_small else _natural(x.dtype)
        dtype = _natural(x.dtype) if dtype is MASK else dtype
        return x.node.to(dtype), y.node.to(dtype)

    def _where(self, mask: LaneNode, x: HeldValue, y: HeldValue) -> LaneNode | Pair:
        return (
            pairs.select(mask, x.pair, y.pair) if x.dtype is DType.f64 else mask.select(*self._common(x, y))
        )

    def _compare(self, mode: str, x: HeldValue, y: HeldValue) -> LaneNode:
        if x.dtype is DType.f64:
            return x.pair.compare(mode, y.pair)
        a, b = (self._exact(x), self._exact(y)) if _is_wide(x.dtype) else self._common(x, y)
        return a.to(F16).compare(mode, b.to(F16)) if a.dtype is MASK else a.compare(mode, b)

    def _cast(self, value: HeldValue, dtype: DType) -> HeldValue:
        source, node, is_data = value.dtype, value.node, value.is_data
        if source is dtype:
            return value
        if dtype.is_integer:
            return self._to_integer(value, dtype)
        if _is_wide(source) and not (node.is_scalar and isinstance(node.detail, Dim) and dtype is F32):
            node = self._exact(value)
        if dtype.is_bool:
            return HeldValue(
                node.compare("NE", 0) if node.dtype in (F16, F32) else node.to(MASK), dtype, 1, is_data
            )
        if dtype is DType.f64:
            if is_data:
                raise Refusal("it has no f64")
            fits = source.is_float or (value.bound is not None and dims.nonnegative(2**24 - value.bound))
            return HeldValue(Pair.of(node.to(F32)) if fits else Pair.of_integers(node.to(I32)), dtype)
        if dtype is F32 or (source.itemsize == 1 and node.dtype is F16):
            return HeldValue(
                node.to(F32) if source.is_integer and source.itemsize > 2 else node, dtype, None, is_data
            )
        wide = node.to(F32)
        rounded = wide.to(dtype) if wide.is_literal else wide.cast(dtype, "RINT" if dtype is BF16 else "NONE")
        return HeldValue(rounded, dtype, None, is_data)

    def _to_integer(self, value: HeldValue, dtype: DType) -> HeldValue:
        source, node = value.dtype, value.node
        if source is DType.f64:
            raise Refusal("it has no f64, which decides how these points round to integers")
        if source.is_float:
            if _is_wide(dtype):
                raise Refusal(f"its integers have 32 bits, and a float as {dtype} may need more")
            return self._integer(integers.saturated(node.to(F32), dtype), dtype, None, value.is_data)
        if dtype.limits[0] <= source.limits[0] and source.limits[1] <= dtype.limits[1]:
            return self._integer(node, dtype, value.bound, value.is_data)
        keeps_bound = dtype.itemsize > 2 and not dtype.is_unsigned
        node = integers.wrapped(node.to(I32), dtype)
        return self._integer(node, dtype, value.bound if keeps_bound else None, value.is_data)
