"""Declaring options, and those that say what to compile for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from opc.api.backends import SOCS, TARGETS, Options
from opc.errors import OpcError
from opc.runtime.toolchain import CPUS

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


def _dtypes(context: click.Context, option: click.Parameter, text: str | None) -> tuple[str, ...]:
    if not text:
        return ()
    from opc.shapes.dtypes import as_dtype

    names = tuple(text.replace(",", " ").split())
    try:
        for name in names:
            as_dtype(name)
    except OpcError as error:
        raise click.BadParameter(_usage_error(error)) from None
    return names


cpu_option = click.option("--cpu", type=click.Choice(sorted(CPUS)), help="For cpp. Default: this machine.")

# The command gets those that are given, as keyword arguments for `opc.compile`.
target_options = grouped(
    "options",
    lambda **values: {name: value for name, value in values.items() if value},
    target=click.option("-t", "--target", type=click.Choice(TARGETS), help="Default: cpp."),
    cpu=cpu_option,
    soc=click.option(
        "--soc", type=click.Choice(SOCS, case_sensitive=False), help="For ascendc. Default: ascend910b."
    ),
    fallback=click.option(
        "--fallback",
        type=click.Choice(["aicpu"]),
        help="For ascendc: where to put what the AI Core cannot run.",
    ),
    vendor=click.option(
        "--vendor",
        metavar="NAME",
        help="For ascendc: the name that the package installs as. Default: opc_MODEL.",
    ),
    dtypes=click.option(
        "--dtypes",
        metavar="TYPE,...",
        callback=_dtypes,
        help="For Ascend: register the operator for these types.",
    ),
)


def checked(options: Mapping[str, Any]) -> Options:
    """An option that the target does not take is bad usage."""
    try:
        return Options(**options)
    except OpcError as error:
        raise click.UsageError(f"{_usage_error(error)}; -t chooses the target") from None
