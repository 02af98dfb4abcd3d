"""`torch.compile(model, backend="opc")`."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import fx
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
from torch.fx.passes.operator_support import create_op_support

from opc.api.executable import compile
from opc.api.module import module_of
from opc.errors import UnsupportedError, VerifyError, suggestion
from opc.frontends.torch.nodes import hint
from opc.frontends.torch.program import convert_graph
from opc.frontends.torch.rewriting import has_rule, without_rules
from opc.shapes.dtypes import Array, DType

_OPTIONS = ("target", "cpu", "soc", "fallback")


def backend(
    graph: fx.GraphModule,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """Compile the forward pass; a backward pass is left to PyTorch. `options` are those of `opc.compile`.
    The `mode` tunes Inductor, and means nothing here."""
    for name in sorted((options or {}).keys() - _OPTIONS):
        raise VerifyError(f"there is no option {name!r}", code="argument", hint=suggestion(name, _OPTIONS))
    _remove_idle_dropout(graph)
    return aot_autograd(
        fw_compiler=partial(_compile, options=options or {}),
        bw_compiler=lambda backward, examples: _boxed(backward.forward),
        decompositions=without_rules(core_aten_decompositions()),
    )(graph, examples)


def _remove_idle_dropout(module: fx.GraphModule) -> None:
    """Outside training it gives its very operand. Tracing would make that a copy, which no write reaches."""
    dropout = torch.nn.functional.dropout
    for node in module.graph.find_nodes(op="call_function", target=dropout):
        given = inspect.signature(dropout).bind(*node.args, **node.kwargs).arguments
        if given.get("training") is False or given.get("p") == 0:
            node.replace_all_uses_with(given["input"])
            module.graph.erase_node(node)
    module.recompile()


def _boxed(function: Callable[..., Any]) -> Callable[[list[Any]], Any]:
    def call(arguments: list[Any]) -> Any:
        return function(*arguments)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def _compile(graph: fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any]) -> Any:
    for example in examples:
        if isinstance(example, torch.Tensor) and example.device.type != "cpu":
            raise UnsupportedError(
                f"opc takes tensors on the CPU, not on {example.device}", code="input-type"
            )
    try:
        return _boxed(_Compiled(graph, options).forward)
    except UnsupportedError as error:
        warnings.warn(f"opc leaves a part of the graph to PyTorch:\n{error}", stacklevel=1)
        refused = {found.location.name for found in error.diagnostics if found.location}

    def is_supported(modules: Any, node: fx.Node) -> bool:
        return node.op == "call_function" and node.name not in refused and has_rule(node)

    split = CapabilityBasedPartitioner(graph, create_op_support(is_supported)).partition_and_fuse()
    for name, part in list(split.named_children()):
        # A part stays with PyTorch too if its own inputs do not determine its sizes.
        with suppress(UnsupportedError, VerifyError):
            setattr(split, name, _Compiled(part, options))
    return _boxed(split.forward)


class _Compiled(torch.nn.Module):
    """Gives what the graph gives: one result, or a sequence that may hold `None`."""

    def __init__(self, graph: Any, options: Mapping[str, Any]) -> None:
        super().__init__()
        returned = graph.graph.output_node().args[0]
        self.is_single = isinstance(returned, fx.Node)
        traced = fx.map_arg([returned] if self.is_single else returned, lambda node: node.meta["val"])
        self.converters = [None if example is None else _converter(example) for example in traced]
        # The back end is called with fake tensors on, and the graph's constants are real ones.
        with unset_fake_temporarily():
            self.run = compile(module_of(convert_graph(graph)), **options) if any(self.converters) else None

    def forward(self, *arguments: Any) -> Any:
        results = self.run(*arguments) if self.run else ()
        arrays = iter(results if isinstance(results, tuple) else (results,))
        outputs = [converter and converter(next(arrays)) for converter in self.converters]
        return outputs[0] if self.is_single else outputs


def _converter(example: Any) -> Callable[[Array], Any]:
    """How a result becomes what tracing found. Code after it may `view` a tensor, so the strides matter."""
    if not isinstance(example, torch.Tensor):
        is_bool = isinstance(example, bool | torch.SymBool)
        return lambda array: bool(array) if is_bool else array.item()
    strides = [hint(stride) for stride in example.stride()]
    is_dense = all(strides)
    order = sorted(range(example.ndim), key=lambda axis: -strides[axis] if is_dense else axis)
    if order == sorted(order):
        return _as_tensor
    back = [order.index(axis) for axis in range(example.ndim)]
    return lambda array: _as_tensor(array).permute(order).contiguous().permute(back).detach()


def _as_tensor(array: Array) -> torch.Tensor:
    if array.dtype.name == DType.bf16.value:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
