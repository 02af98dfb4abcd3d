"""Linear quantization to 8 and 16 bits."""

from __future__ import annotations

from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.onnx.protos import dtype_of
from opc.frontends.onnx.rules.table import cast, rule, scalar
from opc.frontends.onnx.rules.windows import conv
from opc.shapes import dims, logic
from opc.shapes.dtypes import DType


def _spread(node: OpNode, parameter: Value, x: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or a zero point for each element of `x`, from one for the tensor, the axis or the block."""
    g = node.g
    if parameter.rank <= 1 and (parameter.size == 1 or x.rank == 0):
        return scalar(node, parameter)
    axis = node.axis(axis, x.rank)
    size = x.shape[axis]
    if block_size <= 0:
        message = f"{parameter} needs one element, or one for each index along axis {axis} of {x}"
        node.require(logic.stretches(parameter.size, size), "size", message)
        vector = g.coerce(g.reshape(parameter, [parameter.size]), parameter.dtype, (size,))
        return g.reshape(vector, (size, *[1] * (x.rank - axis - 1)))
    blocks = dims.ceildiv(size, block_size)
    fits = logic.equal(parameter.shape[axis], blocks) if parameter.rank == x.rank else 0
    node.require(fits, "size", f"{parameter} needs {blocks} blocks along axis {axis} of {x}")
    return g.broadcast_to(g.gather(parameter, g.iota([size]) // block_size, axis, "clamp"), x.shape)


@rule("QuantizeLinear")
def _quantize(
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
    g, dtype = node.g, zero.dtype if zero else dtype_of(output_dtype) if output_dtype else DType.u8
    # From opset 23 on, the division rounds to the type of the scale.
    rounds = scale.dtype is DType.f64 or (scale.dtype.is_float and node.call.version >= 23)
    real = dtype_of(precision) if precision else scale.dtype if rounds else DType.f32
    ratio = cast(node, x, real) / _spread(node, cast(node, scale, real), x, axis, block_size)
    steps = g.round(cast(node, ratio, real.wide))
    if zero is not None:
        steps = steps + _spread(node, cast(node, zero, real.wide), x, axis, block_size)
    return g.cast(steps, dtype)


@rule("DequantizeLinear")
def _dequantize(
    node: OpNode,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    steps = _centred(node, x, zero and _spread(node, zero, x, axis, block_size))
    y = cast(node, steps, scale.dtype.wide) * _spread(node, scale, x, axis, block_size)
    return cast(node, y, dtype_of(output_dtype) if output_dtype else scale.dtype)


def _centred(node: OpNode, x: Value, zero: Value | None) -> Value:
    wide = cast(node, x, DType.i32)
    return wide if zero is None else node.g.subtract(wide, node.g.coerce(zero, DType.i32, x.shape))


@rule("MatMulInteger")
def _matmul_integer(
    node: OpNode, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    if a_zero is not None and a_zero.rank == 1 and a.rank > 1:
        a_zero = node.g.unsqueeze(a_zero, 1)
    return node.g.matmul(_centred(node, a, a_zero), _centred(node, b, b_zero))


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
