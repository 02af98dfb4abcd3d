"""`opc verify`."""

from __future__ import annotations

import json
import sys
from dataclasses import asdict
from pathlib import Path

import click

import opc
from opc.cli.options import Pairs, load_model, model_options
from opc.cli.output import report
from opc.errors import OpcError


@click.command("verify")
@model_options
@click.option("--shapes", is_flag=True, help="List the type of every value.")
@click.option("--json", "as_json", is_flag=True, help="Write the report as JSON.")
def command(model: Path, types: Pairs, bound: Pairs, shapes: bool, as_json: bool) -> None:
    """Check a model, and list the conditions on its inputs' sizes."""
    try:
        found = opc.verify(load_model(model, types, bound))
    except OpcError as error:
        found = opc.Report(list(error.diagnostics))
    if as_json:
        guards = [
            {
                "condition": str(g),
                "message": g.message,
                "op": g.op,
                "location": g.location and asdict(g.location),
            }
            for g in found.guards
        ]
        findings = {"diagnostics": [asdict(d) for d in found.diagnostics], "guards": guards}
        value_types = {name: str(type) for name, type in found.types.items()}
        click.echo(
            json.dumps({"format_version": 1, "ok": found.ok, **findings, "types": value_types}, indent=2)
        )
    else:
        report(found.diagnostics)
        for name, type in found.types.items() if shapes else ():
            click.echo(f"{name}: {type}")
        for guard in found.guards:
            click.echo(
                f"requires {guard}  ({': '.join(str(part) for part in (guard.location, guard.op) if part)})"
            )
        if found.ok:
            click.echo(f"{model}: ok")
    sys.exit(0 if found.ok else 1)
