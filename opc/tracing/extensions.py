"""Teaching a front end an op of one's own."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from opc.api.module import as_type
from opc.caching import extensions
from opc.dialect.definition import values_in
from opc.dialect.operation import map_leaves
from opc.dialect.value import Unknown, Value
from opc.errors import UnsupportedError, VerifyError, suggestion
from opc.frontends import formats
from opc.frontends.mapping import OpNode, Rule, Table
from opc.frontends.mapping.table import FRONT_ENDS
from opc.shapes.types import TensorType
from opc.tracing.graph import Graph, TracedArray, tracing_into

Function = TypeVar("Function", bound=Callable[..., Any])


def register_op(
    source: str, op: str, /, *, since: int = 0, shape_only: bool = False
) -> Callable[[Function], Function]:
    """A decorator that defines the op `op` of `onnx`, `torch` or `paddle`, from its version `since` on.

    The function takes the node's inputs by position and its attributes by name. It computes the results with
    `opc.array_api`. With `shape_only` it takes and gives types instead: models with the op then verify, but
    do not compile. It rejects a node by raising `ValueError`.
    """
    if source not in FRONT_ENDS:
        raise UnsupportedError(f"there is no front end {source!r}", hint=suggestion(source, FRONT_ENDS))
    formats.front_end(source)

    def register(function: Function) -> Function:
        def translate(node: OpNode, /, *args: Any, **kwargs: Any) -> list[Value]:
            operands = values_in(map_leaves([args, [*kwargs.values()]], lambda leaf: leaf))
            if any(x.type.dtype is None or x.type.shape is None for x in operands):
                raise Unknown
            try:
                return (_types if shape_only else _values)(node, function, args, kwargs)
            except ValueError as error:
                raise VerifyError(str(error), code="custom-op") from error

        own = inspect.signature(function)
        node = inspect.Parameter("_node", inspect.Parameter.POSITIONAL_ONLY)
        setattr(translate, "__signature__", own.replace(parameters=[node, *own.parameters.values()]))  # noqa: B010
        extensions.append(op)
        Table.of(source).add(op, Rule(translate, since, only_types=shape_only))
        return function

    return register


def _call(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], wrap: Callable[[Value], Any]
) -> list[Any]:
    def convert(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [convert(entry) for entry in argument]
        return wrap(argument) if isinstance(argument, Value) else argument

    results = function(*map(convert, args), **{name: convert(each) for name, each in kwargs.items()})
    return list(results) if isinstance(results, list | tuple) else [results]


def _types(
    node: OpNode, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[Value]:
    results = _call(function, args, kwargs, lambda value: value.type)
    for result in results:
        node.require(
            isinstance(result, str | TensorType), "custom-op", f"its rule gave {result!r}, not a type"
        )
    # The elements that are known of an operand say nothing about a result of the same type.
    return [Value(TensorType(type.dtype, type.shape), builder=node.g) for type in map(as_type, results)]


def _values(
    node: OpNode, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[Value]:
    graph = Graph()
    graph._builder, graph._is_tracing_composite = node.g, True
    with tracing_into(graph):
        results = _call(function, args, kwargs, lambda value: TracedArray(graph, value))
    for result in results:
        hint = "a rule that gives types needs shape_only=True"
        node.require(
            isinstance(result, TracedArray), "custom-op", f"its rule gave {result!r}, not an array", hint
        )
    return [graph._unwrap(result) for result in results]
