"""Making tensors, and changing their shapes."""

from __future__ import annotations

from typing import Any

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.onnx.protos import dtype_of
from opc.frontends.onnx.rules.table import Integers, direct, exact_rank, one_of, rule, scalar
from opc.shapes import dims, logic
from opc.shapes.dtypes import Array, DType

direct("Reshape", "reshape", convention="onnx")
direct("Tile", "tile", convention="onnx")
direct("Unsqueeze", "unsqueeze", convention="onnx")
direct("Range", "arange")


@rule("Expand", is_direct=True)
def _expand(node: OpNode, x: Value, shape: Value) -> Value:
    if x.type.shape is None:
        # A bad target is a fault of its own, even after one that left `x` unknown.
        Builder(types_only=True).expand(0, Value(shape.type), convention="onnx")
    return node.g.expand(x, shape, convention="onnx")


@rule("Range", since=27, is_direct=True)
def _range(node: OpNode, start: Value, limit: Value, delta: Value, *, stash_type: int) -> Value:
    return node.g.arange(start, limit, delta)


@rule("Constant", is_direct=True)
def _constant(node: OpNode, **given: Any) -> Value:
    node.require(len(given) == 1, "attribute", f"it needs one value attribute, not {len(given)}")
    ((name, value),) = given.items()
    if "string" in name:
        node.refuse("the element type string is not supported")
    return node.g.constant(
        np.asarray(value, np.float32 if "float" in name else np.int64 if "int" in name else None)
    )


@rule("ConstantOfShape", is_direct=True)
def _constant_of_shape(node: OpNode, shape: Value, *, value: Array | None = None) -> Value:
    value = np.zeros(1, np.float32) if value is None else value
    node.require(value.size == 1, "attribute", f"value needs one element, not {value.size}")
    return node.g.full(shape, value.item(), value.dtype)


@rule("Shape", is_direct=True)
def _shape(node: OpNode, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    sizes = node.g.shape_of(x)
    return sizes if (start, end) == (0, None) else node.g.slice(sizes, [start], [end])


@rule("Size")
def _size(node: OpNode, x: Value) -> Value:
    return node.g.full((), x.size, DType.i64)


@rule("Flatten")
def _flatten(node: OpNode, x: Value, *, axis: int) -> Value:
    node.require(abs(axis) <= x.rank, "axis", f"axis {axis} is out of range for {x}")
    return node.g.reshape(x, [dims.product(x.shape[:axis]), dims.product(x.shape[axis:])])


@rule("Squeeze", is_direct=True)
def _squeeze(node: OpNode, x: Value, axes: Integers | None = None) -> Value:
    """An empty attribute is one that is left out, but an empty tensor names no axis."""
    return node.g.squeeze(x, axes if isinstance(axes, Value) else axes or None, convention="onnx")


@rule("Transpose", is_direct=True)
def _transpose(node: OpNode, x: Value, *, perm: list[int] | None = None) -> Value:
    node.require(min(perm or [0]) >= 0, "axis", f"perm {perm} cannot count from the end", "add the rank")
    return node.g.transpose(x, perm)


@rule("Concat", is_direct=True)
def _concat(node: OpNode, *xs: Value, axis: int) -> Value:
    return node.g.concat(xs, axis, convention="onnx")


@rule("EyeLike")
def _eye_like(node: OpNode, x: Value, *, k: int, dtype: int | None = None) -> Value:
    exact_rank(node, x, 2)
    return idioms.eye(node.g, x.shape, dtype_of(dtype) if dtype else x.dtype, k)


@rule("Trilu")
def _trilu(node: OpNode, x: Value, k: Value | None = None, *, upper: int) -> Value:
    return idioms.triangle(node, x, 0 if k is None else scalar(node, k), bool(upper))


@rule("AffineGrid", reads=("size",))
def _affine_grid(node: OpNode, theta: Value, size: Value, *, align_corners: int) -> Value:
    """ONNX's own function for it fails on a batch of one, and divides by 0 on an axis of one."""
    return idioms.affine_grid(node, theta, node.sizes(size), bool(align_corners))


@rule("DepthToSpace", "SpaceToDepth")
def _blocks(node: OpNode, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    exact_rank(node, x, 4)
    one_of(node, "mode", mode, "DCR", "CRD")
    node.require(blocksize > 0, "attribute", f"blocksize must be positive, not {blocksize}")
    to_space = node.call.op == "DepthToSpace"
    for axis, divisor in [(1, blocksize**2)] if to_space else [(2, blocksize), (3, blocksize)]:
        message = f"dim {axis} of {x} must be a multiple of {divisor}"
        node.require(logic.equal(x.shape[axis] % divisor, 0), "size", message)
    return (idioms.pixel_shuffle if to_space else idioms.pixel_unshuffle)(node.g, x, blocksize, mode == "DCR")
