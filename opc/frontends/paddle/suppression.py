"""The last step of a detector: dropping boxes that overlap better ones."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opc.dialect.builder import Builder
from opc.dialect.ops.counting import owners
from opc.dialect.ops.slicing import narrow
from opc.dialect.ops.suppression import for_each_class, overlap
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.paddle.table import op
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType


@op("nms")
def suppress(node: OpNode, x: Value, threshold: float = 1.0) -> Value:
    """The boxes come best first."""
    g = node.g
    node.require(x.rank == 2, "rank", f"the boxes need rank 2, but are {x}")
    rows = g.non_max_suppression(g.unsqueeze(x, 0), g.full([1, 1, x.shape[0]], 0.0), threshold)
    return g.squeeze(narrow(g, rows, 1, 2, 1), 1)


def _foreground(node: OpNode, boxes: Value, scores: Value, background: int) -> Value:
    node.require(boxes.rank == scores.rank == 3, "rank", f"{boxes} and {scores} need rank 3")
    if boxes.shape[2] != 4:
        node.refuse(f"a box needs 4 coordinates, not {boxes.shape[2]}")
    return node.g.where(node.g.equal(node.g.iota([scores.shape[1], 1]), background), -math.inf, scores)


def _counts(g: Builder, images: Value, batch: Size) -> Value:
    return g.scatter(g.full([batch], 0), 1, [images], "sum", "drop")


def _best(g: Builder, images: Value, scores: Value, batch: Size, most: int) -> Value:
    """The positions of the `most` best rows of each image, by image and then best first."""
    order = g.argsort(scores, descending=True)
    order = g.gather(order, g.argsort(g.gather(images, order, mode="clamp")), mode="clamp")
    counts = _counts(g, images, batch)
    ranks = g.iota(images.shape) - g.gather(g.cumsum(counts) - counts, images, mode="clamp")
    return order if most < 0 else g.compress(order, ranks < most)


def _detections(
    g: Builder, rows: Value, scores: Value, boxes: Value, index: Value, batch: Size
) -> list[Value]:
    images, labels = (narrow(g, rows, 1, k, 1) for k in (0, 1))
    table = g.concat([g.cast(labels, boxes.dtype), g.unsqueeze(scores, 1), boxes], 1)
    return [
        table,
        *(g.cast(x, DType.i32) for x in (g.unsqueeze(index, 1), _counts(g, g.squeeze(images, 1), batch))),
    ]


@op("multiclass_nms3")
def suppress_by_class(
    node: OpNode,
    bboxes: Value,
    scores: Value,
    rois_num: Value | None = None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> list[Value]:
    """Scores of rank 2 are for regions with a box for each class. `rois_num` counts those of each image."""
    g, has_regions = node.g, scores.rank == 2
    if has_regions:
        node.require(rois_num is not None and bboxes.rank == 3, "argument", "scores of rank 2 need rois_num")
        assert rois_num is not None
        is_own = g.equal(
            owners(g, g.coerce(rois_num, DType.i64), scores.shape[0]), g.iota([rois_num.size, 1, 1])
        )
        scores = g.where(is_own, g.transpose(scores), -math.inf)
    scores = _foreground(node, bboxes, scores, background_label)
    batch, classes, count = scores.shape
    sets = g.broadcast_to(g.transpose(bboxes, [1, 0, 2]), (*scores.shape, 4)) if has_regions else bboxes
    most, decay = nms_top_k if nms_top_k >= 0 else None, nms_eta if nms_eta < 1 else None
    rows = g.non_max_suppression(
        sets, scores, nms_threshold, score_threshold, None, most, not normalized, decay
    )
    image, label, box = idioms.unstack(node, rows, 1, 3)
    kept = _best(g, image, g.lookup(scores, [image, label, box], "clamp"), batch, keep_top_k)
    # Within a class, regions keep their own order.
    keys = g.gather((image * classes + label) * count + box, kept, mode="clamp") if has_regions else kept
    rows = g.gather(rows, g.gather(kept, g.argsort(keys), mode="clamp"), mode="clamp")
    image, label, box = idioms.unstack(node, rows, 1, 3)
    boxes = g.lookup(bboxes, [box, label] if has_regions else [image, box], "clamp")
    index = box * classes + label if has_regions else image * count + box
    return _detections(g, rows, g.lookup(scores, [image, label, box], "clamp"), boxes, index, batch)


@op("matrix_nms")
def decay_scores(
    node: OpNode,
    bboxes: Value,
    scores: Value,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float = 0.0,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
) -> list[Value]:
    """Each better box lowers a score by their overlap, less as far as that box is overlapped itself."""
    g, scores = node.g, _foreground(node, bboxes, scores, background_label)

    def choose(names: Value, own: Value, corners: list[Value], rows: Value, found: Value) -> Sequence[Value]:
        is_better = g.iota(own.shape) < g.iota([own.size, 1])
        ratios = overlap(g, [g.unsqueeze(corner, 1) for corner in corners], corners, not normalized)
        worst = g.reduce(g.where(is_better, ratios, 0), "max", [1])
        factors = (
            g.exp((worst * worst - ratios * ratios) * gaussian_sigma)
            if use_gaussian
            else (1 - ratios) / (1 - worst)
        )
        lowered = own * g.reduce(g.where(is_better & (factors < 1), factors, 1), "min", [1])
        stays = lowered > post_threshold
        return [
            g.concat([rows, g.compress(names, stays, 0)]),
            g.concat([found, g.compress(lowered, stays, 0)]),
        ]

    nothing, most = [g.full([0, 3], 0), g.full([0], 0, scores.dtype)], nms_top_k if nms_top_k >= 0 else None
    rows, found = for_each_class(g, bboxes, scores, score_threshold, most, nothing, choose)
    found = g.reshape(found, rows.shape[:1])
    kept = _best(g, idioms.unstack(node, rows, 1, 3)[0], found, scores.shape[0], keep_top_k)
    rows, found = (g.gather(x, kept, mode="clamp") for x in (rows, found))
    image, _, box = idioms.unstack(node, rows, 1, 3)
    boxes = g.lookup(bboxes, [image, box], "clamp")
    return _detections(g, rows, found, boxes, image * scores.shape[2] + box, scores.shape[0])
