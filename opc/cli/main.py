"""The `opc` command. It finds its subcommands in `commands/`, and turns errors into text."""

from __future__ import annotations

import io
import pkgutil
import signal
import sys
import warnings
from importlib import import_module
from typing import Any

import click

import opc
from opc.cli import commands
from opc.cli.output import report
from opc.errors import Diagnostic, Location, OpcError


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # As an exception, SIGTERM lets drafts be removed and compilers be stopped.
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        is_known = cmd_name in self.list_commands(ctx)
        return import_module(f"{commands.__name__}.{cmd_name}").command if is_known else None

    def invoke(self, ctx: click.Context) -> Any:
        warnings.showwarning = lambda message, *details: click.echo(str(message), err=True)
        if isinstance(sys.stdout, io.TextIOWrapper):
            # The locale may lack the letters of a name.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except OpcError as error:
            report(error.diagnostics)
        except MemoryError:
            report([Diagnostic("memory", "there is not enough memory")])
        except BrokenPipeError:
            raise  # Click ends the command quietly.
        except OSError as error:
            place = Location(str(error.filename)) if error.filename else None
            report([Diagnostic("file", error.strerror or str(error), place)])
        ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(opc.__version__, prog_name="opc")
def main() -> None:
    """A tensor-operator compiler.

    MODEL is a file of opc or StableHLO text, ONNX, torch.export or Paddle; `-` is standard input.
    """
