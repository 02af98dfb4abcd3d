"""Nodes as an SVG picture."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence
from html import escape
from itertools import pairwise

from opc.drawing.layout import Place, lay_out
from opc.drawing.nodes import DrawnNode

_HEIGHT, _PITCH, _MARGIN, _PADDING = 48, 74, 20, 8
_LETTER = 6.7
_MAX_LETTERS = 52
_FILLS = {"input": "#e3e8ee", "output": "#e3e8ee", "op": "#ffffff"}


def _short(text: str, keep_end: bool = False) -> str:
    text = "".join(letter if letter.isprintable() else "\N{REPLACEMENT CHARACTER}" for letter in text)
    if len(text) <= _MAX_LETTERS:
        return text
    return f"…{text[1 - _MAX_LETTERS :]}" if keep_end else f"{text[: _MAX_LETTERS - 1]}…"


def _width(text: str) -> float:
    return _LETTER * sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _top(place: Place) -> int:
    return place.row * _PITCH


def _path(route: Sequence[Place]) -> str:
    steps = [f"M{route[0].x:.0f} {_top(route[0]) + _HEIGHT}"]
    for upper, lower in pairwise(route):
        # An edge enters a box on the side that it comes from.
        reach = lower.width / 2 - min(lower.width / 2, 2 * _PADDING)
        x, middle = min(max(upper.x, lower.x - reach), lower.x + reach), _top(lower) - (_PITCH - _HEIGHT) // 2
        steps.append(f"C{upper.x:.0f} {middle} {x:.0f} {middle} {x:.0f} {_top(lower)}")
        steps.append("m-3 -5l3 5l3 -5" if lower.width else f"v{_HEIGHT}")
    return "".join(steps)


def _box(
    node: DrawnNode, place: Place, lines: Sequence[str], badge: str, fill: str, far: Sequence[DrawnNode]
) -> str:
    tip = "\n".join([f"{node.op} {node.name}", *map(str, node.types)])
    op, name, types = map(escape, lines)
    parts = [
        f'<g data-node="{node.number}" transform="translate({place.x - place.width / 2:.0f} {_top(place)})">',
        f"<title>{escape(tip)}</title>",
        f'<rect width="{place.width:.0f}" height="{_HEIGHT}" rx="{5 if node.kind == "op" else 14}" ',
        f'fill="{fill}" stroke="#66707c"/>',
        f'<text x="{_PADDING}" y="15" font-weight="bold">{op}</text>',
        f'<text x="{place.width - _PADDING:.0f}" y="15" text-anchor="end">{escape(badge)}</text>'
        * bool(badge),
        f'<text x="{_PADDING}" y="28" fill="#56606b">{name}</text>',
        f'<text x="{_PADDING}" y="41" fill="#0b4f9e">{types}</text>',
    ]
    if far:
        origin = escape(
            _short(", ".join(other.name for other in far), keep_end=True)[-int(place.width / 6) :]
        )
        parts.append(f'<text x="0" y="-4" font-size="9" fill="#8a4b00">↓ {origin}</text>')
    return "".join(parts) + "</g>"


def picture(nodes: Sequence[DrawnNode], marks: Mapping[DrawnNode, tuple[str, str]] | None = None) -> str:
    """`marks` gives nodes a badge and a colour. An operand from far above is named, and has no line."""
    marks, positions = marks or {}, {node: position for position, node in enumerate(nodes)}
    sources = [
        sorted({positions[other] for other, _ in node.operands if other in positions}) for node in nodes
    ]
    texts = [
        (_short(node.op), _short(node.name, keep_end=True), _short(", ".join(map(str, node.types))))
        for node in nodes
    ]
    styles = [marks.get(node, ("", _FILLS[node.kind])) for node in nodes]
    widths = [
        max(_width(f"{lines[0]}  {badge}"), *map(_width, lines)) + 2 * _PADDING
        for lines, (badge, _) in zip(texts, styles)
    ]
    layout = lay_out(widths, sources)
    width, height = layout.width + 2 * _MARGIN, max(map(_top, layout.boxes)) + _HEIGHT + 2 * _MARGIN
    edges = (
        f'<path data-from="{nodes[source].number}" data-to="{nodes[target].number}" d="{_path(route)}"/>'
        for (source, target), route in layout.routes.items()
    )
    boxes = (
        _box(
            node,
            layout.boxes[k],
            texts[k],
            *styles[k],
            [nodes[s] for s in sources[k] if (s, k) not in layout.routes],
        )
        for k, node in enumerate(nodes)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
        f'viewBox="{-_MARGIN} {-_MARGIN} {width:.0f} {height}" font-family="monospace" font-size="11" '
        f'fill="#1c2127" style="max-width:none" aria-label="The graph">'
        f'<g fill="none" stroke="#8a939e">{"".join(edges)}</g>{"".join(boxes)}</svg>'
    )
