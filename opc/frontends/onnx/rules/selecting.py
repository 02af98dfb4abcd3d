"""Ops whose result has a size that depends on data."""

from __future__ import annotations

from opc.dialect.value import Value
from opc.frontends.mapping import OpNode, idioms
from opc.frontends.onnx.rules.table import direct, exact_rank, one_of, rule, scalar, unless_empty

direct("Compress", "compress")
direct("Unique", "unique")


@rule("NonZero")
def _nonzero(node: OpNode, x: Value) -> Value:
    return node.g.transpose(node.g.nonzero(x))


@rule("NonMaxSuppression")
def _suppress(
    node: OpNode,
    boxes: Value,
    scores: Value,
    limit: Value | None = None,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    *,
    center_point_box: int,
) -> Value:
    g = node.g
    exact_rank(node, boxes, 3, "boxes")
    one_of(node, "center_point_box", center_point_box, 0, 1)
    a, b = idioms.split(node, boxes, 2, [2, 2])
    corners = [a - b / 2, a + b / 2] if center_point_box else [g.minimum(a, b), g.maximum(a, b)]
    most = g.read(scalar(node, limit), "limit0") if (limit := unless_empty(limit)) else 0
    overlap = unless_empty(iou_threshold) or 0.0
    return g.non_max_suppression(g.concat(corners, 2), scores, overlap, unless_empty(score_threshold), most)
