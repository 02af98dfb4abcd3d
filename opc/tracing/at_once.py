"""Calling a function that needs a trace, whether or not one is under way."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opc.api.executable import Executable, compile
from opc.caching import remember
from opc.errors import VerifyError, with_builtin_type
from opc.runtime.arrays import as_array
from opc.tracing.eager import eager_target
from opc.tracing.graph import Graph, TracedArray, tracing, tracing_into
from opc.tracing.jit import laid_out, record
from opc.tracing.trees import is_array, leaves

_compiled: dict[tuple[str, str], Executable] = {}


def graph_in(arguments: Any) -> Graph | None:
    traced = (leaf._graph for leaf in leaves(arguments).values() if isinstance(leaf, TracedArray))
    return next(traced, None) or tracing.get()


def run_traced(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` on traced arrays: those of the trace under way, or else of one that is run at once."""
    if graph := graph_in((args, kwargs)):
        with tracing_into(graph):
            return function(*args, **kwargs)
    arrays = []

    def example(leaf: Any) -> Any:
        if not is_array(leaf):
            return None
        arrays.append(as_array(leaf, "argument"))
        return arrays[-1]

    # Tracing every time sees the present value of what the function closes over.
    module, layout = record(function, args, kwargs, example)
    key = str(module), eager_target()
    run = _compiled.get(key) or remember(_compiled, key, compile(module, key[1]))
    try:
        return laid_out(run._call_for_shapes(arrays), layout)(arrays)
    except VerifyError as error:
        raise with_builtin_type(error) from None
