"""Choosing among the boxes that a detector proposes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from opc.dialect.arguments import Flag, OptionalSize, OptionalTensor, Tensor
from opc.dialect.builder import Builder, Composite
from opc.dialect.ops.control import always
from opc.dialect.ops.selecting import true_positions
from opc.dialect.ops.slicing import narrow
from opc.dialect.value import Value
from opc.shapes import dims, logic
from opc.shapes.dims import Size


def overlap(g: Builder, first: Sequence[Value], second: Sequence[Value], inclusive: bool) -> Value:
    """Intersection over union, for boxes as two low and two high coordinates."""

    def area(box: Sequence[Value]) -> Value:
        width, height = box[2] - box[0], box[3] - box[1]
        product = (width + 1) * (height + 1) if inclusive else width * height
        return g.where((width < 0) | (height < 0), 0, product)

    shared = area([*map(g.maximum, first[:2], second[:2]), *map(g.minimum, first[2:], second[2:])])
    return g.where(shared > 0, shared / (area(first) + area(second) - shared), 0)


def for_each_class(
    g: Builder,
    boxes: Value,
    scores: Value,
    threshold: Value | float | None,
    most: Size | None,
    found: Sequence[Value],
    choose: Callable[..., Sequence[Value]],
) -> Sequence[Value]:
    """A loop over the images and classes that carries `found`. `choose` takes the candidates, best first:
    their rows of image, class and box, their scores, and their four coordinates. Then it takes the
    carries."""
    batch, classes, count = scores.shape
    if 0 in scores.shape:
        return found
    rows = g.reshape(scores, (batch * classes, count))
    is_shared = boxes.rank == 3
    sets = g.reshape(boxes, (batch if is_shared else batch * classes, count, 4))

    def body(step: Size, *found: Value) -> Sequence[Value]:
        image, label = dims.floordiv(step, dims.maximum(classes, 1)), dims.mod(step, dims.maximum(classes, 1))
        row = g.squeeze(narrow(g, rows, 0, step, 1), 0)
        places = g.iota([count]) if threshold is None else true_positions(g, row > threshold, "candidates0")
        order = g.argsort(g.gather(row, places, mode="clamp"), descending=True)
        order = order if most is None else narrow(g, order, 0, 0, dims.minimum(order.shape[0], most))
        places = g.gather(places, order, mode="clamp")
        own = g.gather(narrow(g, sets, 0, image if is_shared else step, 1), places, 1, "clamp")
        corners = [g.reshape(narrow(g, own, 2, k, 1), places.shape) for k in range(4)]
        names = g.stack([g.full(places.shape, image), g.full(places.shape, label), places], 1)
        return choose(names, g.gather(row, places, mode="clamp"), corners, *found)

    if batch * classes == 1:
        return body(0, *found)
    return g.while_loop(found, always(g), body, batch * classes)


class NonMaxSuppression(Composite):
    """A row of image, class and box for each box that is kept, the best of each class first. A box is dropped
    if its intersection over union with a kept one exceeds `iou_threshold`. `scores` has the shape `[images,
    classes, boxes]`, and `boxes` has `[images, boxes, 4]` or `[images, classes, boxes, 4]`, with the low
    corner first. Of those above `score_threshold`, the best `candidates` take part, and at most `limit` are
    kept. `inclusive` sides are longer by 1. Each kept box multiplies a threshold above 0.5 by `decay`."""

    boxes: Tensor
    scores: Tensor
    iou_threshold: Tensor
    score_threshold: OptionalTensor = None
    limit: OptionalSize = None
    candidates: OptionalSize = None
    inclusive: Flag = False
    decay: OptionalTensor = None

    def decompose(self, g: Builder) -> Value:
        boxes, scores = self.boxes, self.scores
        self.require(scores.rank == 3 and boxes.rank in (3, 4), "rank", f"{boxes} and {scores} do not fit")
        self.require(boxes.dtype.is_float, "dtype", f"the boxes must be floats, not {boxes.dtype}")
        shape = (*scores.shape[: boxes.rank - 2], scores.shape[2], 4)
        fits = logic.all_of(*map(logic.equal, boxes.shape, shape))
        self.require(fits, "size", f"the boxes {boxes} do not fit the scores {scores}")
        boxes = g.coerce(boxes, boxes.dtype.wide)
        first_threshold = g.reshape(g.coerce(self.iou_threshold, boxes.dtype), ())
        least = self.score_threshold and g.reshape(g.coerce(self.score_threshold, scores.dtype), ())

        def choose(names: Value, scores: Value, corners: list[Value], kept: Value) -> Sequence[Value]:
            count = scores.shape[0]

            def body(step: Size, kept: Value, best: Value, worst: Value, threshold: Value) -> list[Value]:
                """`worst` is the greatest overlap of each candidate with a kept box."""
                box = [g.gather(corner, best, mode="clamp") for corner in corners]
                ratios, place = overlap(g, box, corners, self.inclusive), g.iota([count])
                worst = g.where(ratios > worst, ratios, worst)
                if self.decay is not None:
                    threshold = g.where(threshold > 0.5, threshold * self.decay, threshold)
                following = g.reduce(g.where((place > best) & ~(worst > threshold), place, count), "min")
                row = g.gather(names, g.reshape(best, [1]), mode="clamp")
                return [g.concat([kept, row]), following, worst, threshold]

            initial = [kept, g.full((), 0), g.full([count], -math.inf, boxes.dtype), first_threshold]
            return g.while_loop(initial, lambda step, kept, best, *_: [best < count], body, self.limit)[:1]

        if self.candidates == 0:
            return g.full([0, 3], 0)
        return for_each_class(g, boxes, scores, least, self.candidates, [g.full([0, 3], 0)], choose)[0]
