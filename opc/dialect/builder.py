"""Building functions. Every op is checked as it is added, and a pass is a builder that rewrites."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Block, Operation, Region

from opc.dialect import sizes
from opc.dialect.attributes import TypeAttr, read_location, source_op
from opc.dialect.body import BodyFunction, BuiltRegion
from opc.dialect.definition import Op, definition, definitions
from opc.dialect.function import FuncOp, ReturnOp
from opc.dialect.operation import map_leaves, operation_class
from opc.dialect.syntax import type_of
from opc.dialect.value import Unknown, Value, check_fits
from opc.errors import OpcError, VerifyError
from opc.shapes import dims
from opc.shapes.dims import Shape, Size, Symbol
from opc.shapes.dtypes import DType
from opc.shapes.guards import axis_names, with_axis_names
from opc.shapes.logic import Condition, Guard
from opc.shapes.signature import Number, Setting, Signature, parameter_value
from opc.shapes.types import UNKNOWN, TensorType
from opc.weights import Weight

Results = tuple[Value, ...]


class Builder:
    """Every op is a method. With `types_only` it runs the rules and builds nothing."""

    SCOPED: ClassVar[tuple[str, ...]] = ("guards", "sizes_read")
    """What is learnt within a region and does not hold outside it."""

    cond: Callable[..., Results]
    while_loop: Callable[..., Results]
    scan: Callable[..., Results]

    def __init__(self, *, types_only: bool = False) -> None:
        self.block = None if types_only else Block()
        self.location: LocationAttr = UnknownLoc()
        self.guards: dict[Condition, Guard] = {}
        self.inputs: dict[str, Value] = {}
        self.defaults: dict[str, Setting] = {}
        self.sizes_read: dict[Hashable, Size] = {}
        self.symbols: dict[str, None] = {}
        """The sizes that ops define, in order."""
        self.is_repeatable = True
        self.reusable: set[Value] = set()
        """The values whose memory an update may take over: those that a loop carries or a caller donates."""
        self._regions: list[dict[Value, bool]] = []
        """For each open region, the values that it uses, and whether it makes them."""
        self._closed: set[Block] = set()
        self._producers: dict[Value, Op] = {}
        self._tracked: dict[Hashable, Sequence[Shape | None]] = {}
        self._input_symbols: set[str] = set()
        self._numbers = itertools.count()

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name not in definitions():
            raise AttributeError(name)
        return partial(self.apply, name)

    def input(self, name: str, type: TensorType, default: Setting | None = None) -> Value:
        """Add an input to the function. With a default it is a parameter."""
        if name in self.inputs:
            raise VerifyError(f"there are two inputs named {name!r}", code="function")
        try:
            type.check_valid()
        except OpcError as error:
            raise error.at(None, f"input {name!r}") from None
        if default is not None:
            self.defaults[name] = parameter_value(name, type, default)
        for size in type.shape or ():
            self._input_symbols.update(v.name for v in dims.variables(size))
        type = TensorType(type.dtype, type.shape and tuple(map(self._number_anonymous, type.shape)))
        elements = Signature({name: type}, {}).element_symbols(name)
        self._input_symbols.update(elements)
        if elements or type.shape == (0,):
            is_size = isinstance(number := self.defaults.get(name), int) and number >= 0
            type = replace(type, values=tuple(Symbol(symbol, True, is_size).dim for symbol in elements))
        value = self.inputs[name] = Value(type, builder=self)
        if self.block is not None:
            value.ssa = self.block.insert_arg(TypeAttr(type), len(self.block.args))
            self.label(value, name)
        return value

    def _number_anonymous(self, size: Size) -> Size:
        if not dims.is_unknown(size):
            return size
        name = next(f"?{k}" for k in self._numbers if f"?{k}" not in self._input_symbols)
        self._input_symbols.add(name)
        return dims.symbol(name)

    def new_symbol(self, hint: str) -> str:
        """A name for a size that an op defines."""
        stem = hint.rstrip("0123456789")
        names = itertools.chain([hint], (f"{stem}{k}" for k in itertools.count(len(self.symbols))))
        name = next(name for name in names if name not in self.symbols and name not in self._input_symbols)
        self.symbols[name], self.is_repeatable = None, False
        return name

    def free_symbols(self, names: Iterable[str]) -> None:
        """For those of a region that is discarded."""
        for name in names:
            del self.symbols[name]

    def read(self, x: Value, name: str = "size", bound: Size | None = None) -> Size:
        """The one element of an integer tensor, as a size. With a `bound` it lies in `[0, bound]`, or the
        call fails. Without one it may be negative."""
        return sizes.read(self, x, name, bound)

    def random_key(self, seed: int | None = None) -> Size:
        """A number below 2^63 that is new each time that this place is reached."""
        self.draw(symbol := self.new_symbol("draw0"), seed)
        return Symbol(symbol, signed=True, is_size=True).dim

    def with_sizes_read(self, op: Op) -> Results | None:
        return sizes.with_sizes_read(self, op)

    def body(self, function: BodyFunction, types: Sequence[TensorType] = (), carries: int = 0) -> BuiltRegion:
        """The region that `function` builds from arguments of these types, of which a loop `carries` the
        first ones."""
        types = [TensorType(type.dtype, type.shape) for type in types]
        outer, scoped = self.block, {name: getattr(self, name) for name in self.SCOPED}
        block = self.block = None if outer is None else Block(arg_types=map(TypeAttr, types))
        arguments = tuple(Value(t, block.args[k] if block else None, self) for k, t in enumerate(types))
        vars(self).update({name: known.copy() for name, known in scoped.items()}, is_repeatable=False)
        self.reusable.update(arguments[:carries])
        self._regions.append(used := dict.fromkeys(arguments, True))
        first = len(self.symbols)
        try:
            results = tuple(
                self.coerce(x, x.dtype) if x.literal is not None else x for x in function(*arguments)
            )
        finally:
            self._regions.pop()
            self._closed.update([block] if block else [])
            # A builder that has met an error builds nothing more.
            vars(self).update(scoped, block=None if self.block is None else outer)
        if block is not None:
            block.add_op(ReturnOp.create(operands=[x.ssa for x in results if x.ssa]))
        captured = tuple(x for x in dict.fromkeys((*used, *results)) if not used.get(x))
        return BuiltRegion(arguments, results, block, captured, frozenset([*self.symbols][first:]), function)

    @property
    def depth(self) -> int:
        """How many regions are open."""
        return len(self._regions)

    def is_visible(self, value: Value) -> bool:
        """Whether it was made in a region that is still open, or outside all."""
        owner = value.ssa and value.ssa.owner
        return (owner.parent if isinstance(owner, Operation) else owner) not in self._closed

    def label(self, value: Value, name: str | None) -> None:
        """Name a value in the printed IR, as far as MLIR allows the name."""
        if value.ssa is not None and name and not value.ssa.name_hint:
            hint = re.sub(r"(_\d+)+$", "", re.sub(r"\W", "_", name, flags=re.ASCII))
            value.ssa.name_hint = hint if re.match(r"_*[A-Za-z]", hint) else None

    def finish(self, symbol: str, outputs: Mapping[str, Value]) -> FuncOp:
        assert self.block is not None
        for name, value in outputs.items():
            self.label(value, name)
        inputs = {name: value.type for name, value in self.inputs.items()}
        signature = Signature(inputs, {name: value.type for name, value in outputs.items()}, self.defaults)
        self.block.add_op(ReturnOp.create(operands=[value.ssa for value in outputs.values() if value.ssa]))
        return FuncOp.of(symbol, signature, Region(self.block))

    @contextmanager
    def draft(self, symbol: str, outputs: Mapping[str, Value]) -> Iterator[FuncOp]:
        """The function as it stands, lent for a while. Building can go on afterwards."""
        function = self.finish(symbol, outputs)
        try:
            yield function
        finally:
            block = function.regions[0].detach_block(0)
            assert block.last_op is not None
            block.erase_op(block.last_op)

    def apply(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        op = definition(name).bind(args, kwargs, self.constant)
        results = self.emit(op)
        return results if op.returns_tuple or len(results) != 1 else results[0]

    def emit(self, op: Op) -> Results:
        if op.has_regions and (traced := op.traced(self)) is not None:
            return tuple(traced)
        op.check()
        is_known = op.is_known
        if not op.is_repeatable and all(x.type.is_known for x in op.operands):
            return self._decomposed(op)
        if not is_known and (sized := op.sized(self)) is not None:
            return tuple(sized)
        for guard in op.guards:
            self.record(guard)
        rewritten = self.rewrite(op) if is_known else None
        if rewritten is None:
            return self.insert(op)
        results = _as_results(rewritten)
        # An op with regions names the sizes of its results anew.
        if op.has_regions:
            return results
        return tuple(self._as_type(value, type) for value, type in zip(results, op.results, strict=True))

    def _decomposed(self, op: Op) -> Results:
        op.guards.clear()
        results = _as_results(op.decompose(self))
        for guard in op.guards:
            self.ensure(guard.condition, guard.message, guard.code)
        return results

    def record(self, guard: Guard) -> None:
        if guard.condition not in self.guards:
            location, op = read_location(self.location), source_op(self.location) or guard.op
            self.guards[guard.condition] = replace(guard, location=location, op=op)

    def ensure(self, condition: Condition, message: str, code: str = "guard") -> None:
        """Add a guard op, unless the condition is decided or is guarded already."""
        if condition == 0:
            raise VerifyError(message, code=code)
        if condition != 1 and condition not in self.guards and not dims.is_unknown(condition):
            self.guard(condition, message, code)

    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        """What to build in place of `op`, which is valid and has known types; `None` keeps it."""
        return None

    def _as_type(self, value: Value, type: TensorType) -> Value:
        """Equal sizes can have different forms. A rewrite keeps the form that later ops rely on."""
        assert value.type.dtype is type.dtype, f"a rewrite changed {type} to {value.type}"
        return value if value.type.shape == type.shape else self.reshape(value, type.shape)

    def insert(self, op: Op) -> Results:
        types = op.results
        if op.is_trackable:
            types = tuple(replace(type, values=values) for type, values in zip(types, self.track(op)))
        if self.block is None:
            results = tuple(Value(type, builder=self) for type in types)
        else:
            results = self.append(operation_class(type(op)).of(op, [TypeAttr(type) for type in types]))
        self._producers.update(dict.fromkeys(results, op))
        if self._regions:
            used = self._regions[-1]
            used.update({x: used.get(x, False) for x in op.operands} | dict.fromkeys(results, True))
        return results

    def append(self, operation: Operation) -> Results:
        if self.block is not None:
            operation.location = self.location
            self.block.add_op(operation)
        return tuple(Value(type_of(ssa), ssa, self) for ssa in operation.results)

    def track(self, op: Op) -> Sequence[Shape | None]:
        """The elements of small integer results: those of the primitives that the op stands for."""
        if op.reads_elements and op.operands and all(value.type.values is None for value in op.operands):
            return [None] * len(op.results)
        if (form := form_of(op)) in self._tracked:
            return self._tracked[form]
        g = Decomposer(types_only=True)
        tracked = [value.type.values for value in g.emit(_detached(op, g))]
        if not any(dims.is_unknown(element) for values in tracked for element in values or ()):
            self._tracked[form] = tracked
        return tracked

    def producer(self, value: Value) -> Op | None:
        return self._producers.get(value)

    def splat_of(self, value: Value) -> Number | None:
        """The number that every element of `value` is, if that is known."""
        op = self.producer(value)
        return op.splat() if op else None

    def coerce(self, value: Value, dtype: DType, shape: Shape | None = None) -> Value:
        """`value` as a tensor of `dtype`, broadcast to `shape`. A literal is rounded only once."""
        if value.literal is not None:
            check_fits(value, dtype)
            return self.full(shape or (), value, dtype)
        value = value if value.dtype is dtype else self.cast(value, dtype)
        return value if shape is None or shape == value.shape else self.broadcast_to(value, shape)

    @contextmanager
    def at(self, location: LocationAttr) -> Iterator[None]:
        """Give a location to the ops built and the errors raised within."""
        outer, self.location = self.location, location
        try:
            yield
        except OpcError as error:
            names = axis_names({name: value.type for name, value in self.inputs.items()})
            shown = (replace(d, message=with_axis_names(d.message, names)) for d in error.diagnostics)
            raise type(error)(shown).at(read_location(location), source_op(location)) from None
        finally:
            self.location = outer


def _as_results(results: Value | Sequence[Value]) -> Results:
    return (results,) if isinstance(results, Value) else tuple(results)


class Decomposer(Builder):
    """Builds nothing but strict primitives."""

    def rewrite(self, op: Op) -> Value | Sequence[Value] | None:
        strict = strict_form(self, op)
        return op.decompose(self) if strict is None and not (op.is_primitive or op.has_effect) else strict

    def track(self, op: Op) -> Sequence[Shape | None]:
        return [op.track()]


def form_of(op: Op) -> Hashable:
    """All that the op's rules can see. Equal layers repeat the same arithmetic on shapes."""
    return type(op), *map(_form, op.arguments.values())


