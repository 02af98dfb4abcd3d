"""Taking what other libraries and Python give as an array or as an element type."""

from copy import copy as copied
from typing import Any

import numpy as np

from opc.errors import (
    OpcError,
    VerifyBufferError,
    VerifyError,
    VerifyOverflowError,
    VerifyValueError,
    with_builtin_type,
)
from opc.runtime.arrays import as_array
from opc.shapes.dims import Dim
from opc.shapes.dtypes import DType, as_dtype
from opc.tracing.array import Array, check_device
from opc.tracing.eager import EagerArray, call_op, graph_for
from opc.tracing.graph import TracedArray, caller

__all__ = ["asarray", "from_dlpack"]


class _NoDLPackError(VerifyBufferError, AttributeError):
    pass


def dtype_of(spec: Any) -> DType:
    """The element type of an array, or the one that `spec` names."""
    try:
        return as_dtype(spec if isinstance(spec, DType | type) else getattr(spec, "dtype", spec))
    except VerifyError as error:
        raise with_builtin_type(error) from None


def imported(obj: Any, dtype: DType | None = None) -> EagerArray:
    """The data of another library's array, of a buffer, or of Python numbers, which take the type `dtype`."""
    if isinstance(obj, np.ndarray | np.generic) or hasattr(obj, "__dlpack__"):
        data = as_array(obj, "obj")
    else:
        try:
            is_python = isinstance(obj, int | float | complex | list | tuple | range)
            data = np.asarray(memoryview(obj) if isinstance(obj, bytes) else obj)
            if is_python and dtype and (data.dtype.kind in "biufc" or _has_huge_integers(data)):
                with np.errstate(over="ignore"):
                    data = np.array(obj, dtype.dtype)
            elif _has_huge_integers(data):
                raise OverflowError("an integer has more than 64 bits")
        except (OverflowError, TypeError, ValueError) as error:
            kind = VerifyOverflowError if isinstance(error, OverflowError) else VerifyValueError
            raise kind(f"{obj!r:.80} cannot be an array: {error}", code="constant") from None
    try:
        return EagerArray(as_array(data, "obj"))
    except OpcError as error:
        raise with_builtin_type(error.at(caller(), "asarray")) from None


def _has_huge_integers(data: Any) -> bool:
    """NumPy keeps numbers as objects only where an integer among them has more than 64 bits."""
    return data.dtype == object and all(isinstance(entry, int | float | complex) for entry in data.flat)


def _is_symbolic(obj: Any) -> bool:
    if isinstance(obj, list | tuple):
        return not set(map(type, obj)) <= {bool, int, float, complex} and any(map(_is_symbolic, obj))
    return isinstance(obj, TracedArray | Dim)


def _shares(array: EagerArray, obj: Any) -> bool:
    if isinstance(obj, int | float | complex | list | tuple | range | np.generic):
        return False
    return bool(obj.dtype.isnative) if isinstance(obj, np.ndarray) else not array._data.flags.owndata


def asarray(obj: Any, /, *, dtype: Any = None, device: str | None = None, copy: bool | None = None) -> Any:
    check_device(device)
    dtype = None if dtype is None else dtype_of(dtype)
    x: Any
    if isinstance(obj, Array):
        x, is_shared = obj, True
    elif isinstance(obj, Dim):
        x, is_shared = call_op("full", (), obj, dtype), False
    elif _is_symbolic(obj):
        x, is_shared = call_op("stack", [asarray(entry, dtype=dtype) for entry in obj]), False
    else:
        x = imported(obj, dtype)
        is_shared = _shares(x, obj)
    converts = dtype is not None and dtype is not x.dtype
    if copy is False and (converts or not is_shared):
        message = f"a copy is needed to make {dtype or x.dtype} elements of a {type(obj).__name__}"
        raise VerifyValueError(message, code="copy", op="asarray")
    if isinstance(x, EagerArray) and (graph := graph_for(())):
        is_callers = isinstance(obj, EagerArray) and not copy and not converts
        return x._constant_in(graph) if is_callers else graph.constant(x, dtype)
    if converts:
        return call_op("cast", x, dtype)
    return copied(x) if copy and is_shared else x


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Any:
    if not isinstance(x, Array):
        if not hasattr(x, "__dlpack__"):
            raise _NoDLPackError(f"a {type(x).__name__} has no __dlpack__", code="dlpack", op="from_dlpack")
        if x.__dlpack_device__()[0] != 1:
            raise VerifyBufferError("the array is not in the CPU's memory", code="dlpack", op="from_dlpack")
    return asarray(x, device=device, copy=copy)
