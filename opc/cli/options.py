"""Declaring options, and those that say what to compile for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, fields
from typing import Any

import click

from opc.errors import OpcError
from opc.targets.table import DEFAULT, TARGETS, target_for, targets_taking
from opc.targets.target import Target

Pairs = dict[str, str]
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _pairs(context: click.Context, option: click.Parameter, values: Sequence[str]) -> Pairs:
    pairs: Pairs = {}
    for value in values:
        name, equals, text = value.partition("=")
        if not equals:
            raise click.BadParameter(f"{value!r} is not of the form {option.metavar}")
        pairs[name] = text
    return pairs


def assignments(flag: str, name: str, metavar: str, help: str) -> Decorator:
    """An option that takes `NAME=TEXT`, any number of times."""
    return click.option(flag, name, multiple=True, metavar=metavar, callback=_pairs, help=help)


def grouped(argument: str, build: Callable[..., Any], /, **options: Decorator) -> Decorator:
    """Several options, which reach the command as one `argument`: what `build` makes of their values."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def gathering(**arguments: Any) -> Any:
            values = {name: arguments.pop(name) for name in options}
            return command(**arguments, **{argument: build(**values)})

        decorated: Callable[..., Any] = gathering
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


def _usage_error(error: OpcError) -> str:
    first = error.diagnostics[0]
    return f"{first.message}; {first.hint}" if first.hint else first.message


def _words(context: click.Context, option: click.Parameter, text: str | None) -> tuple[str, ...]:
    return tuple((text or "").replace(",", " ").split())


def _flag(field: Field[Any]) -> Decorator:
    about = field.metadata
    return click.option(
        f"--{field.name.replace('_', '-')}",
        type=click.Choice(about["choices"], case_sensitive=False) if about["choices"] else None,
        metavar=about["metavar"],
        callback=_words if field.default == () else None,
        help=f"For {' and '.join(targets_taking(field.name))}. {about['help']}",
    )


def target_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command gets those that are given, as keyword arguments for `opc.compile`."""
    flags = {field.name: _flag(field) for kind in TARGETS.values() for field in fields(kind)}
    target = click.option("-t", "--target", type=click.Choice(list(TARGETS)), help=f"Default: {DEFAULT}.")
    given = grouped(
        "options", lambda **values: {k: v for k, v in values.items() if v}, target=target, **flags
    )
    return given(command)


def checked(options: Mapping[str, Any]) -> Target:
    """An option that the target does not take is bad usage."""
    try:
        return target_for(**options)
    except OpcError as error:
        remedy = "; -t chooses the target" * (error.diagnostics[0].code == "target")
        raise click.UsageError(_usage_error(error) + remedy) from None
