"""An operator project on the checker: its operators, their inference and their launches."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from opc.errors import BuildError, Diagnostic, Location, UnsupportedError, VerifyError, suggestion
from opc.shapes.dtypes import Array, DType, as_dtype
from opc.targets.ascendc.checker import build
from opc.targets.ascendc.checker.definition import DTYPES, TYPE_CODES, UNDEFINED_TYPE, Definition, Spec
from opc.targets.ascendc.checker.runner import SYNC_MODES, Answer, Runner
from opc.targets.ascendc.checker.sources import HOST, KERNEL, Sources

SOCS = ("ascend910b", "ascend310p")
_MAX_RANK = 25


@dataclass(frozen=True)
class CoreCounts:
    """What one block did. Bytes are those of global memory, by tensor name and `workspace`."""

    bytes_read: dict[str, int]
    bytes_written: dict[str, int]
    vector_instructions: int
    copies: int
    scalar_accesses: int
    ub_bytes: int

    @property
    def bytes_moved(self) -> int:
        return sum(self.bytes_read.values()) + sum(self.bytes_written.values())


@dataclass(frozen=True)
class Launch:
    """A run with no fault. `cores` is empty if the kernel was skipped because every output is empty."""

    outputs: list[Array]
    cores: list[CoreCounts]
    tiling_key: int
    warnings: tuple[Diagnostic, ...]
    printed: str


class Project:
    """The files of `op_host` and `op_kernel`, by their paths within the project.

    `sync` is what the project may leave to the device compiler: nothing (`explicit`), barriers between vector
    instructions (`pipes`), or those and the scalar pipe's flags (`auto`). Code that runs for `patience` seconds
    with no progress has hung.
    """

    def __init__(
        self,
        files: Mapping[str, str | bytes] | Sources,
        soc: str = SOCS[0],
        *,
        sync: str = "explicit",
        patience: int = 10,
    ) -> None:
        for name, value, choices in (("soc", soc, SOCS), ("sync mode", sync, SYNC_MODES)):
            if value not in choices:
                hint = suggestion(value, choices)
                raise UnsupportedError(f"there is no {name} {value!r}", code="target", hint=hint)
        self.sources = files if isinstance(files, Sources) else Sources(files)
        self.soc, self.sync, self.patience = soc, sync, patience
        for side in (HOST, KERNEL):
            if not self.sources.units(side):
                raise VerifyError(
                    f"the project has no .cpp file in {side}", code="project", location=self._place
                )

    @classmethod
    def open(
        cls, folder: str | Path, soc: str = SOCS[0], *, sync: str = "explicit", patience: int = 10
    ) -> Project:
        return cls(Sources.read(Path(folder)), soc, sync=sync, patience=patience)

    @cached_property
    def operators(self) -> dict[str, Operator]:
        """By type. The first use builds the host files."""
        with _scratch_folder() as folder:
            answer = self._ask(self._runner, "describe", [], folder)
        structs = {record["op"]: record["struct"] for record in answer.of_kind("tiling")}
        operators = {}
        for record in answer.of_kind("operator"):
            definition = Definition.parse(record, self.sources.location(record["file"], record["line"]))
            operators[definition.type] = Operator(
                self, definition, build.declare_tiling(definition.type, structs)
            )
        if not operators:
            raise VerifyError(f"no file in {HOST} has an OP_ADD", code="project", location=self._place)
        return operators

    @property
    def _place(self) -> Location | None:
        return Location(str(self.sources.root)) if self.sources.root else None

    @cached_property
    def _runner(self) -> Runner:
        return Runner(build.build_runner(), self.sources, self.patience, host_place=self._place)

    @cached_property
    def _host(self) -> Path:
        return build.build_host(self.sources)

    def _ask(
        self, runner: Runner, task: str, fields: Sequence[int | str | bytes | Path], folder: Path
    ) -> Answer:
        return runner.ask(task, [self.soc, SYNC_MODES.index(self.sync), self._host, *fields], folder)


class Operator:
    def __init__(self, project: Project, definition: Definition, tiling_structs: str) -> None:
        self.project, self.definition, self._tiling_structs = project, definition, tiling_structs
        self.inputs, self.outputs, self.attributes = (
            definition.inputs,
            definition.outputs,
            definition.attributes,
        )
        self._runner = replace(project._runner, op=definition.type, host_place=definition.location)
        self._kernels: dict[tuple[DType | None, ...], Path] = {}

    def infer(self, inputs: Sequence[Spec | None], attributes: Mapping[str, Any] | None = None) -> list[Spec]:
        """The outputs' types, as at graph-compile time. `None` leaves an optional input out."""
        specs = [spec and Spec(as_dtype(spec[0]), tuple(spec[1])) for spec in inputs]
        self._check_inputs(specs)
        with _scratch_folder() as folder:
            return self._infer(specs, attributes or {}, {}, folder)

    def run(
        self,
        inputs: Sequence[Array | None],
        attributes: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Spec] | None = None,
    ) -> Launch:
        """Calls the tiling function, and runs every block. Outputs that are not given are inferred."""
        definition, attributes = self.definition, attributes or {}
        definition.require_runnable(self.project.soc)
        if not definition.has_tiling:
            raise self._error(
                "the operator has no tiling function", "definition", "register one with SetTiling"
            )
        arrays = [None if array is None else np.asarray(array) for array in inputs]
        specs = [None if array is None else Spec(as_dtype(array.dtype), array.shape) for array in arrays]
        self._check_inputs(specs)
        with _scratch_folder() as folder:
            for index, (array, spec) in enumerate(zip(arrays, specs)):
                if array is not None and spec:
                    np.ascontiguousarray(array, spec.dtype.dtype).tofile(folder / f"input{index}")
            results = self._infer(specs, attributes, outputs or {}, folder)
            for output, (_, shape) in zip(self.outputs, results):
                if min(shape, default=0) < 0 or len(shape) > _MAX_RANK or np.prod(shape, dtype=float) > 2**40:
                    raise self._error(
                        f"output {output.name!r} cannot have the shape {list(shape)}", "infer-shape"
                    )
            tensors = [*specs, *results]
            file, line = self._entry
            kernel = self._kernel(file, definition.complete_dtypes([spec and spec.dtype for spec in tensors]))
            runner = replace(self._runner, kernel_place=self.project.sources.location(file, line))
            answer = self.project._ask(runner, "run", [*self._request(tensors, attributes), kernel], folder)
            returned = [
                np.fromfile(folder / f"output{index}", dtype.dtype).reshape(shape)
                for index, (dtype, shape) in enumerate(results)
            ]
        cores = [self._counts(record) for record in answer.of_kind("core")]
        return Launch(returned, cores, answer.of_kind("plan")[0]["key"], answer.warnings, answer.printed)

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
    ) -> list[Spec]:
        definition, names = self.definition, [output.name for output in self.outputs]
        for name in given:
            if name not in names:
                raise self._error(f"there is no output {name!r}", "output", suggestion(name, names))
        given = {name: Spec(as_dtype(dtype), tuple(shape)) for name, (dtype, shape) in given.items()}
        if len(given) == len(names):
            return [given[name] for name in names]
        input_dtypes = [spec and spec.dtype for spec in inputs]
        definition.complete_dtypes([*input_dtypes, *(None for _ in names)])
        request = self._request([*inputs, *(None for _ in names)], attributes)
        inferred = self.project._ask(self._runner, "infer", request, folder).of_kind("output")
        by_name = {parameter.name: spec for parameter, spec in zip(self.inputs, inputs)}
        dtypes, shapes = [], []
        for output, record in zip(self.outputs, inferred):
            dtype_source, shape_source = (
                by_name.get(output.dtype_follows or ""),
                by_name.get(output.shape_follows or ""),
            )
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
        return [Spec(as_dtype(dtype), shape) for dtype, shape in zip(dtypes, shapes)]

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

    @cached_property
    def _entry(self) -> tuple[str, int]:
        sources, definition = self.project.sources, self.definition
        usual = f"{KERNEL}/{definition.kernel_file}.cpp"
        units = sorted(sources.units(KERNEL), key=lambda name: name != usual)
        if found := sources.find_function(definition.entry, units):
            return found
        if units[0] == usual:
            return usual, 1
        hint = "the kernel's name is the operator's type in snake case"
        raise self._error(f"no file in {KERNEL} defines the kernel {definition.entry}", "project", hint)

    def _kernel(self, file: str, dtypes: Sequence[DType | None]) -> Path:
        key = tuple(dtypes)
        if key not in self._kernels or not self._kernels[key].exists():
            named = [(p.name, dtype) for p, dtype in zip([*self.inputs, *self.outputs], dtypes)]
            project = self.project
            try:
                self._kernels[key] = build.build_kernel(
                    project.sources, file, self.definition.entry, project.soc, named, self._tiling_structs
                )
            except BuildError as error:
                raise error.at(project.sources.location(*self._entry), self.definition.type) from None
        return self._kernels[key]

    def _counts(self, record: Mapping[str, Any]) -> CoreCounts:
        names = [*(parameter.name for parameter in (*self.inputs, *self.outputs)), "workspace"]
        return CoreCounts(
            dict(zip(names, record["read"])), dict(zip(names, record["written"])), *record["counts"]
        )


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="opc-checker-") as folder:
            yield Path(folder)
    except OSError as error:
        raise BuildError(f"cannot use a temporary folder: {error}", code="file") from None
