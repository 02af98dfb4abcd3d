"""Calling a compiled part of a graph with PyTorch's tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx

from opc.api.executable import Executable
from opc.api.inputs import gather_inputs
from opc.caching import remember
from opc.frontends.torch.nodes import memory_order
from opc.frontends.torch.program import dense_order, inverse
from opc.runtime.arrays import address
from opc.shapes.dtypes import Array

TensorCall = Callable[[Sequence[Any]], list[Any]]


class PartCaller:
    """The first call with each layout of the arguments goes through arrays, which checks them. Later ones
    pass addresses, and the library writes straight into new tensors, or over the inputs that they update."""

    def __init__(self, part: fx.GraphModule, run: Executable) -> None:
        self._run = run
        self._orders = [dense_order(node.meta["val"]) for node in part.graph.find_nodes(op="placeholder")]
        self._converters = [_converter(node.meta["val"]) for node in part.graph.output_node().all_input_nodes]
        self._direct: dict[Any, TensorCall | None] = {}
        self._ties: dict[int, int] = {}
        if native := run._build and run._build.native():
            native.use_openmp()
            self._ties = native.layout.ties if native.layout else {}

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        layouts = tuple([_layout(x) if isinstance(x, torch.Tensor) else repr(x) for x in arguments])
        if direct := self._direct.get(layouts):
            return direct(arguments)
        inputs = [x.permute(order) if order else x for x, order in zip(arguments, self._orders)]
        arrays = gather_inputs(self._run._signature, inputs, {})
        results = [
            convert(y) for convert, y in zip(self._converters, self._run._pure_call(arrays), strict=True)
        ]
        if layouts not in self._direct:
            remember(self._direct, layouts, self._direct_call(inputs, arrays, results))
        return results

    def _direct_call(self, inputs: list[Any], arrays: list[Array], results: list[Any]) -> TensorCall | None:
        tensors = [(x, array) for x, array in zip(inputs, arrays) if isinstance(x, torch.Tensor)]
        is_plain = all(x.is_contiguous() and x.data_ptr() == address(array) for x, array in tensors)
        if not is_plain or not all(isinstance(y, torch.Tensor) for y in results):
            return None
        if not (launch := self._run._launcher(arrays)):
            return None
        ties = self._ties
        numbers = [None if isinstance(x, torch.Tensor) else array for x, array in zip(inputs, arrays)]
        makers = [
            partial(torch.empty_strided, y.shape, y.stride(), dtype=y.dtype, device="cpu") for y in results
        ]

        def call(arguments: Sequence[Any]) -> list[Any]:
            outputs = [arguments[ties[k]] if k in ties else make() for k, make in enumerate(makers)]
            places = [
                x.data_ptr() if number is None else address(number) for x, number in zip(arguments, numbers)
            ]
            launch(places + [y.data_ptr() for y in outputs])
            return outputs

        return call


def _layout(x: torch.Tensor) -> tuple[Any, ...]:
    """All that decides how memory is read. A tensor that PyTorch knows to be zero has none."""
    return x.shape, x.stride(), x.dtype, x.is_neg(), not x.data_ptr()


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
