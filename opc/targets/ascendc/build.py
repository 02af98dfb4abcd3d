"""Building for `ascendc`. Calls run the emitted source on the CPU checker."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from opc.caching import cached_property
from opc.errors import BuildError, UnsupportedError, VerifyError, call_failure, combined, suggestion
from opc.runtime.folder import Folder
from opc.shapes.dtypes import Array
from opc.shapes.signature import ABSENT
from opc.targets.aicpu.runner import read_sources
from opc.targets.ascendc import caller, project, testcases
from opc.targets.ascendc.simulation import SimulatedCaller
from opc.targets.ascendc.steps import SPLIT_FIELD, Launch, Step, Steps
from opc.targets.operators import EDITION, Operator
from opc.targets.operators.editions import EDITION_FIELD, conventions, precision_notes, show
from opc.targets.operators.frameworks import backward_model, framework_files, vendor_name
from opc.targets.target import Build, Call

if TYPE_CHECKING:
    from opc.targets.ascendc import checker

Files = Mapping[str, bytes]


def implementations(
    chosen: Sequence[Step], soc: str, *, checks_tiles: bool = True
) -> list[project.CoreImplementation]:
    """One error lists every kernel that the AI Core cannot run."""
    found = [step.on_core(soc) for step in chosen]
    if errors := [error for error in found if isinstance(error, UnsupportedError)]:
        raise combined(errors)
    own = [each for each in found if isinstance(each, project.CoreImplementation)]
    names = list(dict.fromkeys(name for each in own for name in (*each.axes, "cores")))
    for name in (name for each in own for name in each.tiles if checks_tiles and name not in names):
        hint = suggestion(name, names) or f"tiles can set {', '.join(names)}"
        raise UnsupportedError(f"there is no axis {name!r} to give a tile size", code="target", hint=hint)
    return own


def tile_ir(steps: Steps, soc: str, has_fallback: bool) -> ModuleOp:
    """A module for each operator of the AI Core, named after it, with its schedules."""
    on_core = [step for step in steps.steps if not (has_fallback and step.refusal(soc))]
    return ModuleOp([implementation.ir() for implementation in implementations(on_core, soc)])


def _backward_step(steps: Steps) -> Step:
    target = steps.target.for_backward(steps.operator.name)
    backward = Steps(target, backward_model(steps.model, steps.target.backward))
    if reason := steps.split or backward.split:
        message = f"autograd needs one operator for each direction, and there are several: {reason}"
        raise UnsupportedError(
            message, code="gradient", op=(steps if steps.split else backward).operator.name
        )
    return backward.steps[0]


def core_files(steps: Steps, chosen: Sequence[Step], soc: str, vendor: str | None = None) -> dict[str, bytes]:
    """The project of the chosen steps. Its caller runs the others on the AI CPU."""
    vendor = vendor_name(steps.operator, vendor)
    files = dict(
        caller.files(steps, vendor, [step.operator.name for step in steps.steps if step not in chosen])
    )
    if not chosen:
        return files
    backward = [_backward_step(steps)] if steps.target.backward and not steps.stored else []
    found = implementations([*chosen, *backward], soc)
    files |= project.files(found, vendor, has_cpu=len(chosen) < len(steps.steps))
    operators = [each.operator for each in found]
    files |= framework_files(operators, vendor, has_aclnn=True, backward=operators[-1] if backward else None)
    return files


def _as_failure(error: VerifyError) -> VerifyError:
    """A kernel that stops for a bad index or an assertion gives the error that other targets do."""
    first = error.diagnostics[0]
    said = (first.hint or "").partition("the code printed: ")[2].rpartition("\n")[2]
    failure = call_failure(said).diagnostics[0]
    is_known = first.code == "assert" and failure.code != "call"
    return VerifyError([replace(failure, op=first.op)]) if is_known else error


class Launcher:
    """Runs operators on the checker, which is built at the first launch. `log` gets each launch, with its
    counts; without one, what the kernel prints and the checker's warnings are shown. `stored` is the folder
    that the files are from."""

    def __init__(
        self, files: Files, soc: str, log: list[checker.Launch] | None = None, stored: Folder | None = None
    ) -> None:
        self._files, self._soc, self._log, self._stored = files, soc.split(",")[0], log, stored

    @cached_property
    def _project(self) -> checker.Project:
        from opc.targets.ascendc import checker

        # The first edition leaves the flag before CreateVecIndex to the device compiler.
        stored = self._stored
        is_first_edition = stored and conventions(None, True, stored).edition == 1
        sources = checker.Sources(self._files, stored.path if stored else None)
        found = checker.Project(sources, soc=self._soc, sync="pipes" if is_first_edition else "explicit")
        if stored:
            show(dict.fromkeys(f for operator in found.operators.values() for f in operator.findings))
        return found

    def _built(self, operator: Operator) -> checker.BuiltOperator:
        if operator.name not in self._project.operators:
            raise BuildError(f"no file in op_host defines the operator {operator.name}", code="file")
        return self._project.operators[operator.name]

    def __call__(
        self, operator: Operator, arrays: Sequence[Array], attributes: Mapping[str, Any]
    ) -> list[Array]:
        try:
            done = self._built(operator).run([None if x is ABSENT else x for x in arrays], attributes)
        except VerifyError as error:
            raise _as_failure(error) from None
        if self._log is None:
            print(done.printed, end="", file=sys.stderr)
            show(done.warnings)
        else:
            self._log.append(done)
        return list(done.outputs)

    def tiling_keys(
        self, steps: Steps, inputs: Mapping[str, Array], others: Mapping[str, Launch]
    ) -> dict[str, bool]:
        """Each key that a kernel's file tests for, and whether a call chooses it. `others` run elsewhere."""

        def title(operator: Operator, key: object) -> str:
            return f"tiling key {key} of {operator.name}"

        def plan(
            operator: Operator, arrays: Sequence[Array], attributes: Mapping[str, Any]
        ) -> Sequence[Array]:
            if operator.name in others:
                return others[operator.name](operator, arrays, attributes)
            key, results = self._built(operator).plan(
                [None if x is ABSENT else x for x in arrays], attributes
            )
            keys[title(operator, key)] = True
            return [np.zeros(shape, dtype.dtype) for dtype, shape in results]

        keys = {
            title(step.operator, int(key)): False
            for step in steps.steps
            for key in re.findall(
                rb"TILING_KEY_IS\((\d+)\)", self._files.get(f"op_kernel/{step.operator.snake}.cpp", b"")
            )
        }
        steps.select(inputs, plan)([inputs[name] for name in steps.signature.inputs])
        return keys


