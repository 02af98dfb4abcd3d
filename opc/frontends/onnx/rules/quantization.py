"""Linear quantization, and the products of quantized operands."""

from __future__ import annotations

from typing import Any

from opc.dialect.ops.slicing import narrow, with_size
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.onnx.protos import dtype_of
from opc.frontends.onnx.rules.elementwise import converted
from opc.frontends.onnx.rules.table import cast, rule, scalar
from opc.frontends.onnx.rules.windows import conv
from opc.shapes import dims, logic
from opc.shapes.dtypes import DType


def _spread(node: OpNode, parameter: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or a zero point for each element of `x`, from one for the tensor, the axis or the block."""
    g = node.g
    node.require(block_size >= 0, "attribute", f"block_size cannot be negative, but is {block_size}")
    if parameter.rank <= 1 and (parameter.size == 1 or x.rank == 0):
        return scalar(node, parameter)
    axis = node.axis(axis, x.rank)
    size = x.shape[axis]
    if not block_size:
        message = f"{parameter} needs one element, or one for each index along axis {axis} of {x}"
        node.require(logic.stretches(parameter.size, size), "size", message)
        vector = g.coerce(g.reshape(parameter, [parameter.size]), parameter.dtype, (size,))
        return g.reshape(vector, (size, *[1] * (x.rank - axis - 1)))
    blocks = with_size(x.shape, axis, dims.ceildiv(size, block_size))
    others = (logic.stretches(*pair) for pair in zip(parameter.shape, blocks))
    fits = parameter.rank == x.rank and logic.all_of(
        logic.equal(parameter.shape[axis], blocks[axis]), *others
    )
    node.require(fits, "size", f"{parameter} needs {blocks[axis]} blocks along axis {axis} of {x}")
    repeated = g.broadcast_to(
        g.unsqueeze(parameter, axis + 1), (*blocks[: axis + 1], block_size, *blocks[axis + 1 :])
    )
    return narrow(g, g.reshape(repeated, with_size(blocks, axis, blocks[axis] * block_size)), axis, 0, size)


def rounded(node: OpNode, ratio: Value, zero: Value | None, dtype: DType, saturate: int = 1) -> Value:
    """The codes of numbers that were divided by their scale."""
    steps = cast(node, ratio, ratio.dtype.wide)
    steps = node.g.round(steps) if dtype.is_integer else steps
    steps = steps + cast(node, zero, steps.dtype) if zero else steps
    if dtype.is_narrow and dtype.is_integer:
        steps = node.g.clip(steps, *dtype.limits)
    return converted(node, steps, dtype, saturate)


@rule("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize(
    node: OpNode,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    dtype = zero.dtype if zero else dtype_of(output_dtype) if output_dtype else DType.u8
    # From opset 23 on, the division rounds to the type of the scale.
    is_plain = scale.dtype.is_float and not scale.dtype.is_narrow
    rounds = scale.dtype is DType.f64 or (is_plain and node.call.version >= 23)
    real = dtype_of(precision) if precision else scale.dtype if rounds else DType.f32
    ratio = cast(node, x, real) / _spread(node, cast(node, scale, real), x, axis, block_size)
    offset = zero and _spread(node, zero, x, axis, block_size)
    adds_nothing = zero and dtype.is_integer and node.g.splat_of(zero) == 0
    return rounded(node, ratio, None if adds_nothing else offset, dtype, saturate)


@rule("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize(
    node: OpNode,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    steps, real = _centred(node, x, zero and _spread(node, zero, x, axis, block_size)), scale.dtype.wide
    y = cast(node, steps, real) * _spread(node, cast(node, scale, real), x, axis, block_size)
    return cast(node, y, dtype_of(output_dtype) if output_dtype else scale.dtype)


def _centred(node: OpNode, x: Value, zero: Value | None) -> Value:
    dtype = DType.f32 if x.dtype.is_float or (zero and zero.dtype.is_float) else DType.i32
    wide = cast(node, x, dtype)
    return wide if zero is None else node.g.subtract(wide, node.g.coerce(zero, dtype, x.shape))


def _by_rows(node: OpNode, parameter: Value, a: Value) -> Value:
    """A list beside the left operand has an entry for each row."""
    return node.g.unsqueeze(parameter, 1) if parameter.rank == 1 and a.rank > 1 else parameter


@rule("MatMulInteger")
def matmul_integer(
    node: OpNode, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    return node.g.matmul(_centred(node, a, a_zero and _by_rows(node, a_zero, a)), _centred(node, b, b_zero))


def requantized(
    node: OpNode, sums: Value, a_scale: Value, b_scale: Value, scale: Value, zero: Value
) -> Value:
    a, b, y = (cast(node, part, DType.f32) for part in (a_scale, b_scale, scale))
    return rounded(
        node, cast(node, sums, DType.f32) * node.g.coerce(a * b / y, DType.f32, sums.shape), zero, zero.dtype
    )


@rule("QLinearMatMul")
def _linear_matmul(
    node: OpNode,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
) -> Value:
    sums = matmul_integer(node, a, b, a_zero, b_zero)
    a_scale, scale, zero = (
        scalar(node, x) if x.size == 1 else _by_rows(node, x, a) for x in (a_scale, scale, zero)
    )
    return requantized(
        node, sums, a_scale, scalar(node, b_scale) if b_scale.size == 1 else b_scale, scale, zero
    )


@rule("ConvInteger")
def _conv_integer(
    node: OpNode,
    x: Value,
    weight: Value,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    *,
    group: int,
    **sliding: Any,
) -> Value:
    weight = _centred(node, weight, weight_zero and _spread(node, weight_zero, weight, 0))
    return conv(node, _centred(node, x, x_zero and scalar(node, x_zero)), weight, group=group, **sliding)


@rule("QLinearConv")
def _linear_conv(
    node: OpNode,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weight: Value,
    weight_scale: Value,
    weight_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
    *,
    group: int,
    **sliding: Any,
) -> Value:
    sums = _conv_integer(node, x, weight, x_zero, weight_zero, group=group, **sliding)
    sums = sums + _spread(node, bias, sums, 1) if bias else sums
    scales = scalar(node, x_scale), _spread(node, weight_scale, sums, 1), scalar(node, scale)
    return requantized(node, sums, *scales, scalar(node, zero))