def _form(argument: Any) -> Hashable:
    if isinstance(argument, tuple):
        return tuple(map(_form, argument))
    if isinstance(argument, Value):
        return argument.type, argument.type.values, repr(argument.literal)
    return argument if isinstance(argument, Weight) else repr(argument)


def _detached(op: Op, g: Builder) -> Op:
    """`op` on values of `g` that have the types of its operands."""

    def detach(leaf: Any) -> Any:
        return Value(leaf.type, None, g, leaf.literal) if isinstance(leaf, Value) else leaf

    return type(op)({name: map_leaves(argument, detach) for name, argument in op.arguments.items()})


class Composite(Op, abstract=True):
    """An op whose shape rule is its decomposition: the types and guards of the ops that it is made of."""

    def infer(self) -> Sequence[TensorType]:
        g = Builder(types_only=True)
        op = _detached(self, g)
        op.resolve()
        try:
            results = op.decompose(g)
        except Unknown:
            return [UNKNOWN] * self.result_count()
        except OpcError as error:
            raise type(error)(replace(d, op=None) for d in error.diagnostics) from None
        self.guards += [*op.guards, *g.guards.values()]
        self.is_repeatable = g.is_repeatable
        return [value.type for value in _as_results(results)]


def strict_form(g: Builder, op: Op) -> Value | Sequence[Value] | None:
    """`op.strict`, after putting sizes in the place of the operands that give them."""
    if len(op.operands) > sum(value.literal is None for value in op.tensors) and not op.has_regions:
        return g.emit(type(op)({field.name: getattr(op, field.name) for field in op.fields()}))
    return op.strict(g)
