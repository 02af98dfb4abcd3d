"""Matrix products and normalisations. They compute in at least f32, whatever `stash_type` says."""

from __future__ import annotations

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.onnx.protos import dtype_of
from opc.frontends.onnx.rules.table import cast, direct, exact_rank, min_rank, one_of, rule, widened
from opc.shapes.dtypes import DType

direct("MatMul", "matmul")
direct("Det", "det")
direct("InstanceNormalization", "instance_norm")


@rule("Einsum", is_direct=True)
def _einsum(node: OpNode, *xs: Value, equation: str) -> Value:
    if (dtype := xs[0].type.dtype) is None:
        return node.g.einsum(xs, equation)
    return cast(node, node.g.einsum([widened(node, x) for x in xs], equation), dtype)


@rule("Gemm")
def _gemm(
    node: OpNode,
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Value:
    if node.call.version < 29:
        exact_rank(node, a, 2, "A")
    exact_rank(node, b, 2, "B")
    g, dtype = node.g, a.dtype
    if alpha != 1 or c is not None:
        a, b, c = widened(node, a), widened(node, b), c and widened(node, c)
    if transA and a.rank > 1:
        a = g.transpose(a, [*range(a.rank - 2), -1, -2])
    y = g.matmul(a, g.transpose(b) if transB else b)
    y = y if alpha == 1 else y * alpha
    if c is not None:
        c = g.broadcast_to(c, y.shape)
        y = y if beta == 0 else y + (c if beta == 1 else c * beta)
    return cast(node, y, dtype)


def _stashed(node: OpNode, x: Value, stash_type: int) -> Value:
    return cast(node, x, DType.f64) if dtype_of(stash_type) is DType.f64 else x


@rule("LayerNormalization")
def _layer_norm(
    node: OpNode,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> list[Value]:
    g = node.g
    stashed = _stashed(node, x, stash_type)
    y = cast(node, g.layer_norm(stashed, scale, bias, axis, epsilon), x.dtype)
    if node.call.count == 1:
        return [y]
    wide, axes = widened(node, stashed), range(node.axis(axis, x.rank), x.rank)
    statistics = g.mean(wide, axes, keepdims=True), g.rsqrt(g.var(wide, axes, keepdims=True) + epsilon)
    return [y, *(cast(node, each, dtype_of(stash_type)) for each in statistics)]


@rule("RMSNormalization")
def _rms_norm(node: OpNode, x: Value, scale: Value, *, axis: int, epsilon: float, stash_type: int) -> Value:
    if x.dtype is not scale.dtype:
        x = cast(node, x, x.dtype.wide)
    return cast(node, node.g.rms_norm(_stashed(node, x, stash_type), scale, axis, epsilon), scale.dtype)


@rule("BatchNormalization")
def _batch_norm(
    node: OpNode,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
) -> list[Value]:
    g = node.g
    if node.call.count > 1 and node.call.version < 14:
        node.refuse("its training outputs are supported from opset 14 on")
    channels = g.unsqueeze(x, 1) if x.rank == 1 else x
    results = []
    if training_mode:
        wide, axes = cast(node, channels, x.dtype.wide), [k for k in range(channels.rank) if k != 1]
        current = g.mean(wide, axes), g.var(wide, axes)
        for old, new in zip((mean, variance), current):
            results.append(cast(node, old * momentum + new * (1 - momentum), old.dtype))
        mean, variance = current
    y = g.batch_norm(channels, mean, variance, scale, bias, epsilon)
    return [y if channels is x else g.squeeze(y, 1), *results]


@rule("GroupNormalization")
def _group_norm(
    node: OpNode, x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float, stash_type: int = 1
) -> Value:
    g = node.g
    if node.call.version < 21 and num_groups > 0:
        # They have one entry for each group, not for each channel.
        min_rank(node, x, 2)
        spread = (num_groups, x.shape[1] // num_groups)
        scale, bias = (
            g.reshape(g.broadcast_to(g.reshape(each, (num_groups, 1)), spread), [spread[0] * spread[1]])
            for each in (scale, bias)
        )
    return cast(node, g.group_norm(_stashed(node, x, stash_type), num_groups, scale, bias, epsilon), x.dtype)


@rule("LpNormalization")
def _lp_norm(node: OpNode, x: Value, *, axis: int, p: int) -> Value:
    one_of(node, "p", p, 1, 2)
    g, axis, wide = node.g, node.axis(axis, x.rank), cast(node, x, x.dtype.wide)
    # Dividing by the largest first keeps the squares from overflowing and from vanishing.
    largest = g.unsqueeze(g.reduce(abs(wide), "max", [axis]), axis)
    scaled = wide / g.where(g.isfinite(largest), largest, 1)
    total = g.sum(abs(scaled) if p == 1 else scaled * scaled, [axis], keepdims=True)
    return cast(node, g.where(g.equal(largest, 0), 0, scaled / (total if p == 1 else g.sqrt(total))), x.dtype)


@rule("MeanVarianceNormalization")
def _mean_variance_norm(node: OpNode, x: Value, *, axes: list[int], epsilon: float = 1e-9) -> Value:
    g, wide = node.g, cast(node, x, x.dtype.wide)
    deviation = wide - g.mean(wide, axes or None, keepdims=True)
    return cast(node, deviation / (g.std(wide, axes or None, keepdims=True) + epsilon), x.dtype)


@rule("LRN")
def _local_response_norm(
    node: OpNode, x: Value, *, alpha: float, beta: float, bias: float, size: int
) -> Value:
    min_rank(node, x, 2)
    node.require(size > 0, "attribute", f"size must be positive, not {size}")
    g, wide = node.g, cast(node, x, x.dtype.wide)
    squares = g.pad(wide * wide, [(size - 1) // 2], [size // 2], axes=[1])
    total = g.sum(g.windows(squares, [size, *[1] * (x.rank - 2)]), range(x.rank, 2 * x.rank - 1))
    return cast(node, wide / (total * (alpha / size) + bias) ** beta, x.dtype)
