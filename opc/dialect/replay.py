"""Rebuilding a function op by op. Inference, inlining, specialising and every rewrite are replays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from opc.dialect.attributes import ArgumentAttr, location_attr, read_location, source_op
from opc.dialect.builder import Builder, Results
from opc.dialect.function import CallOp, FuncOp, FusionOp, ReturnOp, functions, returned
from opc.dialect.operation import GraphOp, agreement
from opc.dialect.ops.symbols import SizeDefinition
from opc.dialect.syntax import type_of
from opc.dialect.value import Value
from opc.errors import OpcError, UnsupportedError, VerifyError, combined, suggestion
from opc.shapes import dims, logic
from opc.shapes.dims import Size
from opc.shapes.dtypes import Array
from opc.shapes.signature import Signature
from opc.shapes.types import UNKNOWN, TensorType

MAX_CALL_DEPTH = 64


class Replay:
    """Feeds the ops of one function to a builder.

    `checked` gathers all independent errors and, unless `compares` is off because the types were inferred,
    compares declared types with inferred ones. `sizes` maps the function's symbols to the builder's.
    """

    def __init__(
        self,
        g: Builder,
        *,
        checked: bool = False,
        compares: bool = True,
        inline: bool = True,
        caller: Replay | None = None,
    ) -> None:
        self.g, self.checked, self.inline = g, checked, inline
        self.callers: tuple[str, ...] = caller.callers if caller else ()
        self._functions: dict[str, FuncOp] = caller._functions if caller else {}
        self.compares = checked and compares
        self.values: dict[SSAValue, Value] = {}
        self.sizes: dict[str, Size] = {}
        self.errors: list[OpcError] = []
        self._defined: set[str] = set()

    def function(
        self,
        function: FuncOp,
        types: Mapping[str, TensorType] | None = None,
        constants: Mapping[str, Array] | None = None,
    ) -> FuncOp:
        """A new function. `types` narrow inputs, and `constants` replace them."""
        arguments = self.declare(function, types or {}, constants or {})
        outputs = self.outputs(function, arguments)
        rebuilt = self.g.finish(function.symbol, outputs)
        rebuilt.location = function.location
        return rebuilt

    def declare(
        self, function: FuncOp, types: Mapping[str, TensorType], constants: Mapping[str, Array]
    ) -> list[Value]:
        signature = function.signature
        for name in {*types, *constants} - signature.inputs.keys():
            raise VerifyError(
                f"there is no input {name!r}", code="input", hint=suggestion(name, signature.inputs)
            )
        with self.g.at(function.location):
            given = {name: self.g.constant(array) for name, array in constants.items()}
            given |= {name: Value(type) for name, type in types.items() if name not in given}
            narrowed = {
                n: size for n, size in self._bind(signature, given).items() if not dims.is_unknown(size)
            }
            return [
                given[name]
                if name in constants
                else self.g.input(
                    name, types.get(name) or type.substitute(narrowed), signature.defaults.get(name)
                )
                for name, type in signature.inputs.items()
            ]

    def _bind(self, signature: Signature, arguments: Mapping[str, Value]) -> dict[str, Size]:
        """The symbols' values for these arguments, which must fit their declarations."""
        for name, value in arguments.items():
            declared = signature.inputs[name]
            differ = (
                len({declared.dtype, value.type.dtype} - {None}) > 1
                or len({declared.rank, value.type.rank} - {None}) > 1
            )
            if differ:
                raise VerifyError(f"input {name!r} is {declared}, not {value.type}", code="input-type")
        shapes = {name: value.type.shape for name, value in arguments.items() if value.type.shape is not None}
        elements = {name: value.type.values for name, value in arguments.items() if value.type.values}
        sizes = signature.bind(shapes, elements)
        for guard in signature.check_shapes(shapes, sizes):
            if len(arguments) == len(signature.inputs):
                self.g.ensure(guard.condition, guard.message, guard.code)
        return {name: size for name, size in sizes.items() if name in signature.definitions}

    def enter(self, function: FuncOp, arguments: Sequence[Value]) -> None:
        signature = function.signature
        self.callers += (function.symbol,)
        self.values.update(zip(function.block.args, arguments, strict=True))
        with self.g.at(function.location):
            signature.check_determined()
            is_narrower = any(a.type != type for a, type in zip(arguments, signature.inputs.values()))
            has_numbers = any(isinstance(element, int) for a in arguments for element in a.type.values or ())
            if self.checked or is_narrower or has_numbers:
                self.sizes |= self._bind(signature, dict(zip(signature.inputs, arguments)))
        self._defined = set(signature.definitions)

    def within(self, captured: Sequence[Value], own_symbols: frozenset[str]) -> Replay:
        """For building a region of `g` again, where the values and the sizes around it are what they were."""
        self.values.update({x.ssa: x for x in captured if x.ssa})
        inputs = Signature({name: x.type for name, x in self.g.inputs.items()}, {})
        self._defined = {*self.g.symbols, *inputs.definitions} - own_symbols
        return self

    def outputs(self, function: FuncOp, arguments: Sequence[Value]) -> dict[str, Value]:
        signature = function.signature
        self.enter(function, arguments)
        self._run(function.block)
        results = [self.values[ssa] for ssa in returned(function.block)]
        assert function.block.last_op is not None
        with self._reporting(function.block.last_op):
            self._compare(list(signature.outputs.values()), results)
        if self.errors:
            raise combined(self.errors)
        return dict(zip(signature.outputs, results))

    def _run(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, ReturnOp):
                break
            if isinstance(op, FusionOp):
                self._run(op.block)
                self.values.update(zip(op.results, map(self.values.__getitem__, returned(op.block))))
                continue
            # After an error the results are unknown, so that it causes no further ones.
            results: Sequence[Value] = [Value(UNKNOWN, builder=self.g)] * len(op.results)
            with self._reporting(op):
                inferred = self.emit(op)
                if self.compares or op.regions or len(inferred) != len(op.results):
                    self._compare([type_of(result) for result in op.results], inferred, bool(op.regions))
                results = inferred
            for ssa, value in zip(op.results, results):
                self.values[ssa] = value
                self.g.label(value, ssa.name_hint)
            if self.errors:
                self.g.block = None

    @contextmanager
    def _reporting(self, op: Operation) -> Iterator[None]:
        location = op.location
        if source_op(location) is None:
            location = location_attr(read_location(location), op.name.removeprefix("opc."))
        try:
            with self.g.at(location):
                yield
        except OpcError as error:
            if not self.checked:
                raise
            self.errors.append(error)

    def emit(self, op: Operation) -> Results:
        if isinstance(op, CallOp):
            return self._call(op)
        if not isinstance(op, GraphOp):
            raise UnsupportedError(f"{op.name} is not an op of the graph", code="unknown-op")
        bound = op.bound(self.values.__getitem__, self.translation(op), self.region)
        if not isinstance(bound, SizeDefinition):
            return self.g.emit(bound)
        self._define(bound.arguments["symbol"], bound.define(self.g))
        return ()

    def translation(self, op: GraphOp) -> Callable[[Size], Size] | None:
        """What becomes of the sizes among an op's arguments."""
        return self._size if self.sizes or self.checked else None

    def region(self, block: Block) -> Callable[..., list[Value]]:
        """The function that builds a region again."""
        return partial(self._run_region, block)

    def _run_region(self, block: Block, *arguments: Any) -> list[Value]:
        outer = self.sizes, self._defined
        self.sizes, self._defined = dict(self.sizes), set(self._defined)
        try:
            if arguments and not isinstance(arguments[0], Value):
                loop = block.parent_op()
                counter = loop.properties.get("counter") if loop else None
                self._define(counter.data if isinstance(counter, ArgumentAttr) else "step", arguments[0])
                arguments = arguments[1:]
            if len(arguments) != len(block.args):
                message = f"it gives a region {len(arguments)} arguments, but that takes {len(block.args)}"
                raise VerifyError(message, code="argument")
            self._compare([type_of(ssa) for ssa in block.args], arguments, names_sizes=True)
            for ssa, value in zip(block.args, arguments):
                self.values[ssa] = value
                self.g.label(value, ssa.name_hint)
            self._run(block)
            return [self.values[ssa] for ssa in returned(block)]
        finally:
            self.sizes, self._defined = outer

    def _define(self, name: str, size: Size) -> None:
        self._defined.add(name)
        self.sizes.pop(name, None)
        if not (isinstance(atom := dims.atom_of(size), dims.Symbol) and atom.name == name):
            self.sizes[name] = size

    def _size(self, size: Size) -> Size:
        values: dict[dims.Variable, Size] = {}
        for variable in dims.variables(size):
            if variable.name not in self._defined:
                hint = suggestion(variable.name, sorted(self._defined))
                raise VerifyError(
                    f"no input or parameter defines {variable.text}", code="unbound-dim", hint=hint
                )
            value = self.sizes.get(variable.name, variable.dim)
            if variable.interval[0] == 0 and not dims.nonnegative(value):
                message = f"{variable.name} is a size, so it cannot be negative"
                self.g.ensure(logic.at_least(value, 0), message, "negative-size")
                value = logic.as_size(value)
            values[variable] = value
        return dims.substitute(size, values)

    def _compare(
        self, declared: Sequence[TensorType], results: Sequence[Value], names_sizes: bool = False
    ) -> None:
        if len(declared) != len(results):
            raise VerifyError(
                f"it has {len(results)} results, but {len(declared)} are declared", code="declared-type"
            )
        for type, value in zip(declared, results) if self.compares or names_sizes else ():
            has_rank = type.rank == value.type.rank
            for axis, atom in enumerate(map(dims.atom_of, type.shape or ())):
                # A new name in a result type names whatever size that dim has.
                if isinstance(atom, dims.Symbol) and atom.name not in self._defined and not atom.is_fresh:
                    self._define(atom.name, value.shape[axis] if has_rank else dims.fresh())
            if not self.compares:
                continue
            shape = [
                self._size(s) if has_rank and not dims.is_unknown(s) else dims.fresh()
                for s in type.shape or ()
            ]
            condition = agreement(TensorType(type.dtype, type.shape and tuple(shape)), value.type)
            self.g.ensure(
                condition, f"the result is declared as {type}, and is {value.type}", "declared-type"
            )

    def _call(self, op: CallOp) -> Results:
        known = self._functions
        if not known and isinstance(module := op.get_toplevel_object(), ModuleOp):
            known.update(functions(module))
        if op.callee not in known:
            raise VerifyError(
                f"there is no function @{op.callee}", code="function", hint=suggestion(op.callee, known)
            )
        if op.callee in self.callers:
            raise UnsupportedError(f"@{op.callee} is recursive", code="function")
        if len(self.callers) > MAX_CALL_DEPTH:
            message = f"the call of @{op.callee} is nested too deeply: the limit is {MAX_CALL_DEPTH} levels"
            raise UnsupportedError(message, code="limit")
        callee, arguments = known[op.callee], [self.values[operand] for operand in op.operands]
        if len(arguments) != len(callee.block.args):
            raise VerifyError(
                f"@{op.callee} takes {len(callee.block.args)} operands, not {len(arguments)}", code="function"
            )
        g = self.g if self.inline else Builder(types_only=True)
        inputs = arguments if self.inline else [Value(value.type, builder=g) for value in arguments]
        results = tuple(Replay(g, checked=True, caller=self).outputs(callee, inputs).values())
        if self.inline:
            return results
        call = CallOp.make(
            [value.ssa for value in arguments if value.ssa], [r.type for r in results], callee=op.callee
        )
        return self.g.append(call)
