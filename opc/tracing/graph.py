"""Building a model op by op."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NoReturn

import numpy as np

from opc.api.module import Module, as_type
from opc.dialect.attributes import location_attr
from opc.dialect.builder import Builder
from opc.dialect.definition import definition, definitions
from opc.dialect.ops.elementwise import Elementwise
from opc.dialect.replay import Replay
from opc.dialect.value import Value
from opc.errors import Location, OpcError, VerifyError, VerifyTypeError, suggestion, with_builtin_type
from opc.frontends import Imported
from opc.runtime.arrays import as_array
from opc.shapes import dims
from opc.shapes.dims import Dim
from opc.shapes.dtypes import DType, as_dtype
from opc.shapes.logic import Condition
from opc.shapes.types import TensorType
from opc.tracing import indexing
from opc.tracing.array import Array, OpenDType
from opc.tracing.views import Link, Memory, link_by_op

_PACKAGE = str(Path(__file__).parent.parent / "_")[:-1]

tracing: ContextVar[Graph | None] = dims.tracing
"""The graph that array functions add to. Without one they run at once."""


@contextlib.contextmanager
def tracing_into(graph: Graph | None) -> Iterator[None]:
    token = tracing.set(graph)
    try:
        yield
    finally:
        tracing.reset(token)


@cache
def _column(code: CodeType, instruction: int) -> int:
    position = next(itertools.islice(code.co_positions(), instruction // 2, None))
    return (position[2] or 0) + 1


def caller(name: str | None = None) -> Location:
    """The place in the user's code from which opc was called."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith((_PACKAGE, contextlib.__file__)):
        frame = frame.f_back
    if frame is None:
        return Location(name=name)
    return Location(frame.f_code.co_filename, frame.f_lineno, _column(frame.f_code, frame.f_lasti), name)


