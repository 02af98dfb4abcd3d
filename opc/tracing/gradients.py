"""Gradients of Python functions and of models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from opc.api.module import Module, graph_of, load
from opc.errors import UnsupportedError, VerifyTypeError, VerifyValueError
from opc.frontends import Imported
from opc.passes.canonicalize import CanonicalizeDims
from opc.passes.gradient import Differentiate, pull_back
from opc.passes.simplify import EliminateCommon, EliminateDead
from opc.runtime.arrays import as_array
from opc.shapes.dtypes import DType
from opc.tracing.at_once import graph_in, run_traced
from opc.tracing.graph import Graph, TracedArray, caller, tracing, tracing_into
from opc.tracing.trees import is_array, leaves, map_tree


def _with_arrays_for_floats(tree: Any) -> Any:
    return map_tree(tree, lambda path, leaf: np.array(leaf) if isinstance(leaf, float) else leaf)


def _traced(graph: Graph, leaf: Any) -> Any:
    return leaf if isinstance(leaf, TracedArray) else graph.constant(as_array(leaf, "argument"))


def _differentiate(
    function: Callable[..., Any], primals: Sequence[Any], has_aux: bool
) -> tuple[Any, Any, Any]:
    """In a trace: the result, the function from its gradient to those of `primals`, and the extra result."""
    graph = tracing.get()
    assert graph is not None
    if graph._is_tracing_composite:
        raise UnsupportedError("a composite cannot take a gradient", code="gradient", location=caller())
    inputs = []

    def to_variable(path: str, leaf: Any) -> Any:
        if leaf is None:
            return None
        x = _traced(graph, leaf)
        if not x.dtype or not x.dtype.is_inexact:
            message = f"a gradient is taken by floats, not by {x.type}"
            raise VerifyTypeError(message, code="gradient", location=caller(), hint="convert it with astype")
        # A value of its own tells this argument from other uses of the same array.
        variable = graph.reshape(x, x.shape)
        inputs.append(variable._value)
        return variable

    variables = map_tree(tuple(primals), to_variable)
    result, aux = function(*variables), None
    if has_aux:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise VerifyTypeError("with has_aux, the function must return a pair", location=caller())
        result, aux = result
    result = map_tree(result, lambda path, leaf: None if leaf is None else _traced(graph, leaf))
    outputs = {path: graph._unwrap(leaf) for path, leaf in leaves(result).items() if leaf is not None}

    def pullback(cotangent: Any) -> Any:
        given = leaves(cotangent)
        if not outputs.keys() <= given.keys() <= leaves(result).keys():
            message = f"the gradient must be nested as the result is: {list(outputs)}, not {list(given)}"
            raise VerifyValueError(message, code="gradient", location=caller())
        seeds = [(z, _seed(graph, given[path], z.type)) for path, z in outputs.items() if z.dtype.is_inexact]
        with graph._building("grad"):
            gradients = iter(pull_back(graph._builder, seeds, inputs))
        return map_tree(variables, lambda path, x: None if x is None else TracedArray(graph, next(gradients)))

    return result, pullback, aux


def _seed(graph: Graph, leaf: Any, type: Any) -> Any:
    seed = graph.full(type.shape, leaf, type.dtype) if type.shape == () else _traced(graph, leaf)
    sizes = zip(seed.shape, type.shape)
    if seed.ndim != type.rank or any(isinstance(a - b, int) and a != b for a, b in sizes):
        message = f"a gradient of type {seed.type} does not fit the result {type}"
        raise VerifyValueError(message, code="gradient", location=caller())
    return graph._unwrap(graph.reshape(graph.cast(seed, type.dtype), type.shape))


def vjp(function: Callable[..., Any], /, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """The result of `function(*primals)`, and the function from its gradient to the tuple of theirs.

    With `has_aux`, `function` returns a pair, whose second part is passed on as a third result.
    """
    primals = _with_arrays_for_floats(primals)
    if graph := graph_in(primals):
        with tracing_into(graph):
            result, pullback, aux = _differentiate(function, primals, has_aux)
        return (result, pullback, aux) if has_aux else (result, pullback)
    saved = map_tree(primals, lambda path, leaf: as_array(leaf, path).copy() if is_array(leaf) else leaf)
    result, aux = run_traced(lambda primals: _differentiate(function, primals, has_aux)[::2], saved)

    def backward(primals: Any, cotangent: Any) -> Any:
        return _differentiate(function, primals, has_aux)[1](cotangent)

    def pullback_at_once(cotangent: Any) -> Any:
        return run_traced(backward, saved, cotangent)

    return (result, pullback_at_once, aux) if has_aux else (result, pullback_at_once)


def _positions(argnums: int | Sequence[int], count: int) -> list[int]:
    given = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    found = [k % count for k in given if isinstance(k, int) and -count <= k < count]
    if len(set(found)) < len(given):
        message = f"argnums={argnums!r} must name distinct ones of the {count} positional arguments"
        raise VerifyTypeError(message, code="argument", location=caller())
    return found


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The function that gives the value of `function`, a floating scalar, and its gradient.

    The gradient is by the positional arguments `argnums`, and is nested as they are. With `has_aux`,
    `function` returns a pair, of which the first part is differentiated.
    """

    def traced(*args: Any, **kwargs: Any) -> Any:
        positions = _positions(argnums, len(args))

        def of_chosen(*chosen: Any) -> Any:
            return function(*(dict(enumerate(args)) | dict(zip(positions, chosen))).values(), **kwargs)

        value, pullback, aux = _differentiate(of_chosen, [args[k] for k in positions], has_aux)
        if not isinstance(value, TracedArray) or value.shape or not (value.dtype or DType.f64).is_float:
            found = value.type if isinstance(value, TracedArray) else f"a {type(value).__name__}"
            message, hint = f"the function must give a floating scalar, not {found}", "sum it, or use opc.vjp"
            raise VerifyTypeError(message, code="gradient", location=caller(), hint=hint)
        gradients = pullback(1.0)
        result = (value, aux) if has_aux else value
        return result, gradients if isinstance(argnums, Sequence) else gradients[0]

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        positions = _positions(argnums, len(args))
        given = (_with_arrays_for_floats(arg) if k in positions else arg for k, arg in enumerate(args))
        return run_traced(traced, *given, **kwargs)

    return call


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """`value_and_grad` without the value. With `has_aux` it gives the gradient and the second part."""
    both = value_and_grad(function, argnums, has_aux)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return call


def backward(model: Any, wrt: str | Sequence[str] = ()) -> Module:
    """The backward model of a `Module`, or of whatever `load` takes.

    It takes the inputs, then `grad_NAME` for each floating output. It gives `grad_NAME` for each input in
    `wrt`, by default for every floating one that is not a parameter.
    """
    module = load(model)
    # With the guards explicit, the forward ops that no gradient needs can go.
    function = CanonicalizeDims().run(graph_of(module))
    function = Differentiate((wrt,) if isinstance(wrt, str) else tuple(wrt)).run(function)
    EliminateCommon().run(function)
    EliminateDead().run(function)
    source = module._imported
    result = Module(Imported(function, {}, warnings=source.warnings, path=source.path), f"{module.name}_grad")
    result._is_announced = module._is_announced
    return result
