"""Matching the arguments of a call to a model's inputs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from opc.errors import VerifyError, suggestion
from opc.runtime.arrays import as_array
from opc.shapes.dtypes import Array, convert
from opc.shapes.signature import ABSENT, Signature, parameter_value


def gather_inputs(
    signature: Signature, args: Sequence[Any], kwargs: Mapping[str, Any], optional: Collection[str] = ()
) -> list[Array]:
    """An array for each input, in order. Positional arguments are the tensors; parameters go by name."""
    tensors = signature.tensors
    if len(args) > len(tensors):
        hint = f"give {', '.join(signature.defaults)} by name" if signature.defaults else None
        message = f"the model takes {len(tensors)} inputs ({', '.join(tensors)}), but {len(args)} were given"
        raise VerifyError(message, code="input", hint=hint)
    given = dict(zip(tensors, args))
    for name in kwargs:
        if name in given:
            raise VerifyError(f"input {name!r} is given twice", code="input")
        if name not in signature.inputs:
            raise VerifyError(
                f"there is no input {name!r}", code="input", hint=suggestion(name, signature.inputs)
            )
    given = {**signature.defaults, **given, **kwargs}
    arrays = []
    for name, type in signature.inputs.items():
        if name in optional and (given.get(name) is None or given[name] is ABSENT):
            arrays.append(ABSENT)
            continue
        if name not in given:
            raise VerifyError(f"input {name!r} ({type}) is missing", code="input")
        value = given[name]
        if name in signature.defaults and type.dtype:
            value = convert(np.asarray(parameter_value(name, type, value)), type.dtype)
        is_ready = value.__class__ is np.ndarray and value.dtype.isnative
        arrays.append(value if is_ready else as_array(value, name, type.dtype))
    return arrays


def check_types(signature: Signature, inputs: Mapping[str, Array]) -> None:
    for name, array in inputs.items():
        type = signature.inputs[name]
        if type.dtype and type.dtype.dtype != array.dtype:
            message = f"input {name!r} must be {type}, but its elements are {array.dtype}"
            raise VerifyError(
                message, code="input-type", hint=f"convert it with .astype('{type.dtype.value}')"
            )
        if type.rank not in (None, array.ndim):
            message = (
                f"input {name!r} must be {type}, of rank {type.rank}, but its shape is {list(array.shape)}"
            )
            raise VerifyError(message, code="input-shape")


def without(signature: Signature, inputs: Collection[str], outputs: Collection[str] = ()) -> Signature:
    return Signature(
        {name: type for name, type in signature.inputs.items() if name not in inputs},
        {name: type for name, type in signature.outputs.items() if name not in outputs},
        signature.defaults,
    )
