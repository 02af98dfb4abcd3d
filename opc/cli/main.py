"""The commands. Each imports what it needs, so that `--help` is quick."""

from __future__ import annotations

import json
import os
import sys
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import opc
from opc.cli.options import (
    archive,
    assignments,
    model_options,
    narrowed,
    read_inputs,
    read_value,
    target_option,
)
from opc.errors import BuildError, Diagnostic, OpcError, suggestion

Pairs = dict[str, str]
_EMITTED = ("source", "canonical", "primitive", "fused", "loops", "scheduled", "cpp")


def _report(diagnostics: Sequence[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        label = (
            diagnostic.severity
            if os.environ.get("NO_COLOR")
            else click.style(diagnostic.severity, fg="red", bold=True)
        )
        click.echo(str(diagnostic).replace(f"{diagnostic.severity}: ", f"{label}: ", 1), err=True)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        warnings.showwarning = lambda message, *details: click.echo(str(message), err=True)  # type: ignore[assignment]
        try:
            return super().invoke(ctx)
        except OpcError as error:
            _report(error.diagnostics)
        except MemoryError:
            _report([Diagnostic("memory", "there is not enough memory")])
        ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(opc.__version__, prog_name="opc")
def main() -> None:
    """A tensor-operator compiler. MODEL is opc or StableHLO text; `-` is standard input."""


def _load(model: Path, types: Pairs, bound: Pairs) -> opc.Module:
    return narrowed(opc.load_compiled(model).module if model.is_dir() else opc.load(model), types, bound)


@main.command("compile")
@model_options
@target_option("cpp")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="The folder to write. Default: build/NAME."
)
@click.option("--name", help="The prefix of the C functions. Default: the file's name.")
@click.option("--emit", type=click.Choice(_EMITTED), help="Print this stage instead of building.")
@click.option("--force", is_flag=True, help="Replace files that opc did not write, or that were edited.")
def compile_(
    model: Path,
    types: Pairs,
    bound: Pairs,
    target: str,
    output: Path | None,
    name: str | None,
    emit: str | None,
    force: bool,
) -> None:
    """Compile a model into a folder with source, a C header and a library."""
    from opc.api.pipeline import emit_stage
    from opc.runtime.toolchain import why_unavailable
    from opc.targets.cpp.library import c_name

    module = _load(model, types, bound)
    module.name = name or module.name
    if emit:
        return click.echo(emit_stage(module, emit), nl=False)
    if target == "cpp" and (cause := why_unavailable()):
        raise BuildError(cause, hint="install g++ or clang++, set CXX, or use -t interp")
    output = output or Path("build", c_name(module.name))
    opc.compile(module, target).save(output, force=force)
    return click.echo(f"wrote {output}")


@main.command()
@model_options
@click.argument("files", nargs=-1, metavar="[FILE.npy | NAME=FILE.npy | FILE.npz]...")
@target_option(None)
@assignments("--dim", "sizes", "NAME=N", "The size of a dim in random inputs.")
@assignments("--attr", "attributes", "NAME=VALUE", "Set a parameter.")
@click.option("-o", "--output", type=click.Path(path_type=Path), metavar="OUT.npz", help="Save the results.")
@click.option("--check", is_flag=True, help="Compare the results with the NumPy reference.")
def run(
    model: Path,
    types: Pairs,
    bound: Pairs,
    files: Sequence[str],
    target: str | None,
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
    executable = opc.load_compiled(model) if model.is_dir() else None
    if executable is None or types or bound or target not in (None, executable.target):
        module = narrowed(executable.module if executable else opc.load(model), types, bound)
        executable = opc.compile(module, target or (executable.target if executable else "cpp"))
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


@main.command()
@model_options
@click.option("--shapes", is_flag=True, help="List the type of every value.")
@click.option("--json", "as_json", is_flag=True, help="Write the report as JSON.")
def verify(model: Path, types: Pairs, bound: Pairs, shapes: bool, as_json: bool) -> None:
    """Check a model, and list the conditions on its inputs' sizes."""
    try:
        report = opc.verify(_load(model, types, bound))
    except OpcError as error:
        report = opc.Report(list(error.diagnostics))
    if as_json:
        guards = [
            {
                "condition": str(g),
                "message": g.message,
                "op": g.op,
                "location": g.location and asdict(g.location),
            }
            for g in report.guards
        ]
        findings = {"diagnostics": [asdict(d) for d in report.diagnostics], "guards": guards}
        value_types = {name: str(type) for name, type in report.types.items()}
        click.echo(
            json.dumps({"format_version": 1, "ok": report.ok, **findings, "types": value_types}, indent=2)
        )
    else:
        _report(report.diagnostics)
        for name, type in report.types.items() if shapes else ():
            click.echo(f"{name}: {type}")
        for guard in report.guards:
            click.echo(
                f"requires {guard}  ({': '.join(str(part) for part in (guard.location, guard.op) if part)})"
            )
        if report.ok:
            click.echo(f"{model}: ok")
    sys.exit(0 if report.ok else 1)


@main.command()
@model_options
@click.option(
    "-p", "--passes", metavar="PASS,...", help="The passes to run; the prefix opc- may be left out."
)
@click.option("--print-after-all", is_flag=True, help="Print the IR after each pass.")
def opt(model: Path, types: Pairs, bound: Pairs, passes: str | None, print_after_all: bool) -> None:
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
    module = _load(model, types, bound) if types or bound or model.is_dir() else None
    ir = module._ir if module else as_written(model)
    steps = [known[name] for name in names] if passes is not None else pipeline.passes_until("fused")
    for step in steps:
        pipeline.run([step], ir)
        if print_after_all:
            click.echo(f"// after {step.name}\n{ir!s}\n")
    if not print_after_all or not steps:
        click.echo(str(ir))


@main.command()
@click.argument("name", required=False)
@click.option("--markdown", is_flag=True, help="Write the whole reference as Markdown.")
def ops(name: str | None, markdown: bool) -> None:
    """List the ops, or describe one."""
    from opc.dialect.definition import definition
    from opc.tools import reference

    click.echo(
        reference.details(definition(name))
        if name
        else reference.markdown()
        if markdown
        else reference.listing()
    )
