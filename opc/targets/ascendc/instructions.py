"""Instruction selection: each scalar node becomes a tile over the axes that it varies with."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from opc.dialect import loop as ir
from opc.dialect.attributes import source_op
from opc.dialect.ops.creation import number_as
from opc.dialect.primitives import COMBINERS
from opc.lowering.nodes import After, ScalarNode
from opc.shapes import dims
from opc.shapes.dims import Dim, Size
from opc.shapes.dtypes import DType
from opc.targets.ascendc import floats, integers, pairs, wide
from opc.targets.ascendc.access import Access
from opc.targets.ascendc.indexing import Saturated, Widened
from opc.targets.ascendc.indices import LARGEST, Indices, magnitude, may_be_narrow, result_magnitude
from opc.targets.ascendc.lanes import BF16, F16, F32, I32, MASK, LaneGraph, LaneNode
from opc.targets.ascendc.loads import Loads
from opc.targets.ascendc.nest import Scope, TileAxis, TileNest
from opc.targets.ascendc.pairs import Pair
from opc.targets.ascendc.power import power
from opc.targets.operators.computation import Given, Refusal, remark
from opc.targets.operators.generic import Generic, Narrow, TypeParameter

_COMPARISONS = {"equal": "EQ", "not_equal": "NE", "less": "LT", "less_equal": "LE"}
_LOGIC: dict[str, Callable[[LaneNode, LaneNode], LaneNode]] = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}
_FLOAT_FUNCTIONS = floats.FUNCTIONS | {"power": power}
_FORMULAS = {*_FLOAT_FUNCTIONS} - {
    "add",
    "subtract",
    "multiply",
    "divide",
    "negative",
    "abs",
    "maximum",
    "minimum",
}
"""These take many instructions, so a remark names them."""
_KEEP_LOW_BITS = {"add", "subtract", "multiply", "negative", *_LOGIC}
_STAY_IN_RANGE = {"maximum", "minimum", "fmod", "bitwise_right_shift", *_LOGIC}
_MAY_TURN_NEGATIVE = {"subtract", "negative"}


@dataclass(frozen=True)
class HeldValue:
    """A value of `dtype`, held in any type that has room for it: i8 in f16, say, or bool in a mask.

    An integer has a `bound` on its magnitude, if one is known. `is_data` if it comes from a tensor.
    One that comes from an i64 tensor has an `estimate` instead, as in `wide`, and while it is only moved or
    chosen, its `words`. It `never_fits` if that estimate is beyond 32 bits for any data. A value of a type
    parameter counts as an f32.
    """

    held: LaneNode | Pair
    dtype: DType
    bound: Size | None = None
    is_data: bool = False
    estimate: LaneNode | None = None
    words: LaneNode | None = None
    never_fits: bool = False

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


def _fits_all(number: float) -> bool:
    """Whether every float type holds the number."""
    return all(float(number_as(number, dtype)) == number for dtype in (F16, BF16))


def _positions(node: ScalarNode, args: Sequence[HeldValue]) -> dict[str, LaneNode]:
    """The tiles of a node's indices that are data, by name."""
    return {arg.binds[0].name: value.node for arg, value in zip(node.args, args) if arg.kind is ir.BindOp}


