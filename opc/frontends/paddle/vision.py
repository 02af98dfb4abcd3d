"""The ops of detection and text recognition."""

from __future__ import annotations

import math

import numpy as np

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.paddle.table import (
    IntArray,
    Whole,
    element_type,
    op,
    require_choice,
    require_entries,
    size,
    sizes,
)
from opc.shapes import dims, logic
from opc.shapes.dtypes import DType


@op("grid_sample")
def grid_sample(
    node: OpNode,
    x: Value,
    grid: Value,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
) -> Value:
    return node.g.grid_sample(x, grid, mode.removeprefix("bi"), padding_mode, align_corners)


@op("affine_grid")
def affine_grid(node: OpNode, theta: Value, output_shape: IntArray, align_corners: bool = True) -> Value:
    return idioms.affine_grid(node, theta, sizes(output_shape), align_corners)


@op("roi_align")
def roi_align(
    node: OpNode,
    x: Value,
    boxes: Value,
    boxes_num: Value | None,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Value:
    """`boxes_num` says how many of the boxes belong to each image in turn."""
    g = node.g
    node.require(x.rank == 4 and boxes.rank == 2, "rank", "it needs images and a matrix of boxes")
    node.require(
        logic.equal(boxes_num.size if boxes_num else 1, x.shape[0]),
        "size",
        "each image needs a number of boxes",
    )
    items = (
        g.searchsorted(g.cumsum(boxes_num), g.iota(boxes.shape[:1]), "right")
        if boxes_num
        else g.full(boxes.shape[:1], 0)
    )
    return g.roi_align(x, boxes, items, (pooled_height, pooled_width), spatial_scale, sampling_ratio, aligned)


@op("deformable_conv")
def deformable_conv(
    node: OpNode,
    x: Value,
    offset: Value,
    filter: Value,
    mask: Value | None,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    deformable_groups: int = 1,
    groups: int = 1,
    im2col_step: int = 1,
) -> Value:
    return node.g.deform_conv(
        x, filter, offset, mask, None, strides, paddings, dilations, groups, deformable_groups
    )


@op("fold")
def fold(
    node: OpNode,
    x: Value,
    output_sizes: list[int],
    kernel_sizes: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
) -> Value:
    return node.g.col2im(x, output_sizes, kernel_sizes, strides, paddings, dilations)


@op("unpool")
def unpool(
    node: OpNode,
    x: Value,
    indices: Value,
    output_size: IntArray,
    ksize: list[int],
    strides: list[int],
    padding: list[int],
    data_format: str = "NCHW",
) -> Value:
    require_entries(node, 2, output_size=(space := sizes(output_size)[-2:]))
    return idioms.placed_in_planes(node.g, x, indices, (*x.shape[:2], *space), 2, "set")


@op("sequence_mask")
def sequence_mask(node: OpNode, x: Value, max_len: Whole = -1, out_dtype: str = "int64") -> Value:
    g, length = node.g, size(node, max_len)
    if isinstance(length, int) and length < 0:
        length = g.read(g.maximum(g.cast(g.reduce(x, "max"), DType.i64), 0), "length0", dims.MAX_SIZE)
    return g.cast(g.iota([length]) < g.unsqueeze(x, -1), element_type(out_dtype))


@op("yolo_box")
def yolo_box(
    node: OpNode,
    x: Value,
    img_size: Value,
    anchors: list[int],
    class_num: int = 1,
    conf_thresh: float = 0.01,
    downsample_ratio: int = 32,
    clip_bbox: bool = True,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> list[Value]:
    """An anchor's channels hold a centre, a size, a confidence and the classes. Any overlaps come first."""
    node.require(
        x.rank == 4 and anchors != [] and len(anchors) % 2 == 0,
        "argument",
        "it needs rank 4, and anchors in pairs",
    )
    g, (batch, _, height, width), count = node.g, x.shape, len(anchors) // 2
    overlaps, x = idioms.split(node, x, 1, [count * iou_aware, count * (5 + class_num)])
    cells = g.transpose(g.reshape(x, (batch, count, 5 + class_num, height, width)), [0, 1, 3, 4, 2])
    centre, extent, confidence, classes = idioms.split(node, cells, 4, [2, 2, 1, class_num])
    confidence = g.sigmoid(confidence)
    if iou_aware:
        confidence = (
            confidence ** (1 - iou_aware_factor) * g.sigmoid(g.unsqueeze(overlaps, -1)) ** iou_aware_factor
        )
    image = g.cast(g.reshape(g.reverse(img_size, [-1]), (batch, 1, 1, 1, 2)), x.dtype)
    grid = g.stack([g.full((), length, x.dtype) for length in (width, height)])
    corner = g.stack([g.iota((height, width), axis, x.dtype) for axis in (1, 0)], -1)
    centre = (corner + g.sigmoid(centre) * scale_x_y - (scale_x_y - 1) / 2) * image / grid
    half = (
        g.exp(extent) * g.constant(anchors, x.dtype, (count, 1, 1, 2)) * image / (grid * downsample_ratio) / 2
    )
    low, high = centre - half, centre + half
    boxes = g.concat([g.maximum(low, 0), g.minimum(high, image - 1)] if clip_bbox else [low, high], -1)
    return [
        g.reshape(g.where(confidence < conf_thresh, 0, y), (batch, count * height * width, y.shape[-1]))
        for y in (boxes, confidence * g.sigmoid(classes))
    ]


@op("prior_box")
def prior_box(
    node: OpNode,
    input: Value,
    image: Value,
    min_sizes: list[float],
    max_sizes: list[float],
    aspect_ratios: list[float],
    variances: list[float],
    flip: bool = True,
    clip: bool = True,
    step_w: float = 0.0,
    step_h: float = 0.0,
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> list[Value]:
    is_valid = (
        len(max_sizes) in (0, len(min_sizes)) and min([*min_sizes, *max_sizes, *aspect_ratios], default=0) > 0
    )
    node.require(
        is_valid and len(variances) == 4, "argument", "it needs positive sizes and ratios, and 4 variances"
    )
    node.require(input.rank == image.rank == 4, "rank", "both operands need rank 4")
    g, dtype, ratios, shapes = node.g, input.dtype, [1.0], []
    for ratio in aspect_ratios:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio][: 1 + flip]
    for k, least in enumerate(min_sizes):
        own = [(least * math.sqrt(ratio), least / math.sqrt(ratio)) for ratio in ratios]
        if max_sizes:
            own.insert(
                1 if min_max_aspect_ratios_order else len(own),
                (side := math.sqrt(least * max_sizes[k]), side),
            )
        shapes += own
    whole, grid = (g.stack([g.full((), x.shape[axis], dtype) for axis in (3, 2)]) for x in (image, input))
    step = g.constant([step_w, step_h], dtype) if step_w and step_h else whole / grid
    centre = (g.stack([g.iota((*input.shape[2:], 1), axis, dtype) for axis in (1, 0)], -1) + offset) * step
    half = g.constant(np.array(shapes) / 2, dtype)
    boxes = g.concat([(centre - half) / whole, (centre + half) / whole], -1)
    return [g.clip(boxes, 0, 1) if clip else boxes, g.broadcast_to(g.constant(variances, dtype), boxes.shape)]


@op("box_coder")
def box_coder(
    node: OpNode,
    prior_box: Value,
    prior_box_var: Value | None,
    target_box: Value,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    variance: list[float] | None = None,
) -> Value:
    """Between corners, and a centre and a size relative to a prior box. In pixels, both ends count."""
    require_choice(node, "code_type", code_type, "encode_center_size", "decode_center_size")
    g, is_encoding, margin = node.g, code_type.startswith("encode"), int(not box_normalized)

    def halves(x: Value) -> list[Value]:
        return idioms.split(node, x, node.axis(-1, x.rank), [2, 2])

    def along_axis(x: Value) -> Value:
        return g.unsqueeze(x, 1) if axis and not is_encoding else x

    low, high = halves(along_axis(prior_box))
    extent = high - low + margin
    spread = along_axis(prior_box_var) if prior_box_var else g.constant(variance or [1] * 4, prior_box.dtype)
    if is_encoding:
        first, last = halves(g.unsqueeze(target_box, 1))
        moved, grown = (first + last) / 2 - (low + extent / 2), g.log(abs((last - first + margin) / extent))
        return g.divide(g.concat([moved / extent, grown], -1), spread)
    moved, grown = halves(target_box * spread)
    centre, half = moved * extent + low + extent / 2, g.exp(grown) * extent / 2
    return g.concat([centre - half, centre + half - margin], -1)
