"""The table of ATen ops, and PyTorch's type promotion.

A rule takes the arguments of the op's schema in order, with the defaults filled in. Keyword-only ones come
by name. Those in `nodes.STORAGE_ARGUMENTS` are left out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import torch

from opc.dialect.builder import Builder
from opc.dialect.ops.creation import number_as
from opc.dialect.value import Literal, Value, literal
from opc.errors import UnsupportedError
from opc.frontends.mapping import OpNode, Table
from opc.shapes import dims, dtypes, logic
from opc.shapes.dims import Dim
from opc.shapes.dtypes import DType

TABLE = Table("torch", may_misspell=False)
DTYPES = {getattr(torch, str(t.value)): t for t in DType if t.bits >= 8 and hasattr(torch, str(t.value))}

Operand: TypeAlias = Value | Literal
Function = TypeVar("Function", bound=Callable[..., Any])


class Scalar(Value):
    """A Python number that the graph computes. In promotion it counts as a number, not as a tensor."""

    def __init__(self, value: Value) -> None:
        super().__init__(value.type, value.ssa, value.builder)


def aten(names: str) -> Callable[[Function], Function]:
    """Register a rule. `add.Tensor|Scalar` names two overloads; the default one has an empty name."""
    ops = []
    for name in names.split():
        packet, _, overloads = name.partition(".")
        ops += [f"aten.{packet}.{overload}".rstrip(".") for overload in overloads.split("|")]
    return TABLE.rule(*ops)


def dtype_of(dtype: torch.dtype) -> DType:
    if dtype not in DTYPES:
        raise UnsupportedError(f"{dtype} is not an element type of opc", code="dtype")
    return DTYPES[dtype]


def default_float() -> DType:
    """A graph does not hold it: PyTorch too looks it up when the graph runs."""
    return dtype_of(torch.get_default_dtype())


def as_value(operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else literal(operand)


def is_number(operand: Operand) -> bool:
    return not isinstance(operand, Value) or isinstance(operand, Scalar)


def result_type(*operands: Operand | None) -> DType:
    """Tensors with dims decide, then those of rank 0, then numbers. A later group counts only if it is
    of a higher kind."""
    groups: list[list[DType]] = [[], [], []]
    for operand in operands:
        if operand is None:
            continue
        value = as_value(operand)
        if is_number(operand):
            default = default_float().complex if value.dtype.is_complex else default_float()
            groups[2].append(default if value.dtype.is_inexact else value.dtype)
        else:
            groups[value.rank == 0].append(value.dtype)
    found = [dtypes.promote(group, floats_win=True) for group in groups if group]
    dtype = max(found, key=lambda dtype: dtype.kind)
    # Floats of an earlier group set the precision of a complex result.
    return next(each for each in found if each.is_inexact).complex if dtype.is_complex else dtype


def floating(dtype: DType) -> DType:
    return dtype if dtype.is_inexact else default_float()


def convert(g: Builder, operand: Operand, dtype: DType) -> Value:
    """`operand` as a tensor of `dtype`. A number that is too large for an integer type wraps around."""
    value = as_value(operand)
    if value.dtype.is_float and dtype.is_integer and dtype.itemsize < 4:
        return g.cast(_truncated(g, value), dtype)
    if dtype is DType.f8e4m3fn and value.dtype is not dtype:
        # This narrow float alone saturates.
        return g.cast(g.clip(g.coerce(value, DType.f32), -dtype.largest, dtype.largest), dtype)
    if isinstance(operand, int | float) and not dtype.is_inexact:
        value = literal(number_as(operand, dtype).item())
    return g.coerce(value, dtype)


def _truncated(g: Builder, x: Value) -> Value:
    """An integer with the low byte of `x`. PyTorch defines the cast to u8 by way of i64, and compilers take
    such a way to the other narrow types too."""
    if x.dtype is DType.f64:
        return g.cast(x, DType.i64)
    # Every target has i32, and an f32 that is too large for it is a multiple of 256.
    return g.cast(x if x.dtype is DType.f16 else g.where(x < 2.0**31, x, 0), DType.i32)


def fitted(node: OpNode, operand: Operand, dtype: DType) -> Value:
    """`convert`, for the arguments of which PyTorch refuses a number that `dtype` cannot hold."""
    if is_number(operand) and not (dtype.is_bool or dtype.is_complex or as_value(operand).dtype.is_complex):
        _require_range(node, operand, dtype)
    return convert(node.g, operand, dtype)


def _require_range(node: OpNode, number: Operand, dtype: DType) -> None:
    g, source = node.g, as_value(number).dtype
    largest = dtype.largest
    # A negative integer may wrap around in an unsigned type.
    least = -largest if dtype.is_float or (dtype.is_unsigned and not source.is_float) else dtype.limits[0]
    shown = "a computed number" if isinstance(number, Value) else f"the number {number}"
    message = f"{shown} cannot be converted to {dtype} without overflow"
    if isinstance(number, int | float):
        fits = least <= number <= largest or (dtype.is_float and not math.isfinite(number))
        node.require(int(fits), "overflow", message)
    elif source.is_bool or source is dtype or (largest >= dims.MAX_SIZE and not source.is_float):
        return
    elif isinstance(number, Dim):
        inside = logic.all_of(logic.at_least(number, int(least)), logic.at_least(int(largest), number))
        node.require(inside, "overflow", message)
    elif dtype.is_integer or dtype is DType.f16:
        wide = g.cast(number, DType.f64)
        is_inside = (wide >= float(least)) & (wide <= float(largest))
        g.check(is_inside | ~g.isfinite(wide) if dtype.is_float else is_inside, message)


def axes_of(node: OpNode, x: Value, dim: int | Sequence[int] | None) -> list[int]:
    """No axes mean all of them. A tensor of rank 0 takes axis 0 or -1, and has none."""
    named = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return [node.axis(axis, x.rank or 1) for axis in named][: None if x.rank else 0]
