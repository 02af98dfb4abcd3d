"""Sampling images, and the inverses of unfolding and pooling."""

from __future__ import annotations

from typing import Any

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.onnx.rules.table import one_of, rule
from opc.frontends.onnx.rules.windows import kernel_of, sweeps_of
from opc.shapes import logic


@rule("GridSample")
def _grid_sample(
    node: OpNode, x: Value, grid: Value, *, mode: str, padding_mode: str, align_corners: int
) -> Value:
    """Before opset 20 the modes are `bilinear` and `bicubic`."""
    return node.g.grid_sample(x, grid, mode.removeprefix("bi"), padding_mode, bool(align_corners))


@rule("RoiAlign")
def _roi_align(
    node: OpNode,
    x: Value,
    rois: Value,
    batch_indices: Value,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Value:
    one_of(node, "mode", mode, "avg", "max")
    transform = coordinate_transformation_mode
    one_of(node, "coordinate_transformation_mode", transform, "half_pixel", "output_half_pixel")
    pooling = (output_height, output_width), spatial_scale, sampling_ratio, transform == "half_pixel"
    return node.g.roi_align(x, rois, batch_indices, *pooling, "mean" if mode == "avg" else mode)


@rule("DeformConv")
def _deform_conv(
    node: OpNode,
    x: Value,
    weight: Value,
    offset: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    group: int,
    offset_group: int,
    kernel_shape: list[int] | None = None,
    **sliding: Any,
) -> Value:
    moves = idioms.sliding(sweeps_of(node, x, kernel_of(node, x, weight, kernel_shape), **sliding))
    return node.g.deform_conv(
        x, weight, offset, mask, bias, groups=group, offset_groups=offset_group, **moves
    )


@rule("Col2Im", reads=("image_shape", "block_shape"))
def _col2im(
    node: OpNode,
    x: Value,
    image_shape: Value,
    block_shape: Value,
    *,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Value:
    return node.g.col2im(x, node.sizes(image_shape), node.integers(block_shape), strides, pads, dilations)


@rule("MaxUnpool", reads=("output_shape",))
def _max_unpool(
    node: OpNode,
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: list[int],
    **sliding: Any,
) -> Value:
    agree = logic.all_of(int(x.rank == indices.rank), *map(logic.equal, x.shape, indices.shape))
    node.require(agree, "size", f"the indices {indices} need the shape of {x}")
    space = [
        (s.size - 1) * s.stride + s.width - s.low - s.high
        for s in sweeps_of(node, x, kernel_shape, **sliding)
    ]
    shape = (*x.shape[:2], *space) if output_shape is None else node.sizes(output_shape)
    node.require(len(shape) == x.rank, "rank", f"output_shape needs {x.rank} entries")
    return idioms.placed_in_planes(node.g, x, indices, shape, x.rank, "set")
