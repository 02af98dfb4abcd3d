"""Trying a model: seeded inputs for it, and its results against the NumPy reference."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from opc.api.executable import Executable
from opc.api.inputs import gather_inputs
from opc.api.module import Module, graph_of
from opc.errors import OpcError, VerifyError, suggestion
from opc.passes.canonicalize import CanonicalizeDims, guards_of
from opc.passes.reference import run_reference
from opc.runtime.arrays import allocate
from opc.runtime.tolerance import tolerance_for
from opc.shapes import dims
from opc.shapes.dtypes import Array, DType, as_dtype
from opc.shapes.signature import ABSENT, Signature
from opc.shapes.types import TensorType
from opc.targets.operators import can_be_operator, registered_inputs, variants, with_types

_TRIAL_SIZES = (4, 8, 1, 2, 3, 6, 12, 16, 24, 32, 64, 128)


def random_inputs(
    module: Module,
    given: Mapping[str, Any],
    sizes: Mapping[str, int],
    *,
    needs_values: bool = True,
    example: Sequence[int] | None = None,
) -> dict[str, Any]:
    """What is `given`, and seeded values for the other tensors. Without `needs_values`, those whose elements
    set no size are zeros that take no memory. An input of any rank takes its sizes from `example`."""
    signature = graph_of(module).signature
    types, lists = _known_types(module, given, example or (3, 4, 2))
    chosen = _chosen_sizes(module, given, sizes)
    generator = np.random.default_rng(0)
    tensors = {}
    for name, type in types.items():
        shape, dtype = type.substitute(chosen).fixed()
        shape = tuple(max(size, 0) for size in shape)
        if needs_values or signature.element_symbols(name):
            tensors[name] = _random(generator, shape, dtype)
        else:
            tensors[name] = _zeros(shape, dtype)
    return {**tensors, **lists, **given}


def _known_types(
    module: Module, given: Mapping[str, Any], example: Sequence[int]
) -> tuple[Mapping[str, TensorType], dict[str, Array]]:
    """The tensors' types. Where an operator leaves them open, those of its first variant. At any rank, also
    the values of the inputs that give sizes and axes."""
    function, lists = graph_of(module), {}
    types = function.signature.tensors
    is_open = not all(type.is_known for type in (*types.values(), *function.signature.outputs.values()))
    if is_open and can_be_operator(function):
        variant = variants(function)[0]
        types = variant.whole.signature.tensors
        for shapes, values in variant.ranks.examples(example) if variant.ranks else ():
            types = {
                name: TensorType(type.dtype, shapes.get(name, type.shape)) for name, type in types.items()
            }
            lists = {
                n: np.array(v, (types[n].dtype or DType.i64).dtype).reshape(-1 if types[n].shape else ())
                for n, v in values.items()
            }
            fixed = {**module.parameters, **lists, **given}
            with contextlib.suppress(OpcError):
                module.specialize({n: t for n, t in types.items() if n not in fixed}, fixed)._announce()
                break
    for name, type in types.items():
        if not type.is_known:
            hint = f"give a file, or --input {name}=TYPE"
            raise VerifyError(f"input {name!r} is {type}", code="input", hint=hint)
    return types, lists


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


def filled(executable: Executable, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """With the number that it stands for in the place of each optional input that is left out."""
    given = {name: array for name, array in inputs.items() if array is not ABSENT}
    if len(given) == len(inputs):
        return given
    function = graph_of(executable.module)
    signature, wanted = (
        function.signature,
        {n: as_dtype(x.dtype) for n, x in given.items() if n in executable.inputs},
    )
    dtypes = registered_inputs(function, getattr(executable._target, "dtypes", ()), wanted)
    present = Signature({name: type for name, type in signature.inputs.items() if name in given}, {})
    sizes = present.bind({name: array.shape for name, array in given.items()}, {})
    for name in inputs.keys() - given.keys():
        shape = [int(dims.substitute(size, sizes)) for size in signature.inputs[name].shape or ()]
        given[name] = np.full(shape, executable._optional[name], dtypes[name].dtype)
    return given


def all_results(executable: Executable, inputs: Mapping[str, Array]) -> list[Array]:
    """Those of the module, which is a pure function: the new values of what a call updates are among them."""
    copies = {name: array if array is ABSENT else copy(array) for name, array in inputs.items()}
    return executable._pure_call(gather_inputs(executable._signature, (), copies, executable._optional))


def compare_with_reference(module: Module, inputs: Mapping[str, Array], results: Sequence[Array]) -> None:
    """Raise if a result differs from the unoptimised graph's on NumPy. `inputs` has the parameters too."""
    function = with_types(graph_of(module), inputs)
    may_round = any("may_round" in op.properties for op in function.walk())
    for name, result, expected in zip(module.outputs, results, run_reference(function, inputs)):
        if (found := TensorType.of(result)) != (wanted := TensorType.of(expected)):
            raise VerifyError(f"{name!r} is {found}, but the reference is {wanted}", code="check")
        wrong = result != expected
        relative, absolute = tolerance_for(expected, may_round)
        if (dtype := as_dtype(expected.dtype)).is_inexact:
            wide = np.complex128 if dtype.is_complex else np.float64
            result, expected = result.astype(wide), expected.astype(wide)
            wrong = ~np.isclose(result, expected, relative, absolute, equal_nan=True)
        if wrong.any():
            first = np.unravel_index(np.argmax(wrong), wrong.shape)
            message = f"{name!r} differs from the reference in {wrong.sum()} of {wrong.size} elements"
            message += f"; at {list(map(int, first))} it is {result[first]}, not {expected[first]}"
            raise VerifyError(message, code="check")
