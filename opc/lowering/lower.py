"""Writing each fusion as a kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from opc.dialect import loop as ir
from opc.dialect.attributes import read_location, source_op
from opc.dialect.function import FuncOp, FusionOp, ops_in
from opc.dialect.host import KernelFuncOp
from opc.dialect.operation import GraphOp
from opc.dialect.routine import Routine
from opc.dialect.syntax import type_of
from opc.lowering.axes import Nest
from opc.lowering.elements import Elements
from opc.lowering.writer import KernelWriter
from opc.passes.base import BodyPass


def source_of(op: Operation) -> str:
    """The op of the user's model that `op` comes from, with its node's name."""
    if not (name := source_op(op.location)) or op.name == "opc.full":
        return ""
    location = read_location(op.location)
    return f"{name} {location.name}" if location and location.name else name


def sources_of(*fusions: FusionOp) -> tuple[str, ...]:
    return tuple(filter(None, dict.fromkeys(source_of(op) for fusion in fusions for op in fusion.block.ops)))


def operands_of(fusion: FusionOp) -> list[SSAValue]:
    inner = {result for op in fusion.block.ops for result in op.results}
    return list(dict.fromkeys(x for op in fusion.block.ops for x in op.operands if x not in inner))


def routine_of(fusion: FusionOp) -> Routine | None:
    root = fusion.block.first_op
    op = root.resolved() if isinstance(root, GraphOp) and issubclass(root.definition, Routine) else None
    return op if isinstance(op, Routine) else None


@dataclass(frozen=True)
class Lower(BodyPass):
    """Rewrites each fusion as a kernel of the loop IR. Without `cuts`, no loop is split at a border.
    With `labels`, its ops keep the places and the names of the model's."""

    name: ClassVar[str] = "opc-lower"
    cuts: bool = True
    labels: bool = False

    def run(self, function: FuncOp | KernelFuncOp) -> None:
        for op in list(ops_in(function.block)):
            if isinstance(op, FusionOp):
                Rewriter.replace_op(op, self.kernel(op))

    def arrange(self, nest: Nest, writer: KernelWriter) -> Nest:
        """Where a target may reshape the loops."""
        return nest

    def kernel(self, fusion: FusionOp) -> ir.KernelOp:
        operands = dict(enumerate(operands_of(fusion)))
        results = dict(enumerate(map(type_of, fusion.results), len(operands)))
        elements = Elements(fusion, {value: number for number, value in operands.items()})
        writer = KernelWriter(elements.nodes, operands, results)
        writer.budget *= self.cuts
        if op := routine_of(fusion):
            numbers = [*(elements.buffers[x.ssa] for x in op.operands if x.ssa), *results]
            properties = {"function": op.name, "extents": op.extents(), "combiner": op.combiner_name}
            writer.top.add(ir.RoutineOp, None, *map(writer.buffer, numbers), **properties)
        else:
            loops, stores = elements.stores()
            if self.labels:
                elements.label()
            for border in elements.borders():
                writer.parallel(border, writer.top)
            scanned = writer.scanned = elements.scanned
            nest = Nest(elements.nodes, loops, tuple(stores)).simplified(scanned).ordered(scanned)
            writer.parallel(self.arrange(nest, writer), writer.top)
        kernel = writer.finish(sources_of(fusion), fusion.reason)
        kernel.location = fusion.location
        return kernel
