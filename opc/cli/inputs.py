"""The inputs of a call, as a command line gives them."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import opc
from opc.cli.arrays import read_array, read_arrays
from opc.cli.options import Pairs, assignments, grouped
from opc.cli.output import warn
from opc.cli.values import read_value
from opc.errors import Location, VerifyError, suggestion

if TYPE_CHECKING:
    from opc.shapes.dtypes import Array
    from opc.shapes.types import TensorType

# Names in an archive that only give an order, as those of `np.savez` do, and those of expected results.
_NUMBERED = re.compile(r"(arr_|in)\d+")
_EXPECTED = re.compile(r"out\d+")


@dataclass(frozen=True)
class Inputs:
    """Files of arrays, the `sizes` of `--dim` and the `attributes` of `--attr`."""

    files: Sequence[str]
    sizes: Pairs
    attributes: Pairs

    def arrays(
        self, module: opc.Module, optional: Collection[str] = (), *, needs_values: bool = True
    ) -> dict[str, Any]:
        """An array for each input and parameter. Without files, the inputs are seeded random ones."""
        from opc.api.inputs import gather_inputs
        from opc.tools.check import random_inputs

        if not all(size.isdecimal() for size in self.sizes.values()):
            raise click.BadParameter("a size is a whole number that is not negative", param_hint="--dim")
        given = read_inputs(self.files, module.inputs, list(module.parameters), list(module.outputs))
        given |= {name: read_value(name, text) for name, text in self.attributes.items()}
        if not self.files:
            sizes = {name: int(size) for name, size in self.sizes.items()}
            given = random_inputs(module, given, sizes, needs_values=needs_values)
        elif self.sizes:
            warn("--dim has no effect: it is for random inputs, and here the files set the sizes")
        return dict(zip(module._signature.inputs, gather_inputs(module._signature, (), given, optional)))


input_options = grouped(
    "inputs",
    lambda files, sizes, settings: Inputs(files, sizes, settings),
    files=click.argument("files", nargs=-1, metavar="[FILE.npy | NAME=FILE.npy | FILE.npz]..."),
    sizes=assignments("--dim", "sizes", "NAME=N", "The size of a dim in random inputs."),
    settings=assignments("--attr", "settings", "NAME=VALUE", "Set a parameter."),
)


def read_inputs(
    files: Sequence[str],
    inputs: Mapping[str, TensorType],
    parameters: Sequence[str] = (),
    outputs: Sequence[str] = (),
) -> dict[str, Array]:
    """Arrays by input name. Those without a matching name fill the remaining inputs in order."""
    known = [*inputs, *parameters]
    assigned: dict[str, Array] = {}
    archived: dict[str, Array] = {}
    unnamed: list[Array] = []
    for file in files:
        name, equals, path = file.partition("=")
        if equals and (name in known or not os.path.exists(file)):
            if name in assigned:
                warn(f"input {name!r} is given twice, and the last counts")
            assigned[name] = _assigned_array(name, path, known)
        elif not isinstance(loaded := read_arrays(Path(file)), dict):
            unnamed.append(loaded)
        elif loaded.keys() & known:
            archived |= {key: array for key, array in loaded.items() if key in known}
            for key in loaded:
                if key not in known and key not in outputs and not _EXPECTED.fullmatch(key):
                    warn(f"{key!r} is no input, and is not used", Location(file), suggestion(key, known))
        else:
            keys = [key for key in loaded if not _EXPECTED.fullmatch(key)]
            if len(keys) > 1 and not all(map(_NUMBERED.fullmatch, keys)):
                warn(f"none of {', '.join(keys)} is an input, so they are taken in order", Location(file))
            unnamed += [loaded[key] for key in keys]
    named = archived | assigned
    free = [name for name in inputs if name not in named]
    if len(unnamed) > len(free):
        message = f"the model takes {len(inputs)} inputs ({', '.join(inputs)}), and the files hold more"
        raise VerifyError(message, code="input")
    named |= dict(zip(free, unnamed))
    return {name: _typed(array, inputs.get(name)) for name, array in named.items()}


def _assigned_array(name: str, path: str, known: Sequence[str]) -> Array:
    if re.fullmatch(r"[-+\d.,\[\]]+", path) and not os.path.exists(path):
        hint = "--attr NAME=VALUE sets a parameter, and --dim NAME=N a size"
        raise VerifyError(f"{name}={path} names no file", code="input", hint=hint)
    array = read_array(Path(path))
    if name not in known:
        raise VerifyError(f"there is no input {name!r}", code="input", hint=suggestion(name, known))
    return array


def _typed(array: Array, declared: TensorType | None) -> Array:
    """NumPy's files store bfloat16 and the narrow types as opaque bytes."""
    dtype = declared.dtype if declared and declared.dtype and declared.dtype.is_narrow else opc.DType.bf16
    is_opaque = array.dtype.kind == "V" and array.itemsize == dtype.itemsize
    return array.view(dtype.dtype) if is_opaque else array
