"""Matrix products and normalisation."""

from __future__ import annotations

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.paddle.table import channels_first, op
from opc.shapes import logic


@op("matmul bmm mv")
def matmul(node: OpNode, x: Value, y: Value, transpose_x: bool = False, transpose_y: bool = False) -> Value:
    node.same_dtype(x, y)
    x, y = (
        idioms.swap_axes(node.g, operand, -1, -2) if is_transposed and operand.rank > 1 else operand
        for operand, is_transposed in ((x, transpose_x), (y, transpose_y))
    )
    return node.g.matmul(x, y)


def _widened(node: OpNode, x: Value, y: Value) -> tuple[Value, Value]:
    """Half types round once, at the end of an op."""
    node.same_dtype(x, y)
    return node.g.coerce(x, x.dtype.wide), node.g.coerce(y, y.dtype.wide)


@op("linear_v2")
def linear(node: OpNode, input: Value, weight: Value, bias: Value, transpose_weight: bool = False) -> Value:
    product = matmul(node, *_widened(node, input, weight), transpose_y=transpose_weight)
    return node.g.coerce(product + bias, input.dtype)


@op("dot")
def dot(node: OpNode, x: Value, y: Value) -> Value:
    agree = logic.all_of(int(x.rank == y.rank), *map(logic.equal, x.shape, y.shape))
    node.require(agree, "size", f"the operands need one shape, but are {x} and {y}")
    products = node.g.multiply(*_widened(node, x, y))
    return node.g.coerce(node.g.sum(products, [-1] if x.rank else [], dtype=products.dtype), x.dtype)


@op("addmm baddbmm")
def add_product(
    node: OpNode, input: Value, x: Value, y: Value, beta: float = 1.0, alpha: float = 1.0
) -> Value:
    """In a term whose factor is 0, not even a NaN counts."""
    g, product = node.g, matmul(node, *_widened(node, x, y))
    addend = g.coerce(input, product.dtype, product.shape)
    product = product * alpha if alpha else g.full(product.shape, 0, product.dtype)
    return g.coerce(product + addend * beta if beta else product, x.dtype)


@op("einsum")
def einsum(node: OpNode, x: list[Value], equation: str) -> Value:
    return node.g.einsum(x, equation)


@op("layer_norm")
def layer_norm(
    node: OpNode,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    epsilon: float = 1e-5,
    begin_norm_axis: int = 1,
) -> Value:
    """The scale and the bias are flat."""
    shape = x.shape[node.axis(begin_norm_axis, x.rank) :]
    scale, bias = (
        each if each is None or each.shape == shape else node.g.reshape(each, shape) for each in (scale, bias)
    )
    return node.g.layer_norm(x, scale, bias, begin_norm_axis, epsilon)


@op("batch_norm batch_norm_")
def batch_norm(
    node: OpNode,
    x: Value,
    mean: Value,
    variance: Value,
    scale: Value | None,
    bias: Value | None,
    is_test: bool = True,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool = False,
    trainable_statistics: bool = False,
) -> Value:
    if not (use_global_stats or (is_test and not trainable_statistics)):
        node.refuse("while training, it updates its running statistics", "call layer.eval() before saving")
    return channels_first(
        node, x, data_format, lambda v: node.g.batch_norm(v, mean, variance, scale, bias, epsilon)
    )


@op("group_norm")
def group_norm(
    node: OpNode,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    groups: int,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
) -> Value:
    return channels_first(node, x, data_format, lambda v: node.g.group_norm(v, groups, scale, bias, epsilon))


@op("instance_norm")
def instance_norm(
    node: OpNode, x: Value, scale: Value | None, bias: Value | None, epsilon: float = 1e-5
) -> Value:
    return node.g.instance_norm(x, scale, bias, epsilon)
