"""Walking an FX graph of ATen ops."""

from __future__ import annotations

import linecache
import operator
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.errors import Location, UnsupportedError
from opc.frontends.mapping import Call, Importer, OpNode
from opc.frontends.torch import sizes
from opc.frontends.torch.control import CONTROL, as_number
from opc.frontends.torch.effects import is_local_update, is_writing, out_of_place
from opc.frontends.torch.nodes import examples_of, op_name, schema_call, traced_facts
from opc.frontends.torch.table import DTYPES, TABLE, Scalar, as_value, dtype_of
from opc.runtime.arrays import as_array
from opc.shapes import dims, logic
from opc.shapes.dims import Dim, Shape, Size
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType

_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep
_DIVISIONS = ("python.truediv", "python.floordiv", "python.mod")
Values = Mapping[fx.Node, Any]


class Walker:
    """Declare the placeholders with `input` and `constant`, then `run` the graph."""

    def __init__(self, file: str | None = None) -> None:
        self.g = Builder()
        self.importer = Importer(TABLE, file, g=self.g)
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
            type = TensorType(dtype_of(example.dtype), self._shape(example))
        return self.importer.input(name, type)

    def constant(self, name: str, tensor: Any) -> Value:
        with self.importer.reporting(self.importer.place(name)):
            if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided or tensor.is_meta:
                raise UnsupportedError("a weight must be a dense tensor that has data", code="weights")
            dtype_of(tensor.dtype)
            # Tied weights are one tensor under two names.
            layout = tensor.dtype, tensor.shape, tensor.stride(), tensor.is_neg(), tensor.is_conj()
            key = tensor.device, tensor.data_ptr(), layout
            if key not in self._weights or not self.g.is_visible(self._weights[key]):
                self._weights[key] = self.g.constant(as_array(tensor.detach().cpu().resolve_neg(), name))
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
                size = sizes.evaluate(text, self.symbols)
                self._sizes[text] = size if isinstance(size, int | Dim) else None
        return self._sizes[text]

    def calculate(self, name: str, *numbers: Any) -> Any:
        """One of Python's functions: as a dim where that is exact, and otherwise in the graph."""
        if not any(isinstance(number, Value) for number in numbers):
            with suppress(sizes.Inexpressible):
                return sizes.apply(name, *numbers)
        call = Call(f"python.{sizes.python_name(name)}", self._plain(numbers))
        if (rule := TABLE.find(call.op)) is None:
            raise sizes.Inexpressible
        return rule.apply(OpNode(self.g, call))[0]

    def run(self, module: fx.GraphModule, arguments: Sequence[Any], prefix: str = "") -> list[Any]:
        nodes: list[fx.Node] = list(module.graph.nodes)
        values = dict(zip((node for node in nodes if node.op == "placeholder"), arguments))
        for node in nodes:
            if node.op == "get_attr":
                held = operator.attrgetter(str(node.target))(module)
                values[node] = held if isinstance(held, fx.GraphModule) else self.constant(node.name, held)
            elif node.op not in ("placeholder", "output"):
                values[node] = self._evaluate(node, values, prefix + node.name)
        results = self._arguments(nodes[-1].args[0], values)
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

    def _arguments(self, argument: Any, values: Values, *, as_dims: bool = False) -> Any:
        """The value of each node in `argument`. A condition on sizes is a dim that is 0 or 1; unless dims
        are wanted, it becomes the bool that it is in Python."""
        if isinstance(argument, list | tuple):
            return [self._arguments(entry, values, as_dims=as_dims) for entry in argument]
        if not isinstance(argument, fx.Node):
            return argument
        value = values[argument]
        if as_dims or not isinstance(argument.meta.get("val"), bool | torch.SymBool):
            return value
        if isinstance(value, Dim):
            return Scalar(self.g.full((), value, DType.bool))
        return bool(value) if isinstance(value, int) else value

    def _evaluate(self, node: fx.Node, values: Values, name: str) -> Any:
        op, (positional, named) = op_name(node.target), schema_call(node)
        is_python = op.startswith("python.")
        args = self._arguments(positional, values, as_dims=is_python or op == "aten._assert_scalar")
        if node.target is operator.getitem:
            is_there = isinstance(args[0], list | tuple) and args[1] < len(args[0])
            return self.importer.define(name, args[0][args[1]] if is_there else self.importer.unknown())
        place = self._place(node, name)
        if is_python and all(map(sizes.is_exact, args)):
            with suppress(sizes.Inexpressible), self.importer.reporting(place, op):
                result = sizes.apply(op.removeprefix("python."), *args)
                if op in _DIVISIONS and isinstance(args[1], int | Dim):
                    self.g.ensure(
                        logic.unequal(args[1], 0), f"it divides by {args[1]}, which is 0", "division"
                    )
                return result
        if op in CONTROL:
            return self._control(node, name, place, args)
        with self.importer.reporting(place, op):
            kwargs = {key: self._plain(self._arguments(entry, values)) for key, entry in named.items()}
            results = self._call(node, Call(op, self._plain(args), kwargs), place)
            if isinstance(node.meta.get("val"), list | tuple):
                return results
            return self.importer.define(name, results[0]) if results else None
        return self.importer.unknown()

    def _call(self, node: fx.Node, call: Call, place: Location) -> list[Any]:
        op, types = call.op, [self._type(example) for example in examples_of(node)]
        is_update = TABLE.find(op) is None and is_local_update(node)
        call = replace(call, op=out_of_place(op) if is_update else op, count=len(types))
        if (rule := TABLE.find(call.op)) is None:
            return list(self.importer.unsupported(call, place, types))
        if not is_update and op.partition(".")[0] != "aten" and is_writing(node):
            raise UnsupportedError("it writes to an operand, which a rule cannot do", code="mutation")
        for example in (each for each in examples_of(node) if isinstance(each, torch.Tensor)):
            dtype_of(example.dtype)  # A rule would give a type that opc has, such as c64 for complex32.
        facts = {key: fact for key, fact in traced_facts(node).items() if key in rule.parameters}
        results = list(self.importer.node(replace(call, kwargs={**call.kwargs, **facts}), place))
        for position, type in enumerate(types):
            result = results[position]
            # An update keeps the type of its operand. A rule that runs at the call leaves the type open.
            is_open = isinstance(result, Value) and (is_update or result.type.dtype is None)
            if is_open and type and type.dtype and type.dtype is not result.type.dtype:
                result = self.g.cast(result, type.dtype)
            results[position] = self._as_traced(result, type)
        return results

    def _plain(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [self._plain(entry) for entry in argument]
        if isinstance(argument, sizes.Ratio):
            return Scalar(self.g.divide(self.g.full((), argument.above, DType.f64), argument.below))
        return dtype_of(argument) if isinstance(argument, torch.dtype) else argument

    def _type(self, example: Any) -> TensorType | None:
        if not isinstance(example, torch.Tensor):
            return None
        return TensorType(DTYPES.get(example.dtype), self._shape(example))

    def _shape(self, example: torch.Tensor) -> Shape:
        return tuple(dims.fresh() if (size := self.size(each)) is None else size for each in example.shape)

    def _as_traced(self, value: Any, traced: TensorType | None) -> Any:
        """Tracing knew the sizes' ranges, so it has `n` where opc has `min(n,512)`. Taking its form, under a
        guard, keeps later broadcasts simple."""
        if traced is None or not isinstance(value, Value) or value.type == traced:
            return value
        if not (value.type.is_known and traced.is_known and traced.shape is not None):
            return value
        agree = logic.all_of(*map(logic.equal, value.shape, traced.shape))
        if agree == 0 or (value.dtype, value.rank) != (traced.dtype, traced.rank):
            raise UnsupportedError(f"PyTorch gives {traced} here, and opc would give {value.type}")
        if dims.substitute(agree, self.least) != 1:
            return value
        self.g.ensure(agree, f"it was traced with the result {traced}, and is {value.type}", "traced-shape")
        return self.g.strided(value, [0] * value.rank, traced.shape, [1] * value.rank)

    def _control(self, node: fx.Node, name: str, place: Location, arguments: list[Any]) -> list[Any]:
        """A branch or a loop."""

        def body(module: fx.GraphModule, number: int) -> Callable[..., list[Any]]:
            return lambda *inputs: self._plain(self.run(module, inputs, f"{name}.{number}."))

        op, examples = op_name(node.target), pytree.tree_leaves(node.meta.get("val"), lambda x: x is None)
        with self.importer.reporting(place, op):
            own = [
                body(x, k) if isinstance(x, fx.GraphModule) else self._plain(x)
                for k, x in enumerate(arguments)
            ]
            results = CONTROL[op](rule_node := OpNode(self.g, Call(op)), *own)
            return [
                self._as_traced(x, self._type(example))
                if example is None or isinstance(example, torch.Tensor)
                else as_number(rule_node, x)
                for x, example in zip_longest(results, examples)
            ]
        return []
