"""The passes, in the order in which they run."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from opc.api.module import Module, graph_of
from opc.dialect.context import new_module
from opc.dialect.function import entry
from opc.lowering.lower import Lower
from opc.lowering.memory import PlanMemory
from opc.lowering.program import Program
from opc.passes.canonicalize import CanonicalizeDims, InferShapes, Inline, UnifyDims
from opc.passes.fuse import Fuse
from opc.passes.gradient import Differentiate
from opc.passes.simplify import Decompose, EliminateCommon, EliminateDead, Simplify
from opc.passes.split import SplitReductions
from opc.runtime.toolchain import CPUS, Cpu, host_cpu
from opc.targets import cpp
from opc.targets.cpp.columns import BlockColumns
from opc.targets.cpp.library import Library

STAGES = ("source", "canonical", "primitive", "fused", "loops", "scheduled")


def _default_cpu() -> Cpu:
    return host_cpu() or CPUS["x86-64"]


def stages(cpu: Cpu | None = None) -> dict[str, list[ModulePass]]:
    """For each stage, the passes that lead to it from the one before. Loading a model does the first.

    With a `cpu`, the earlier stages prepare for its schedule too.
    """
    columns, lowering = ([BlockColumns()], cpp.lowering(cpu)) if cpu else ([], [Lower()])
    return {
        "source": [Inline(), InferShapes()],
        # From here on no op has a convention, and every condition on the sizes is a guard.
        "canonical": [CanonicalizeDims(), EliminateDead()],
        # Equal sizes must look equal before shape ops can merge and loops can fuse.
        "primitive": [
            UnifyDims(),
            Decompose(),
            EliminateCommon(),
            SplitReductions(),
            *columns,
            EliminateDead(),
        ],
        "fused": [Fuse()],
        "loops": [*lowering, PlanMemory()],
        "scheduled": cpp.schedule(cpu or _default_cpu()),
    }


def passes_by_name(cpu: Cpu | None = None) -> dict[str, ModulePass]:
    # Decompose simplifies as it goes, so Simplify alone is only for looking at a graph with its composites.
    steps = [*passes_until(STAGES[-1], cpu=cpu), Lower(), Simplify(), Differentiate()]
    return {step.name: step for step in steps}


def run(passes: Iterable[ModulePass], module: ModuleOp) -> None:
    context = Context()
    for step in passes:
        step.apply(context, module)


def passes_until(stage: str, after: str | None = None, cpu: Cpu | None = None) -> list[ModulePass]:
    first = STAGES.index(after) + 1 if after else 0
    steps = stages(cpu or _default_cpu() if stage == "scheduled" else cpu)
    return [step for name in STAGES[first : STAGES.index(stage) + 1] for step in steps[name]]


def advance(module: ModuleOp, after: str, until: str, cpu: Cpu | None = None) -> None:
    """Take a module from one stage to a later one, in place."""
    run(passes_until(until, after, cpu), module)


def emit_stage(module: Module, stage: str, cpu: Cpu | None = None) -> str:
    """The IR at one of `STAGES`, or for `cpp` the source of the library."""
    ir = new_module([graph_of(module).clone()])
    advance(ir, "source", "scheduled" if stage == "cpp" else stage, cpu)
    if stage != "cpp":
        return f"{ir!s}\n"
    return Library(Program(entry(ir)), module.name, cpu or _default_cpu()).source
