"""`torch.compile(model, backend="opc")`. What opc cannot do exactly stays with PyTorch."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import fx
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import RestartAnalysis
from torch._functorch import config as autograd_config
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.autograd import forward_ad
from torch.fx._lazy_graph_module import _LazyGraphModule

from opc.api.executable import compile
from opc.api.module import module_of
from opc.errors import VerifyError, suggestion
from opc.frontends import Rejected
from opc.frontends.torch.effects import is_idle_dropout
from opc.frontends.torch.nodes import memory_order
from opc.frontends.torch.program import convert_graph
from opc.frontends.torch.rewriting import without_rules
from opc.integrations.torch_partition import computes_tensors, divided, obstacle, source_of
from opc.shapes.dtypes import Array, DType
from opc.targets.table import target_for

_OPTIONS = ("target", "cpu", "soc", "fallback")


class _InvalidCall(Exception):
    """Not even PyTorch can run the traced graph on these inputs."""


def backend(
    graph: fx.GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """Compile the forward pass; a backward pass is left to PyTorch. `options` are those of `opc.compile`.
    The `mode` tunes Inductor, and means nothing here."""
    options = options or {}
    for name in sorted(options.keys() - _OPTIONS):
        raise VerifyError(f"there is no option {name!r}", code="argument", hint=suggestion(name, _OPTIONS))
    target_for(**options)
    _remove_idle_dropout(graph)
    _LazyGraphModule.force_recompile(graph)  # Or else an error in it is printed as well as raised.
    trace = aot_autograd(
        fw_compiler=partial(_compile, options=options),
        bw_compiler=lambda backward, examples: _boxed(backward.forward),
        decompositions=without_rules(core_aten_decompositions()),
    )
    try:
        # A backward pass that may overwrite what was saved for it cannot run twice.
        with autograd_config.patch(donated_buffer=False):
            compiled = trace(graph, examples)
    except RestartAnalysis:
        raise
    except Exception as error:  # Tracing runs arbitrary op implementations.
        _warn([error])
        return graph.forward

    def run(*arguments: Any) -> Any:
        # The tangents of forward-mode differentiation pass only through PyTorch's own ops.
        if forward_ad._current_level < 0:
            with suppress(_InvalidCall):
                return compiled(*arguments)
        # No input was written yet, so the user's own ops can do that, and raise their own error.
        return graph.forward(*arguments)

    return run


def _warn(reasons: Iterable[object]) -> None:
    if listed := "\n".join(dict.fromkeys(map(str, reasons))):
        warnings.warn(f"opc leaves a part of the graph to PyTorch:\n{listed}", stacklevel=1)


def _remove_idle_dropout(root: fx.GraphModule) -> None:
    for module in (module for module in root.modules() if isinstance(module, fx.GraphModule)):
        for node in filter(is_idle_dropout, list(module.graph.nodes)):
            node.replace_all_uses_with(cast(fx.Node, node.args[0] if node.args else node.kwargs["input"]))
            module.graph.erase_node(node)
        module.recompile()


def _boxed(function: Callable[..., Any]) -> Callable[[list[Any]], Any]:
    def call(arguments: list[Any]) -> Any:
        return function(*arguments)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def _compile(graph: fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any]) -> Any:
    obstacles = {node: obstacle(node) for node in graph.graph.nodes if node.op == "call_function"}
    _warn(filter(None, obstacles.values()))
    ours = [node for node, reason in obstacles.items() if reason is None]
    # The back end is called with fake tensors on, and opc's constants are real ones.
    with unset_fake_temporarily():
        shared = divided(graph, ours, partial(_build, options=options))

    def forward(*arguments: Any) -> Any:
        try:
            return shared.forward(*arguments)
        except Exception as error:
            raise _InvalidCall from error

    return _boxed(forward)


def _build(part: fx.GraphModule, options: Mapping[str, Any]) -> torch.nn.Module:
    if not computes_tensors(part):
        return part
    try:
        imported = convert_graph(part)
        if not isinstance(imported, Rejected):
            return _Compiled(part, compile(module_of(imported), **options))
    except Exception as error:  # Even a fault in opc must not stop a program that PyTorch runs.
        _warn([error])
        return part
    _warn([imported.error])
    refused = {found.location.name for found in imported.error.diagnostics if found.location}
    nodes = [node for node in part.graph.nodes if node.op == "call_function"]
    ours = [node for node in nodes if source_of(node).name not in refused]
    return divided(part, ours, partial(_build, options=options)) if len(ours) < len(nodes) else part


class _Compiled(torch.nn.Module):
    def __init__(self, part: fx.GraphModule, run: Callable[..., Any]) -> None:
        super().__init__()
        self.part, self.run = part, run
        self.converters = [_converter(node.meta["val"]) for node in part.graph.output_node().all_input_nodes]

    def forward(self, *arguments: Any) -> Any:
        try:
            results = self.run(*arguments)
        except Exception as error:
            results = self.part.forward(*arguments)
            _warn([error])
            return results
        arrays = results if isinstance(results, tuple) else (results,)
        return [converter(array) for converter, array in zip(self.converters, arrays, strict=True)]


def _converter(example: Any) -> Callable[[Array], Any]:
    """How a result becomes what tracing found: a tensor with the same strides, in memory that PyTorch owns
    and so can resize."""
    if not isinstance(example, torch.Tensor):
        is_bool = isinstance(example, bool | torch.SymBool)
        return lambda array: bool(array) if is_bool else array.item()
    dtype, strides = example.dtype, example.stride()
    if all(isinstance(stride, int) for stride in strides):
        allocate = partial(torch.empty_strided, stride=strides)
    else:
        allocate = partial(
            torch.empty_permuted, physical_layout=memory_order(example) or [*range(example.ndim)]
        )
    return lambda array: allocate(array.shape, dtype=dtype, device="cpu").copy_(_as_tensor(array))


def _as_tensor(array: Array) -> torch.Tensor:
    if array.dtype.name == DType.bf16.value:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
