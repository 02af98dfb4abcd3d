"""The names of ops and attributes in Paddle 2, which converters still use, and the ops that it alone had."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.value import Unknown, Value
from opc.errors import OpcError
from opc.frontends.mapping import Call, OpNode, idioms
from opc.frontends.paddle.interpolation import interpolate
from opc.frontends.paddle.layers import matmul
from opc.frontends.paddle.table import TABLE, IntArray, op, sizes
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.shapes.types import UNKNOWN, TensorType

_WITH_CONVENTION = {
    "expand_v2": "expand",
    "reshape2": "reshape",
    "squeeze2": "squeeze",
    "unsqueeze2": "unsqueeze",
}
_REDUCTION = {"dim": "axis", "keep_dim": "keepdim"}
RENAMED: dict[str, tuple[str, dict[str, str]]] = {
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


@op("elementwise_axis")
def align(node: OpNode, x: Value, y: Value, axis: int) -> list[Any]:
    """Older programs may end the lower rank in dims of size 1 that the other operand lacks."""
    low, rank = min((x, y), key=lambda each: each.rank), max(x.rank, y.rank)
    if low.rank < rank < axis + low.rank:
        x, y = (node.g.squeeze(low, range(rank - axis, low.rank)) if each is low else each for each in (x, y))
    return _aligned(node.g, [x, y], axis)


@op("at_least_vector")
def at_least_vector(node: OpNode, x: Value) -> Value:
    return x if x.rank else node.g.reshape(x, [1])


@op("round_half_away")
def round_half_away(node: OpNode, x: Value) -> Value:
    return idioms.round_half_away(node.g, x)


@op("flatten2")
def as_matrix(node: OpNode, x: Value, axis: int = 1) -> Value:
    return node.g.reshape(x, [dims.product(x.shape[:axis]), dims.product(x.shape[axis:])])


@op("mul")
def flattened_product(
    node: OpNode, x: Value, y: Value, x_num_col_dims: int = 1, y_num_col_dims: int = 1
) -> Value:
    product = matmul(node, as_matrix(node, x, x_num_col_dims), as_matrix(node, y, y_num_col_dims))
    return node.g.reshape(product, x.shape[:x_num_col_dims] + y.shape[y_num_col_dims:])


@op("scaled_matmul")
def scaled_product(
    node: OpNode, x: Value, y: Value, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1.0
) -> Value:
    product = matmul(node, x, y, transpose_x, transpose_y)
    return product if alpha == 1 else node.g.multiply(product, alpha)


@op("pad2d")
def pad_image(
    node: OpNode,
    x: Value,
    paddings: IntArray,
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCHW",
) -> Value:
    amounts, axes = sizes(paddings), (2, 3) if data_format == "NCHW" else (1, 2)
    return node.g.pad(x, amounts[::2], amounts[1::2], pad_value, mode, axes=axes)


@op("sized_interp")
def interpolate_by_sizes(
    node: OpNode,
    x: Value,
    out_size: Value | None,
    size_tensor: list[Value] | None,
    scale: float = 0.0,
    data_format: str = "NCHW",
    out_d: int = -1,
    out_h: int = -1,
    out_w: int = -1,
    interp_method: str = "bilinear",
    align_corners: bool = True,
    align_mode: int = 1,
) -> Value:
    """The first version's `scale` only gives the sizes, from which the samples follow."""
    if scale > 0 and not (out_size or size_tensor):
        space = x.shape[1:-1] if data_format.endswith("C") else x.shape[2:]
        size_tensor = [node.g.full((), idioms.scaled(node.g, size, scale), DType.i64) for size in space]
    named = OpNode(node.g, Call(f"{interp_method}_interp"))
    layout = data_format, out_d, out_h, out_w, interp_method, align_corners, align_mode
    return interpolate(named, x, out_size, size_tensor, None, [], *layout)


def _without(type: TensorType, symbols: Collection[str]) -> TensorType:
    """A size that is read from data has a name only within a model."""

    def shown(size: Size) -> Size:
        return dims.fresh() if any(v.name in symbols for v in dims.variables(size)) else size

    return TensorType(type.dtype, tuple(map(shown, type.shape))) if type.shape and symbols else type


def infer(op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[TensorType, ...] | None:
    """The result types of a legacy op, without its `XShape`. `None` if `op` is not such a name."""
    if op not in RENAMED or (rule := TABLE.find(RENAMED[op][0])) is None:
        return None
    g, (name, renamed) = Builder(types_only=True), RENAMED[op]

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
        results = rule.apply(OpNode(g, Call(name, operands, attributes)))
        return tuple(_without(value.type, g.symbols) for value in results)
    except Unknown:
        return (UNKNOWN,)
    except OpcError as error:
        raise error.at(None, op) from None
