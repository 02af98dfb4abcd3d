"""Diagnostics on standard error."""

from __future__ import annotations

import os
from collections.abc import Sequence

import click

from opc.errors import Diagnostic


def report(diagnostics: Sequence[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        severity = diagnostic.severity
        colour = "red" if severity == "error" else "yellow"
        label = severity if os.environ.get("NO_COLOR") else click.style(severity, fg=colour, bold=True)
        click.echo(str(diagnostic).replace(f"{severity}: ", f"{label}: ", 1), err=True)
