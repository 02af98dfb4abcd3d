"""A function's interface, and how the sizes of a call follow from its inputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from opc.caching import cached_property
from opc.errors import VerifyError
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size, Symbol
from opc.shapes.dtypes import TYPE_CODES, Array, DType, as_dtype
from opc.shapes.guards import axis_names, with_axis_names
from opc.shapes.logic import Guard
from opc.shapes.types import MAX_TRACKED, TensorType

Number: TypeAlias = bool | int | float
Setting: TypeAlias = Number | tuple[Number, ...]
"""The value of a parameter."""
ABSENT: Array = np.empty(0, "V1")
"""In the place of an optional input that a call leaves out."""


@dataclass(frozen=True)
class SizeSource:
    """Where a call reads a number: the size of an input's axis, or an element of an integer input."""

    input: str
    position: int
    is_element: bool = False

    def __str__(self) -> str:
        return f"{'element' if self.is_element else 'dim'} {self.position} of input {self.input!r}"

    @property
    def size(self) -> Size:
        return dims.symbol(str(self))


@dataclass(frozen=True)
class Signature:
    """An input that has a default is a parameter: a scalar or a list that a call may leave out."""

    inputs: Mapping[str, TensorType]
    outputs: Mapping[str, TensorType]
    defaults: Mapping[str, Setting] = field(default_factory=dict)

    @cached_property
    def tensors(self) -> dict[str, TensorType]:
        """The inputs that are not parameters."""
        return {name: type for name, type in self.inputs.items() if name not in self.defaults}

    @cached_property
    def scalars(self) -> dict[str, Number]:
        """The defaults of the parameters that are not lists."""
        return {name: value for name, value in self.defaults.items() if not isinstance(value, tuple)}

    def element_symbols(self, name: str) -> list[str]:
        """The symbols that stand for the elements of a small integer input."""
        type = self.inputs[name]
        if type.shape is None or type.dtype is None or not type.dtype.is_integer or type.dtype is DType.u64:
            return []
        count = dims.product(type.shape)
        if not isinstance(count, int) or count > MAX_TRACKED or type.dtype.is_narrow:
            return []
        return [f"{name}[{k}]" for k in range(count)] if type.shape else [name]

    def axes(self) -> Iterator[tuple[SizeSource, Size]]:
        for name, type in self.inputs.items():
            for axis, size in enumerate(type.shape or ()):
                yield SizeSource(name, axis), size

    @cached_property
    def definitions(self) -> dict[str, tuple[SizeSource, Size]]:
        """For each symbol, in order: what is read, and its value in terms of that and of earlier symbols."""
        found: dict[str, tuple[SizeSource, Size]] = {}
        for name in self.inputs:
            for position, symbol in enumerate(self.element_symbols(name)):
                source = SizeSource(name, position, is_element=True)
                found[symbol] = source, source.size
        # A dim that is just a symbol defines it most directly; `2*n+1` is solved only if none does.
        pending = sorted(self.axes(), key=lambda axis: dims.atom_of(axis[1]) is None)
        for _ in pending:
            known = len(found)
            for source, size in pending:
                unbound = [v for v in dims.variables(size) if v.name not in found]
                parts = dims.linear(size, unbound[0]) if len(unbound) == 1 else None
                if parts and isinstance(parts[0], int):
                    found[unbound[0].name] = source, dims.floordiv(source.size - parts[1], parts[0])
            if len(found) == known:
                break
        return found

    @cached_property
    def guards(self) -> list[Guard]:
        """That each dim of each input has its declared size."""
        guards = []
        for source, size in self.axes():
            message = f"{source} does not fit its type {self.inputs[source.input]}"
            signs = (logic.at_least(Symbol(v.name, signed=True).dim, 0) for v in dims.variables(size))
            for condition in (logic.equal(source.size, size), *signs):
                guards.append(Guard(condition, message, "input-shape"))
        return guards

    def check_determined(self) -> None:
        for source, size in self.axes():
            if missing := sorted(v.name for v in dims.variables(size) if v.name not in self.definitions):
                raise VerifyError(
                    f"{source} is {size}, and no input determines {missing[0]}",
                    code="unbound-dim",
                    hint=f"use {missing[0]} alone as a dim of some input",
                )

    def bind(self, shapes: Mapping[str, Shape], elements: Mapping[str, Shape]) -> dict[str, Size]:
        """The value of each symbol, and of each `SizeSource`, for inputs of these shapes and elements."""
        values: dict[str, Size] = {}
        for source, _ in self.axes():
            if source.input in shapes:
                values[str(source)] = shapes[source.input][source.position]
        for symbol, (source, size) in self.definitions.items():
            if source.is_element and source.position < len(elements.get(source.input, ())):
                values[str(source)] = elements[source.input][source.position]
            if str(source) in values:
                values[symbol] = dims.substitute(size, values)
        return values

    def check_shapes(self, shapes: Mapping[str, Shape], values: Mapping[str, Size]) -> list[Guard]:
        """Raise if an input contradicts its declared shape. Returns what stays open on symbolic shapes."""
        open_guards = []
        for source, declared in self.axes():
            if source.input not in shapes:
                continue
            actual, wanted = values[str(source)], dims.substitute(declared, values)
            signs = (logic.at_least(values.get(v.name, 0), 0) for v in dims.variables(declared))
            condition = logic.all_of(logic.equal(actual, wanted), *signs)
            if condition == 1:
                continue
            given = TensorType(self.inputs[source.input].dtype, shapes[source.input])
            message = f"{source} must be {declared}, but {given} has {actual}"
            message += self.explain(declared, values)
            if condition == 0:
                raise VerifyError(message, code="input-shape")
            open_guards.append(Guard(condition, message, "input-shape"))
        return open_guards

    @property
    def has_encoded_types(self) -> bool:
        return any(t.dtype and t.dtype.is_encoded for t in (*self.inputs.values(), *self.outputs.values()))

    def sizes_of(self, arrays: Mapping[str, Array]) -> dict[str, int]:
        """The value of each symbol for these inputs, whose shapes must fit their types."""
        shapes = {name: arrays[name].shape for name in self.inputs}
        elements = {
            n: tuple(arrays[n].reshape(-1)[:MAX_TRACKED].tolist()) for n in shapes if self.element_symbols(n)
        }
        sizes = self.bind(shapes, elements)
        self.check_shapes(shapes, sizes)
        return {name: size for name, size in sizes.items() if isinstance(size, int)}

    def check_guards(self, guards: Iterable[Guard], sizes: Mapping[str, Size]) -> None:
        for guard in guards:
            if dims.substitute(guard.condition, sizes) == 0:
                message = with_axis_names(
                    guard.message + self.explain(guard.condition, sizes), axis_names(self.inputs)
                )
                raise VerifyError(message, code=guard.code, location=guard.location, op=guard.op)

    def explain(self, size: Size, values: Mapping[str, Size]) -> str:
        """The values of the symbols in `size` and where they were read, to end a message with."""
        names = sorted({v.name for v in dims.variables(size)} & values.keys() & self.definitions.keys())
        facts = []
        for name in names:
            source = self.definitions[name][0]
            origin = "a parameter" if source.input in self.defaults else f"from {source}"
            facts.append(f"{name} = {values[name]} ({origin})")
        return f"; {', '.join(facts)}" if facts else ""


