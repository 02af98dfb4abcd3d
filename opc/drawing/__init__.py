"""A model's graph as a picture, for notebooks and for `opc explain`."""

from __future__ import annotations

from html import escape

from opc.dialect.function import FuncOp
from opc.drawing.nodes import nodes_of
from opc.drawing.svg import picture

MAX_NOTEBOOK_NODES = 2000


def notebook_view(title: str, function: FuncOp) -> str:
    """HTML without scripts or style sheets, which a notebook may strip or let leak."""
    shown = [node for node in nodes_of(function) if node.is_drawn]
    if len(shown) > MAX_NOTEBOOK_NODES:
        body = f"{len(shown)} nodes are too many to draw here. <code>opc explain</code> draws them."
    else:
        body = picture(shown)
    frame = "max-height:640px;overflow:auto;width:fit-content;max-width:100%;background:#fff;color:#222"
    return f'<div><code>{escape(title)}</code><div style="{frame}">{body}</div></div>'
