"""What the page says of a compilation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from opc.api import pipeline
from opc.dialect.loop import KernelOp
from opc.dialect.syntax import type_of
from opc.drawing.nodes import Node
from opc.errors import Diagnostic
from opc.lowering.program import Program
from opc.shapes.dims import Size
from opc.shapes.dtypes import Array
from opc.shapes.logic import Guard
from opc.shapes.signature import Signature
from opc.shapes.types import TensorType

if TYPE_CHECKING:
    from opc.tools.explain.on_core import OnCore

_MAX_LINE = 300
"""Longer lines of IR are constants, and are cut."""


@dataclass(eq=False)
class Kernel:
    """`listings` has its code by title. Of kernels with the same code, the first is the others' `twin`."""

    number: int
    op: KernelOp
    nodes: list[Node]
    listings: dict[str, str] = field(default_factory=dict)
    twin: Kernel | None = None
    refusal: str | None = None
    on_core: OnCore | None = None

    @property
    def types(self) -> list[TensorType]:
        return list(map(type_of, self.op.results))


@dataclass(frozen=True)
class Stage:
    """The IR after a pass. `text` is `None` if the pass changed nothing."""

    name: str
    purpose: str
    op_count: int
    text: str | None


@dataclass
class Compilation:
    """`problems` say why it got no further. `sizes` are the symbols' values in the example."""

    nodes: list[Node]
    sizes: Mapping[str, Size] = field(default_factory=dict)
    stages: list[Stage] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    program: Program | None = None
    kernels: list[Kernel] = field(default_factory=list)
    problems: list[Diagnostic] = field(default_factory=list)

    def record(self, name: str, purpose: str, ir: ModuleOp) -> None:
        text = listing(ir)
        latest = next((stage.text for stage in reversed(self.stages) if stage.text is not None), None)
        op_count = sum(1 for _ in ir.walk()) - 3  # Without the module, the function and its return.
        self.stages.append(Stage(name, purpose, op_count, None if text == latest else text))

    def run(self, passes: Iterable[ModulePass], ir: ModuleOp) -> None:
        for step in passes:
            pipeline.run([step], ir)
            self.record(step.name, " ".join((step.__doc__ or "").split()).partition(". ")[0].rstrip("."), ir)

    def take(self, program: Program) -> None:
        by_source = {f"{node.op} {node.name}": node for node in self.nodes if node.kind == "op"}
        self.program = program
        self.kernels = [
            Kernel(number, op, [by_source[source] for source in op.sources if source in by_source])
            for number, op in enumerate(program.kernels)
        ]


def sizes_of(signature: Signature, inputs: Mapping[str, Array]) -> dict[str, Size]:
    shapes = {name: array.shape for name, array in inputs.items()}
    elements = {
        name: tuple(a.reshape(-1).tolist()) for name, a in inputs.items() if signature.element_symbols(name)
    }
    return signature.bind(shapes, elements)


def listing(ir: object) -> str:
    lines = str(ir).split("\n")
    return "\n".join(
        line if len(line) <= _MAX_LINE or "opc.constant" not in line else _cut(line) for line in lines
    )


def _cut(line: str) -> str:
    return f"{line[: _MAX_LINE // 3]} … {line[-_MAX_LINE // 5 :]}"
