"""One operator of a project: its inference and its launches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from opc.errors import Diagnostic, VerifyError, suggestion
from opc.runtime.process import scratch_folder
from opc.shapes.dtypes import TYPE_CODES, Array, as_dtype
from opc.targets.ascendc.checker.counts import CoreCounts, cycle_bounds
from opc.targets.ascendc.checker.definition import DTYPES, UNDEFINED_TYPE, Definition, Spec
from opc.targets.ascendc.checker.kernel import KernelBuilds
from opc.targets.ascendc.checker.runner import CheckerRunner
from opc.targets.ascendc.checker.toolkit import definition_findings, project_findings

_MAX_RANK, _MAX_LIST = 25, 1024


@dataclass(frozen=True)
class Launch:
    """A run with no fault. `cores` is empty if the kernel was skipped because every output is empty.

    Cube cores come after vector cores. If there are any, `bounds` has the least cycles for each resource.
    """

    outputs: list[Array]
    cores: list[CoreCounts]
    tiling_key: int
    ub_capacity: int
    warnings: tuple[Diagnostic, ...]
    printed: str
    tiling_data: bytes = b""
    bounds: dict[str, int] = field(default_factory=dict)


class BuiltOperator:
    def __init__(self, definition: Definition, kernel: KernelBuilds, runner: CheckerRunner) -> None:
        self.definition, self.soc = definition, runner.soc
        self.inputs, self.outputs = definition.inputs, definition.outputs
        self.attributes = definition.attributes
        self._kernel = kernel
        self._runner = replace(runner, op=definition.type, host_place=definition.location)

    @property
    def findings(self) -> list[Diagnostic]:
        """Warnings on what the toolkit's build, installer or callers would make of the project."""
        return [*project_findings(self._runner.sources), *definition_findings(self.definition)]

    def infer(self, inputs: Sequence[Spec | None], attributes: Mapping[str, Any] | None = None) -> list[Spec]:
        """The outputs' types, as at graph-compile time. `None` leaves an optional input out."""
        specs = [spec and Spec(as_dtype(spec[0]), tuple(spec[1])) for spec in inputs]
        self._check_inputs(specs)
        with scratch_folder() as folder:
            return self._infer(specs, attributes or {}, {}, folder)[0]

    def run(
        self,
        inputs: Sequence[Array | None],
        attributes: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Spec] | None = None,
    ) -> Launch:
        """Calls the tiling function, and runs every block. Outputs that are not given are inferred."""
        definition, attributes = self.definition, attributes or {}
        definition.require_runnable(self.soc)
        if not definition.has_tiling:
            raise self._error(
                "the operator has no tiling function", "definition", "register one with SetTiling"
            )
        arrays = [None if array is None else np.asarray(array) for array in inputs]
        specs = [None if array is None else Spec(as_dtype(array.dtype), array.shape) for array in arrays]
        self._check_inputs(specs)
        with scratch_folder() as folder:
            for index, (array, spec) in enumerate(zip(arrays, specs)):
                if array is not None and spec:
                    np.ascontiguousarray(array, spec.dtype.dtype).tofile(folder / f"input{index}")
            results, printed = self._infer(specs, attributes, outputs or {}, folder)
            for output, (_, shape) in zip(self.outputs, results):
                if min(shape, default=0) < 0 or len(shape) > _MAX_RANK or np.prod(shape, dtype=float) > 2**40:
                    raise self._error(
                        f"output {output.name!r} cannot have the shape {list(shape)}", "infer-shape"
                    )
            tensors = [*specs, *results]
            dtypes = definition.complete_dtypes([spec and spec.dtype for spec in tensors])
            request = self._request(tensors, attributes)
            runner = replace(self._runner, kernel_place=self._kernel.location)
            needs_key = self._kernel.entry.is_template
            key = runner.ask("tile", request, folder).of_kind("plan")[0]["key"] if needs_key else None
            answer = runner.ask("run", [*request, self._kernel.library(dtypes, key)], folder)
            returned = [
                np.fromfile(folder / f"output{index}", dtype.dtype).reshape(shape)
                for index, (dtype, shape) in enumerate(results)
            ]
            data = (folder / "tiling").read_bytes()
        names = [*(parameter.name for parameter in (*self.inputs, *self.outputs)), "workspace"]
        cores = [CoreCounts.parse(record, names) for record in answer.of_kind("core")]
        bounds = cycle_bounds(cores, sum(record["footprint"] for record in answer.of_kind("launch")))
        (plan,) = answer.of_kind("plan")
        return Launch(
            returned, cores, plan["key"], plan["ub"], answer.warnings, printed + answer.printed, data, bounds
        )

    def plan(
        self, inputs: Sequence[Array | None], attributes: Mapping[str, Any] | None = None
    ) -> tuple[int, list[Spec]]:
        """The tiling key of a call and its outputs' types. No kernel runs, and only short inputs are read."""
        specs = [None if array is None else Spec(as_dtype(array.dtype), array.shape) for array in inputs]
        self._check_inputs(specs)
        with scratch_folder() as folder:
            for index, array in enumerate(inputs):
                if array is not None and array.size <= _MAX_LIST:
                    np.ascontiguousarray(array).tofile(folder / f"input{index}")
            results = self._infer(specs, attributes or {}, {}, folder)[0]
            answer = self._runner.ask("tile", self._request([*specs, *results], attributes or {}), folder)
        return answer.of_kind("plan")[0]["key"], results

    def _error(self, message: str, code: str, hint: str | None = None) -> VerifyError:
        return VerifyError(
            message, code=code, location=self.definition.location, op=self.definition.type, hint=hint
        )

    def _check_inputs(self, specs: Sequence[Spec | None]) -> None:
        names = ", ".join(parameter.name for parameter in self.inputs)
        if len(specs) != len(self.inputs):
            raise self._error(
                f"the operator takes {len(self.inputs)} inputs ({names}), not {len(specs)}", "input"
            )
        for parameter, spec in zip(self.inputs, specs):
            if not spec and not parameter.is_optional:
                raise self._error(f"input {parameter.name!r} is missing", "input")
            if spec and len(spec.shape) > _MAX_RANK:
                raise self._error(f"input {parameter.name!r} has more than {_MAX_RANK} axes", "input-shape")

    def _infer(
        self,
        inputs: Sequence[Spec | None],
        attributes: Mapping[str, Any],
        given: Mapping[str, Spec],
        folder: Path,
    ) -> tuple[list[Spec], str]:
        """The outputs' types, and what the host code printed."""
        definition, names = self.definition, [output.name for output in self.outputs]
        for name in given:
            if name not in names:
                raise self._error(f"there is no output {name!r}", "output", suggestion(name, names))
        given = {name: Spec(as_dtype(dtype), tuple(shape)) for name, (dtype, shape) in given.items()}
        if len(given) == len(names):
            return [given[name] for name in names], ""
        input_dtypes = [spec and spec.dtype for spec in inputs]
        definition.complete_dtypes([*input_dtypes, *(None for _ in names)])
        request = self._request([*inputs, *(None for _ in names)], attributes)
        answer = self._runner.ask("infer", request, folder)
        by_name = {parameter.name: spec for parameter, spec in zip(self.inputs, inputs)}
        dtypes, shapes = [], []
        for output, record in zip(self.outputs, answer.of_kind("output")):
            dtype_source = by_name.get(output.dtype_follows or "")
            shape_source = by_name.get(output.shape_follows or "")
            if output.name in given:
                dtype_source = shape_source = given[output.name]
            elif not shape_source and not definition.infers_shapes:
                message = (
                    f"the operator has no InferShape, so the type of output {output.name!r} must be given"
                )
                raise self._error(message, "output", f"add --output {output.name}=TYPE, as in f16[16,3]")
            dtypes.append(dtype_source.dtype if dtype_source else DTYPES.get(record["type"]))
            shapes.append(shape_source.shape if shape_source else tuple(record["shape"]))
        dtypes = definition.complete_dtypes([*input_dtypes, *dtypes])[len(inputs) :]
        if None in dtypes:
            raise self._error(
                f"nothing gives the element type of output {names[dtypes.index(None)]!r}", "output"
            )
        return [Spec(as_dtype(dtype), shape) for dtype, shape in zip(dtypes, shapes)], answer.printed

    def _request(
        self, tensors: Sequence[Spec | None], attributes: Mapping[str, Any]
    ) -> list[int | str | bytes]:
        fields: list[int | str | bytes] = [self.definition.type]
        for spec in tensors:
            fields += (
                [TYPE_CODES[spec.dtype], len(spec.shape), *map(int, spec.shape)]
                if spec
                else [UNDEFINED_TYPE, -1]
            )
        return fields + [part for pair in self.definition.encode_attributes(attributes) for part in pair]
