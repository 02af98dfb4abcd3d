"""The table of ATen ops, and PyTorch's type promotion.

A rule takes the arguments of the op's schema in order, with the defaults filled in. Keyword-only ones come
by name. Those in `nodes.STORAGE_ARGUMENTS` are left out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import torch

from opc.dialect.builder import Builder
from opc.dialect.ops.creation import number_as
from opc.dialect.value import Literal, Value, literal
from opc.errors import UnsupportedError
from opc.frontends.mapping import Node, Table
from opc.shapes import dtypes
from opc.shapes.dtypes import DType

TABLE = Table("torch", may_misspell=False)
DTYPES = {getattr(torch, str(dtype.value)): dtype for dtype in DType}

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

    def kind(dtype: DType) -> int:
        return dtype.is_integer + 2 * dtype.is_float

    groups: list[list[DType]] = [[], [], []]
    for operand in operands:
        if operand is None:
            continue
        value = as_value(operand)
        if is_number(operand):
            groups[2].append(default_float() if value.dtype.is_float else value.dtype)
        else:
            groups[value.rank == 0].append(value.dtype)
    return max((dtypes.promote(group, floats_win=True) for group in groups if group), key=kind)


def floating(dtype: DType) -> DType:
    return dtype if dtype.is_float else default_float()


def convert(g: Builder, operand: Operand, dtype: DType) -> Value:
    """`operand` as a tensor of `dtype`. An integer that is too large for it wraps around."""
    if isinstance(operand, int | float) and not dtype.is_float:
        operand = number_as(operand, dtype).item()
    return g.coerce(as_value(operand), dtype)


def axes_of(node: Node, x: Value, dim: int | Sequence[int] | None) -> list[int]:
    """No axes mean all of them. A tensor of rank 0 takes axis 0 or -1, and has none."""
    named = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return [node.axis(axis, x.rank or 1) for axis in named][: None if x.rank else 0]
