"""Building for `ascendc`: one operator for each kernel. Calls run the emitted source on the CPU checker."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from opc.api import pipeline
from opc.api.backends import SOCS, Backend, Build, Options, backend
from opc.api.backends.steps import Launch, Step, Steps
from opc.api.folder import Stored
from opc.api.module import Module
from opc.errors import BuildError, Diagnostic
from opc.lowering.lower import Lower
from opc.passes.fuse import Fuse
from opc.passes.simplify import EliminateDead
from opc.shapes.dtypes import Array, DType
from opc.shapes.signature import Number
from opc.targets import Call
from opc.targets.aicpu.runner import read_sources
from opc.targets.ascendc import caller, project, tiling
from opc.targets.ascendc.narrow import NarrowIntermediates
from opc.targets.ascendc.share import ShareReductions
from opc.targets.operators import Operator

if TYPE_CHECKING:
    from opc.targets.ascendc import checker

Files = Mapping[str, bytes]

LOWERING = (
    ShareReductions(),
    EliminateDead(),
    Fuse(precomputes=False),
    Lower(cuts=False),
    NarrowIntermediates(),
)
"""An operator has no load time to precompute at, and the 310p cannot write the short rows of a cut loop."""


def lower(ir: ModuleOp) -> None:
    """From `canonical` to kernels that are one nest each."""
    pipeline.advance(ir, "canonical", "primitive")
    pipeline.run(LOWERING, ir)


def implementations(chosen: Sequence[Step], soc: str) -> list[project.Implementation]:
    operators = [(step.operator, [outlined.function for outlined in step.outlined]) for step in chosen]
    return project.implement(operators, tiling.SOCS[soc])


def step_refusal(step: Step, soc: str) -> Diagnostic | None:
    """Why the AI Core cannot run some form of an operator, if it cannot."""
    return next(filter(None, (tiling.refusal(kernel, soc) for kernel in step.kernels)), None)


def tile_ir(module: Module, options: Options) -> ModuleOp:
    """A module for each operator of the AI Core, named after it, with its schedules."""
    soc, steps = options.soc or SOCS[0], Steps(module, options.dtypes, lower).steps
    on_core = [step for step in steps if not (options.fallback and step_refusal(step, soc))]
    return ModuleOp([implementation.ir() for implementation in implementations(on_core, soc)])


def core_files(steps: Steps, chosen: Sequence[Step], soc: str) -> dict[str, bytes]:
    """The project of the chosen steps. It has a caller if they are all of the model."""
    is_whole = len(chosen) == len(steps.steps)
    files = project.files(implementations(chosen, soc), tiling.SOCS[soc], has_caller=is_whole)
    if not is_whole:
        return files
    launches: list[list[caller.Launch]] = [[] for _ in steps.programs]
    for step in chosen:
        for form, kernel, outlined in zip(step.forms, step.kernels, step.outlined):
            launches[form].append(caller.Launch(step.operator, kernel, outlined))
    return files | caller.files(steps.operator, list(zip(steps.programs, launches)))


def launcher(files: Files, soc: str, log: list[checker.Launch] | None = None) -> Launch:
    """The checker is built at the first launch. `log` gets each launch, with its counts."""

    @cache
    def opened() -> checker.Project:
        from opc.targets.ascendc import checker

        return checker.Project(files, soc=soc)

    def launch(operator: Operator, arrays: Sequence[Array], attributes: Mapping[str, Number]) -> list[Array]:
        if operator.name not in opened().operators:
            raise BuildError(f"no file in op_host defines the operator {operator.name}", code="file")
        done = opened().operators[operator.name].run(arrays, attributes)
        if log is not None:
            log.append(done)
        return list(done.outputs)

    return launch


class _Project(Build):
    def __init__(self, module: Module, options: Options, files: Files | None = None) -> None:
        self.options = replace(options, soc=(soc := options.soc or SOCS[0]))
        self._steps = Steps(module, options.dtypes, lower)
        self._files = core_files(self._steps, self._steps.steps, soc) if files is None else files
        self._launch = launcher(self._files, soc)

    def select(self, inputs: Mapping[str, Array]) -> Call:
        return self._steps.select(inputs, self._launch)

    def files(self) -> Files:
        return self._files

    def notes(self) -> Iterator[str]:
        for attribute in self._steps.operator.attributes:
            if attribute.dtype is DType.f64:
                yield f"{attribute.source} is f64, but as an attribute it is rounded to f32"


def _placement() -> Backend:
    return backend("placement")


def build(module: Module, ir: ModuleOp, options: Options) -> Build:
    return _placement().build(module, ir, options) if options.fallback else _Project(module, options)


def reopen(stored: Stored) -> Build | None:
    """The folder's own files, edited or not."""
    if stored.options.fallback:
        return _placement().reopen(stored)
    return _Project(stored.module, stored.options, read_sources(stored.path, ("op_host", "op_kernel")))
