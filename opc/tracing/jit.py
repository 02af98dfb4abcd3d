"""Python functions as models: `trace` and `jit`."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial, update_wrapper
from operator import attrgetter
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from opc.api.executable import compile
from opc.api.module import Module
from opc.caching import remember
from opc.errors import VerifyError, with_builtin_type
from opc.runtime.arrays import as_array
from opc.shapes.types import TensorType
from opc.targets.target import Call
from opc.tracing.captures import Captures
from opc.tracing.graph import Graph, TracedArray, tracing, tracing_into
from opc.tracing.trees import is_array, leaves, map_tree


def _argument_names(function: Callable[..., Any], count: int) -> Iterator[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    named = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return (named[k] if k < len(named) else f"arg{k}" for k in range(count))


def record(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    type_of: Callable[[Any], Any],
    donated: Collection[int] = (),
) -> tuple[Module, Any]:
    """The module, and the layout of its result. A leaf whose `type_of` is None is passed as it is. The
    caller gives up the positional arguments `donated`."""
    graph = Graph(getattr(function, "__name__", "model").strip("<>").replace("lambda", "model"))

    def to_input(path: str, leaf: Any) -> Any:
        type = type_of(leaf)
        if type is None:
            return leaf
        array = graph.input(path, type)
        array._memory.owner = f"its argument {path!r}"
        return array

    def to_output(path: str, leaf: Any) -> bool:
        if leaf is not None:
            graph.output(path, leaf)
        return leaf is not None

    with tracing_into(graph):
        inputs = [
            map_tree(arg, to_input, name) for name, arg in zip(_argument_names(function, len(args)), args)
        ]
        for leaf in leaves([inputs[k] for k in donated]).values():
            if isinstance(leaf, TracedArray):
                graph.donate(leaf)
                leaf._memory.owner = None
        result = function(*inputs, **{name: map_tree(arg, to_input, name) for name, arg in kwargs.items()})
        layout = map_tree(result, to_output)
    return graph.build(), layout


def trace(function: Callable[..., Any], /, *types: Any, **named_types: Any) -> Module:
    """Run `function` on arrays of these types, given as text or by example, and record it as a module."""
    return record(
        function,
        types,
        named_types,
        lambda leaf: leaf if isinstance(leaf, str | TensorType) or is_array(leaf) else None,
    )[0]


class _Trace(NamedTuple):
    call: Callable[[Sequence[Any]], Any]
    captures: Captures
    module: Module
    run: Call


class _Jitted:
    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        # An object's attributes stay its own.
        update_wrapper(self, function, updated=("__dict__",) * inspect.isfunction(function))
        self._function, self._options = function, options
        self._traces: dict[Any, _Trace] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles as the function and the options. Each process compiles for itself."""
        name = getattr(self._function, "__qualname__", "")
        with contextlib.suppress(AttributeError, KeyError):
            if attrgetter(name)(sys.modules[self.__module__]) is self:
                # A decorator gave the function's name to this object, and pickle finds functions by name.
                self._function.__qualname__ = f"{name}._function"
        return _Jitted, (self._function, self._options)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            if not kwargs and tracing.get() is None:
                # The usual call, with plain arrays alone, skips everything else.
                key = tuple([(a.shape, a.dtype) if type(a) is np.ndarray else None for a in args])
                if (found := self._traces.get(key)) is not None and found.captures.are_unchanged():
                    return found.call(args)
            return self._general_call(args, kwargs)
        except VerifyError as error:
            raise with_builtin_type(error).with_traceback(error.__traceback__) from None

    def _general_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arrays: list[Any] = []
        constants: list[Any] = []
        is_traced = tracing.get() is not None

        def describe(path: str, leaf: Any) -> Any:
            nonlocal is_traced
            is_traced |= isinstance(leaf, TracedArray)
            if not is_array(leaf):
                constants.append(leaf)
                # Python takes 1, 1.0 and True for equal, and 0.0 and -0.0.
                return type(leaf), repr(leaf) if isinstance(leaf, float) else leaf
            arrays.append(as_array(leaf, path))
            return arrays[-1].shape, arrays[-1].dtype

        described = map_tree((*args, kwargs) if kwargs else args, describe)
        if is_traced:
            return self._function(*args, **kwargs)
        key = _frozen(described) + (None,) * bool(kwargs)
        try:
            found = self._traces.get(key)
        except TypeError as error:
            raise VerifyError(
                f"an argument is neither an array nor hashable: {error}", code="input-type"
            ) from None
        if found is None or not found.captures.are_unchanged():
            captures = Captures(self._function, constants)
            found = remember(self._traces, key, self._trace(args, kwargs, arrays, captures, found))
        return found.call(arrays)

    def _trace(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        arrays: Sequence[Any],
        captures: Captures,
        outdated: _Trace | None,
    ) -> _Trace:
        options = dict(self._options)
        donated = _donated(options.pop("donate_argnums", ()), len(args))
        module, layout = record(self._function, args, kwargs, lambda x: x if is_array(x) else None, donated)
        captures.settle()
        if outdated and str(outdated.module) == str(module):
            return _Trace(laid_out(outdated.run, layout), captures, outdated.module, outdated.run)
        run = compile(module, **options)._call_for_shapes(arrays)
        return _Trace(laid_out(run, layout), captures, module, run)


def _donated(argnums: Any, count: int) -> set[int]:
    given = argnums if isinstance(argnums, tuple | list) else [argnums]
    if not all(type(k) is int and -count <= k < count for k in given):
        raise VerifyError(
            f"donate_argnums={argnums!r} must name some of the {count} positional arguments", code="argument"
        )
    return {k % count for k in given}


def laid_out(run: Call, layout: Any) -> Callable[[Sequence[Any]], Any]:
    """`run`, with its results nested as those of the traced function were."""
    if layout is True:
        return lambda inputs: run(inputs)[0]
    if type(layout) is tuple and all(leaf is True for leaf in layout):
        return lambda inputs: tuple(run(inputs))

    def call(inputs: Sequence[Any]) -> Any:
        results = iter(run(inputs))
        return map_tree(layout, lambda path, is_result: next(results) if is_result else None)

    return call


def _frozen(tree: Any) -> Any:
    if isinstance(tree, dict):
        return dict, *((key, _frozen(item)) for key, item in tree.items())
    if isinstance(tree, tuple | list):
        return (*[type(tree)] * (type(tree) is not tuple), *map(_frozen, tree))
    return tree


def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` on its first call with each set of argument types. It takes `compile`'s options.

    Arguments may be nested in tuples, lists and dicts. Those that are not arrays are constants: each new
    value compiles again. So does a change in what the function captures, such as the attributes of `self`.
    The memory of the positional arguments `donate_argnums` may become a result's, so do not use them again.
    """
    return partial(jit, **options) if function is None else _Jitted(function, options)
