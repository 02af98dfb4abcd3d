"""One self-contained page that shows how a model is compiled."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from opc.api.module import Module
from opc.drawing.nodes import DrawnNode
from opc.drawing.svg import picture
from opc.shapes.dtypes import Array
from opc.targets.target import Target
from opc.tools.explain.compilation import compilation
from opc.tools.explain.facts import KernelFacts
from opc.tools.explain.memory import memory_plan
from opc.version import __version__

MARK = b"<!DOCTYPE html>\n<!-- opc explain -->\n"
"""How every page starts."""

_GOLDEN_ANGLE = 137.5


def _colour(kernel: int) -> str:
    """Kernels that run one after another get hues far apart."""
    return f"hsl({(205 + kernel * _GOLDEN_ANGLE) % 360:.0f} 70% 88%)"


def _mark(kernels: list[KernelFacts]) -> tuple[str, str]:
    """A node that is in several kernels takes the first of those that each call runs."""
    number = min(kernels, key=lambda kernel: kernel.op.is_setup).number
    return f"k{number}{'+' * (len(kernels) > 1)}", _colour(number)


def _bytes(count: object) -> str:
    if not isinstance(count, int):
        return f"{count} B"
    unit = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**unit:.1f} {' KMGT'[unit]}iB" if unit else f"{count} B"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"bytes": _bytes, "colour": _colour}
    return environment.get_template("page.html.jinja")


def explain(
    module: Module, target: Target, inputs: Mapping[str, Array] | None = None, counts: bool = True
) -> bytes:
    """The page. Byte counts are those for `inputs`, on which, with `counts`, Ascend C kernels are run too."""
    found = compilation(module, target, inputs, counts)
    kernels_of: dict[DrawnNode, list[KernelFacts]] = {}
    for kernel in found.kernels:
        for node in kernel.nodes:
            kernels_of.setdefault(node, []).append(kernel)
    marks = {node: _mark(kernels) for node, kernels in kernels_of.items()}
    page = _template().render(
        module=module,
        target=target,
        it=found,
        kernels_of=kernels_of,
        graph=Markup(picture([node for node in found.nodes if node.is_drawn], marks)),
        memory=found.program and memory_plan(found.program, found.sizes),
        version=__version__,
    )
    return MARK + page.encode(errors="replace")
