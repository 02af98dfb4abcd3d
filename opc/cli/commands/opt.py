"""`opc opt`."""

from __future__ import annotations

from typing import Any

import click

from opc.cli.model import ModelArgument, model_options
from opc.cli.options import checked, target_options
from opc.cli.output import print_source
from opc.errors import suggestion


@click.command("opt")
@model_options
@target_options
@click.option(
    "-p",
    "--passes",
    metavar="PASS,...",
    help="The passes to run, of any target. The prefix opc- may be left out.",
)
@click.option("--print-after-all", is_flag=True, help="Print the IR after each pass.")
def command(model: ModelArgument, options: dict[str, Any], passes: str | None, print_after_all: bool) -> None:
    """Run passes on a model and print the IR. By default, those up to fusion."""
    from opc.api.passes import as_written, passes_by_name
    from opc.targets import pipeline

    target = checked(options)
    known = passes_by_name(target)
    given = filter(None, map(str.strip, (passes or "").split(",")))
    names = [name if name in known else f"opc-{name.removeprefix('opc-')}" for name in given]
    for name in names:
        if name not in known:
            hint = suggestion(name, known) or f"choose from {', '.join(known)}"
            raise click.BadParameter(f"there is no pass {name}; {hint}", param_hint="--passes")
    ir = model.load()._ir if model.is_narrowed or model.path.is_dir() else as_written(model.path)
    steps = pipeline.passes(target, None, "fused") if passes is None else [known[name] for name in names]
    for step in steps:
        pipeline.run([step], ir)
        if print_after_all:
            print_source(f"// after {step.name}\n{ir!s}\n\n")
    if not print_after_all or not steps:
        print_source(f"{ir!s}\n")
