"""ONNX Runtime's quantized layers. Their domain has no schemas here, so each rule states its own defaults."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.onnx.rules.quantization import dequantize, matmul_integer, quantize, requantized
from opc.frontends.onnx.rules.table import cast, exact_rank, min_rank, one_of, rule, scalar, unless_empty
from opc.frontends.onnx.rules.windows import average_pool
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

ROUNDING_LEVEL = 4
"""The `accuracy_level` that lets activations be rounded to 8 bits."""


def _unpacked(node: OpNode, packed: Value, bits: int, count: Size) -> Value:
    """The first `count` codes along the last axis. A byte has its first code in its low bits."""
    g = node.g
    node.require(packed.dtype is DType.u8, "dtype", f"packed codes must be u8, not {packed.dtype}")
    if bits < 8:
        shifts = g.cast(g.iota([8 // bits]) * bits, DType.u8)
        codes = (g.unsqueeze(packed, -1) >> shifts) & (2**bits - 1)
        packed = g.reshape(codes, (*packed.shape[:-1], packed.shape[-1] * (8 // bits)))
    return narrow(g, packed, packed.rank - 1, 0, count)


def _as_table(node: OpNode, x: Value, what: str, rows: int, width: int) -> Value:
    node.require(
        logic.equal(x.size, rows * width), "size", f"{what} need {rows} x {width} elements, but are {x}"
    )
    return node.g.reshape(x, (rows, width))


@rule("com.microsoft.MatMulNBits")
def _matmul_bits(
    node: OpNode,
    a: Value,
    packed: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Value:
    g, real = node.g, a.dtype.wide
    one_of(node, "bits", bits, 2, 4, 8)
    one_of(node, "accuracy_level", accuracy_level, *range(ROUNDING_LEVEL + 1))
    is_valid = block_size >= 16 and block_size.bit_count() == 1
    node.require(is_valid, "attribute", f"block_size must be a power of 2 from 16 on, not {block_size}")
    node.require(min(K, N) > 0, "attribute", f"K and N must be positive, not {K} and {N}")
    node.same_dtype(a, scales, bias)
    min_rank(node, a, 1)
    node.require(logic.equal(a.shape[-1], K), "size", f"K is {K}, but the input is {a}")
    blocks = -(-K // block_size)
    codes = _unpacked(
        node, _as_table(node, packed, "the weights", N, blocks * block_size * bits // 8), bits, K
    )
    scales = cast(node, _as_table(node, scales, "the scales", N, blocks), real)
    if (zeros := unless_empty(zeros)) is None:
        zeros = g.full((), 2 ** (bits - 1), DType.u8)
    elif zeros.dtype.is_float:
        zeros = _as_table(node, zeros, "the zero points", N, blocks)
    else:
        zeros = _unpacked(
            node, _as_table(node, zeros, "the zero points", N, -(-blocks * bits // 8)), bits, blocks
        )
    if groups := unless_empty(groups):
        exact_rank(node, groups, 1, "g_idx")
        order, block_size = narrow(g, groups, 0, 0, K), 1
        scales, zeros = (g.gather(part, order, 1) if part.rank else part for part in (scales, zeros))
    weight = g.transpose(dequantize(node, codes, scales, zeros, axis=1, block_size=block_size))
    y = g.contract(cast(node, a, real), weight, may_round=accuracy_level == ROUNDING_LEVEL)
    return cast(node, y + g.coerce(bias, real, (N,)) if bias else y, a.dtype)


@rule("com.microsoft.GatherBlockQuantized")
def _gather_blocks(
    node: OpNode,
    table: Value,
    indices: Value,
    scales: Value,
    zeros: Value | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    g, axis = node.g, node.axis(quantize_axis, table.rank)
    exact_rank(node, scales, table.rank, "the scale")
    if table.dtype is DType.u8:
        one_of(node, "bits", bits, 2, 4, 8)
        table = _unpacked(node, table, bits, table.shape[-1] * (8 // bits))
        if zeros and bits < 8:
            fits = logic.equal(zeros.shape[-1], dims.ceildiv(scales.shape[-1] * bits, 8)) if zeros.rank else 0
            node.require(fits, "size", f"the zero points {zeros} do not match the scales {scales}")
            zeros = _unpacked(node, zeros, bits, scales.shape[-1])
        zeros = zeros or g.full((), 2 ** (bits - 1), DType.u8)
    (length,) = [block_size] if block_size else node.fixed([table.shape[axis]])
    return g.gather(
        dequantize(node, table, scales, zeros, axis=axis, block_size=length), indices, gather_axis
    )


@rule("com.microsoft.MatMulIntegerToFloat")
def _matmul_to_float(
    node: OpNode,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    sums = cast(node, matmul_integer(node, a, b, a_zero, b_zero), DType.f32)
    y = sums * (cast(node, a_scale, DType.f32) * cast(node, b_scale, DType.f32))
    return cast(node, y + cast(node, bias, DType.f32) if bias else y, a_scale.dtype)


@rule("com.microsoft.DynamicQuantizeMatMul")
def _dynamic_matmul(
    node: OpNode, a: Value, b: Value, b_scale: Value, b_zero: Value | None = None, bias: Value | None = None
) -> Value:
    g = node.g
    low, high = g.minimum(g.reduce(a, "min"), 0), g.maximum(g.reduce(a, "max"), 0)
    scale = (high - low) / 255
    zero = g.cast(g.round(-low / scale), DType.u8)
    return _matmul_to_float(node, quantize(node, a, scale, zero), b, scale, b_scale, zero, b_zero, bias)


@rule("com.microsoft.QGemm")
def _gemm(
    node: OpNode,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    bias: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    g = node.g
    for operand in (a, b):
        exact_rank(node, operand, 2)
    a, b = g.transpose(a) if transA else a, g.transpose(b) if transB else b
    sums, a_scale = matmul_integer(node, a, b, a_zero, b_zero), scalar(node, a_scale) * alpha
    sums = sums + g.coerce(bias, DType.i32, sums.shape) if bias else sums
    if scale and zero:
        return requantized(node, sums, a_scale, b_scale, scalar(node, scale), scalar(node, zero))
    return g.multiply(cast(node, sums, DType.f32), a_scale * b_scale)


def _quantized_like(node: OpNode, y: Value, x: Value, scale: Value, zero: Value | None) -> Value:
    return quantize(node, y, scale, zero or node.g.full((), 0, x.dtype))


@rule("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def _binary(
    node: OpNode,
    a: Value,
    a_scale: Value,
    a_zero: Value | None,
    b: Value,
    b_scale: Value,
    b_zero: Value | None,
    scale: Value,
    zero: Value | None = None,
) -> Value:
    x, y = dequantize(node, a, a_scale, a_zero), dequantize(node, b, b_scale, b_zero)
    return _quantized_like(node, x + y if node.call.op.endswith("Add") else x * y, a, scale, zero)


@rule("com.microsoft.QLinearConcat")
def _concat(node: OpNode, scale: Value, zero: Value, *parts: Value, axis: int) -> Value:
    node.require(bool(parts) and len(parts) % 3 == 0, "argument", "each input needs a scale and a zero point")
    joined = node.g.concat([dequantize(node, *parts[k : k + 3]) for k in range(0, len(parts), 3)], axis)
    return quantize(node, joined, scale, zero)


def _unary(function: Callable[..., Value]) -> Callable[..., Value]:
    """The rule that applies `function` between dequantizing and quantizing."""

    def apply(
        node: OpNode,
        x: Value,
        x_scale: Value,
        x_zero: Value | None,
        scale: Value,
        zero: Value | None = None,
        *,
        channels_last: int = 0,
        **attributes: Any,
    ) -> Value:
        g, real = node.g, dequantize(node, x, x_scale, x_zero)
        if not channels_last:
            return _quantized_like(node, function(node, real, **attributes), x, scale, zero)
        y = function(node, g.transpose(real, [0, -1, *range(1, x.rank - 1)]), **attributes)
        return _quantized_like(node, g.transpose(y, [0, *range(2, x.rank), 1]), x, scale, zero)

    return apply


def _softmax(node: OpNode, x: Value, axis: int = -1, opset: int = 13, **_: Any) -> Value:
    """Before opset 13, the axes from `axis` on count as one."""
    rows = node.g.reshape(x, (*x.shape[:axis], dims.product(x.shape[axis:]))) if opset < 13 else x
    return node.g.reshape(node.g.softmax(rows, -1 if opset < 13 else axis), x.shape)


def _average_pool(node: OpNode, x: Value, **attributes: Any) -> Value:
    return average_pool(node, x, **{"auto_pad": "NOTSET", "count_include_pad": 0, **attributes})


_UNARY: dict[str, Callable[..., Value]] = {
    "Sigmoid": lambda node, x, **_: node.g.sigmoid(x),
    "LeakyRelu": lambda node, x, alpha=0.01, **_: node.g.leaky_relu(x, alpha),
    "GlobalAveragePool": lambda node, x, **_: node.g.mean(x, range(2, x.rank), keepdims=True),
    "AveragePool": _average_pool,
    "Softmax": _softmax,
}
for _name, _function in _UNARY.items():
    rule(f"com.microsoft.QLinear{_name}")(_unary(_function))