def parameter_value(name: str, type: TensorType, value: object) -> Setting:
    """`value` as Python numbers of the parameter's kind. Nothing is narrowed silently."""
    if type.shape is None or len(type.shape) != 1:
        return _number(name, type, value)
    numbers = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(numbers, list | tuple) or logic.equal(type.shape[0], len(numbers)) == 0:
        raise VerifyError(f"the parameter {name!r} is {type}, which cannot hold {value!r}", code="parameter")
    return tuple(_number(name, TensorType(type.dtype, ()), number) for number in numbers)


def _number(name: str, type: TensorType, value: object) -> Number:
    if type.shape != () or type.dtype is None:
        raise VerifyError(f"the parameter {name!r} must be a scalar or a list, not {type}", code="parameter")
    if type.dtype.is_encoded:
        raise VerifyError(
            f"the parameter {name!r} cannot be {type.dtype}; make it an input", code="parameter"
        )
    if isinstance(value, np.generic | np.ndarray) and value.size == 1:
        value = value.item()
    if name.endswith("dtype") and type.dtype.is_integer and not isinstance(value, int | float):
        value = TYPE_CODES[as_dtype(value)]
    if type.dtype.is_float and isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    low, high = type.dtype.limits
    if (
        isinstance(value, int)
        and low <= value <= high
        and (type.dtype.is_bool or not isinstance(value, bool))
    ):
        return bool(value) if type.dtype.is_bool else value
    raise VerifyError(
        f"the parameter {name!r} is {type.dtype}, which cannot hold {value!r}", code="parameter"
    )
