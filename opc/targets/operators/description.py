"""What an operator shows to the framework: its name, tensors, attributes and combinations of types."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from opc.caching import cached_property
from opc.dialect.function import FuncOp
from opc.dialect.loop import KernelOp, symbols_of
from opc.errors import UnsupportedError, VerifyError
from opc.passes.canonicalize import guards_of
from opc.shapes import dims
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array, DType, as_dtype
from opc.shapes.logic import Guard
from opc.shapes.signature import ABSENT, Number, Setting, Signature
from opc.shapes.types import TensorType
from opc.targets.operators.names import FOR_AI_CPU, Conventions
from opc.targets.operators.ranks import AnyRank
from opc.targets.operators.toolkit import survives_printing


@dataclass(frozen=True)
class Port:
    """An input or an output. `name` is a safe identifier, and `source` is what the model calls it.

    One that `is_open` has any rank, and no `shape`. An optional input stands for `fill` when it is left out.
    An output that `updates` an input is declared under that input's name, and is the same tensor.
    """

    name: str
    source: str
    shape: Shape
    is_open: bool = False
    fill: Number | None = None
    updates: str | None = None

    @property
    def declared(self) -> str:
        return self.updates or self.name

    @property
    def is_scalar(self) -> bool:
        """An input of one element is taken at any rank, since frameworks differ on `[]` and `[1]`."""
        return not self.is_open and all(size == 1 for size in self.shape)


@dataclass(frozen=True)
class Attribute:
    """A parameter: a scalar, or a list of `length`. With `choices` it holds the code of an element type, and
    selects a form."""

    name: str
    source: str
    dtype: DType
    default: Setting
    choices: tuple[int, ...] = ()
    length: Size | None = None

    @property
    def element_kind(self) -> str:
        """A `Float` has 32 bits, and an `Int` 64."""
        return "Bool" if self.dtype.is_bool else "Float" if self.dtype.is_float else "Int"

    @property
    def kind(self) -> str:
        """The vendor's name of its type."""
        return "List" * (self.length is not None) + self.element_kind

    @property
    def word(self) -> str:
        """The name of its type in JSON files."""
        return "list_" * (self.length is not None) + self.element_kind.lower()

    @property
    def numbers(self) -> tuple[Number, ...]:
        """Those of its default."""
        return self.default if isinstance(self.default, tuple) else (self.default,)

    @property
    def is_required(self) -> bool:
        """Whether an `OpDef` must leave the default to its callers."""
        return self.element_kind == "Float" and not all(map(survives_printing, self.numbers))

    @property
    def cxx_type(self) -> str:
        element = {"Bool": "bool", "Float": "float", "Int": "int64_t"}[self.element_kind]
        return element if self.length is None else f"std::vector<{element}>"


