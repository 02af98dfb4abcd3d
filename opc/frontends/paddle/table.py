"""The table of Paddle's ops.

A rule takes the op's operands in order, then its attributes by name. Paddle moves an argument between the
two from one release to the next, and one parameter serves both. A file can hold anything, so the arguments
are checked against the rule's annotations before it runs.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache, wraps
from types import UnionType
from typing import Any, TypeAlias, TypeVar, get_args, get_origin

from opc.dialect.arguments import SIZES
from opc.dialect.builder import Builder
from opc.dialect.ops.creation import number_as
from opc.dialect.value import Unknown, Value, literal
from opc.errors import UnsupportedError, VerifyError
from opc.frontends.mapping import OpNode, Table
from opc.frontends.mapping.folding import readable
from opc.frontends.mapping.sequences import Listed, Packed
from opc.shapes import dims
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import DType, as_dtype
from opc.shapes.types import UNKNOWN

TABLE = Table("paddle")
UNSET = Value(UNKNOWN)
"""A result that Paddle declares, but does not fill in."""

Scalar: TypeAlias = Value | float
"""A number, as an attribute or as a tensor of one element."""
Whole: TypeAlias = Scalar
"""A scalar that is a size or an axis."""
IntArray: TypeAlias = Value | list[Value] | list[int]
"""Sizes or axes, as an attribute, as one tensor, or as a tensor for each."""
Numbers: TypeAlias = Value
"""A small tensor whose elements set a size."""
Function = TypeVar("Function", bound=Callable[..., Any])

_WORDS = {
    Listed: "a tensor array",
    Packed: "one that grows",
    Value: "a tensor",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    str: "text",
}


def _fits(argument: Any, hint: Any) -> bool:
    if get_origin(hint) is UnionType:
        return any(_fits(argument, part) for part in get_args(hint))
    if get_origin(hint) is list:
        return isinstance(argument, list) and all(_fits(entry, get_args(hint)[0]) for entry in argument)
    if hint in (int, float) and isinstance(argument, int):
        return abs(argument) < 2**64
    return isinstance(argument, hint)


def _described(hint: Any) -> str:
    if get_origin(hint) is UnionType:
        return " or ".join(map(_described, get_args(hint)))
    return f"a list, each {_described(get_args(hint)[0])}" if get_origin(hint) else _WORDS.get(hint, "absent")


def op(names: str) -> Callable[[Function], Function]:
    """Register a rule for the ops of these names."""

    def register(function: Function) -> Function:
        signature = cache(lambda: inspect.signature(function, eval_str=True))

        @wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            for name, argument in signature().bind(*args, **kwargs).arguments.items():
                if not _fits(argument, hint := signature().parameters[name].annotation):
                    if hint == Listed | Packed and isinstance(argument, Value) and not argument.type.dtype:
                        raise Unknown  # The op that makes the array has failed.
                    message = f"{name!r} must be {_described(hint)}, not {argument!r:.80}"
                    raise VerifyError(message, code="argument")
            results, node = function(*args, **kwargs), args[0]
            if isinstance(results, Value) and node.call.count > 1:
                node.refuse("opc gives only its first result")
            return results

        hints = function.__annotations__.items()
        reads = tuple(name for name, hint in hints if hint.startswith(("IntArray", "Numbers", "Whole")))
        TABLE.rule(*names.split(), reads=reads)(checked)
        return function

    return register


def element_type(name: str | None, default: DType | None = None) -> DType:
    if default and (name is None or name.startswith("Undefined")):
        return default
    try:
        return as_dtype(name)
    except VerifyError:
        raise UnsupportedError(f"{name!r} is not an element type of opc", code="dtype") from None


def sizes(entries: IntArray) -> Shape:
    """The sizes that tensors hold. Those that are data are read."""

    def read(entry: Any) -> Any:
        is_data = isinstance(entry, Value) and entry.type.values is None and entry.type.is_known
        return (
            readable(entry.builder, entry)
            if is_data and entry.dtype.is_integer and entry.size != 0
            else entry
        )

    return _resolved(read(entries) if isinstance(entries, Value) else [*map(read, entries)])


def _resolved(entries: IntArray) -> Shape:
    found: Shape = SIZES.resolve(SIZES.accept(entries))
    if any(map(dims.is_unknown, found)):
        raise Unknown
    return found


def integers(entries: IntArray) -> list[int]:
    """Axes and the like. If only the call gives them, the model is compiled for each value."""
    found = _resolved(entries)
    if not all(isinstance(entry, int) for entry in found):
        raise Unknown
    return list(map(int, found))


def number(node: OpNode, given: Scalar) -> Value | float:
    """The number itself where it is a constant, otherwise a tensor of rank 0."""
    if not isinstance(given, Value):
        return given
    node.require(given.size == 1, "scalar", f"a number needs one element, not {given}")
    constant = node.g.splat_of(given)
    return node.g.reshape(given, ()) if constant is None else constant


def size(node: OpNode, given: Whole) -> Size:
    """Paddle passes some integers in tensors of a float type."""
    found = number(node, given)
    if isinstance(found, Value):
        return sizes([node.g.coerce(found, DType.i64)])[0]
    node.require(abs(found) < 2**63, "argument", f"{found} cannot be a size or an axis")
    return int(found)


def integer(node: OpNode, given: Whole) -> int:
    if not isinstance(found := size(node, given), int):
        raise Unknown
    return found


def _is_narrow(dtype: DType) -> bool:
    return dtype.is_integer and dtype.itemsize < 4


def converted(g: Builder, x: Value, dtype: DType) -> Value:
    """A float reaches a narrow integer type by way of i32, so it wraps around."""
    return g.coerce(g.coerce(x, DType.i32) if x.dtype.is_float and _is_narrow(dtype) else x, dtype)


def scalar(node: OpNode, given: Scalar, dtype: DType) -> Value:
    found = number(node, given)
    if isinstance(found, Value):
        return converted(node.g, found, dtype)
    return constant(node.g, (), found, dtype)


def constant(g: Builder, shape: Any, value: float, dtype: DType) -> Value:
    value = number_as(value, DType.i32).item() if _is_narrow(dtype) else value
    return g.full(shape, literal(value if dtype.is_inexact else number_as(value, dtype).item()), dtype)


def axes_of(node: OpNode, x: Value, axes: IntArray | None, are_all: bool = False) -> list[int]:
    """No axes mean all of them. A tensor of rank 0 takes axis 0 or -1, and has none."""
    named = [] if are_all or axes is None else [node.axis(axis, x.rank or 1) for axis in integers(axes)]
    return named if named and x.rank else list(range(x.rank))


def require_choice(node: OpNode, name: str, given: str, *choices: str) -> None:
    node.require(
        given in choices, "argument", f"{name} is {given!r}, and must be one of {', '.join(choices)}"
    )


def require_entries(node: OpNode, count: int, **lists: Sequence[Size]) -> None:
    for name, entries in lists.items():
        is_valid = len(entries) == count and all(entry > 0 for entry in entries if isinstance(entry, int))
        node.require(is_valid, "argument", f"{name} needs {count} positive entries, not {list(entries)}")


def channels_first(node: OpNode, x: Value, data_format: str, function: Callable[[Value], Value]) -> Value:
    """Apply a function of `[N, C, ...]` to a tensor in either layout."""
    if x.rank < 3 or not data_format.endswith("C") or data_format == "NC":
        return function(x)
    y = function(node.g.transpose(x, [0, x.rank - 1, *range(1, x.rank - 1)]))
    return node.g.transpose(y, [0, *range(2, y.rank), 1])
