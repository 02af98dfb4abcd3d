"""`opc verify`."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path

import click

import opc
from opc.cli.model import ModelArgument, model_options
from opc.cli.output import check_replaceable, report
from opc.errors import OpcError

_FORMAT_VERSION = 1


@click.command("verify")
@model_options
@click.option("--shapes", is_flag=True, help="List the type of every value.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--json", "as_json", is_flag=True, help="Write the report as JSON.")
@click.option(
    "--annotate",
    metavar="OUT.onnx",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Write the ONNX model again, with the inferred types.",
)
@click.option("--force", is_flag=True, help="Let --annotate replace a file that it did not write.")
def command(
    model: ModelArgument, shapes: bool, strict: bool, as_json: bool, annotate: Path | None, force: bool
) -> None:
    """Check a model, and list the conditions on its inputs' sizes."""
    from opc.api.verify import report_on, write_annotated
    from opc.frontends import formats

    if annotate and model.bound:
        raise click.UsageError("--annotate cannot go with --bind: the types would hold for one value only")
    found = opc.Report()
    try:
        source = model.as_stored() if os.path.isdir(model.path) else formats.source_of(model.path)
        found = report_on(source, model.narrow)
        if annotate and found.types:
            # Annotating a model in its place keeps the model.
            if not force and annotate.resolve() != model.path.resolve():
                check_replaceable(annotate, "an ONNX model that opc annotated", _is_annotated)
            write_annotated(source, found, annotate)
    except OpcError as error:
        found = replace(found, diagnostics=[*found.diagnostics, *error.diagnostics])
    found = replace(found, strict=strict)
    if as_json:
        click.echo(json.dumps(_as_json(found), indent=2))
    else:
        _show(found, shapes)
        click.echo(f"{model.path}: {found.summary}", err=not found.ok)
    sys.exit(0 if found.ok else 1)


def _is_annotated(path: Path) -> bool:
    from opc.frontends import formats

    try:
        if formats.format_of(source := formats.source_of(path)) != "onnx":
            return False
        formats.front_end("onnx")
        from opc.frontends.onnx.annotate import is_annotated

        return is_annotated(source)
    except OpcError:
        return False


def _as_json(found: opc.Report) -> dict[str, object]:
    guards = [
        {
            "condition": str(guard),
            "code": guard.code,
            "message": guard.message,
            "op": guard.op,
            "location": guard.location and asdict(guard.location),
        }
        for guard in found.guards
    ]
    return {
        "format_version": _FORMAT_VERSION,
        "ok": found.ok,
        "verdict": found.verdict,
        "strict": found.strict,
        "diagnostics": [asdict(diagnostic) for diagnostic in found.diagnostics],
        "guards": guards,
        "bounds": {name: str(bound) for name, bound in found.bounds.items()},
        "types": {name: str(type) for name, type in found.types.items()},
    }


def _show(found: opc.Report, shapes: bool) -> None:
    from opc.shapes.dims import MAX_SIZE
    from opc.shapes.guards import axis_names

    report(found.diagnostics)
    if shapes:
        names = axis_names(found.types)
        for name, type in found.types.items():
            click.echo(f"{name}: {type.substitute(names)}")
    for guard in found.guards:
        click.echo(f"requires {guard}  ({guard.place})")
    for name, bound in found.bounds.items():
        click.echo(f"{name} depends on data, and is at most {'2^56' if bound == MAX_SIZE else bound}")
