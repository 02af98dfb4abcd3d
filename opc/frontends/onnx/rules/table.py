"""ONNX's table, and what its rules share."""

from __future__ import annotations

from typing import TypeVar

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, Table
from opc.shapes.dtypes import DType

TABLE = Table("onnx")
rule, direct = TABLE.rule, TABLE.direct

Given = TypeVar("Given")
Integers = Value | list[int]
"""An input in newer opsets, and an attribute in older ones."""


def cast(node: OpNode, x: Value, dtype: DType) -> Value:
    return x if x.type.dtype is dtype else node.g.cast(x, dtype)


def widened(node: OpNode, x: Value) -> Value:
    """Half types compute in f32, so that an op of several steps rounds once."""
    return cast(node, x, x.type.dtype.wide) if x.type.dtype else x


def scalar(node: OpNode, x: Value) -> Value:
    """Exporters often write a scalar as a list of one."""
    return node.g.reshape(x, ()) if x.rank else x


def unless_empty(given: Given) -> Given | None:
    """Exporters also leave an input out by giving a tensor with no elements."""
    return None if isinstance(given, Value) and given.size == 0 else given


def one_of(node: OpNode, name: str, value: object, *choices: object) -> None:
    node.require(value in choices, "attribute", f"{name} must be one of {list(choices)}, not {value!r}")


def min_rank(node: OpNode, x: Value, rank: int) -> None:
    node.require(x.rank >= rank, "rank", f"the input needs at least rank {rank}, but is {x}")


def exact_rank(node: OpNode, x: Value, rank: int, what: str = "the input") -> None:
    node.require(x.rank == rank, "rank", f"{what} needs rank {rank}, but is {x}")
