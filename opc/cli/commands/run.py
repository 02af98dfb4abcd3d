"""`opc run`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import opc
from opc.cli.arrays import archive, is_results_file
from opc.cli.inputs import Inputs, input_options
from opc.cli.model import ModelArgument, model_options
from opc.cli.options import Pairs, assignments, target_options
from opc.cli.output import check_replaceable, is_standard_output, warn, write_output
from opc.cli.registered import open_registered
from opc.targets.ascendc.target import AscendC

if TYPE_CHECKING:
    from opc.shapes.dtypes import Array


@click.command("run")
@model_options
@input_options
@target_options
@click.option("-o", "output", type=click.Path(path_type=Path), metavar="OUT.npz", help="Save the results.")
@click.option("--force", is_flag=True, help="Let -o replace a file that opc run did not write.")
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
@assignments("--define", "macros", "NAME=VALUE", "For an Ascend C program in a .asc file: a macro.")
def command(
    model: ModelArgument,
    inputs: Inputs,
    options: dict[str, Any],
    output: Path | None,
    force: bool,
    check: bool,
    op: str | None,
    results: Pairs,
    sync: str | None,
    macros: Pairs,
) -> None:
    """Run a model, a compiled folder or an Ascend C project. Without files, on seeded random inputs."""
    from opc.cli import project

    if model.path.suffix.lower() == ".asc":
        others = {name: value for name, value in options.items() if value and name not in ("soc", "target")}
        if others or model.is_narrowed or any((*vars(inputs).values(), output, check, op, results)):
            raise click.UsageError("a .asc file has its own main, and takes only --define, --soc and --sync")
        return project.run_program(model.path, options.get("soc"), sync, macros)
    if macros:
        raise click.UsageError("--define is for an Ascend C program in a .asc file")
    if output and not force:
        check_replaceable(output, "a .npz archive that opc run wrote", is_results_file)
    if not (project.is_hand_written(model.path) or op or results or sync):
        return _run_model(model, options, inputs, output, check)
    if not project.is_project(model.path):
        raise click.UsageError("--op, --output and --sync are for a folder with op_host and op_kernel")
    for_models = {"bind": model.bound, "dim": inputs.sizes, "check": check, **options}
    for name, value in for_models.items():
        if value and name != "soc" and (name, value) != ("target", AscendC.name):
            raise click.UsageError(f"--{name} is for a model; an Ascend C project runs as it is written")
    operator = project.open_operator(model.path, op, options.get("soc"), sync)
    _deliver(project.run_operator(operator, inputs, model.types, results), output)


def _run_model(
    model: ModelArgument, options: Mapping[str, Any], inputs: Inputs, output: Path | None, check: bool
) -> None:
    registered = open_registered(model, options)
    executable = registered.executable if registered else model.executable(options)
    for note in executable.notes:
        click.echo(note, err=True)
    arguments = (
        registered.arrays(inputs) if registered else inputs.arrays(executable.module, executable._optional)
    )
    try:
        returned = executable(**arguments)
    except opc.VerifyError as error:
        if inputs.files or inputs.sizes or inputs.attributes or not executable.inputs:
            raise
        hint = "the inputs are random ones; give files, or set them with --dim, --attr or --bind"
        raise opc.VerifyError(replace(d, hint=d.hint or hint) for d in error.diagnostics) from None
    arrays = returned if isinstance(returned, tuple) else (returned,)
    _deliver(dict(zip(executable.outputs, arrays)), output)
    if check:
        for line in _checked(executable, arguments, arrays):
            click.echo(f"check: {line}", err=is_standard_output(output))


def _checked(
    executable: opc.Executable, arguments: Mapping[str, Array], results: Sequence[Array]
) -> Iterator[str]:
    """Compares the results with the reference, and then those of each other tiling key."""
    from opc.tools.check import all_results, compare_with_reference, filled
    from opc.tools.paths import path_trials

    if len(results) < len(executable.module.outputs):
        # The call has changed inputs, and has not returned their new values.
        results = all_results(executable, arguments)
    compare_with_reference(executable.module, filled(executable, arguments), results)
    taken = dict(executable._build.code_paths(arguments)) if executable._build else {}
    yield from (f"{path} ran on these inputs" for path, is_taken in taken.items() if is_taken)
    for trial in path_trials(executable, arguments, taken):
        try:
            compare_with_reference(executable.module, trial.inputs, all_results(executable, trial.inputs))
        except opc.VerifyError as error:
            hint = f"this is {' and '.join(trial.paths)}, on random inputs {trial.about}"
            raise opc.VerifyError(
                replace(d, hint="\n  ".join(filter(None, (d.hint, hint)))) for d in error.diagnostics
            ) from None
        yield from (f"{path} ran on {trial.about}" for path in trial.paths)
    yield from (
        f"{path} did not run: none of the sizes tried chooses it"
        for path, is_taken in taken.items()
        if not is_taken
    )
    yield "the results match the NumPy reference"


def _deliver(arrays: Mapping[str, Array], output: Path | None) -> None:
    import numpy as np

    if output:
        write_output(output, archive(arrays))
        if output.suffix.lower() == ".npy":
            warn(f"{output} is a .npz archive, with each result under its name")
    for name, array in arrays.items():
        click.echo(f"{name}: {opc.TensorType.of(array)}", err=is_standard_output(output))
        if not output:
            click.echo(np.array2string(array, threshold=64, max_line_width=110))
