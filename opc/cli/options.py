"""The options that several commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import click

import opc
from opc.api.backends import SOCS, TARGETS
from opc.cli.arrays import read_inputs, read_value

Pairs = dict[str, str]
Command = TypeVar("Command", bound=Callable[..., Any])


def _pairs(context: click.Context, option: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    for value in values:
        if "=" not in value:
            raise click.BadParameter(f"{value!r} is not of the form {option.metavar}")
    pairs = {name: text for name, _, text in (value.partition("=") for value in values)}
    if len(pairs) < len(values):
        raise click.BadParameter("a name is given twice")
    return pairs


def assignments(flag: str, name: str, metavar: str, help: str) -> Callable[[Command], Command]:
    return click.option(flag, name, multiple=True, metavar=metavar, callback=_pairs, help=help)


def model_options(command: Command) -> Command:
    command = assignments("--bind", "bound", "NAME=VALUE", "Make an input a constant: 3, [2,3] or FILE.npy.")(
        command
    )
    command = assignments("--input", "types", "NAME=TYPE", "Narrow an input's type, as in x=f32[8,n].")(
        command
    )
    return click.argument("model", type=click.Path(allow_dash=True, readable=False, path_type=Path))(command)


_TARGET_OPTIONS = {
    "target": click.option("-t", "--target", type=click.Choice(TARGETS), help="Default: cpp."),
    "cpu": click.option(
        "--cpu", help="For cpp: x86-64, x86-64-v3, x86-64-v4 or aarch64. Default: this machine."
    ),
    "soc": click.option(
        "--soc", type=click.Choice(SOCS, case_sensitive=False), help="For ascendc. Default: ascend910b."
    ),
    "fallback": click.option(
        "--fallback",
        type=click.Choice(["aicpu"]),
        help="For ascendc: where to put what the AI Core cannot run.",
    ),
    "dtypes": click.option(
        "--dtypes", metavar="TYPE,...", help="For Ascend: register the operator for these types."
    ),
}


def target_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Those that are given reach the command as `options`, a dict of `opc.compile`'s keyword arguments."""

    @functools.wraps(command)
    def gathering(**arguments: Any) -> Any:
        given = {name: value for name in _TARGET_OPTIONS if (value := arguments.pop(name))}
        return command(options=given, **arguments)

    decorated: Callable[..., Any] = gathering
    for option in reversed(_TARGET_OPTIONS.values()):
        decorated = option(decorated)
    return decorated


def narrowed(module: opc.Module, types: Mapping[str, str], bound: Mapping[str, str]) -> opc.Module:
    values = {name: read_value(name, text) for name, text in bound.items()}
    return module.specialize(types, values) if types or bound else module


def load_model(model: Path, types: Pairs, bound: Pairs) -> opc.Module:
    """The model of a file or of a compiled folder."""
    from opc.api import folder

    is_compiled = (model / folder.MANIFEST).is_file()
    return narrowed(folder.read(model).module if is_compiled else opc.load(model), types, bound)


def open_executable(model: Path, types: Pairs, bound: Pairs, options: Mapping[str, Any]) -> opc.Executable:
    """A compiled folder as it is, unless the options ask for something else; any other model, compiled."""
    from opc.api import folder

    if not model.is_dir():
        return opc.compile(load_model(model, types, bound), **options)
    stored = folder.read(model)
    own = {name: value for name, value in asdict(stored.options).items() if value}
    if not types and not bound and options.items() <= own.items():
        return opc.load_compiled(model)
    keeps_target = options.get("target", own["target"]) == own["target"]
    return opc.compile(narrowed(stored.module, types, bound), **{**(own if keeps_target else {}), **options})


def input_options(command: Command) -> Command:
    command = assignments("--attr", "attributes", "NAME=VALUE", "Set a parameter.")(command)
    command = assignments("--dim", "sizes", "NAME=N", "The size of a dim in random inputs.")(command)
    return click.argument("files", nargs=-1, metavar="[FILE.npy | NAME=FILE.npy | FILE.npz]...")(command)


def call_inputs(module: opc.Module, files: Sequence[str], sizes: Pairs, attributes: Pairs) -> dict[str, Any]:
    """An array for each input and parameter. Without files, the inputs are seeded random ones."""
    from opc.api.inputs import gather_inputs
    from opc.tools.check import random_inputs

    if not all(size.isdecimal() for size in sizes.values()):
        raise click.BadParameter("a size is a whole number that is not negative", param_hint="--dim")
    given = read_inputs(files, module.inputs, list(module.parameters))
    given |= {name: read_value(name, text) for name, text in attributes.items()}
    if not files:
        given = random_inputs(module, given, {name: int(size) for name, size in sizes.items()})
    return dict(zip(module._signature.inputs, gather_inputs(module._signature, (), given)))
