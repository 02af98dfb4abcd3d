"""`opc compile`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import opc
from opc.cli.model import ModelArgument, model_options
from opc.cli.options import Pairs, assignments, checked, target_options
from opc.cli.output import print_source, warn
from opc.errors import BuildError
from opc.runtime import progress
from opc.targets.table import TARGETS, option_names
from opc.targets.target import STAGES, Target

_EMITTED = (*STAGES, *(stage for kind in TARGETS.values() for stage in kind.listings))


@click.command("compile")
@model_options
@target_options
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="The folder to write. Default: build/NAME."
)
@click.option(
    "--name",
    help="The prefix of the C functions, or an Ascend operator's type. Default: from the file's name.",
)
@click.option("--emit", type=click.Choice(_EMITTED), help="Print this stage instead of building.")
@click.option("--grad", is_flag=True, help="Compile the backward operator, NAME_grad, instead.")
@click.option(
    "--wrt", multiple=True, metavar="INPUT", help="With --grad: an input to differentiate by. Default: all."
)
@assignments("--state", "state", "INPUT=OUTPUT", "Keep an input in a session, and replace it by an output.")
@click.option("--force", is_flag=True, help="Replace files that opc did not write, or that were edited.")
def command(
    model: ModelArgument,
    options: dict[str, Any],
    output: Path | None,
    name: str | None,
    emit: str | None,
    grad: bool,
    wrt: tuple[str, ...],
    state: Pairs,
    force: bool,
) -> None:
    """Compile a model into a folder with source, a C header and a library."""
    from opc.api.module import model_of, with_updates
    from opc.targets import pipeline

    if wrt and not grad:
        raise click.UsageError("--wrt needs --grad")
    with progress.showing("reading the model"):
        module = opc.backward(model.load(), wrt) if grad else model.load()
        module = with_updates(module, state)
        module.name = name or module.name
        if emit:
            target = _emitting(emit, options, output)
            text = pipeline.emit(target.named(name) if name else target, model_of(module), emit)
        else:
            target = checked(options).named(name) if name else checked(options)
            target.require_tools()
            output = output or _default_folder(module.name, force)
            executable = opc.Executable(module, target)
            executable.save(output, force=force)
    if emit:
        return print_source(text)
    for note in executable.notes:
        click.echo(note)
    click.echo(f"wrote {output}")


def _default_folder(title: str, force: bool) -> Path:
    """Titles such as `a-b` and `a_b` have one name in C, and neither model may replace the other."""
    from opc.runtime.folder import name_of_model_in
    from opc.targets.cpu.names import c_name

    folder = Path("build", c_name(title))
    if (other := name_of_model_in(folder)) not in (None, title) and not force:
        hint = "choose another folder with -o, or replace it with --force"
        raise BuildError(f"{folder} holds the model {other!r}", code="file", hint=hint)
    return folder


def _emitting(stage: str, options: dict[str, Any], output: Path | None) -> Target:
    """The chosen target, or for another's own stage that other."""
    if output:
        warn("-o has no effect: --emit prints to standard output")
    owner = next((kind for kind in TARGETS.values() if stage in kind.listings), None)
    if owner is None or options.get("target", owner.name) == owner.name:
        return checked(options | ({"target": owner.name} if owner else {}))
    hint = f"opc explain -t {options['target']} shows that target's code"
    warn(f"the stage {stage} is that of the target {owner.name}", hint=hint)
    return owner(**{name: value for name, value in options.items() if name in option_names(owner)})
