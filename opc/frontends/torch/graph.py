"""Walking an FX graph of ATen ops."""

from __future__ import annotations

import linecache
import math
import operator
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload

from opc.dialect.value import Value
from opc.errors import Location, UnsupportedError
from opc.frontends.mapping import Call, Importer
from opc.frontends.torch import sizes
from opc.frontends.torch.effects import is_local_update, op_name, out_of_place
from opc.frontends.torch.table import TABLE, Scalar, as_value
from opc.runtime.arrays import as_array
from opc.shapes import dims, logic
from opc.shapes.dims import Dim, Size
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType

STORAGE_ARGUMENTS = frozenset(
    {"copy", "cudnn_enable", "cudnn_enabled", "device", "implicit", "layout", "memory_format"}
    | {"non_blocking", "pin_memory", "scale_grad_by_freq", "sparse", "sparse_grad"}
)
"""Arguments that say where a tensor lies or how its gradient is kept, and change no value."""

_DTYPES = {getattr(torch, str(dtype.value)): dtype for dtype in DType}
_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep


def dtype_of(dtype: torch.dtype) -> DType:
    if dtype not in _DTYPES:
        raise UnsupportedError(f"{dtype} is not an element type of opc", code="dtype")
    return _DTYPES[dtype]


def schema_call(node: fx.Node) -> tuple[list[Any], dict[str, Any]]:
    """The arguments as a rule takes them."""
    if not isinstance(node.target, OpOverload):
        return list(node.args), dict(node.kwargs)
    args, kwargs = [], {}
    for position, declared in enumerate(node.target._schema.arguments):
        if declared.name in STORAGE_ARGUMENTS and node.target.namespace == "aten":
            continue
        if position < len(node.args):
            args.append(node.args[position])
        elif declared.kwarg_only:
            kwargs[declared.name] = node.kwargs.get(declared.name, declared.default_value)
        else:
            args.append(node.kwargs.get(declared.name, declared.default_value))
    return args, kwargs


