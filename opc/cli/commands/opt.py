"""`opc opt`."""

from __future__ import annotations

from pathlib import Path

import click

from opc.cli.options import Pairs, load_model, model_options
from opc.errors import suggestion


@click.command("opt")
@model_options
@click.option(
    "-p", "--passes", metavar="PASS,...", help="The passes to run; the prefix opc- may be left out."
)
@click.option("--print-after-all", is_flag=True, help="Print the IR after each pass.")
def command(model: Path, types: Pairs, bound: Pairs, passes: str | None, print_after_all: bool) -> None:
    """Run passes on a model and print the IR. By default, those up to fusion."""
    from opc.api import pipeline
    from opc.api.module import as_written

    known = pipeline.passes_by_name()
    names = [f"opc-{name.strip().removeprefix('opc-')}" for name in (passes or "").split(",") if name.strip()]
    for name in names:
        if name not in known:
            raise click.BadParameter(
                f"there is no pass {name}; {suggestion(name, known)}", param_hint="--passes"
            )
    module = load_model(model, types, bound) if types or bound or model.is_dir() else None
    ir = module._ir if module else as_written(model)
    steps = [known[name] for name in names] if passes is not None else pipeline.passes_until("fused")
    for step in steps:
        pipeline.run([step], ir)
        if print_after_all:
            click.echo(f"// after {step.name}\n{ir!s}\n")
    if not print_after_all or not steps:
        click.echo(str(ir))
