"""Reading the arguments of an array function, and running it in a trace or at once."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Annotated, Any, TypeVar

import numpy as np

from opc.api.array import Array
from opc.api.eager import EagerArray, evaluate, graph_for, plain, substituted
from opc.api.graph import caller, tracing_into
from opc.errors import (
    OpcError,
    VerifyIndexError,
    VerifyOverflowError,
    VerifyTypeError,
    VerifyValueError,
    with_builtin_type,
)
from opc.runtime.arrays import as_array
from opc.shapes.dims import Dim
from opc.shapes.dtypes import DType

Function = TypeVar("Function", bound=Callable[..., Any])


def imported(obj: Any, dtype: DType | None = None) -> EagerArray:
    """The data of another library's array, of a buffer, or of Python numbers, which take the type `dtype`."""
    if isinstance(obj, np.ndarray | np.generic) or hasattr(obj, "__dlpack__"):
        data = as_array(obj, "obj")
    else:
        try:
            is_python = isinstance(obj, int | float | list | tuple | range)
            data = np.asarray(memoryview(obj) if isinstance(obj, bytes) else obj)
            if is_python and dtype and (data.dtype.kind in "biuf" or _are_integers(data)):
                with np.errstate(over="ignore"):
                    data = np.array(obj, dtype.dtype)
            elif _are_integers(data):
                raise OverflowError("an integer has more than 64 bits")
        except (OverflowError, TypeError, ValueError) as error:
            kind = VerifyOverflowError if isinstance(error, OverflowError) else VerifyValueError
            raise kind(f"{obj!r:.80} cannot be an array: {error}", code="constant") from None
    try:
        return EagerArray(as_array(data, "obj"))
    except OpcError as error:
        raise with_builtin_type(error.at(caller(), "asarray")) from None


def _are_integers(data: Any) -> bool:
    return data.dtype == object and all(isinstance(entry, int | float) for entry in data.flat)


def _array(argument: Any) -> Any:
    if isinstance(argument, Array):
        return argument
    from opc.array_api._creation import asarray

    return asarray(argument)


def _operand(argument: Any) -> Any:
    return argument if argument is None or type(argument) in (bool, int, float, Dim) else _array(argument)


def _arrays(arguments: Any) -> list[Any]:
    if not isinstance(arguments, Sequence | Array | np.ndarray):
        raise VerifyTypeError(f"it takes a list of arrays, not {arguments!r:.80}", code="argument")
    return [_array(argument) for argument in arguments]


ArrayLike = Annotated[Any, _array]
"""An array of any library, or what `asarray` takes."""
Operand = Annotated[Any, _operand]
"""The same, except that a Python number takes the type of the array that it meets."""
Arrays = Annotated[Sequence[Any], _arrays]


def reading_arguments(function: Function) -> Function:
    """Converts the arguments that are annotated as arrays. In the others, arrays become Python numbers."""
    parameters = inspect.signature(function).parameters.values()
    named = {p.name: getattr(p.annotation, "__metadata__", [plain])[0] for p in parameters}
    positional = [named[p.name] for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    rest = next((named[p.name] for p in parameters if p.kind is p.VAR_POSITIONAL), plain)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            given = [(positional[k] if k < len(positional) else rest)(a) for k, a in enumerate(args)]
            return function(*given, **{name: named.get(name, plain)(a) for name, a in kwargs.items()})
        except OpcError as error:
            raise with_builtin_type(error.at(caller(), function.__name__)) from None

    return call  # type: ignore[return-value]


def staged(function: Function) -> Function:
    """For a function written over traced arrays. Outside a trace, the whole of it is compiled and run."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if (graph := graph_for((*args, *kwargs.values()))) is None:
            return evaluate(function, args, kwargs)
        with tracing_into(graph):
            named = {name: substituted(argument, graph.constant) for name, argument in kwargs.items()}
            return function(*substituted(args, graph.constant), **named)

    return reading_arguments(call)  # type: ignore[return-value]


def positive_axes(axes: Any, rank: int) -> list[int]:
    given = list(axes) if isinstance(axes, Sequence) else [axes]
    if not all(isinstance(axis, int) for axis in given):
        raise VerifyTypeError(f"axes must be integers, not {axes!r:.80}", code="argument")
    found = [axis % rank for axis in given if -rank <= axis < rank]
    if len(set(found)) < len(given):
        raise VerifyIndexError(f"{given} are not distinct axes of rank {rank}", code="axis")
    return found
