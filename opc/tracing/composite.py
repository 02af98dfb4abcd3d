"""Ops defined outside the package."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from opc.dialect import arguments as kinds
from opc.dialect.builder import Builder, Composite
from opc.dialect.value import Unknown, Value, literal
from opc.errors import VerifyError
from opc.tracing.eager import call_op
from opc.tracing.graph import Graph, TracedArray, tracing_into

Function = TypeVar("Function", bound=Callable[..., Any])


def composite(function: Function) -> Function:
    """Define an op by a function over `opc.array_api`. Its shape rule and kernels follow from that.

    Positional parameters are tensors. Keyword-only ones need a default, whose type says what they hold.
    """
    hints: dict[str, Any] = {}
    members: dict[str, Any] = {
        "name": function.__name__,
        "__doc__": function.__doc__,
        "__annotations__": hints,
    }
    parameters = inspect.signature(function).parameters
    by_type = {bool: kinds.Flag, int: kinds.Integer, float: kinds.Tensor, str: kinds.Text, tuple: kinds.Sizes}
    for name, parameter in parameters.items():
        is_tensor = parameter.kind is not parameter.KEYWORD_ONLY
        if not is_tensor and type(parameter.default) not in by_type:
            raise VerifyError(
                f"{name!r} needs a bool, int, float, str or tuple as its default", op=function.__name__
            )
        hints[name] = kinds.Tensor if is_tensor else by_type[type(parameter.default)]
        if not is_tensor:
            members[name] = (
                literal(parameter.default) if isinstance(parameter.default, float) else parameter.default
            )

    def decompose(op: Composite, g: Builder) -> Value:
        graph = Graph()
        graph._builder, graph._is_tracing_composite = g, True

        def wrap(argument: Any) -> Any:
            return (
                (TracedArray(graph, argument) if argument.literal is None else argument.literal)
                if isinstance(argument, Value)
                else argument
            )

        given = {name: wrap(getattr(op, name)) for name in parameters}
        args = [given.pop(name) for name, p in parameters.items() if p.kind is not p.KEYWORD_ONLY]
        if not all(value.type.is_known for value in op.operands):
            raise Unknown
        with tracing_into(graph):
            result = function(*args, **given)
        if not isinstance(result, TracedArray):
            raise VerifyError(f"a composite must return one array, not {type(result).__name__}")
        return result._value

    type(function.__name__, (Composite,), members | {"decompose": decompose})
    return wraps(function)(lambda *args, **kwargs: call_op(function.__name__, *args, **kwargs))  # type: ignore[return-value]
