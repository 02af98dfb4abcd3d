"""`opc opt`."""

from __future__ import annotations

import click

from opc.cli.model import Model, model_options
from opc.cli.options import cpu_option
from opc.cli.output import print_source
from opc.errors import suggestion


@click.command("opt")
@model_options
@cpu_option
@click.option(
    "-p", "--passes", metavar="PASS,...", help="The passes to run; the prefix opc- may be left out."
)
@click.option("--print-after-all", is_flag=True, help="Print the IR after each pass.")
def command(model: Model, cpu: str | None, passes: str | None, print_after_all: bool) -> None:
    """Run passes on a model and print the IR. By default, those up to fusion."""
    from opc.api import pipeline
    from opc.api.module import as_written
    from opc.runtime.toolchain import cpu_named

    machine = cpu_named(cpu) if cpu else None
    known = pipeline.passes_by_name(machine)
    names = [f"opc-{name.strip().removeprefix('opc-')}" for name in (passes or "").split(",") if name.strip()]
    for name in names:
        if name not in known:
            hint = suggestion(name, known) or f"choose from {', '.join(known)}"
            raise click.BadParameter(f"there is no pass {name}; {hint}", param_hint="--passes")
    ir = model.load()._ir if model.is_narrowed or model.path.is_dir() else as_written(model.path)
    steps = pipeline.passes_until("fused", cpu=machine) if passes is None else [known[name] for name in names]
    for step in steps:
        pipeline.run([step], ir)
        if print_after_all:
            print_source(f"// after {step.name}\n{ir!s}\n\n")
    if not print_after_all or not steps:
        print_source(f"{ir!s}\n")
