"""`opc run` on a hand-written Ascend C project or program."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np

from opc.cli.inputs import Inputs, read_inputs
from opc.cli.output import report
from opc.cli.values import read_value
from opc.errors import VerifyError, suggestion
from opc.runtime.folder import MANIFEST
from opc.shapes.dtypes import Array
from opc.shapes.types import UNKNOWN, TensorType

if TYPE_CHECKING:
    from opc.targets.ascendc.checker import BuiltOperator, CoreCounts, Launch, Spec


def is_project(path: Path) -> bool:
    return (path / "op_kernel").is_dir() or (path / "op_host").is_dir()


def is_hand_written(path: Path) -> bool:
    return is_project(path) and not (path / MANIFEST).exists()


def open_operator(folder: Path, name: str | None, soc: str | None, sync: str | None) -> BuiltOperator:
    """Without a SoC, the first that the operator is registered for."""
    from opc.targets.ascendc.checker import SOCS, Project

    def operator_on(soc: str) -> BuiltOperator:
        operators = Project.open(folder, soc, sync=sync or "pipes").operators
        if name is None and len(operators) > 1:
            raise click.UsageError(f"the project has {', '.join(operators)}; choose one with --op")
        if name not in operators and f"Opc{name}" in operators:
            return operators[f"Opc{name}"]
        if name is not None and name not in operators:
            raise VerifyError(
                f"there is no operator {name!r}", code="project", hint=suggestion(name, operators)
            )
        return operators[name or next(iter(operators))]

    operator = operator_on(soc or SOCS[0])
    registered = [other for other in SOCS if other in operator.definition.socs]
    return operator if soc or not registered or registered[0] == SOCS[0] else operator_on(registered[0])


def run_operator(
    operator: BuiltOperator, inputs: Inputs, input_types: Mapping[str, str], output_types: Mapping[str, str]
) -> dict[str, Array]:
    kinds = {attribute.name: attribute.kind for attribute in operator.attributes}
    values = {
        name: text if kinds.get(name, "string") == "string" else read_value(name, text)
        for name, text in inputs.attributes.items()
    }
    outputs = {name: _spec(name, text) for name, text in output_types.items()}
    report(operator.findings)
    launch = operator.run(_inputs(operator, inputs.files, input_types), values, outputs)
    click.echo(launch.printed, err=True, nl=False)
    report(launch.warnings)
    click.echo(_summary(operator, launch), err=True)
    return {output.name: array for output, array in zip(operator.outputs, launch.outputs)}


def run_program(path: Path, soc: str | None, sync: str | None, macros: Mapping[str, str]) -> None:
    from opc.targets.ascendc.checker import SOCS, run_program_file

    soc = soc or SOCS[0]
    done = run_program_file(path, soc, macros=macros, sync=sync or "pipes")
    click.echo(done.printed, nl=False)
    report(done.warnings)
    click.echo(f"{path.name} on the {soc} checker: no fault; launches: {len(done.launches)}", err=True)
    for launch in done.launches:
        click.echo("\n".join(_tables(launch.cores, launch.bounds)), err=True)


def _spec(name: str, text: str) -> Spec:
    from opc.targets.ascendc.checker import Spec

    type = TensorType.parse(text)
    if not type.dtype or type.shape is None or not all(isinstance(size, int) for size in type.shape):
        raise click.BadParameter(f"{name} is {text}, and needs an element type and sizes, as in f16[16,3]")
    return Spec(type.dtype, type.fixed()[0])


def _inputs(operator: BuiltOperator, files: Sequence[str], types: Mapping[str, str]) -> list[Array | None]:
    """From the files, or else seeded random values of the type that `--input` gives."""
    declared = {parameter.name: UNKNOWN for parameter in operator.inputs}
    arrays = read_inputs(files, declared, outputs=[output.name for output in operator.outputs])
    generator = np.random.default_rng(0)
    for name, text in types.items():
        if name not in declared:
            raise VerifyError(f"there is no input {name!r}", code="input", hint=suggestion(name, declared))
        dtype, shape = _spec(name, text)
        if name not in arrays:
            drawn = generator.standard_normal(shape) if dtype.is_float else generator.integers(0, 2, shape)
            arrays[name] = np.asarray(drawn).astype(dtype.dtype)
        elif (found := TensorType.of(arrays[name])) != TensorType(dtype, shape):
            raise VerifyError(f"input {name!r} must be {text}, but its file holds {found}", code="input-type")
    for parameter in operator.inputs:
        if parameter.name not in arrays and not parameter.is_optional:
            hint = f"give a .npy file, or --input {parameter.name}=TYPE for random values"
            raise VerifyError(f"input {parameter.name!r} is missing", code="input", hint=hint)
    return [arrays.get(name) for name in declared]


def _summary(operator: BuiltOperator, launch: Launch) -> str:
    head = f"{operator.definition.type} on the {operator.soc} checker: no fault"
    if not launch.cores:
        return f"{head}; every output is empty, so the kernel is skipped"
    return "\n".join([f"{head}; tiling key {launch.tiling_key}", *_tables(launch.cores, launch.bounds)])


def _tables(cores: Sequence[CoreCounts], bounds: Mapping[str, int]) -> Iterator[str]:
    def moved(core: CoreCounts) -> str:
        return f"{sum(core.bytes_read.values()):12} {sum(core.bytes_written.values()):12}"

    traffic = f"{'bytes read':>12} {'written':>12}"
    yield from _table(
        f"{'blocks':>9} {traffic} {'vector':>9} {'scalar':>9} {'UB bytes':>9}",
        [
            f"{moved(core)} {core.vector_instructions:9} {core.scalar_accesses:9} {core.ub_bytes:9}"
            for core in cores
            if not core.cube
        ],
    )
    yield from _table(
        f"{'Cube':>9} {traffic} {'multiply-adds':>14} {'issued':>14}",
        [f"{moved(c)} {c.cube.multiply_adds:14} {c.cube.issued_multiply_adds:14}" for c in cores if c.cube],
    )
    if bounds:
        each = ", ".join(f"{resource} {cycles}" for resource, cycles in bounds.items())
        yield f"least cycles at the vendor's published rates, not a device's time: {each}"


def _table(head: str, rows: Sequence[str]) -> Iterator[str]:
    """Neighbours with equal counts share a line."""
    yield from [head] if rows else ()
    starts = [index for index, row in enumerate(rows) if index == 0 or row != rows[index - 1]]
    for start, end in zip(starts, [*starts[1:], len(rows)]):
        blocks = f"{start}-{end - 1}" if end - start > 1 else str(start)
        yield f"{blocks:>9} {rows[start]}"
