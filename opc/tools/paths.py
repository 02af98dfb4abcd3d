"""Finding inputs for each way in which a compiled model can run, such as an operator's tiling keys."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from opc.api.executable import Executable
from opc.api.inputs import gather_inputs
from opc.api.module import graph_of
from opc.errors import VerifyError
from opc.shapes.dtypes import Array, as_dtype, convert
from opc.targets.operators import variants
from opc.tools.check import random_inputs

_LENGTHS = (40, 1026, 2050, 6002, 12004, 24002, 72002, 300_000)
_COUNTS = (2, 1, 9, 100)
_MAX_ELEMENTS = 1 << 21


@dataclass(frozen=True)
class PathTrial:
    """Seeded inputs that take the `paths`, which no earlier ones took. `about` has their types."""

    paths: list[str]
    about: str
    inputs: dict[str, Array]


def _sizes(names: list[str]) -> Iterator[dict[str, int]]:
    """One long dim and the others short, the smallest first."""
    trials = [
        {**dict.fromkeys(names, count), long: length}
        for long in names
        for length in _LENGTHS
        for count in _COUNTS
    ]
    unique = {tuple(trial.values()): trial for trial in trials if math.prod(trial.values()) <= _MAX_ELEMENTS}
    yield from (unique[key] for key in sorted(unique, key=math.prod)) if names else [{}]


def _forms(executable: Executable) -> list[dict[str, Any]]:
    """For each variant of an operator, the types of its tensors and the values of its type parameters."""
    found = variants(graph_of(executable.module), getattr(executable._target, "dtypes", ()))
    return [{**{n: t.dtype for n, t in v.function.signature.tensors.items()}, **v.choices} for v in found]


def path_trials(
    executable: Executable, given: Mapping[str, Array], taken: dict[str, bool]
) -> Iterator[PathTrial]:
    """For the paths that are not yet `taken`, which it updates. The parameters stay as they are `given`."""
    module, build = executable.module, executable._build
    signature = graph_of(module).signature
    names = [name for name, (source, _) in signature.definitions.items() if not source.is_element]
    is_open = any(type.shape is None for type in signature.tensors.values())
    parameters = {name: given[name] for name in signature.defaults}

    def inputs(form: Mapping[str, Any], sizes: Mapping[str, int], needs_values: bool) -> dict[str, Array]:
        example = (*sizes.values(), 1) if is_open else None
        chosen = {name: value for name, value in form.items() if name in parameters}
        arrays = random_inputs(
            module, parameters | chosen, {} if is_open else sizes, needs_values=needs_values, example=example
        )
        arrays |= {
            n: convert(arrays[n], t)
            for n, t in form.items()
            if n not in chosen and as_dtype(arrays[n].dtype) is not t
        }
        return dict(zip(signature.inputs, gather_inputs(signature, (), arrays)))

    for number, form in enumerate(_forms(executable) if build and not all(taken.values()) else ()):
        is_new = number == 0
        for sizes in _sizes(["rows", "columns"] if is_open else names):
            with contextlib.suppress(VerifyError):
                assert build is not None
                paths = build.code_paths(inputs(form, sizes, needs_values=False))
                new = [path for path, is_taken in paths.items() if is_taken and not taken[path]]
                if not (is_new := is_new or bool(new)):
                    break  # An earlier form has the same code.
                if new:
                    taken |= dict.fromkeys(new, True)
                    arrays = inputs(form, sizes, needs_values=True)
                    about = ", ".join(
                        f"{n}: {as_dtype(arrays[n].dtype)}{list(arrays[n].shape)}" for n in signature.tensors
                    )
                    yield PathTrial(new, about, arrays)
            if all(taken.values()):
                return