class TracedArray(Array):
    """What a traced function's arguments are, and what a `Graph`'s methods return. It has no data."""

    # NumPy's operators then leave `ndarray + Array` to this class, and its functions reach `_refuse`.
    __array_priority__ = 100

    def __init__(self, graph: Graph, value: Value, is_weak: bool = False) -> None:
        self._graph, self._latest, self._is_weak = graph, value, is_weak
        self._memory, self._writes_seen = Memory(depth=graph._builder.depth), 0
        self._link: Link | None = None

    @property
    def type(self) -> TensorType:
        return self._latest.type

    @property
    def _value(self) -> Value:
        if self._link and self._writes_seen != self._memory.writes:
            value = self._link.read(self._link.base)._value
            # What a region computes is gone after it.
            if self._graph._builder.depth > self._memory.depth:
                return value  # type: ignore[no-any-return]
            self._latest, self._writes_seen = value, self._memory.writes
        return self._latest

    def _apply(self, name: str, *operands: Any) -> Any:
        return self._graph.apply(name, *operands)

    def _view(self, op: str, *arguments: Any) -> Any:
        view = self._apply(op, self, *arguments)
        return view._linked(link_by_op(self, op, arguments))

    def _linked(self, link: Link) -> TracedArray:
        self._link, self._memory = link, link.base._memory
        self._writes_seen = self._memory.writes
        return self

    def _store(self, new: TracedArray) -> None:
        value = new._value
        with self._graph._building():
            if self._link:
                self._link.base._store(self._link.write(self._link.base, new))
            else:
                self._memory.note_write(self._graph._builder.depth)
        self._latest, self._writes_seen = value, self._memory.writes

    def _update(self, result: Any) -> Any:
        if self._is_weak:
            return result
        self._store(self._fitted(result))
        return self

    def __getitem__(self, key: Any, /) -> Any:
        g = self._graph
        part = indexing.select(g, self, key)
        if not indexing.is_view(key, self.ndim):
            return part
        is_dense = indexing.keeps_dense(key) and (self._link is None or self._link.is_dense)
        read, write = partial(indexing.select, g, key=key), lambda x, view: indexing.replaced(g, x, key, view)
        return part._linked(Link(self, read, write, is_dense, key))

    def __setitem__(self, key: Any, value: Any, /) -> None:
        # In `x[key] += 1`, the view has written through already.
        link = value._link if isinstance(value, TracedArray) else None
        if not (link and link.base is self and link.key is key and key is not None):
            self._store(indexing.replaced(self._graph, self, key, value))

    def __copy__(self) -> TracedArray:
        return TracedArray(self._graph, self._value, self._is_weak)

    def __deepcopy__(self, memo: Any) -> TracedArray:
        return self.__copy__()

    def __repr__(self) -> str:
        return f"<opc.Array {self.type}>"

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        message = f"the elements of a traced {self.type} are not known until the call"
        hint = "use opc.array_api's functions on it, and `where` in place of `if`"
        raise VerifyTypeError(message, code="traced", location=caller(), hint=hint)

    __bool__ = __int__ = __index__ = __float__ = __complex__ = __array__ = _refuse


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
            hint = None if op.startswith("_") else suggestion(op, definitions())
            raise AttributeError(f"a Graph has no op {op!r}" + (f"; {hint}" if hint else ""))
        return partial(self.apply, op)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *definitions()]

    def input(self, name: str, type: str | TensorType) -> TracedArray:
        return self._named(name, self._builder.input(name, as_type(type)))

    def parameter(self, name: str, default: Any, dtype: Any = None) -> TracedArray:
        """A number or a list that a call may set. An integer is also the dim `name`. Floats are f64."""
        shape = (len(default),) if isinstance(default, list | tuple) else ()
        type = TensorType(
            as_dtype(dtype or (np.asarray(default).dtype if shape else default.__class__)), shape
        )
        return self._named(name, self._builder.input(name, type, default))

    def output(self, name: str, value: Any) -> None:
        if name in self._outputs:
            raise VerifyError(f"there are two outputs named {name!r}", code="function", location=caller())
        tensor = value if isinstance(value, TracedArray) else self.apply("constant", as_array(value, name))
        self._outputs[name] = self._unwrap(tensor)
        self._types.setdefault(name, tensor.type)

    def require(self, condition: Condition, message: str, code: str = "guard") -> None:
        """Refuse the calls whose sizes do not meet a condition."""
        with self._building():
            self._builder.ensure(condition, message, code)

    def dim_as_float(self, dim: Dim) -> TracedArray:
        return TracedArray(self, self.apply("full", (), dim, DType.f64)._value, is_weak=True)

    def _place(self, name: str | None) -> Location | None:
        return caller(name)

    @contextlib.contextmanager
    def _building(self, op: str | None = None, name: str | None = None) -> Iterator[None]:
        g = self._builder
        try:
            with g.at(g.location if self._is_tracing_composite else location_attr(self._place(name), op)):
                yield
        except OpcError as error:
            raise with_builtin_type(error) from None

    def apply(self, op: str, /, *args: Any, name: str | None = None, **kwargs: Any) -> Any:
        """Add the op of that name. Gives an array, or a tuple of them for an op with several results."""
        kind, g = definition(op), self._builder
        if like := next(([a.array] for a in (*args, *kwargs.values()) if isinstance(a, OpenDType)), None):
            return self.cast_like(self._in_own_type(kind.name, args, kwargs), *like, name=name)
        with self._building(kind.name, name):
            is_weak = False
            if issubclass(kind, Elementwise) and any(isinstance(a, TracedArray) and a._is_weak for a in args):
                args, is_weak = self._settle_weak(args)
            result = g.apply(op, *map(self._unwrap, args), **{k: self._unwrap(v) for k, v in kwargs.items()})
        if isinstance(result, tuple):
            return tuple(self._named(name and f"{name}#{k}", value) for k, value in enumerate(result))
        return self._named(name, result, is_weak and result.type.dtype in (DType.f64, DType.i64))

    def _in_own_type(self, op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The op's result without the open element type that it was given. A Python float is not rounded."""
        if op == "cast":
            return args[0]
        own = DType.f64 if any(isinstance(a, float) for a in args) else None
        named: dict[str, Any] = {key: own if isinstance(a, OpenDType) else a for key, a in kwargs.items()}
        return self.apply(op, *(own if isinstance(a, OpenDType) else a for a in args), **named)

    def _settle_weak(self, args: tuple[Any, ...]) -> tuple[tuple[Any, ...], bool]:
        """A Python number that is traced, or a float computed from dims, takes the type of the array that it
        meets, as a Python number does."""
        strong = [a.dtype for a in args if isinstance(a, TracedArray) and not a._is_weak and a.dtype]

        def met(weak: TracedArray) -> Any:
            dtype = next((dtype for dtype in strong if dtype.kind >= weak.dtype.kind), weak.dtype)
            return weak.astype(dtype)

        settled = (met(a) if isinstance(a, TracedArray) and a._is_weak else a for a in args)
        return tuple(settled), all(a._is_weak for a in args if isinstance(a, TracedArray))

    def _named(self, name: str | None, value: Value, is_weak: bool = False) -> TracedArray:
        if name:
            self._types[name] = value.type
            self._builder.label(value, name)
        return TracedArray(self, value, is_weak)

    def _unwrap(self, argument: Any) -> Any:
        if isinstance(argument, TracedArray):
            if argument._value.builder is not self._builder:
                raise VerifyError("an operand belongs to another graph or trace", code="argument")
            if not self._builder.is_visible(value := argument._value):
                message = "an array that was made in a branch or a loop is used outside it"
                raise VerifyError(message, code="argument", location=caller(), hint="return it from there")
            return value
        if hasattr(argument, "__dlpack__"):
            return as_array(argument, "constant")
        return [*map(self._unwrap, argument)] if isinstance(argument, list | tuple) else argument

    def build(self) -> Module:
        """The module so far. The graph can go on growing."""
        if not self._outputs:
            raise VerifyError(f"the graph {self.name!r} has no output", code="function", location=caller())
        with self._builder.draft("main", self._outputs) as draft:
            function = Replay(g := Builder(), checked=True).function(draft)
        return Module(Imported(function, dict(self._types), guards=list(g.guards.values())), self.name)
