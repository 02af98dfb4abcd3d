"""Arrays with data, and running an array function at once: it is traced, compiled, cached and called."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from opc.api.executable import compile
from opc.caching import remember
from opc.dialect.builder import Builder
from opc.dialect.definition import Op, definition
from opc.dialect.ops.broadcast import BroadcastTo, Expand
from opc.dialect.ops.creation import number_as
from opc.dialect.ops.elementwise import Elementwise
from opc.dialect.ops.reshape import Transpose
from opc.dialect.ops.slicing import Reverse
from opc.dialect.value import Value
from opc.errors import (
    OpcError,
    VerifyBufferError,
    VerifyOverflowError,
    VerifyTypeError,
    VerifyValueError,
    with_builtin_type,
)
from opc.runtime import dlpack
from opc.runtime.arrays import as_array
from opc.shapes import dims, dtypes
from opc.shapes.dtypes import DType, as_dtype
from opc.shapes.types import TensorType
from opc.tracing import indexing
from opc.tracing.array import Array, check_device, plain
from opc.tracing.graph import Graph, TracedArray, caller, tracing, tracing_into
from opc.tracing.jit import laid_out
from opc.tracing.trees import map_tree

_DLPACK_CPU = (1, 0)
_ANY_LENGTH = (dims.symbol("n"),)
_compiled: dict[Any, Callable[[Sequence[dtypes.Array]], Any]] = {}
_dtype_of = cache(as_dtype)


def eager_target() -> str:
    return os.environ.get("OPC_EAGER_TARGET") or "interp"


class EagerArray(Array):
    """An array with data. It shares memory where a NumPy array would."""

    # NumPy's operators then leave `ndarray + Array` to this class, and its functions still read it.
    __array_priority__ = 100

    def __init__(self, data: dtypes.Array) -> None:
        self._data, self._type = data, TensorType(_dtype_of(data.dtype), data.shape)

    @property
    def type(self) -> TensorType:
        return self._type

    def _apply(self, name: str, *operands: Any) -> Any:
        return call_op(name, *operands)

    def _update(self, result: Any) -> Any:
        result = self._fitted(result)
        if isinstance(result, TracedArray):
            raise _cannot_store()
        self._store(..., result._data)
        return self

    def _view(self, op: str, *arguments: Any) -> Any:
        if graph := graph_for(arguments):
            return self._constant_in(graph)._view(op, *arguments)
        try:
            bound = definition(op).bind((Value(self.type), *arguments), {}, Builder(types_only=True).constant)
            bound.check()
        except OpcError as error:
            raise with_builtin_type(error.at(caller())) from None
        return EagerArray(_numpy_view(self._data, bound))

    def _constant_in(self, graph: Graph) -> Any:
        constant = graph.constant(self)
        constant._memory.owner = "an array from outside the trace"
        return constant

    def _store(self, place: Any, data: dtypes.Array) -> None:
        if not self._data.flags.writeable:
            message = f"{self.type} shares read-only memory"
            raise VerifyValueError(message, code="read-only", hint="use asarray(x, copy=True)")
        self._data[place] = data

    def _element(self, key: tuple[Any, ...]) -> tuple[int, ...] | None:
        """The position of the one element that `key` names. Reading or writing that needs no kernel."""
        shape = self._data.shape
        inside = len(key) == len(shape) and all(type(i) is int and -n <= i < n for i, n in zip(key, shape))
        return key if inside else None

    def _general(self, key: tuple[Any, ...]) -> tuple[Any, ...]:
        """`key` with its valid integers as arrays, so that one kernel serves every row."""
        if not all(e is None or e is ... or isinstance(e, slice) or type(e) is int for e in key):
            return key
        sizes, entries = iter(self._data.shape), []
        for entry in indexing.spelled_out(key, self.ndim):
            size = 0 if entry is None else next(sizes)
            is_valid = type(entry) is int and -size <= entry < size
            entries.append(EagerArray(np.array(entry)) if is_valid else entry)
        return tuple(entries)

    def __getitem__(self, key: Any, /) -> Any:
        if graph := graph_for([key]):
            return self._constant_in(graph)[key]
        key = _plain_key(key)
        if indexing.is_view(key, self.ndim):
            # A bad key goes on to the rule, whose error says more.
            with suppress(IndexError, TypeError, ValueError):
                return EagerArray(self._data[key])
        if (position := self._element(key)) is not None:
            return EagerArray(np.array(self._data[position]))
        return evaluate(operator.getitem, (self, self._general(key)), {})

    def __setitem__(self, key: Any, value: Any, /) -> None:
        if any(_traced_in([key, value])):
            raise _cannot_store()
        key, value = _plain_key(key), self._as_operand(value)
        position = self._element(key)
        if (
            position is not None
            and isinstance(value, EagerArray)
            and value.type == TensorType(self.dtype, ())
        ):
            self._store(position, value._data)
        else:
            self._store(..., evaluate(_assigned, (self, self._general(key), value), {})._data)

    def _as_operand(self, value: Any) -> Any:
        """A number that would take this array's type, as an array, so that one kernel serves every number."""
        dtype = _dtype_of(self._data.dtype)
        if type(value) is float:
            fits = dtype.is_inexact
        elif type(value) is complex:
            fits = dtype.is_complex
        elif type(value) is int:
            low, high = (-(2**53), 2**53) if dtype.is_inexact else dtype.limits
            fits = low <= value <= high and not dtype.is_bool
        else:
            return _wrapped(value)
        return EagerArray(number_as(value, dtype)) if fits else value

    def _scalar(self, convert: Callable[[Any], Any]) -> Any:
        if self._data.ndim:
            message = f"only an array of rank 0 is a Python number, and this is {self.type}"
            raise VerifyTypeError(message, code="rank", location=caller(), hint="index it, or use any or all")
        try:
            return convert(self._data.item())
        except (OverflowError, ValueError) as error:
            kind = VerifyOverflowError if isinstance(error, OverflowError) else VerifyValueError
            raise kind(str(error), code="dtype", location=caller()) from None

    def __bool__(self, /) -> bool:
        return bool(self._scalar(bool))

    def __int__(self, /) -> int:
        return int(self._scalar(int))

    def __float__(self, /) -> float:
        return float(self._scalar(float))

    def __complex__(self, /) -> complex:
        return complex(self._scalar(complex))

    def __index__(self, /) -> int:
        if not self.dtype.is_integer:
            raise VerifyTypeError(f"{self.type} is not an integer", code="dtype", location=caller())
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self._scalar(lambda number: number), spec) if spec else str(self)

    def __repr__(self) -> str:
        return f"Array({np.array2string(self._data, separator=', ', prefix='Array(')}, dtype={self.dtype})"

    def __copy__(self) -> EagerArray:
        return EagerArray(self._data.copy())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> dtypes.Array:
        return np.array(self._data, dtype, copy=copy)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return _DLPACK_CPU

    def __dlpack__(
        self,
        /,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        check_device(stream)
        # Not every library takes a view that runs backwards or repeats its elements.
        is_plain = copy is False or min(self._data.strides, default=1) > 0
        try:
            data = self._data if is_plain else self._data.copy()
            return dlpack.exported(data, max_version=max_version, dl_device=dl_device, copy=copy)
        except (BufferError, ValueError) as error:
            raise VerifyBufferError(f"{self.type} cannot be exported: {error}", code="dlpack") from None


def _cannot_store() -> VerifyTypeError:
    message, hint = "an array with data cannot store a traced one", "create it inside the traced function"
    return VerifyTypeError(message, code="traced", location=caller(), hint=hint)


def _numpy_view(data: dtypes.Array, op: Op) -> dtypes.Array:
    if isinstance(op, Transpose):
        return data.transpose(op.order)
    if isinstance(op, Reverse):
        return np.flip(data[..., None], op.axes_in(op.axes, data.ndim))[..., 0]
    return (
        np.broadcast_to(data, op.fixed_shape)
        if isinstance(op, BroadcastTo | Expand)
        else data.reshape(op.fixed_shape)
    )


def _assigned(x: TracedArray, key: Any, value: Any) -> TracedArray:
    x[key] = value
    return x


def _wrapped(argument: Any) -> Any:
    is_foreign = hasattr(argument, "__dlpack__") and not isinstance(argument, EagerArray | np.generic)
    return EagerArray(as_array(argument, "operand")) if is_foreign else argument


def _plain_key(key: Any) -> tuple[Any, ...]:
    def plain_entry(entry: Any) -> Any:
        if isinstance(entry, slice):
            return slice(*plain((entry.start, entry.stop, entry.step)))
        return int(entry) if isinstance(entry, np.integer) else _wrapped(entry)

    entries = key if isinstance(key, tuple) else (key,)
    return tuple([entry if type(entry) is int else plain_entry(entry) for entry in entries])


def _traced_in(arguments: Any) -> Iterator[TracedArray]:
    for argument in arguments:
        if isinstance(argument, TracedArray):
            yield argument
        elif isinstance(argument, list | tuple):
            yield from _traced_in(argument)


def graph_for(arguments: Any) -> Graph | None:
    """The graph of the first traced argument, or else the one that is being traced."""
    traced = next(_traced_in(arguments), None)
    return tracing.get() if traced is None else traced._graph


def substituted(argument: Any, array: Callable[[EagerArray], Any]) -> Any:
    """`argument` with `array` applied to each array in it that has data."""
    if isinstance(argument, list | tuple):
        entries = [substituted(entry, array) for entry in argument]
        return entries if isinstance(argument, list) else tuple(entries)
    return array(argument) if isinstance(argument, EagerArray) else argument


def _described(argument: Any, arrays: list[dtypes.Array], flat: bool) -> Any:
    """What a compiled call depends on. The data of the arrays goes to `arrays`."""
    if isinstance(argument, EagerArray):
        data = argument._data
        arrays.append(data.reshape(-1) if flat and data.ndim else data)
        return bool(data.ndim) if flat else data.shape, data.dtype
    if isinstance(argument, list | tuple):
        return type(argument), *[_described(entry, arrays, flat) for entry in argument]
    # Python takes 1, 1.0 and True for equal, and 0.0 and -0.0.
    return type(argument), repr(argument) if isinstance(
        argument, float | complex | np.generic | slice
    ) else argument


class _Unplaced(Graph):
    """Its kernel serves calls from every line, so it remembers none."""

    def _place(self, name: str | None) -> None:
        return None


def _compile(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], flat: bool, target: str
) -> Callable[[Sequence[dtypes.Array]], Any]:
    graph = _Unplaced()

    def to_input(array: EagerArray) -> TracedArray:
        type = TensorType(array.dtype, _ANY_LENGTH) if flat and array.ndim else array.type
        return graph.input(f"x{len(graph._builder.inputs)}", type)

    def to_output(path: str, result: Any) -> bool:
        graph.output(path, result)
        return True

    with tracing_into(graph):
        inputs = substituted(list(args), to_input)
        named = {name: substituted(argument, to_input) for name, argument in kwargs.items()}
        layout = map_tree(function(*inputs, **named), to_output)
    if not graph._outputs:
        return lambda arrays: []
    executable = compile(graph.build(), target)

    def run(arrays: Sequence[dtypes.Array]) -> list[Any]:
        return [EagerArray(result) for result in executable._call_for(arrays)(arrays)]

    return laid_out(run, layout)


