"""What a command writes: diagnostics, listings, and the file that `-o` names."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from opc.errors import BuildError, Diagnostic, Location


def report(diagnostics: Sequence[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        severity = diagnostic.severity
        colour = "red" if severity == "error" else "yellow"
        label = severity if os.environ.get("NO_COLOR") else click.style(severity, fg=colour, bold=True)
        click.echo(str(diagnostic).replace(f"{severity}: ", f"{label}: ", 1), err=True)


def warn(message: str, location: Location | None = None, hint: str | None = None) -> None:
    """For a part of the command line that does less than it seems to."""
    report([Diagnostic("usage", message, location, hint=hint, severity="warning")])


def print_source(text: str) -> None:
    """IR and C++ are UTF-8 in every locale, so that they can be read again."""
    click.echo(text.encode(errors="replace"), nl=False)


def is_standard_output(path: Path | None) -> bool:
    return str(path) in ("-", "/dev/stdout")


def starts_with(path: Path, mark: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(mark)) == mark


def check_replaceable(path: Path, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """A slip in a name must not cost a model or an input, so a command replaces only what it could write."""
    if not is_standard_output(path) and path.is_file() and path.stat().st_size and not is_of_kind(path):
        hint = "choose another name, or use --force"
        raise BuildError(f"{path} is there, and is not {kind}", code="file", hint=hint)


def write_output(path: Path, data: bytes) -> None:
    from opc.runtime.files import write_file

    if is_standard_output(path):
        click.echo(data, nl=False)
    else:
        write_file(path, data)
