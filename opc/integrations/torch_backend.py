"""`torch.compile(model, backend="opc")`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import fx
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd

from opc.api.executable import compile
from opc.api.module import module_of
from opc.errors import UnsupportedError, VerifyError, suggestion
from opc.frontends.torch.program import convert_graph, without_rules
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
    return aot_autograd(
        fw_compiler=partial(_compile, options=options or {}),
        bw_compiler=lambda backward, examples: _boxed(backward.forward),
        decompositions=without_rules(core_aten_decompositions()),
    )(graph, examples)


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
    returned: Any = graph.graph.output_node().args[0]
    traced = [result.meta["val"] if isinstance(result, fx.Node) else result for result in returned]
    if all(example is None for example in traced):
        return _boxed(lambda *arguments: traced)
    run = compile(module_of(convert_graph(graph)), **options)
    converters = [None if example is None else _converter(example) for example in traced]

    def call(*arguments: Any) -> list[Any]:
        results = run(*arguments)
        arrays = iter(results if isinstance(results, tuple) else (results,))
        return [converter and converter(next(arrays)) for converter in converters]

    return _boxed(call)


def _converter(example: Any) -> Callable[[Array], Any]:
    """How a result becomes what tracing found. Code after it may `view` a tensor, so the strides matter."""
    if not isinstance(example, torch.Tensor):
        is_bool = isinstance(example, bool | torch.SymBool)
        return lambda array: bool(array) if is_bool else array.item()
    strides = [stride if isinstance(stride, int) else stride.node.hint for stride in example.stride()]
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