def stored_files(stored: Folder) -> Files:
    """What the checker reads of a folder, as it is now."""
    paths = (stored.path / name for name in ("CMakeLists.txt", "CMakePresets.json"))
    own = {path.name: path.read_bytes() for path in paths if path.is_file()}
    return own | read_sources(stored.path, ("op_host", "op_kernel"))


def manifest_of(steps: Steps) -> dict[str, Any]:
    return {EDITION_FIELD: EDITION} | ({SPLIT_FIELD: steps.split} if steps.split else {})


def notes_on(steps: Steps) -> Iterator[str]:
    if len(steps.steps) > 1 and steps.conventions.edition > 2:
        yield f"{steps.operator.name} is {len(steps.steps)} operators, not one: {steps.split}"
    for port in () if steps.split else steps.steps[0].operator.outputs:
        if port.updates:
            yield f"the input {port.updates} is updated in place"
    for port in () if steps.split else steps.steps[0].operator.inputs[len(steps.operator.inputs) :]:
        yield f"the constant {port.name} is an input; its data is in {caller.FOLDER}/constants"
    yield from precision_notes(steps.operator)


class CoreProject(Build):
    def __init__(self, steps: Steps, soc: str, vendor: str | None) -> None:
        self.target, self._steps, stored = steps.target, steps, steps.stored
        self._files = stored_files(stored) if stored else core_files(steps, steps.steps, soc, vendor)
        self._launch = Launcher(self._files, soc, stored=stored)
        self._runner = SimulatedCaller(steps, self._files) if steps.needs_caller else steps

    def select(self, inputs: Mapping[str, Array]) -> Call:
        return self._runner.select(inputs, self._launch)

    def files(self) -> Files:
        return {**self._files, **testcases.files(self._steps)}

    def code_paths(self, inputs: Mapping[str, Array]) -> Mapping[str, bool]:
        return self._launch.tiling_keys(self._steps, inputs, {})

    def manifest(self) -> Mapping[str, Any]:
        return manifest_of(self._steps)

    def notes(self) -> Iterator[str]:
        return notes_on(self._steps)
