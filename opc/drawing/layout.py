"""Placing a directed graph in rows, so that its edges run downwards and seldom cross."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean

MAX_SPAN = 24
"""An edge over more rows than this is not routed, which keeps the picture narrow and the work linear."""
_GAP = 16.0
_SWEEPS = 6


@dataclass(eq=False)
class Place:
    """A box, or with no width a point that an edge passes. `x` is the centre."""

    row: int
    width: float = 0.0
    x: float = 0.0
    above: list[Place] = field(default_factory=list)
    below: list[Place] = field(default_factory=list)


@dataclass(frozen=True)
class Layout:
    """`routes` has the places along each edge that is short enough, by the numbers of its ends."""

    boxes: list[Place]
    routes: dict[tuple[int, int], list[Place]]
    width: float


def _rows(sources: Sequence[Sequence[int]]) -> list[int]:
    """Each node lies just above its first reader."""
    rows: list[int] = []
    for own in sources:
        rows.append(max((rows[source] + 1 for source in own), default=0))
    first_reader: dict[int, int] = {}
    for node in reversed(range(len(sources))):
        rows[node] = first_reader.get(node, rows[node] + 1) - 1
        for source in sources[node]:
            first_reader[source] = min(first_reader.get(source, rows[node]), rows[node])
    return rows


def _settle(row: list[Place], wanted: Sequence[float]) -> None:
    """Moves each place as near to where it wants to be as its neighbours allow (isotonic regression)."""
    offsets = [0.0, *accumulate((a.width + b.width) / 2 + _GAP for a, b in pairwise(row))]
    blocks: list[tuple[float, int]] = []
    for x, offset in zip(wanted, offsets):
        mean, count = x - offset, 1
        while blocks and blocks[-1][0] > mean:
            other, weight = blocks.pop()
            mean, count = (mean * count + other * weight) / (count + weight), count + weight
        blocks.append((mean, count))
    shifts = (mean for mean, count in blocks for _ in range(count))
    for place, offset, shift in zip(row, offsets, shifts):
        place.x = offset + shift


def _sweep(rows: list[list[Place]], downwards: bool, is_last: bool) -> None:
    for row in rows if downwards else reversed(rows):
        wanted = {}
        for place in row:
            near = place.above + place.below if is_last else place.above if downwards else place.below
            wanted[place] = fmean(other.x for other in near) if near else place.x
        if not is_last:
            row.sort(key=wanted.__getitem__)
        _settle(row, [wanted[place] for place in row])


def lay_out(widths: Sequence[float], sources: Sequence[Sequence[int]]) -> Layout:
    """Node `k` has the width `widths[k]`, and edges from the earlier nodes in `sources[k]`."""
    boxes = [Place(row, width) for row, width in zip(_rows(sources), widths)]
    rows: list[list[Place]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    lanes = [[box] for box in boxes]
    routes = {}

    def link(upper: Place, lower: Place) -> None:
        upper.below.append(lower)
        lower.above.append(upper)

    for target, box in enumerate(boxes):
        rows[box.row].append(box)
        for source in sources[target]:
            # The edges from one node share a lane for as long as they can.
            lane, span = lanes[source], box.row - boxes[source].row
            if span > MAX_SPAN:
                continue
            while len(lane) < span:
                lane.append(Place(lane[-1].row + 1))
                link(*lane[-2:])
                rows[lane[-1].row].append(lane[-1])
            link(lane[span - 1], box)
            routes[source, target] = [*lane[:span], box]

    for sweep in range(3 * _SWEEPS):
        _sweep(rows, downwards=sweep % 2 == 0, is_last=sweep >= _SWEEPS)
    places = [place for row in rows for place in row]
    left = min(place.x - place.width / 2 for place in places)
    for place in places:
        place.x -= left
    return Layout(boxes, routes, max(place.x + place.width / 2 for place in places))
