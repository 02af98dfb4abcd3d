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
from opc.api.module import Module, module_of, with_updates
from opc.errors import VerifyError, suggestion
from opc.frontends import Rejected
from opc.frontends.torch.effects import is_idle_dropout
from opc.frontends.torch.nodes import op_name
from opc.frontends.torch.program import convert_graph
from opc.frontends.torch.rewriting import without_rules
from opc.integrations import torch_dropout
from opc.integrations.torch_calls import PartCaller, TensorCall
from opc.integrations.torch_partition import computes_tensors, divided, obstacle, source_of
from opc.integrations.torch_updates import updated_inputs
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
        inference_compiler=partial(_compile_forward, options=options, may_overwrite=True),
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


def _compile(
    graph: fx.GraphModule, options: Mapping[str, Any], may_overwrite: bool = False
) -> fx.GraphModule:
    obstacles = {node: obstacle(node) for node in graph.graph.nodes if node.op == "call_function"}
    _warn(reason for node, reason in obstacles.items() if reason and not torch_dropout.draws_key(node))
    ours = [node for node, reason in obstacles.items() if reason is None]
    updated = updated_inputs(graph.graph) if may_overwrite and len(ours) == len(obstacles) else {}
    # The back end is called with fake tensors on, and opc's constants are real ones.
    with unset_fake_temporarily():
        return divided(graph, ours, partial(_build, options=options, updated=updated))


def _compile_forward(
    graph: fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any], may_overwrite: bool = False
) -> Any:
    shared = _compile(graph, options, may_overwrite)

    def forward(*arguments: Any) -> Any:
        try:
            return shared.forward(*arguments)
        except Exception as error:
            raise _InvalidCall from error

    return _boxed(forward)


def _build(part: fx.GraphModule, options: Mapping[str, Any], updated: Mapping[str, str]) -> torch.nn.Module:
    if not computes_tensors(part):
        return part
    try:
        imported = convert_graph(part)
        if not isinstance(imported, Rejected):
            module = _overwriting(module_of(imported), part.graph, updated)
            return _Compiled(part, PartCaller(part, compile(module, **options)))
    except Exception as error:  # Even a fault in opc must not stop a program that PyTorch runs.
        _warn([error])
        return part
    _warn([imported.error])
    refused = {found.location.name for found in imported.error.diagnostics if found.location}
    nodes = [node for node in part.graph.nodes if node.op == "call_function"]
    ours = [node for node in nodes if source_of(node).name not in refused]
    return (
        divided(part, ours, partial(_build, options=options, updated={})) if len(ours) < len(nodes) else part
    )


def _overwriting(module: Module, graph: fx.Graph, updated: Mapping[str, str]) -> Module:
    """`updated` has the names of nodes, which the module's inputs and outputs follow in order."""
    inputs = {
        node.name: name for node, name in zip(graph.find_nodes(op="placeholder"), module.inputs, strict=True)
    }
    outputs = {node.name: name for node, name in zip(graph.output_node().all_input_nodes, module.outputs)}
    written = {inputs[x]: outputs[y] for x, y in updated.items() if x in inputs and y in outputs}
    return with_updates(module, {}, written=written)


class _Compiled(torch.nn.Module):
    def __init__(self, part: fx.GraphModule, call: TensorCall) -> None:
        super().__init__()
        self.part, self.call = part, call

    def forward(self, *arguments: Any) -> Any:
        try:
            return self.call(arguments)
        except Exception as error:
            results = self.part.forward(*arguments)
            _warn([error])
            return results
