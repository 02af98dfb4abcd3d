"""`opc explain`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from opc.cli.inputs import Inputs, input_options
from opc.cli.model import ModelArgument, model_options
from opc.cli.options import checked, target_options
from opc.cli.output import check_replaceable, is_standard_output, starts_with, write_output


@click.command("explain")
@model_options
@input_options
@target_options
@click.option(
    "-o",
    "output",
    type=click.Path(allow_dash=True, path_type=Path),
    metavar="FILE.html",
    help="Default: NAME.html.",
)
@click.option("--no-counts", is_flag=True, help="For ascendc: do not run the kernels on the checker.")
@click.option("--force", is_flag=True, help="Replace a file that opc explain did not write.")
def command(
    model: ModelArgument,
    inputs: Inputs,
    options: dict[str, Any],
    output: Path | None,
    no_counts: bool,
    force: bool,
) -> None:
    """Write one web page with a model's graph, its kernels, its memory plan and the IR after each pass."""
    from opc.api.module import prepared_for
    from opc.tools.explain import MARK, explain

    chosen = checked(options)
    module = prepared_for(model.load(), chosen)
    output = output or Path(f"{'model' if str(model.path) == '-' else model.path.absolute().stem}.html")
    if not force:
        check_replaceable(output, "a page of opc explain", lambda path: starts_with(path, MARK))
    is_on_core = chosen.reports_counts
    needs_example = inputs.files or inputs.sizes or inputs.attributes or is_on_core
    # Without an example, as for an input of unknown rank, the page gives sizes as formulas.
    example = None
    if needs_example or all(type.is_known for type in module.inputs.values()):
        example = inputs.arrays(module, needs_values=is_on_core and not no_counts)
    write_output(output, explain(module, chosen, example, counts=not no_counts))
    if not is_standard_output(output):
        click.echo(output)
