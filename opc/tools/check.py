"""Trying a model: seeded inputs for it, and its results against the NumPy reference."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opc.api.module import Module, graph_of
from opc.errors import VerifyError, suggestion
from opc.passes.canonicalize import CanonicalizeDims, guards_of
from opc.passes.reference import run_reference
from opc.runtime.arrays import allocate
from opc.runtime.tolerance import tolerance_for
from opc.shapes import dims
from opc.shapes.dtypes import Array, as_dtype
from opc.shapes.types import TensorType
from opc.targets.operators import can_be_operator, variants, with_types

_TRIAL_SIZES = (4, 8, 1, 2, 3, 6, 12, 16, 24, 32, 64, 128)


def random_inputs(
    module: Module, given: Mapping[str, Any], sizes: Mapping[str, int], *, needs_values: bool = True
) -> dict[str, Any]:
    """What is `given`, and seeded values for the other tensors. Without `needs_values`, those whose elements
    set no size are zeros that take no memory."""
    signature = graph_of(module).signature
    chosen = _chosen_sizes(module, given, sizes)
    generator = np.random.default_rng(0)
    tensors = {}
    for name, type in _known_types(module).items():
        shape, dtype = type.substitute(chosen).fixed()
        shape = tuple(max(size, 0) for size in shape)
        if needs_values or signature.element_symbols(name):
            tensors[name] = _random(generator, shape, dtype)
        else:
            tensors[name] = _zeros(shape, dtype)
    return {**tensors, **given}


def _known_types(module: Module) -> Mapping[str, TensorType]:
    """The tensors' types. Where an operator leaves them open, those of its first variant."""
    function = graph_of(module)
    types = function.signature.tensors
    if not all(type.is_known for type in types.values()) and can_be_operator(function):
        types = variants(function)[0].function.signature.tensors
    for name, type in types.items():
        if not type.is_known:
            hint = f"give a file, or --input {name}=TYPE"
            raise VerifyError(f"input {name!r} is {type}", code="input", hint=hint)
    return types


def _chosen_sizes(module: Module, given: Mapping[str, Any], sizes: Mapping[str, int]) -> dict[str, int]:
    """`sizes`, and for the other dims one size that meets the guards, if there is one."""
    signature = graph_of(module).signature
    names = [name for name, (source, _) in signature.definitions.items() if not source.is_element]
    for name in sizes:
        if name not in names:
            is_parameter = name in signature.defaults
            hint = f"set the parameter with --attr {name}=N" if is_parameter else suggestion(name, names)
            raise VerifyError(f"there is no dim {name!r}", code="input", hint=hint)
    integers = {
        name: value for name, value in {**signature.scalars, **given}.items() if isinstance(value, int)
    }
    guards = guards_of(CanonicalizeDims().run(graph_of(module)))
    trials = [{**dict.fromkeys(signature.definitions, size), **integers, **sizes} for size in _TRIAL_SIZES]
    for trial in trials:
        if all(dims.substitute(guard.condition, trial) != 0 for guard in guards):
            return trial
    return trials[0]


def _random(generator: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    array = allocate(shape, dtype)
    # Integers are often indices, and 0 and 1 are the likeliest to be valid.
    own = as_dtype(dtype)
    array[...] = generator.standard_normal(shape) if own.is_inexact else generator.integers(0, 2, shape)
    if own.is_complex:
        array.imag = generator.standard_normal(shape)
    return array


def _zeros(shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    try:
        return np.broadcast_to(np.zeros((), dtype), shape)
    except ValueError:
        raise VerifyError(f"a tensor of shape {list(shape)} is too large", code="memory") from None


def compare_with_reference(module: Module, inputs: Mapping[str, Array], results: Sequence[Array]) -> None:
    """Raise if a result differs from the unoptimised graph's on NumPy. `inputs` has the parameters too."""
    function = with_types(graph_of(module), inputs)
    for name, result, expected in zip(module.outputs, results, run_reference(function, inputs)):
        if (found := TensorType.of(result)) != (wanted := TensorType.of(expected)):
            raise VerifyError(f"{name!r} is {found}, but the reference is {wanted}", code="check")
        wrong = result != expected
        relative, absolute = tolerance_for(expected)
        if (dtype := as_dtype(expected.dtype)).is_inexact:
            wide = np.complex128 if dtype.is_complex else np.float64
            result, expected = result.astype(wide), expected.astype(wide)
            wrong = ~np.isclose(result, expected, relative, absolute, equal_nan=True)
        if wrong.any():
            first = np.unravel_index(np.argmax(wrong), wrong.shape)
            message = f"{name!r} differs from the reference in {wrong.sum()} of {wrong.size} elements"
            message += f"; at {list(map(int, first))} it is {result[first]}, not {expected[first]}"
            raise VerifyError(message, code="check")