@dataclass(frozen=True)
class Form:
    """One combination of element types. `choices` has the values of the attributes that select it."""

    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]
    choices: Mapping[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        return " -> ".join(f"({', '.join(map(str, side))})" for side in (self.inputs, self.outputs))


class Operator:
    """Form `k` is `functions[k]`, which may be at any stage from `canonical` on. They differ in types alone.

    `parameters` is the signature that they were specialised from, and `choices[k]` is what that fixed.
    `name` is the operator's type, `entry` that in snake case, and `snake` the stem of its files.

    A `Float` has 32 bits, so each f64 parameter has an `Int` in `bits` too, by its source. That holds all 64,
    and counts if the `Float` is its rounding.

    With `ranks`, the functions are cores, and the shapes are those of the function that `ranks` stands for.
    `references` leads from an output to the input that it may be written over.
    """

    def __init__(
        self,
        title: str,
        functions: Sequence[FuncOp],
        parameters: Signature | None = None,
        choices: Sequence[Mapping[str, int]] = (),
        conventions: Conventions = FOR_AI_CPU,
        ranks: AnyRank | None = None,
        references: Mapping[str, str] | None = None,
    ) -> None:
        self.title, self.ranks, self._functions = title, ranks, functions
        self.name, self.entry, self.snake = conventions.operator_names(title, functions[0].symbol)
        signatures = [function.signature for function in functions]
        self.signature = signature = _open_signature(ranks) if ranks else signatures[0]
        guards = guards_of(ranks.source if ranks else functions[0])
        self.guards: list[Guard] = [guard for guard in guards if guard.condition != 1]
        for function in functions[1:]:
            if _sizes(function) != _sizes(functions[0]):
                message = f"the sizes of {title} depend on its element types, so one operator cannot have all"
                raise UnsupportedError(message, code="dtypes", hint="compile it once for each type")
        parameters, choices = parameters or signature, choices or [{}] * len(functions)
        doubles = [n for n in parameters.scalars if parameters.inputs[n].dtype is DType.f64]
        doubles *= conventions.edition > 1
        attribute_names = [*parameters.defaults, *(f"{name}_bits" for name in doubles)]
        names = iter(conventions.identifiers([*signature.tensors], [*signature.outputs], attribute_names))
        self.inputs, self.outputs = (
            tuple(
                Port(next(names), source, type.shape or (), type.shape is None, fills.get(source))
                for source, type in side.items()
            )
            for side, fills in ((signature.tensors, conventions.fills), (signature.outputs, {}))
        )
        self.attributes = tuple(
            Attribute(
                next(names),
                source,
                _dtypes([parameters.inputs[source]])[0],
                default=default,
                choices=tuple(dict.fromkeys(chosen[source] for chosen in choices if source in chosen)),
                length=next(iter(parameters.inputs[source].shape or ()), None),
            )
            for source, default in parameters.defaults.items()
        )
        self.bits = {n: Attribute(next(names), n, DType.i64, _bits(parameters.scalars[n])) for n in doubles}
        self.declared_attributes = (*self.attributes, *self.bits.values())
        self.outputs = tuple(
            self._referring(port, (references or {}).get(port.source)) for port in self.outputs
        )
        self.forms = tuple(
            Form(_dtypes(s.tensors.values()), _dtypes(s.outputs.values()), chosen)
            for s, chosen in zip(signatures, choices, strict=True)
        )

    def _referring(self, output: Port, source: str | None) -> Port:
        """The toolkit calls such an output `NAME_ref`, so no other name may be that."""
        parts: tuple[Port | Attribute, ...] = *self.inputs, *self.outputs, *self.declared_attributes
        names = {part.name.replace("_", "") for part in parts}
        for port in (port for port in self.inputs if port.source == source and port.fill is None):
            if port not in self.valued_inputs and f"{port.name}ref".replace("_", "") not in names:
                return replace(output, name=f"{port.name}_ref", updates=port.name)
        return output

    def input_types(self, number: int) -> list[DType]:
        """The distinct types that an input can have."""
        return list(dict.fromkeys(form.inputs[number] for form in self.forms))

    def output_types(self, number: int) -> list[DType]:
        return list(dict.fromkeys(form.outputs[number] for form in self.forms))

    def form_of(self, inputs: Mapping[str, Array]) -> int:
        """The number of the form for these inputs and parameters, which go by the model's names."""
        arrays = [inputs[port.source] for port in self.inputs]
        types = [None if array is ABSENT else as_dtype(array.dtype) for array in arrays]
        chosen = {a.source: int(inputs[a.source]) for a in self.attributes if a.choices}
        for number, form in enumerate(self.forms):
            if all(given in (None, own) for given, own in zip(types, form.inputs)) and form.choices == chosen:
                return number
        given = ", ".join(
            [*map(str, filter(None, types)), *(f"{name} = {code}" for name, code in chosen.items())]
        )
        hint = f"it has {', '.join(map(str, self.forms))}; choose others with --dtypes"
        raise VerifyError(f"{self.name} is not registered for ({given})", code="input-type", hint=hint)

    def attribute_values(self, parameters: Mapping[str, Array]) -> dict[str, Any]:
        """Numbers and lists by the attributes' names, for arrays by the model's."""
        values = {a.name: parameters[a.source].astype(a.dtype.wide.dtype).tolist() for a in self.attributes}
        return values | {a.name: _bits(float(parameters[source])) for source, a in self.bits.items()}

    @cached_property
    def symbols(self) -> list[str]:
        """Every dim of the inputs, and the integers that are read as sizes, in the order of definition."""
        signature = self.signature
        sizes = [guard.condition for guard in (*signature.guards, *self.guards)]
        sizes += [size for port in self.outputs for size in port.shape]
        sizes += self.ranks.sizes if self.ranks else ()
        used = {variable.name for size in sizes for variable in dims.variables(size)}
        used |= {name for function in self._functions for name in _symbols_in(function)}
        return [
            name
            for name, (source, _) in signature.definitions.items()
            if name in used or not source.is_element or source.input in signature.defaults
        ]

    @cached_property
    def valued_inputs(self) -> list[Port]:
        """The inputs whose elements the shape rule reads."""
        sources = (self.signature.definitions[name][0] for name in self.symbols)
        read = {source.input for source in sources if source.is_element}
        read |= set(self.ranks.lists if self.ranks else ())
        return [port for port in self.inputs if port.source in read]


def _open_signature(ranks: AnyRank) -> Signature:
    signature = ranks.signature
    return replace(signature, outputs={name: replace(t, shape=None) for name, t in signature.outputs.items()})


def _symbols_in(function: FuncOp) -> Iterator[str]:
    """Those that a function of kernels uses, for the shapes of its tensors too."""
    for kernel in function.block.ops:
        if isinstance(kernel, KernelOp):
            yield from symbols_of(kernel)


def can_merge(functions: Sequence[FuncOp], choices: Sequence[Mapping[str, int]]) -> bool:
    """Whether these can be the forms of one operator: they differ in types alone, and a call tells which."""
    keys = {(_dtypes(f.signature.tensors.values()), *c.values()) for f, c in zip(functions, choices)}
    return len(keys) == len(functions) and all(_sizes(f) == _sizes(functions[0]) for f in functions[1:])


def _bits(number: Number) -> int:
    return int(struct.unpack("q", struct.pack("d", number))[0])


def _dtypes(types: Iterable[TensorType]) -> tuple[DType, ...]:
    return tuple(type.dtype for type in types if type.dtype)


def _sizes(function: FuncOp) -> object:
    signature = function.signature
    shapes = [(name, type.shape) for name, type in (*signature.inputs.items(), *signature.outputs.items())]
    return shapes, {guard.condition for guard in guards_of(function)}