class Walker:
    """Declare the placeholders with `input` and `constant`, then `run` the graph."""

    def __init__(self, file: str | None = None) -> None:
        self.importer = Importer(TABLE, file)
        self.g = self.importer.g
        self.symbols: dict[str, Size] = {}
        self.least: dict[str, int] = {}
        """For each symbol, the least value at which the traced shapes should still hold."""
        self._weights: dict[Any, Value] = {}
        self._sizes: dict[str, Size | None] = {}

    def input(self, name: str, example: Any) -> Any:
        """A tensor, or a size that the call gives as an integer."""
        if isinstance(example, torch.SymInt):
            self.importer.input(name, TensorType(DType.i64, ()))
            return self.symbols.get(str(example.node.expr), dims.Symbol(name, signed=True).dim)
        type = TensorType(None, None)
        with self.importer.reporting(self.importer.place(name)):
            if not isinstance(example, torch.Tensor) or example.layout != torch.strided:
                raise UnsupportedError("an input must be a dense tensor or an integer", code="input-type")
            shape = [
                dims.fresh() if (size := self.size(traced)) is None else size for traced in example.shape
            ]
            type = TensorType(dtype_of(example.dtype), tuple(shape))
        return self.importer.input(name, type)

    def constant(self, name: str, tensor: Any) -> Value:
        with self.importer.reporting(self.importer.place(name)):
            if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided or tensor.is_meta:
                raise UnsupportedError("a weight must be a dense tensor that has data", code="weights")
            dtype_of(tensor.dtype)
            # Tied weights are one tensor under two names.
            key = tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
            if key not in self._weights:
                self._weights[key] = self.g.constant(as_array(tensor.detach().cpu(), name))
            self.importer.define(name, self._weights[key])
            return self._weights[key]
        return self.importer.unknown()

    def size(self, traced: Any) -> Size | None:
        """The dim for one of PyTorch's sizes, if the inputs determine it."""
        if isinstance(traced, int):
            return traced
        text = str(traced.node.expr if isinstance(traced, torch.SymInt) else traced)
        if text not in self._sizes:
            self._sizes[text] = None
            with suppress(sizes.Inexpressible):
                self._sizes[text] = sizes.evaluate(text, self.symbols)
        return self._sizes[text]

    def run(self, module: fx.GraphModule, arguments: Sequence[Any], prefix: str = "") -> list[Any]:
        nodes: list[fx.Node] = list(module.graph.nodes)
        values = dict(zip((node for node in nodes if node.op == "placeholder"), arguments))
        for node in nodes:
            if node.op == "get_attr":
                held = operator.attrgetter(str(node.target))(module)
                values[node] = held if isinstance(held, fx.GraphModule) else self.constant(node.name, held)
            elif node.op not in ("placeholder", "output"):
                values[node] = self._evaluate(node, values, prefix + node.name)
        results = _mapped(nodes[-1].args[0], values.__getitem__)
        return results if isinstance(results, list) else [results]

    def outputs(self, names: Sequence[str], results: Sequence[Any]) -> dict[str, Value]:
        """A number becomes a tensor of rank 0, and `None` is left out."""
        named: dict[str, Value] = {}
        for name, result in zip(names, results):
            while name in named:
                name += "_"
            with self.importer.reporting(self.importer.place(name)):
                if isinstance(result, Value | Dim | sizes.Ratio | int | float):
                    value = as_value(self._plain(result))
                    named[name] = value if value.literal is None else self.g.coerce(value, value.dtype)
        return named

    def _place(self, node: fx.Node, name: str) -> Location:
        """A file's node is found by its name. In a live program, the user's line is at hand too."""
        frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
        own = [frame for frame in frames if not frame[0].startswith((_TORCH_FOLDER, "<"))]
        if self.importer.file or not own:
            return self.importer.place(name)
        file, line = own[-1][0], int(own[-1][1])
        text = linecache.getline(file, line)
        return Location(file, line, len(text) - len(text.lstrip()) + 1, name)

    def _evaluate(self, node: fx.Node, values: dict[fx.Node, Any], name: str) -> Any:
        op, place, traced = op_name(node.target), self._place(node, name), node.meta.get("val")
        args, kwargs = schema_call(node)
        args, kwargs = (
            _mapped(args, values.__getitem__),
            dict(zip(kwargs, _mapped(list(kwargs.values()), values.__getitem__))),
        )
        if node.target is operator.getitem:
            is_there = isinstance(args[0], list | tuple) and args[1] < len(args[0])
            return self.importer.define(name, args[0][args[1]] if is_there else self.importer.unknown())
        if op.startswith("aten.as_strided"):
            kwargs["order"] = _memory_order(node.all_input_nodes[0].meta.get("val"))
        if op == "higher_order.cond":
            return self._choose(name, place, *args)
        if not isinstance(node.target, OpOverload) and all(map(sizes.is_exact, args)):
            with suppress(KeyError, sizes.Inexpressible):
                return sizes.FUNCTIONS[op.rpartition(".")[2]](*args)

        is_update = TABLE.find(op) is None and is_local_update(node)
        examples = _examples(node)
        with self.importer.reporting(place, op):
            plain = {key: self._plain(argument) for key, argument in kwargs.items()}
            call = Call(out_of_place(op) if is_update else op, self._plain(args), plain, count=len(examples))
            if TABLE.find(call.op) is None:
                results = list(
                    self.importer.unsupported(call, place, [self._type(each) for each in examples])
                )
            else:
                results = list(self.importer.node(call, place))
                if is_update:
                    results[0] = self.g.coerce(results[0], args[0].dtype)
                for k, example in enumerate(examples):
                    results[k] = self._as_traced(results[k], self._type(example), name, place, op)
            if isinstance(traced, list | tuple):
                return results
            return self.importer.define(name, results[0]) if results else None
        return self.importer.unknown()

    def _plain(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [self._plain(entry) for entry in argument]
        if isinstance(argument, sizes.Ratio):
            return Scalar(self.g.divide(self.g.full((), argument.above, DType.f64), argument.below))
        if isinstance(argument, complex):
            raise UnsupportedError("opc has no complex numbers", code="dtype")
        return dtype_of(argument) if isinstance(argument, torch.dtype) else argument

    def _type(self, example: Any) -> TensorType | None:
        if not isinstance(example, torch.Tensor):
            return None
        shape = (dims.fresh() if (size := self.size(traced)) is None else size for traced in example.shape)
        return TensorType(_DTYPES.get(example.dtype), tuple(shape))

    def _as_traced(self, value: Any, traced: TensorType | None, name: str, place: Location, op: str) -> Any:
        """Tracing knew the sizes' ranges, so it has `n` where opc has `min(n,512)`. Taking its form, under a
        guard, keeps later broadcasts simple."""
        if traced is None or not isinstance(value, Value) or value.type == traced:
            return value
        if not (value.type.is_known and traced.is_known and traced.shape is not None):
            return value
        agree = logic.all_of(*map(logic.equal, value.shape, traced.shape))
        if agree == 0 or (value.dtype, value.rank) != (traced.dtype, traced.rank):
            self.importer.compare(name, traced, value, place, op)
            return value
        if dims.substitute(agree, self.least) != 1:
            return value
        self.g.ensure(agree, f"it was traced with the result {traced}, and is {value.type}", "traced-shape")
        return self.g.strided(value, [0] * value.rank, traced.shape, [1] * value.rank)

    def _choose(self, name: str, place: Location, condition: Any, *rest: Any) -> list[Value]:
        """`torch.cond`: both branches run."""
        *branches, operands = rest
        pairs = zip(*(self.run(branch, operands, f"{name}.{k}.") for k, branch in enumerate(branches)))
        return [self.importer.node(Call("higher_order.cond", [condition, *pair]), place)[0] for pair in pairs]


def _mapped(argument: Any, value_of: Any) -> Any:
    if isinstance(argument, list | tuple):
        return [_mapped(entry, value_of) for entry in argument]
    return value_of(argument) if isinstance(argument, fx.Node) else argument


def _memory_order(example: Any) -> list[int] | None:
    """The axes from the outermost to the innermost, for a tensor without gaps or an offset."""
    numbers = [*example.shape, *example.stride(), example.storage_offset()]
    *hints, offset = (number if isinstance(number, int) else number.node.hint for number in numbers)
    if offset != 0 or None in hints:
        return None
    shape, strides = hints[: example.ndim], hints[example.ndim :]
    order = sorted(range(example.ndim), key=lambda axis: -strides[axis])
    inner = (math.prod(shape[axis] for axis in order[k + 1 :]) for k in range(example.ndim))
    return (
        order if all(shape[axis] == 1 or strides[axis] == size for axis, size in zip(order, inner)) else None
    )


def _examples(node: fx.Node) -> list[Any]:
    """What tracing found for each result. The unused ones at the end of a tuple need not be built."""
    traced = node.meta.get("val")
    if not isinstance(traced, list | tuple):
        return [] if traced is None and not node.users else [traced]
    used = [user.args[1] for user in node.users if user.target is operator.getitem and user.users]
    examples = [example if k in used else None for k, example in enumerate(traced)]
    if isinstance(node.target, OpOverload) and len(node.target._schema.returns) > 1:
        while examples and len(examples) - 1 not in used:
            examples.pop()
    return examples
