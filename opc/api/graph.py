"""Building a model op by op."""

from __future__ import annotations

import inspect
import itertools
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, TypeVar

from opc.api.array import Array, tracing
from opc.api.module import Module, as_type
from opc.dialect import arguments as kinds
from opc.dialect.attributes import location_attr
from opc.dialect.builder import Builder, Composite
from opc.dialect.definition import definition, definitions
from opc.dialect.ops.elementwise import Elementwise
from opc.dialect.replay import Replay
from opc.dialect.value import Unknown, Value, literal
from opc.errors import Location, VerifyError
from opc.frontends import Imported
from opc.runtime.arrays import as_array
from opc.shapes.dtypes import DType, as_dtype
from opc.shapes.logic import Condition
from opc.shapes.signature import Number
from opc.shapes.types import TensorType

_PACKAGE = str(Path(__file__).parent.parent / "_")[:-1]
Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _column(code: CodeType, instruction: int) -> int:
    position = next(itertools.islice(code.co_positions(), instruction // 2, None))
    return (position[2] or 0) + 1


def _caller(name: str | None = None) -> Location:
    """The place in the user's code from which opc was called."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    if frame is None:
        return Location(name=name)
    return Location(frame.f_code.co_filename, frame.f_lineno, _column(frame.f_code, frame.f_lasti), name)


class Graph:
    """Every op is a method, checked when it is called. `name=` names the node in errors and reports."""

    def __init__(self, name: str = "model") -> None:
        self.name = name
        self._builder = Builder()
        self._outputs: dict[str, Value] = {}
        self._types: dict[str, TensorType] = {}
        self._is_tracing_composite = False

    def __getattr__(self, op: str) -> Callable[..., Any]:
        if op not in definitions():
            raise AttributeError(f"a Graph has no op {op!r}")
        return partial(self.apply, op)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *definitions()]

    def input(self, name: str, type: str | TensorType) -> Array:
        return self._named(name, self._builder.input(name, as_type(type)))

    def parameter(self, name: str, default: Number, dtype: Any = None) -> Array:
        """A scalar that a call may set. An integer one is also the dim `name`. Floats default to f64."""
        type = TensorType(as_dtype(dtype or default.__class__), ())
        return self._named(name, self._builder.input(name, type, default))

    def output(self, name: str, value: Any) -> None:
        if name in self._outputs:
            raise VerifyError(f"there are two outputs named {name!r}", code="function", location=_caller())
        tensor = value if isinstance(value, Array) else self.apply("constant", as_array(value, name))
        self._outputs[name] = self._unwrap(tensor)
        self._types.setdefault(name, tensor.type)

    def require(self, condition: Condition, message: str) -> None:
        """Refuse the calls whose sizes do not meet a condition."""
        with self._builder.at(location_attr(_caller())):
            self._builder.ensure(condition, message)

    def apply(self, op: str, /, *args: Any, name: str | None = None, **kwargs: Any) -> Any:
        """Add the op of that name. Gives an array, or a tuple of them for an op with several results."""
        kind, g = definition(op), self._builder
        with g.at(g.location if self._is_tracing_composite else location_attr(_caller(name), kind.name)):
            is_weak = False
            if issubclass(kind, Elementwise) and any(isinstance(a, Array) and a._is_weak for a in args):
                args, is_weak = self._settle_weak(args)
            result = g.apply(op, *map(self._unwrap, args), **{k: self._unwrap(v) for k, v in kwargs.items()})
        if isinstance(result, tuple):
            return tuple(self._named(name and f"{name}#{k}", value) for k, value in enumerate(result))
        return self._named(name, result, is_weak and result.type.dtype is DType.f64)

    def _settle_weak(self, args: tuple[Any, ...]) -> tuple[tuple[Any, ...], bool]:
        """A float computed from dims takes the type of the array that it meets, as a Python float does."""
        strong = [a.dtype for a in args if isinstance(a, Array) and not a._is_weak]
        dtype = next((dtype for dtype in strong if dtype and dtype.is_float), DType.f64)
        return tuple(a.astype(dtype) if isinstance(a, Array) and a._is_weak else a for a in args), not strong

    def _named(self, name: str | None, value: Value, is_weak: bool = False) -> Array:
        if name:
            self._types[name] = value.type
            self._builder.label(value, name)
        return Array(self, value, is_weak)

    def _unwrap(self, argument: Any) -> Any:
        if isinstance(argument, Array):
            if argument._value.builder is not self._builder:
                raise VerifyError("an operand belongs to another graph or trace", code="argument")
            return argument._value
        if hasattr(argument, "__dlpack__"):
            return as_array(argument, "constant")
        return [*map(self._unwrap, argument)] if isinstance(argument, list | tuple) else argument

    def build(self) -> Module:
        """The module so far. The graph can go on growing."""
        if not self._outputs:
            raise VerifyError(f"the graph {self.name!r} has no output", code="function", location=_caller())
        with self._builder.draft("main", self._outputs) as draft:
            function = Replay(Builder(), checked=True).function(draft)
        return Module(Imported(function, dict(self._types)), self.name)


def call_op(op: str, /, *args: Any, **kwargs: Any) -> Any:
    """Add an op to the graph of its operands, or else to the one that is being traced."""
    groups = (given if isinstance(given, list | tuple) else [given] for given in (*args, *kwargs.values()))
    owners = (leaf._graph for group in groups for leaf in group if isinstance(leaf, Array))
    if (graph := next(owners, None) or tracing.get()) is None:
        hint = "call it from a function that is given to opc.jit or opc.trace"
        raise VerifyError(
            "there is no graph to add it to", code="not-tracing", op=op, location=_caller(), hint=hint
        )
    return graph.apply(op, *args, **kwargs)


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
                (Array(graph, argument) if argument.literal is None else argument.literal)
                if isinstance(argument, Value)
                else argument
            )

        given = {name: wrap(getattr(op, name)) for name in parameters}
        args = [given.pop(name) for name, p in parameters.items() if p.kind is not p.KEYWORD_ONLY]
        if not all(value.type.is_known for value in op.operands):
            raise Unknown
        token = tracing.set(graph)
        try:
            result = function(*args, **given)
        finally:
            tracing.reset(token)
        if not isinstance(result, Array):
            raise VerifyError(f"a composite must return one array, not {type(result).__name__}")
        return result._value

    definitions()
    type(function.__name__, (Composite,), members | {"decompose": decompose})
    return wraps(function)(lambda *args, **kwargs: call_op(function.__name__, *args, **kwargs))  # type: ignore[return-value]
