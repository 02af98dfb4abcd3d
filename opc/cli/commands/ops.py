"""`opc ops`."""

from __future__ import annotations

import click


@click.command("ops")
@click.argument("name", required=False)
@click.option("--markdown", is_flag=True, help="Write the whole reference as Markdown.")
def command(name: str | None, markdown: bool) -> None:
    """List the ops, or describe one."""
    from opc.dialect.definition import definition
    from opc.tools import reference

    if name:
        click.echo(reference.details(definition(name)))
    else:
        click.echo(reference.markdown() if markdown else reference.listing())