def evaluate(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], flat: bool = False
) -> Any:
    """Run `function` through the compiler. With `flat` it sees its arrays as vectors of any one length."""
    arrays: list[dtypes.Array] = []
    target = eager_target()
    key = function, target, flat, *kwargs, _described([*args, *kwargs.values()], arrays, flat)
    try:
        call = _compiled.get(key)
    except TypeError as error:
        message = f"an argument is neither an array nor hashable: {error}"
        raise VerifyTypeError(message, code="argument", location=caller()) from None
    try:
        return (call or remember(_compiled, key, _compile(function, args, kwargs, flat, target)))(arrays)
    except OpcError as error:
        raise with_builtin_type(error.at(caller())) from None


def _apply(op: str, /, *args: Any, **kwargs: Any) -> Any:
    graph = tracing.get()
    assert graph is not None
    return graph.apply(op, *args, **kwargs)


def _elementwise(op: str, args: Sequence[Any]) -> Any:
    """Operands of one shape need no broadcast, so one kernel serves every shape."""
    arrays = [argument for argument in args if isinstance(argument, EagerArray)]
    # A constant exponent makes a better kernel.
    if len(args) == 2 and len(arrays) == 1 and op != "pow":
        args = [arrays[0]._as_operand(argument) for argument in args]
    shapes = {array._data.shape for array in arrays} - {()}
    if len(shapes) == 1 and all(
        isinstance(a, EagerArray | int | float | complex | DType | None) for a in args
    ):
        try:
            return EagerArray(evaluate(_apply, (op, *args), {}, flat=True)._data.reshape(*shapes))
        except VerifyValueError:
            pass  # It is raised again below, with the real shapes.
    return evaluate(_apply, (op, *args), {})


def call_op(op: str, /, *args: Any, **kwargs: Any) -> Any:
    """Add an op to the graph of its operands, or to the one that is being traced, or else run it."""
    if graph := graph_for((*args, *kwargs.values())):
        return graph.apply(op, *args, **kwargs)
    args = tuple(map(_wrapped, args))
    if not kwargs and (op == "cast" or issubclass(definition(op), Elementwise)):
        return _elementwise(op, args)
    return evaluate(_apply, (op, *args), {name: _wrapped(argument) for name, argument in kwargs.items()})
