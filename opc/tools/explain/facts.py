"""What the page says of a compilation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from opc.dialect.host import LaunchOp
from opc.dialect.syntax import type_of
from opc.drawing.nodes import DrawnNode
from opc.errors import Diagnostic
from opc.lowering.program import Program
from opc.shapes.dims import Size
from opc.shapes.logic import Guard
from opc.shapes.types import TensorType
from opc.targets import pipeline
from opc.targets.target import KernelReport

_MAX_LINE = 300
"""Longer lines of IR are constants, and are cut."""


@dataclass(eq=False)
class KernelFacts:
    """`listings` has its code by title. Of kernels with the same code, the first is the others' `twin`."""

    number: int
    op: LaunchOp
    nodes: list[DrawnNode]
    listings: dict[str, str] = field(default_factory=dict)
    twin: KernelFacts | None = None
    refusal: str | None = None
    on_core: Any = None

    @property
    def types(self) -> list[TensorType]:
        return list(map(type_of, self.op.outputs))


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

    nodes: list[DrawnNode]
    sizes: Mapping[str, Size] = field(default_factory=dict)
    stages: list[Stage] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    program: Program | None = None
    kernels: list[KernelFacts] = field(default_factory=list)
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

    def take(self, program: Program, reports: Sequence[KernelReport]) -> None:
        by_source = {f"{node.op} {node.name}": node for node in self.nodes if node.kind == "op"}
        first: dict[tuple[str, ...], KernelFacts] = {}
        self.program = program
        for number, (op, report) in enumerate(zip(program.launches, reports, strict=True)):
            nodes = [by_source[source] for source in op.sources if source in by_source]
            listings = {title: listing(code) for title, code in report.listings.items()}
            self.kernels.append(
                kernel := KernelFacts(number, op, nodes, listings, None, report.refusal, report.on_core)
            )
            if (twin := first.setdefault(tuple(listings.values()), kernel)) is not kernel:
                kernel.twin, kernel.listings = twin, {}


def listing(ir: object) -> str:
    lines = str(ir).split("\n")
    return "\n".join(
        line if len(line) <= _MAX_LINE or "opc.constant" not in line else _cut(line) for line in lines
    )


def _cut(line: str) -> str:
    return f"{line[: _MAX_LINE // 3]} … {line[-_MAX_LINE // 5 :]}"
