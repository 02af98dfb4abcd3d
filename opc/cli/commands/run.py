"""`opc run`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import opc
from opc.cli.arrays import archive
from opc.cli.options import (
    Pairs,
    assignments,
    call_inputs,
    input_options,
    model_options,
    open_executable,
    target_options,
)

if TYPE_CHECKING:
    from opc.shapes.dtypes import Array


@click.command("run")
@model_options
@input_options
@target_options
@click.option("-o", "output", type=click.Path(path_type=Path), metavar="OUT.npz", help="Save the results.")
@click.option("--check", is_flag=True, help="Compare the results with the NumPy reference.")
@click.option("--op", metavar="TYPE", help="For an Ascend C project: the operator to run.")
@assignments(
    "--output", "results", "NAME=TYPE", "For an Ascend C project with no InferShape: a result's type."
)
@click.option(
    "--sync",
    type=click.Choice(["explicit", "pipes", "auto"]),
    help="For an Ascend C project: the synchronisation that it must spell out. Default: pipes.",
)
def command(
    model: Path,
    types: Pairs,
    bound: Pairs,
    files: Sequence[str],
    options: dict[str, Any],
    sizes: Pairs,
    attributes: Pairs,
    output: Path | None,
    check: bool,
    op: str | None,
    results: Pairs,
    sync: str | None,
) -> None:
    """Run a model, a compiled folder or an Ascend C project. Without files, on seeded random inputs."""
    from opc.cli import project
    from opc.tools.check import compare_with_reference

    if project.is_hand_written(model) or op or results or sync:
        if not project.is_project(model):
            raise click.UsageError("--op, --output and --sync are for a folder with op_host and op_kernel")
        unfit = {"bind": bound, "dim": sizes, "check": check} | options
        unfit |= {"soc": None, "target": options.get("target", "ascendc") != "ascendc"}
        if names := [name for name, value in unfit.items() if value]:
            raise click.UsageError(f"--{names[0]} is for a model; an Ascend C project runs as it is written")
        operator = project.open_operator(model, op, options.get("soc"), sync)
        return _deliver(project.run_operator(operator, files, types, attributes, results), output)
    executable = open_executable(model, types, bound, options)
    for note in executable.notes:
        click.echo(note, err=True)
    module = executable.module
    inputs = call_inputs(module, files, sizes, attributes)
    returned = executable(**inputs)
    arrays = dict(zip(module.outputs, returned if isinstance(returned, tuple) else (returned,)))
    _deliver(arrays, output)
    if check:
        compare_with_reference(module, inputs, list(arrays.values()))
        click.echo("check: the results match the NumPy reference")


def _deliver(arrays: Mapping[str, Array], output: Path | None) -> None:
    import numpy as np

    from opc.api.files import write_files

    for name, array in arrays.items():
        click.echo(f"{name}: {opc.TensorType.of(array)}")
        if not output:
            click.echo(np.array2string(array, threshold=64, max_line_width=110))
    if output:
        write_files({output: archive(arrays)})
