"""Building for `ascendc`: one operator for each kernel. Calls run the emitted source on the CPU checker."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from opc.errors import BuildError, Diagnostic, UnsupportedError
from opc.runtime.folder import Folder
from opc.shapes.dtypes import Array
from opc.shapes.signature import Number
from opc.targets.aicpu.runner import read_sources
from opc.targets.ascendc import caller, project, tiling
from opc.targets.ascendc.steps import Launch, Step, Steps
from opc.targets.operators import EDITION, Operator
from opc.targets.operators.editions import EDITION_FIELD, conventions, precision_notes, show
from opc.targets.target import Build, Call

if TYPE_CHECKING:
    from opc.targets.ascendc import checker

Files = Mapping[str, bytes]


def vendor_name(steps: Steps, given: str | None) -> str:
    """Installing a package removes the vendor's other operators, so each model has a vendor of its own."""
    if given is not None and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", given):
        message = f"the vendor {given!r} must be ASCII letters, digits and underscores, a letter first"
        raise UnsupportedError(message, code="target")
    return given or f"opc_{steps.operator.snake}"


def implementations(chosen: Sequence[Step], soc: str) -> list[project.CoreImplementation]:
    operators = [(step.operator, [outlined.function for outlined in step.outlined]) for step in chosen]
    return project.implement(operators, tiling.SOCS[soc])


def step_refusal(step: Step, soc: str) -> Diagnostic | None:
    """Why the AI Core cannot run some form of an operator, if it cannot."""
    return next(filter(None, (tiling.refusal(outlined.kernel, soc) for outlined in step.outlined)), None)


def tile_ir(steps: Steps, soc: str, has_fallback: bool) -> ModuleOp:
    """A module for each operator of the AI Core, named after it, with its schedules."""
    on_core = [step for step in steps.steps if not (has_fallback and step_refusal(step, soc))]
    return ModuleOp([implementation.ir() for implementation in implementations(on_core, soc)])


def core_files(steps: Steps, chosen: Sequence[Step], soc: str, vendor: str | None = None) -> dict[str, bytes]:
    """The project of the chosen steps. It has a caller if they are all of the model."""
    is_whole, vendor = len(chosen) == len(steps.steps), vendor_name(steps, vendor)
    files = project.files(implementations(chosen, soc), tiling.SOCS[soc], vendor, has_caller=is_whole)
    return files | caller.files(steps, vendor) if is_whole else files


def launcher(
    files: Files, soc: str, log: list[checker.Launch] | None = None, stored: Folder | None = None
) -> Launch:
    """The checker is built at the first launch. `log` gets each launch, with its counts; without one, what
    the kernel prints and the checker's warnings are shown. `stored` is the folder that the files are from."""

    @cache
    def opened() -> checker.Project:
        from opc.targets.ascendc import checker

        # The first edition leaves the flag before CreateVecIndex to the device compiler.
        is_first_edition = stored and conventions(None, True, stored).edition == 1
        sources = checker.Sources(files, stored.path if stored else None)
        found = checker.Project(sources, soc=soc, sync="pipes" if is_first_edition else "explicit")
        if stored:
            show(dict.fromkeys(f for operator in found.operators.values() for f in operator.findings))
        return found

    def launch(operator: Operator, arrays: Sequence[Array], attributes: Mapping[str, Number]) -> list[Array]:
        if operator.name not in opened().operators:
            raise BuildError(f"no file in op_host defines the operator {operator.name}", code="file")
        done = opened().operators[operator.name].run(arrays, attributes)
        if log is None:
            print(done.printed, end="", file=sys.stderr)
            show(done.warnings)
        else:
            log.append(done)
        return list(done.outputs)

    return launch


def stored_files(stored: Folder) -> Files:
    """What the checker reads of a folder, as it is now."""
    paths = (stored.path / name for name in ("CMakeLists.txt", "CMakePresets.json"))
    own = {path.name: path.read_bytes() for path in paths if path.is_file()}
    return own | read_sources(stored.path, ("op_host", "op_kernel"))


class CoreProject(Build):
    def __init__(self, steps: Steps, soc: str, vendor: str | None) -> None:
        self.target, self._steps, stored = steps.target, steps, steps.stored
        self._files = stored_files(stored) if stored else core_files(steps, steps.steps, soc, vendor)
        self._launch = launcher(self._files, soc, stored=stored)

    def select(self, inputs: Mapping[str, Array]) -> Call:
        return self._steps.select(inputs, self._launch)

    def files(self) -> Files:
        return self._files

    def manifest(self) -> Mapping[str, Any]:
        return {EDITION_FIELD: EDITION}

    def notes(self) -> Iterator[str]:
        return precision_notes(self._steps.operator)
