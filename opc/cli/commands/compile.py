"""`opc compile`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import opc
from opc.api.build import ASCEND_TARGETS
from opc.cli.model import Model, model_options
from opc.cli.options import checked, target_options
from opc.cli.output import print_source, warn
from opc.errors import BuildError

_TARGET_OF = {"scheduled": "cpp", "cpp": "cpp", "tiles": "ascendc"}
_EMITTED = ("source", "canonical", "primitive", "fused", "loops", *_TARGET_OF)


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
@click.option("--force", is_flag=True, help="Replace files that opc did not write, or that were edited.")
def command(
    model: Model,
    options: dict[str, Any],
    output: Path | None,
    name: str | None,
    emit: str | None,
    grad: bool,
    wrt: tuple[str, ...],
    force: bool,
) -> None:
    """Compile a model into a folder with source, a C header and a library."""
    from opc.runtime.toolchain import why_unavailable

    if wrt and not grad:
        raise click.UsageError("--wrt needs --grad")
    module = model.load()
    if grad:
        module = opc.backward(module, wrt)
    module.name = name or module.name
    if name and options.get("target") in ASCEND_TARGETS:
        options["op_type"] = name
    if emit:
        return _emit(module, emit, options, output)
    if checked(options).target == "cpp" and (cause := why_unavailable()):
        raise BuildError(cause, hint="install g++ or clang++, set CXX, or use -t interp")
    output = output or _default_folder(module.name, force)
    executable = opc.compile(module, **options)
    executable.save(output, force=force)
    for note in executable.notes:
        click.echo(note)
    click.echo(f"wrote {output}")


def _default_folder(title: str, force: bool) -> Path:
    """Titles such as `a-b` and `a_b` have one name in C, and neither model may replace the other."""
    from opc.api.folder import name_of_model_in
    from opc.targets.cpp.names import c_name

    folder = Path("build", c_name(title))
    if (other := name_of_model_in(folder)) not in (None, title) and not force:
        hint = "choose another folder with -o, or replace it with --force"
        raise BuildError(f"{folder} holds the model {other!r}", code="file", hint=hint)
    return folder


def _emit(module: opc.Module, stage: str, options: dict[str, Any], output: Path | None) -> None:
    from opc.api.pipeline import emit_stage
    from opc.runtime.toolchain import cpu_named

    if output:
        warn("-o has no effect: --emit prints to standard output")
    if (owner := _TARGET_OF.get(stage)) and options.get("target", owner) != owner:
        hint = f"opc explain -t {options['target']} shows that target's code"
        warn(f"the stage {stage} is that of the target {owner}", hint=hint)
    if stage == "tiles":
        from opc.api.backends.ascendc import tile_ir

        return print_source(f"{tile_ir(module, checked(options | {'target': 'ascendc'}))!s}\n")
    print_source(emit_stage(module, stage, cpu_named(options["cpu"]) if "cpu" in options else None))
