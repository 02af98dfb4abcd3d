"""`opc run`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import opc
from opc.cli.arrays import archive, read_inputs, read_value
from opc.cli.options import Pairs, assignments, model_options, open_executable, target_options


@click.command("run")
@model_options
@click.argument("files", nargs=-1, metavar="[FILE.npy | NAME=FILE.npy | FILE.npz]...")
@target_options
@assignments("--dim", "sizes", "NAME=N", "The size of a dim in random inputs.")
@assignments("--attr", "attributes", "NAME=VALUE", "Set a parameter.")
@click.option("-o", "output", type=click.Path(path_type=Path), metavar="OUT.npz", help="Save the results.")
@click.option("--check", is_flag=True, help="Compare the results with the NumPy reference.")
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
) -> None:
    """Run a model or a compiled folder. Without files, on seeded random inputs."""
    import numpy as np

    from opc.api.files import write_files
    from opc.api.inputs import gather_inputs
    from opc.tools.check import compare_with_reference, random_inputs

    if not all(size.isdecimal() for size in sizes.values()):
        raise click.BadParameter("a size is a whole number that is not negative", param_hint="--dim")
    executable = open_executable(model, types, bound, options)
    for note in executable.notes:
        click.echo(note, err=True)
    module, signature = executable.module, executable._signature
    given = read_inputs(files, module.inputs, list(module.parameters))
    given |= {name: read_value(name, text) for name, text in attributes.items()}
    if not files:
        given = random_inputs(module, given, {name: int(size) for name, size in sizes.items()})
    inputs = dict(zip(signature.inputs, gather_inputs(signature, (), given)))
    returned = executable(**inputs)
    results = dict(zip(module.outputs, returned if isinstance(returned, tuple) else (returned,)))
    for name, array in results.items():
        click.echo(f"{name}: {opc.TensorType.of(array)}")
        if not output:
            click.echo(np.array2string(array, threshold=64, max_line_width=110))
    if output:
        write_files({output: archive(results)})
    if check:
        compare_with_reference(module, inputs, list(results.values()))
        click.echo("check: the results match the NumPy reference")
