"""`opc explain`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from opc.cli.options import Pairs, call_inputs, input_options, load_model, model_options, target_options
from opc.errors import BuildError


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
    model: Path,
    types: Pairs,
    bound: Pairs,
    files: Sequence[str],
    options: dict[str, Any],
    sizes: Pairs,
    attributes: Pairs,
    output: Path | None,
    no_counts: bool,
    force: bool,
) -> None:
    """Write one web page with a model's graph, its kernels, its memory plan and the IR after each pass."""
    from opc.api.backends import Options
    from opc.api.files import write_files
    from opc.tools.explain import MARK, explain

    output = output or Path(f"{'model' if str(model) == '-' else model.absolute().stem}.html")
    if not force and not _is_replaceable(output, MARK):
        message = f"{output} is there, and opc explain did not write it"
        raise BuildError(message, code="file", hint="choose another name with -o, or use --force")
    dtypes = tuple(filter(None, options.pop("dtypes", "").split(",")))
    chosen = Options(**options, dtypes=dtypes)
    module = load_model(model, types, bound)
    # Without an example, as for an input of unknown rank, the page gives sizes as formulas.
    needs_example = files or sizes or attributes or chosen.target == "ascendc"
    has_example = needs_example or all(type.is_known for type in module.inputs.values())
    inputs = call_inputs(module, files, sizes, attributes) if has_example else None
    page = explain(module, chosen, inputs, counts=not no_counts)
    if str(output) == "-":
        click.echo(page, nl=False)
    else:
        write_files({output: page})
        click.echo(output)


def _is_replaceable(path: Path, mark: bytes) -> bool:
    if str(path) == "-" or not path.is_file():
        return True
    try:
        with path.open("rb") as file:
            return file.read(len(mark)) in (mark, b"")
    except OSError:
        return False
