"""The passes, in the order in which they run. A target supplies the later ones."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from opc.lowering.program import Program
from opc.passes.canonicalize import CanonicalizeDims, InferShapes, Inline, UnifyDims
from opc.passes.encode import EncodeTypes
from opc.passes.gradient import Differentiate
from opc.passes.lasting import ForgetUpdates, StoreState
from opc.passes.simplify import EliminateCommon, EliminateDead, Simplify
from opc.passes.split import SplitReductions
from opc.runtime import progress
from opc.targets.target import STAGES, Model, Target


def stages(target: Target) -> dict[str, Sequence[ModulePass]]:
    """For each stage, the passes that lead to it from the one before. Loading a model does the first."""
    forgetting, storing = ([], [StoreState()]) if target.updates_inputs else ([ForgetUpdates()], [])
    return {
        "source": [Inline(), InferShapes()],
        # From here on no op has a convention, and every condition on the sizes is a guard.
        "canonical": [CanonicalizeDims(), *forgetting, EliminateDead()],
        # Equal sizes must look equal before shape ops can merge and loops can fuse.
        "primitive": [
            *(
                UnifyDims(),
                target.decomposition(),
                EncodeTypes(),
                *storing,
                EliminateCommon(),
                SplitReductions(),
            ),
            *(*target.preparation(), EliminateDead()),
        ],
        "fused": [target.fusion()],
        "loops": target.lowering(),
        "scheduled": target.schedule(),
    }


def passes(target: Target, after: str | None = "source", until: str = STAGES[-1]) -> list[ModulePass]:
    steps, first = stages(target), STAGES.index(after) + 1 if after else 0
    return [step for name in STAGES[first : STAGES.index(until) + 1] for step in steps[name]]


def passes_by_name(targets: Iterable[Target]) -> dict[str, ModulePass]:
    """Where two targets have a pass, the first one's settings hold."""
    found: list[ModulePass] = []
    for target in targets:
        found += [*passes(target, None), *(step for _, own in target.own_dialects() for step in own)]
    # Decompose simplifies as it goes, so Simplify alone is only for looking at a graph with its composites.
    found += [Simplify(), Differentiate()]
    named = {step.name: step for step in reversed(found)}
    return {step.name: named[step.name] for step in found}


def run(steps: Iterable[ModulePass], ir: ModuleOp) -> ModuleOp:
    context = Context()
    for step in steps:
        progress.show(step.name.removeprefix("opc-"))
        step.apply(context, ir)
        _collect(0)
    return ir


def _collect(generation: int) -> None:
    """A compile turns the collector off. What is freed here serves the next pass."""
    if not gc.isenabled():
        gc.collect(generation)


def lower(target: Target, ir: ModuleOp, after: str = "canonical") -> Program:
    """Takes the IR through all later stages, in place."""
    run(passes(target, after, until="fused"), ir)
    # The graph is final, so the kernels can take the place of its earlier forms.
    _collect(1)
    return Program(run(passes(target, after="fused"), ir))


def emit(target: Target, model: Model, stage: str) -> str:
    """The IR at one of `STAGES`, or one of the target's listings."""
    model = Model(model.name, target.prepared(model.function))
    if stage in target.listings:
        return target.listing(stage, model)
    return f"{run(passes(target, until=stage), model.ir())!s}\n"
