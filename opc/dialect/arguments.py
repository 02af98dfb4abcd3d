"""The kinds of argument that an op declares, as the annotations of its fields.

Any size or axis may be given at run time: a `Value` can stand for the list, or for one entry of it.
So may an element type, by its code.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from opc.dialect.body import BuiltRegion
from opc.dialect.value import Unknown, Value, literal
from opc.errors import VerifyError, suggestion
from opc.shapes import dims, grammar
from opc.shapes.dims import Dim, Shape, Size
from opc.shapes.dtypes import DType, as_dtype, from_code
from opc.shapes.types import MAX_RANK
from opc.weights import Weight


@dataclass(frozen=True, eq=False)
class Kind:
    """`accept` normalises what the user wrote. `resolve` turns its run-time operands into sizes."""

    description: str
    accept: Callable[[Any], Any]
    resolve: Callable[[Any], Any] = lambda argument: argument


def _tensor(argument: Any) -> Value:
    if isinstance(argument, Value):
        return argument
    if isinstance(argument, grammar.Word):
        return literal(grammar.parse_dim(argument))
    if isinstance(argument, bool | int | float | complex | Dim):
        if isinstance(argument, int) and abs(argument) > 2**1000:
            raise TypeError
        return literal(argument)
    raise TypeError


def _tensors(arguments: Any) -> tuple[Value, ...]:
    if not all(isinstance(argument, Value) and argument.literal is None for argument in arguments):
        raise TypeError
    return tuple(arguments)


def _size(argument: Any) -> Size | Value:
    if type(argument) is int or isinstance(argument, (Value, Dim)):
        return argument
    if isinstance(argument, bool):
        raise TypeError
    return grammar.parse_dim(argument) if isinstance(argument, str) else operator.index(argument)


def _list_of(entry: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def accept(argument: Any) -> Any:
        if isinstance(argument, Value):
            return argument
        many = isinstance(argument, (list, tuple, range)) or np.ndim(argument) > 0
        return tuple(map(entry, argument if many else [argument]))

    return accept


def _elements(value: Value) -> Shape:
    if not value.dtype.is_integer or value.rank > 1:
        raise VerifyError(f"sizes and axes must be integers of rank 0 or 1, not {value}", code="argument")
    if value.type.values is not None:
        return value.type.values
    if not isinstance(value.size, int) or value.size > 2 * MAX_RANK:
        raise Unknown
    return tuple(dims.fresh(signed=True) for _ in range(value.size))


def _resolve_size(argument: Any) -> Any:
    if not isinstance(argument, Value):
        return argument
    if len(elements := _elements(argument)) != 1:
        raise VerifyError(f"one size or axis needs one element, not {argument}", code="argument")
    return elements[0]


def _resolve_sizes(argument: Any) -> Any:
    return _elements(argument) if isinstance(argument, Value) else tuple(map(_resolve_size, argument))


def _fixed(size: Size) -> int:
    if not isinstance(size, int):
        raise Unknown
    return size


def _flag(argument: Any) -> bool:
    if not isinstance(argument, int | np.bool_ | np.integer) or argument not in (0, 1):
        raise TypeError
    return bool(argument)


def _instance_of(type: type) -> Callable[[Any], Any]:
    def accept(argument: Any) -> Any:
        if not isinstance(argument, type):
            raise TypeError
        return argument

    return accept


def _region(argument: Any) -> Any:
    if not isinstance(argument, BuiltRegion) and not callable(argument):
        raise TypeError
    return argument


def choice(*words: str) -> Kind:
    def accept(argument: Any) -> str:
        if not isinstance(argument, str) or argument not in words:
            hint = suggestion(str(argument), words)
            raise VerifyError(f"{argument!r} is not one of {', '.join(words)}", code="argument", hint=hint)
        return str(argument)

    return Kind(" | ".join(words), accept)


TENSOR = Kind("a tensor or a number", _tensor)
TENSORS = Kind("tensors", _tensors)
SIZES = Kind("a list of sizes", _list_of(_size), _resolve_sizes)
REGION = Kind("a region, or a function that builds one", _region)
_SIZE = Kind("a size", _size, _resolve_size)
_AXES = Kind("a list of integers", _list_of(_size), lambda a: tuple(map(_fixed, _resolve_sizes(a))))
_BOUNDS = Kind("a list of sizes or none", _list_of(lambda a: a if a is None else _size(a)), _resolve_sizes)
_INTEGER = Kind("an integer", _size, lambda a: _fixed(_resolve_size(a)))
_DTYPE = Kind(
    "an element type",
    lambda a: a if isinstance(a, Value) else as_dtype(a),
    lambda a: from_code(_INTEGER.resolve(a)) if isinstance(a, Value) else a,
)
SIZE_KINDS = (SIZES, _SIZE, _BOUNDS)
"""Those whose run-time operands may be data, since they set no rank."""

Tensor = Annotated[Value, TENSOR]
OptionalTensor = Annotated[Value | None, TENSOR]
Tensors = Annotated[tuple[Value, ...], TENSORS]
OneSize = Annotated[Size, _SIZE]
OptionalSize = Annotated[Size | None, _SIZE]
Sizes = Annotated[Shape, SIZES]
OptionalSizes = Annotated[Shape | None, SIZES]
Bounds = Annotated[tuple[Size | None, ...], _BOUNDS]
Integer = Annotated[int, _INTEGER]
OptionalInteger = Annotated[int | None, _INTEGER]
Integers = Annotated[tuple[int, ...], _AXES]
OptionalIntegers = Annotated[tuple[int, ...] | None, _AXES]
Flag = Annotated[bool, Kind("true or false", _flag)]
Text = Annotated[str, Kind("text", _instance_of(str))]
Names = Annotated[tuple[str, ...], Kind("a list of names", _list_of(_instance_of(str)))]
_DATA = Kind("an array", _instance_of(Weight))
Data = Annotated[Weight, _DATA]
OptionalData = Annotated[Weight | None, _DATA]
Subgraph = Annotated[BuiltRegion, REGION]
ElementType = Annotated[DType, _DTYPE]
OptionalElementType = Annotated[DType | None, _DTYPE]
Convention = Annotated[str, choice("numpy", "torch", "paddle", "onnx")]
