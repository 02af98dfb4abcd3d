"""A function that was written for one element type, as it would have been written for another.

A trace or an export spells `x.dtype` as the example's type, and rounds its constants to it. So that type is
taken to stand for the inputs' type, unless it is wide enough for the new one too.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from xdsl.ir import Operation

from opc.dialect.builder import Builder, Results
from opc.dialect.operation import GraphOp
from opc.dialect.ops.creation import Constant, Full, number_as
from opc.dialect.replay import Replay
from opc.dialect.value import Value, literal
from opc.errors import UnsupportedError
from opc.shapes.dtypes import DType, promote

_LIMITS = {
    DType.f16: (65504.0, 2.0**-10, 2.0**-14),
    DType.bf16: (2.0**128 - 2.0**120, 2.0**-7, 2.0**-126),
    DType.f32: (2.0**128 - 2.0**104, 2.0**-23, 2.0**-126),
    DType.f64: (float(np.finfo(np.float64).max), 2.0**-52, 2.0**-1022),
}
"""The largest number, the epsilon and the smallest normal number."""
_WRITTEN_DIGITS = {DType.f16: 2, DType.bf16: 1, DType.f32: 5}
"""Few of a type's numbers are the rounding of so short a decimal by chance."""
_EXACT_BITS = 4
_BOUNDS = {"opc.clip", "opc.minimum", "opc.maximum"}
_SCALINGS = {"opc.multiply", "opc.divide"}
_RELAYS = {"opc.full", "opc.constant", "opc.cast", "opc.broadcast_to", "opc.expand", "opc.reshape"}


def retyping_refusal(problem: str) -> UnsupportedError:
    hint = "compile a model of each type, or make the number an f32 parameter"
    return UnsupportedError(problem, code="dtypes", hint=hint)


def following(old: DType, new: DType) -> dict[DType, DType]:
    """The types in a function's body that change when its inputs go from `old` to `new`."""
    if old.is_bool or new.is_bool or promote([old, new]) is old or (old.is_float and not new.is_float):
        return {}
    # Half types compute in f32, which would be the narrowest step for f64.
    return {old: new} | ({DType.f32: new} if old.is_float and new is DType.f64 else {})


def _consumers(op: Operation) -> Iterator[str]:
    """The ops that compute with a number that `op` holds."""
    if op.name not in _RELAYS:
        yield op.name
        return
    for use in op.results[0].uses:
        yield from _consumers(use.operation)


def _before_rounding(number: float, dtype: DType) -> float | None:
    """The number that was written where `dtype` holds this one, if that is evident."""
    if not math.isfinite(number) or float(number_as(number, dtype)) != number:
        return number
    short = float(f"{number:.{_WRITTEN_DIGITS[dtype]}g}")
    has_few_bits = math.frexp(number)[0] * 2**_EXACT_BITS % 1 == 0
    if float(number_as(short, dtype)) == number and not (has_few_bits and abs(number) >= _LIMITS[dtype][2]):
        return short
    return number if has_few_bits or number % 1 == 0 or float(f"{number:.4g}") == number else None


class Retyping(Replay):
    """Replays a function whose inputs have gone from the type `old` to `new`."""

    def __init__(self, g: Builder, old: DType, new: DType) -> None:
        super().__init__(g, checked=True, compares=False)
        self.old, self.new = old, new
        self.types: Mapping[DType, DType] = following(old, new)
        self.are_floats = old.is_float and new.is_float

    def emit(self, op: Operation) -> Results:
        if not isinstance(op, GraphOp) or op.name == "opc.bitcast":
            return super().emit(op)
        bound = op.bound(self.values.__getitem__, self._size)
        if isinstance(bound, Constant):
            return (self._constant(op, bound),)
        arguments = {name: self._argument(op, given) for name, given in bound.arguments.items()}
        is_rounded = isinstance(bound, Full) and bound.arguments.get("dtype") is self.old
        if is_rounded and isinstance(number := bound.arguments["value"].literal, float):
            arguments["value"] = literal(self._stored_number(op, number))
        return self.g.emit(type(bound)(arguments))

    def _argument(self, op: Operation, given: Any) -> Any:
        if isinstance(given, Value) and isinstance(given.literal, float):
            return literal(self._limit(op, given.literal))
        if given is self.old and op.name == "opc.cast" and given.wide is not given and not self.are_floats:
            raise retyping_refusal(f"a cast to {self.old} may or may not stand for the inputs' type")
        return self.types.get(given, given) if isinstance(given, DType) else given

    def _limit(self, op: Operation, number: float) -> float:
        """`finfo(x.dtype).max` follows the type. Other limits may as well be meant as they stand."""
        if self.are_floats and op.name == "opc.rms_norm" and number == _LIMITS[self.old.wide][1]:
            return _LIMITS[self.new.wide][1]  # PyTorch's default is that of the type that it computes in.
        if not self.are_floats or abs(number) not in (limits := _LIMITS[self.old]):
            return number
        kind, consumers = limits.index(abs(number)), set(_consumers(op))
        # Programs in any type clamp to the range of f16, and 1/1024 is a common factor.
        if kind == 0 and not (self.old is DType.f16 and consumers & _BOUNDS):
            return math.copysign(_LIMITS[self.new][0], number)
        if limits[kind] == _LIMITS[self.new][kind] or (abs(number) > 2**-20 and consumers <= _SCALINGS):
            return number
        word = ("largest number", "epsilon", "smallest normal number")[kind]
        raise retyping_refusal(f"{number} is the {word} of {self.old}, and may or may not follow the type")

    def _stored_number(self, op: Operation, number: float) -> float:
        if (limit := self._limit(op, number)) != number or not (self.are_floats and self.types):
            return limit
        if (written := _before_rounding(number, self.old)) is not None:
            return written
        if self.new.itemsize > self.old.itemsize:
            raise retyping_refusal(f"the constant {number:.9g} has been rounded to {self.old}")
        return number

    def _constant(self, op: Operation, constant: Constant) -> Value:
        """A tensor of several numbers is data, which a model converts as it is."""
        weight = constant.arguments["value"]
        dtype = self.types.get(weight.dtype, weight.dtype)
        if weight.dtype is self.old and self.are_floats and weight.is_inline and weight.array.size:
            numbers = weight.array.astype(np.float64)
            distinct = [float(number) for number in np.unique(numbers)]
            if len(distinct) == 1 or all(self._is_evident(number) for number in distinct):
                restored = [self._stored_number(op, float(number)) for number in numbers.flat]
                return self.g.constant(np.reshape(restored, numbers.shape), dtype)
        (value,) = self.g.emit(constant)
        return self.g.coerce(value, dtype)

    def _is_evident(self, number: float) -> bool:
        is_largest = abs(number) == _LIMITS[self.old][0]
        return is_largest or not self.types or _before_rounding(number, self.old) is not None
