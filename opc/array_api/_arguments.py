"""Reading the arguments of an array function, and running it in a trace or at once."""

import inspect
from collections.abc import Callable, Sequence
from copy import copy
from functools import wraps
from typing import Annotated, Any, TypeVar

import numpy as np

from opc.array_api._conversion import asarray
from opc.errors import (
    OpcError,
    VerifyIndexError,
    VerifyTypeError,
    with_builtin_type,
)
from opc.shapes.dims import Dim
from opc.tracing.array import Array, plain
from opc.tracing.eager import evaluate, graph_for, substituted
from opc.tracing.graph import TracedArray, caller, tracing_into
from opc.tracing.trees import map_tree

Function = TypeVar("Function", bound=Callable[..., Any])


def _array(argument: Any) -> Any:
    return argument if isinstance(argument, Array) else asarray(argument)


def _operand(argument: Any) -> Any:
    return (
        argument
        if argument is None or type(argument) in (bool, int, float, complex, Dim)
        else _array(argument)
    )


def _arrays(arguments: Any) -> list[Any]:
    if not isinstance(arguments, Sequence | Array | np.ndarray):
        raise VerifyTypeError(f"it takes a list of arrays, not {arguments!r:.80}", code="argument")
    return [_array(argument) for argument in arguments]


def integer(argument: Any) -> Any:
    number = plain(argument)
    if isinstance(number, float) and number.is_integer():
        return int(number)
    if not isinstance(number, int | Dim | TracedArray):
        raise VerifyTypeError(f"an integer is needed, not {argument!r:.80}", code="argument")
    return number


ArrayLike = Annotated[Any, _array]
"""An array of any library, or what `asarray` takes."""
Operand = Annotated[Any, _operand]
"""The same, except that a Python number takes the type of the array that it meets."""
Arrays = Annotated[Sequence[Any], _arrays]
Integer = Annotated[Any, integer]
"""A Python integer, or in a trace also a dim or a traced array."""


def named(name: str, doc: str | None = None) -> Callable[[Function], Function]:
    """Gives a function the name under which its errors and `help` show it."""

    def rename(function: Function) -> Function:
        function.__name__ = function.__qualname__ = name
        function.__doc__ = doc
        return function

    return rename


def reading_arguments(function: Function) -> Function:
    """Converts the arguments that are annotated as arrays. In the others, arrays become Python numbers."""
    parameters = inspect.signature(function).parameters.values()
    # Each parameter's reader is the function in its `Annotated` type.
    readers = {p.name: getattr(p.annotation, "__metadata__", [plain])[0] for p in parameters}
    positional = [readers[p.name] for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    rest = next((readers[p.name] for p in parameters if p.kind is p.VAR_POSITIONAL), plain)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            given = [(positional[k] if k < len(positional) else rest)(a) for k, a in enumerate(args)]
            return function(*given, **{name: readers.get(name, plain)(a) for name, a in kwargs.items()})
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
            keywords = {name: substituted(argument, graph.constant) for name, argument in kwargs.items()}
            result = function(*substituted(args, graph.constant), **keywords)
        # It may be a view of an argument, or the argument itself, where the eager call gives a new array.
        return map_tree(result, lambda path, array: copy(array))

    return reading_arguments(call)  # type: ignore[return-value]


def positive_axis(axis: Any, rank: int) -> int:
    if not isinstance(axis, int):
        raise VerifyTypeError(f"an axis is an integer, not {axis!r:.80}", code="argument")
    if not -rank <= axis < rank:
        raise VerifyIndexError(f"axis {axis} is out of range for rank {rank}", code="axis")
    return axis % rank


def positive_axes(axes: Any, rank: int) -> list[int]:
    found = [positive_axis(axis, rank) for axis in (axes if isinstance(axes, Sequence) else [axes])]
    if len(set(found)) < len(found):
        raise VerifyIndexError(f"the axes {list(axes)} name an axis twice", code="axis")
    return found