class InstructionSelection:
    """`fields` names the field of the tiling data for each number that comes with the call. The loads of the
    `kept` accesses stay in the Unified Buffer. `checks` has tiles that must be below 2^31, and what to say
    if one is not."""

    def __init__(
        self,
        nest: TileNest,
        generic: Generic,
        fields: Mapping[Any, str],
        *,
        has_bf16: bool,
        kept: Collection[Access] = (),
    ) -> None:
        self.nest, self.generic, self._fields, self._has_bf16 = nest, generic, fields, has_bf16
        self.graph = LaneGraph()
        self.indices, self._loads = Indices(nest, self.graph), Loads(nest, generic, self.graph, kept)
        self.stores: list[Store] = []
        self.checks: dict[LaneNode, str] = {}
        self._values: dict[object, HeldValue] = {}
        for store in nest.phase.stores:
            self._store(store, nest.scope_of(store.free))

    def _value(self, node: ScalarNode, scope: Scope) -> HeldValue:
        key = node, frozenset(scope[index] for index in node.free)
        if key not in self._values:
            if node.dtype is BF16 and not self._has_bf16:
                raise Refusal("it has no bf16")
            if node.kind is ir.FoldOp:
                scope = self._within(node, scope)
            args = [self._value(arg, scope) for arg in node.args]
            if node.origin:
                is_formula = node.detail in _FORMULAS and node.detail != source_op(node.origin.location)
                self.graph.remark = remark(node.origin) + f": {node.detail}" * is_formula
            value = self._values[key] = self._selected(node, scope, args)
            if node.origin and node.origin.name:
                value.node.label = value.node.label or node.origin.name
                for unrounded in value.node.args[: value.node.op in ("Convert", "Cast")]:
                    unrounded.label = unrounded.label or f"{node.origin.name}_exact"
        return self._values[key]

    def _within(self, fold: ScalarNode, scope: Scope) -> Scope:
        (index,), nest = fold.binds, self.nest
        if nest.phase.sums_cores and index in nest.walked:
            return scope
        return {**scope, index: nest.inner(index, 1 + max((scope[i].depth for i in fold.free), default=0))}

    def _selected(self, node: ScalarNode, scope: Scope, args: Sequence[HeldValue]) -> HeldValue:
        dtype = node.dtype or F32
        self.indices.positions = _positions(node, args)
        if node.kind is ir.LoadOp:
            return self._load(node, scope)
        if node.kind is After:
            return args[0]
        if node.kind is ir.CheckOp:
            return self._check(args[0], node.detail[0])
        if node.kind is ir.BindOp:
            last = self.indices.value(self.nest.size(node.binds[0].extent) - 1)
            return HeldValue(self._exact(args[0]).min(last).max(0), I32)
        if node.kind is Saturated:
            return self._saturated(args[0], self.nest.size(node.sizes[0]))
        if node.kind is Widened:
            low = args[0].node
            return HeldValue(low, dtype, None, True, wide.of_narrow(low), self._extended(low))
        if node.kind is Given:
            return self._given(self._fields[node.detail], dtype)
        if node.kind is ir.ScalarOp:
            return self._scalar(self.nest.size(node.sizes[0], scope) if node.sizes else node.detail, dtype)
        if node.kind is ir.FoldOp:
            return self._fold(node.detail, dtype, args, scope[node.binds[0]])
        if node.kind is Narrow:
            tile = args[0].node.to(F32)
            held = (
                tile.to(node.detail)
                if tile.is_literal and _fits_all(tile.detail)
                else tile.rounded(node.detail)
            )
            return HeldValue(held, F32, None, args[0].is_data)
        if node.dtype is None:
            chosen = args[0].node.to(MASK).select(args[1].node, args[2].node)
            return HeldValue(chosen, F32, None, any(x.is_data for x in args))
        try:
            return self._estimated(node.detail, self._compute(node.detail, dtype, args), args)
        except Refusal as refusal:
            raise Refusal(refusal.reason, node.detail) from None

    def _check(self, holds: HeldValue, message: str) -> HeldValue:
        failures = holds.node.to(MASK).select(0, wide.BEYOND_LIMIT)
        if not (failures.is_literal and failures.detail == 0):
            self.checks[self.graph.spread(failures, failures.axes)] = message
        return holds

    def _saturated(self, value: HeldValue, limit: Size) -> HeldValue:
        self.indices.require_narrow(limit)
        words, lanes = value.words, self.nest.lanes(2) if value.words else None
        if words and value.estimate and lanes in words.axes:
            axes = words.axes - {lanes}
            high = self.graph.window(words, (0,) * len(axes) + (1,), axes)
            low = wide.saturated(value.node, high, value.estimate)
        else:
            low = self._exact(value)
        within = low.min(self.indices.value(limit)).max(self.indices.value(-limit))
        return HeldValue(within, DType.i64, limit, value.is_data)

    def _estimated(self, function: str, result: HeldValue, args: Sequence[HeldValue]) -> HeldValue:
        if not _is_wide(result.dtype) or all(x.estimate is None for x in args):
            return result
        numbers = args[function == "where" :]
        if any(x.estimate is None and x.bound is None for x in numbers):
            return result
        estimates = [x.estimate or wide.of_bounded(x.node, x.bound) for x in numbers]
        misfits = [
            x.never_fits if x.estimate or x.bound is None else not may_be_narrow(x.bound) for x in numbers
        ]
        if function != "where":
            return replace(result, estimate=wide.estimate(function, estimates), never_fits=any(misfits))
        mask, words = args[0].node.to(MASK), [self._words(x) for x in numbers]
        chosen = mask.select(words[0], words[1]) if words[0] and words[1] else None
        estimate = mask.select(estimates[0], estimates[1])
        return replace(result, estimate=estimate, words=chosen, never_fits=all(misfits))

    def _words(self, value: HeldValue) -> LaneNode | None:
        """Both halves of an i64, if they need no check."""
        is_small = isinstance(value.bound, int) and value.bound <= LARGEST
        return value.words or (self._extended(value.node.to(I32)) if is_small else None)

    def _extended(self, low: LaneNode) -> LaneNode:
        return (self.indices.value(self.nest.lanes(2).index.dim) > 0).select(low.max(-1).min(0), low)

    def _scalar(self, number: Any, dtype: DType) -> HeldValue:
        if dtype.is_integer:
            number = number if isinstance(number, Dim) else int(number_as(number, dtype))
            is_wrapped = dtype.is_unsigned and not dims.nonnegative(number)
            return self._integer(self.indices.value(number), dtype, None if is_wrapped else magnitude(number))
        if isinstance(number, Dim) and dtype.is_bool:
            return HeldValue(self.indices.condition(number), dtype, 1)
        if isinstance(number, Dim):
            return self._cast(self._scalar(number, DType.i64), dtype)
        if dtype is DType.f64:
            return HeldValue(Pair.of_number(self.graph, number), dtype)
        return HeldValue(self.graph.scalar(number, dtype), dtype, _limit(dtype))

    def _integer(self, node: LaneNode, dtype: DType, bound: Size | None, is_data: bool = False) -> HeldValue:
        if not _is_wide(dtype) and (bound is None or not dims.nonnegative(LARGEST - bound)):
            bound = _limit(dtype)
        return HeldValue(node, dtype, bound, is_data)

    def _given(self, field: str, dtype: DType) -> HeldValue:
        symbol = dims.Symbol(field, signed=True).dim
        if dtype.is_integer:
            return self._integer(self.graph.scalar(symbol, I32), dtype, magnitude(symbol))
        if dtype is DType.f64:
            tail = dims.Symbol(tail_field(field), signed=True).dim
            return HeldValue(Pair(self.graph.scalar(symbol, F32), self.graph.scalar(tail, F32)), dtype)
        return self._cast(HeldValue(self.graph.scalar(symbol, F32), F32), dtype)

    def _load(self, node: ScalarNode, scope: Scope) -> HeldValue:
        dtype, when = node.dtype or F32, self.nest.size(node.sizes[1], scope)
        if dtype in (DType.f64, DType.u64, DType.u32, DType.u16):
            raise Refusal(f"it cannot read a tensor of {dtype}, except to copy it")

        def masked(tile: LaneNode) -> LaneNode:
            return tile if when == 1 else self.indices.condition(when).select(tile, 0)

        tile = self._loads.tile(node, scope, self.indices.positions)
        if dtype is DType.i64:
            axes = tile.axes - {self.nest.lanes(2)}
            low, high = (masked(self.graph.window(tile, (0,) * len(axes) + (k,), axes)) for k in range(2))
            return HeldValue(low, dtype, None, bool(axes), wide.of_words(low, high), masked(tile))
        if dtype is DType.i16:
            # The 310p widens i16 to f16 alone, which holds either byte exactly.
            high, low = ((tile & tile.like(bits)).cast(F16).to(I32) for bits in (-256, 255))
            tile = high + low
        elif dtype.is_bool:
            tile = tile.min(1)
        return HeldValue(masked(tile), dtype, _limit(dtype), bool(tile.axes))

    def _store(self, store: ScalarNode, scope: Scope) -> None:
        (source,), element = store.args, self.generic.elements[store.detail]
        while source.kind is After:
            source, *checks = source.args
            for check in checks:
                self._value(check, scope)
        if self.generic.buffers[store.detail].role == "unused":
            return
        if source.kind is ir.LoadOp and source.sizes[1] == 1 and element not in (MASK, BF16):
            positions = _positions(source, [self._value(bind, scope) for bind in source.args])
            tile = self._loads.tile(source, scope, positions)
        else:
            tile = self._stored(self._value(source, scope), element)
        access = self._loads.access(store, scope)
        are_rising = all(stride is not None and dims.nonnegative(stride) for stride in access.strides)
        if not are_rising or not tile.axes <= set(access.axes):
            raise Refusal("it writes a result in the order of its elements only")
        self.stores.append(Store(access, self.graph.spread(tile, frozenset(access.axes))))

    def _stored(self, value: HeldValue, element: DType | TypeParameter) -> LaneNode:
        if isinstance(element, TypeParameter):
            return value.node.to(element)
        if element in (DType.f64, DType.u16):
            raise Refusal(f"it cannot write a tensor of {element}")
        if element.is_integer and element.itemsize == 8:
            return value.words or self._extended(self._exact(value))
        if element is DType.u32:
            return value.node.to(I32)
        if element is DType.i16:
            return value.node.to(I32).cast(element)
        return value.node.to(F16 if element.itemsize == 1 else element)

    def _exact(self, value: HeldValue) -> LaneNode:
        if value.dtype is DType.i64 and value.estimate and not value.never_fits:
            self.checks[self.graph.spread(value.estimate, value.estimate.axes)] = wide.TOO_WIDE
        elif _is_wide(value.dtype):
            self.indices.require_narrow(value.bound)
        return value.node.to(I32)

    def _fold(self, combiner: str, dtype: DType, factors: Sequence[HeldValue], axis: TileAxis) -> HeldValue:
        term, *others = factors
        for factor in others:
            product = self._compute("bitwise_and" if dtype.is_bool else "multiply", dtype, [term, factor])
            term = self._estimated("multiply", product, [term, factor])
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
            result = self._integer(total, dtype, bound if dtype.itemsize > 2 else None, term.is_data)
            return replace(result, estimate=term.estimate and wide.of_fold(term.estimate, combiner, axis))
        total = self.graph.fold(self._exact(term), combiner, axis)
        if not dims.nonnegative(axis.extent - 1) and dtype.itemsize < 4:
            total = total.max(dtype.limits[0]).min(dtype.limits[1])
        return self._integer(total, dtype, LARGEST if term.estimate else term.bound, term.is_data)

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
        held = {value.node.element for value in (x, y) if not value.node.is_literal}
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
                node.compare("NE", 0) if node.element in (F16, F32) else node.to(MASK), dtype, 1, is_data
            )
        if dtype is DType.f64:
            if is_data:
                raise Refusal("it has no f64")
            fits = source.is_float or (value.bound is not None and dims.nonnegative(2**24 - value.bound))
            return HeldValue(Pair.of(node.to(F32)) if fits else Pair.of_integers(node.to(I32)), dtype)
        if dtype is F32 or (source.itemsize == 1 and node.element is F16):
            return HeldValue(
                node.to(F32) if source.is_integer and source.itemsize > 2 else node, dtype, None, is_data
            )
        return HeldValue(node.to(F32).rounded(dtype), dtype, None, is_data)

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
