"""The names that ops and attributes had in Paddle 2, which converters still use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.value import Unknown, Value
from opc.errors import OpcError
from opc.frontends.mapping import Call, OpNode
from opc.frontends.paddle.table import TABLE
from opc.shapes.types import UNKNOWN, TensorType

_WITH_CONVENTION = {
    "expand_v2": "expand",
    "reshape2": "reshape",
    "squeeze2": "squeeze",
    "unsqueeze2": "unsqueeze",
}
_REDUCTION = {"dim": "axis", "keep_dim": "keepdim"}
_RENAMED: dict[str, tuple[str, dict[str, str]]] = {
    **{name: (name, {}) for name in _WITH_CONVENTION},
    **{f"reduce_{name}": (name, _REDUCTION) for name in ("all", "any", "max", "mean", "min", "prod", "sum")},
    "arg_max": ("argmax", {}),
    "arg_min": ("argmin", {}),
    "elementwise_add": ("add", {}),
    "elementwise_div": ("divide", {}),
    "elementwise_floordiv": ("floor_divide", {}),
    "elementwise_max": ("maximum", {}),
    "elementwise_min": ("minimum", {}),
    "elementwise_mod": ("remainder", {}),
    "elementwise_mul": ("multiply", {}),
    "elementwise_pow": ("elementwise_pow", {}),
    "elementwise_sub": ("subtract", {}),
    "expand_as_v2": ("expand_as", {}),
    "fill_any_like": ("full_like", {}),
    "fill_constant": ("full", {}),
    "flatten_contiguous_range": ("flatten", {}),
    "lookup_table_v2": ("embedding", {}),
    "matmul_v2": ("matmul", {"trans_x": "transpose_x", "trans_y": "transpose_y"}),
    "one_hot_v2": ("one_hot", {"depth": "num_classes"}),
    "top_k_v2": ("topk", {}),
    "transpose2": ("transpose", {"axis": "perm"}),
}

for _name, _target in _WITH_CONVENTION.items():
    TABLE.direct(_name, _target, convention="paddle")


def _aligned(g: Builder, args: list[Any], axis: Any) -> list[Any]:
    """An elementwise op's `axis` says at which dim of the higher rank the other operand starts."""
    if not isinstance(axis, int) or axis == -1 or not all(isinstance(x, Value) for x in args):
        return args
    rank = max(x.rank for x in args)
    return [x if x.rank == rank else g.reshape(x, x.shape + (1,) * (rank - axis - x.rank)) for x in args]


def infer(op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[TensorType, ...] | None:
    """The result types of a legacy op, without its `XShape`. `None` if `op` is not such a name."""
    if op not in _RENAMED or (rule := TABLE.find(_RENAMED[op][0])) is None:
        return None
    g, (name, renamed) = Builder(types_only=True), _RENAMED[op]

    def adopt(argument: Any) -> Any:
        if isinstance(argument, tuple | list):
            return [adopt(entry) for entry in argument]
        if isinstance(argument, np.ndarray):
            return g.constant(argument)
        return Value(argument.type, builder=g) if isinstance(argument, Value) else argument

    operands = adopt(args)
    attributes = {renamed.get(key, key): adopt(given) for key, given in kwargs.items() if key != "convention"}
    try:
        if op.startswith("elementwise_"):
            operands = _aligned(g, operands, attributes.pop("axis", -1))
        if op.startswith("reduce_") and (attributes.pop("reduce_all", False) or "axis" not in attributes):
            attributes["axis"] = []
        return tuple(value.type for value in rule.apply(OpNode(g, Call(name, operands, attributes))))
    except Unknown:
        return (UNKNOWN,)
    except OpcError as error:
        raise error.at(None, op) from None
