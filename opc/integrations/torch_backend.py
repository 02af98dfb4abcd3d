"""`torch.compile(model, backend="opc")`. What opc cannot do exactly stays with PyTorch."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

import torch
from torch import fx
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import RestartAnalysis
from torch._functorch import config as autograd_config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.autograd import forward_ad
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.utils.checkpoint import CheckpointPolicy

from opc.api.executable import compile
from opc.api.module import module_of
from opc.errors import VerifyError, suggestion
from opc.frontends import Rejected
from opc.frontends.torch.effects import is_idle_dropout
from opc.frontends.torch.nodes import memory_order, op_name
from opc.frontends.torch.program import convert_graph, dense_order, inverse
from opc.frontends.torch.rewriting import without_rules
from opc.integrations import torch_dropout
from opc.integrations.torch_partition import computes_tensors, divided, obstacle, source_of
from opc.shapes.dtypes import Array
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
    """Compile the forward pass, and the backward pass when it first runs. `options` are those of
    `opc.compile`. The `mode` tunes Inductor, and means nothing here."""
    options = options or {}
    for name in sorted(options.keys() - _OPTIONS):
        raise VerifyError(f"there is no option {name!r}", code="argument", hint=suggestion(name, _OPTIONS))
    target_for(**options)
    _remove_idle_dropout(graph)
    _LazyGraphModule.force_recompile(graph)  # Or else an error in it is printed as well as raised.
    if any(map(_writes_by_strides, graph.graph.nodes)):
        _warn(["a write through as_strided may reach the memory around its operand"])
        return graph.forward
    trace = aot_autograd(
        fw_compiler=partial(_compile_forward, options=options),
        bw_compiler=lambda backward, examples: _boxed(_compile(backward, options).forward),
        partition_fn=_split_passes,
        decompositions=without_rules(core_aten_decompositions()) | torch_dropout.DECOMPOSITIONS,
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


def _writes_by_strides(node: fx.Node) -> bool:
    """Tracing turns writes into copies of views, and so loses what lies outside the view."""
    is_strided = op_name(node.target).endswith(".as_strided")
    return is_strided and node.meta["example_value"]._version > 0


def _remove_idle_dropout(root: fx.GraphModule) -> None:
    for module in (module for module in root.modules() if isinstance(module, fx.GraphModule)):
        for node in filter(is_idle_dropout, list(module.graph.nodes)):
            node.replace_all_uses_with(cast(fx.Node, node.args[0] if node.args else node.kwargs["input"]))
            module.graph.erase_node(node)
        module.recompile()


def _split_passes(joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    """The backward pass computes again what is cheaper than to save. A dropout's key is saved even in a
    checkpoint, which then need not replay the generator."""
    for node in filter(torch_dropout.draws_key, joint.graph.nodes):
        node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return min_cut_rematerialization_partition(joint, *args, **kwargs)


def _boxed(function: Callable[..., Any]) -> Callable[[list[Any]], Any]:
    def call(arguments: list[Any]) -> Any:
        return function(*arguments)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def _compile(graph: fx.GraphModule, options: Mapping[str, Any]) -> fx.GraphModule:
    obstacles = {node: obstacle(node) for node in graph.graph.nodes if node.op == "call_function"}
    _warn(reason for node, reason in obstacles.items() if reason and not torch_dropout.draws_key(node))
    ours = [node for node, reason in obstacles.items() if reason is None]
    # The back end is called with fake tensors on, and opc's constants are real ones.
    with unset_fake_temporarily():
        return divided(graph, ours, partial(_build, options=options))


def _compile_forward(graph: fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any]) -> Any:
    shared = _compile(graph, options)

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
        self.orders = [dense_order(node.meta["val"]) for node in part.graph.find_nodes(op="placeholder")]
        self.converters = [_converter(node.meta["val"]) for node in part.graph.output_node().all_input_nodes]

    def forward(self, *arguments: Any) -> Any:
        try:
            results = self.run(
                *(x.permute(order) if order else x for x, order in zip(arguments, self.orders))
            )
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
    back = inverse(order) if (order := dense_order(example)) else None

    def convert(array: Array) -> torch.Tensor:
        result = _as_tensor(array, dtype).permute(back) if back else _as_tensor(array, dtype)
        return allocate(result.shape, dtype=dtype, device="cpu").copy_(result)

    return convert


def _as_tensor(array: Array, dtype: torch.dtype) -> torch.Tensor:
    """PyTorch takes NumPy's own types only, so any other passes as integers of its width."""
    if array.dtype.isbuiltin == 1:
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)
