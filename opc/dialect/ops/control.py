"""Branches and loops. A region may use the values and the sizes that are defined around it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from opc.caching import cached_property
from opc.dialect.arguments import REGION, Flag, Names, OptionalSize, Subgraph, Tensor, Tensors, Text
from opc.dialect.body import BodyFunction, BuiltRegion
from opc.dialect.builder import Builder, Results
from opc.dialect.definition import Op, values_in
from opc.dialect.ops.creation import require_scalar
from opc.dialect.ops.slicing import narrow, with_size
from opc.dialect.value import Value
from opc.errors import OpcError
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.types import TensorType


class Control(Op, abstract=True):
    has_regions = returns_tuple = True

    def _new_symbols(self, g: Builder, stem: str) -> Iterator[str]:
        """The names that it had before, as far as they are free."""
        return map(g.new_symbol, itertools.chain(self.arguments["symbols"], itertools.repeat(stem)))

    @property
    def bodies(self) -> list[BuiltRegion]:
        regions = (self.arguments[field.name] for field in self.fields() if field.kind is REGION)
        return [region for region in regions if isinstance(region, BuiltRegion)]

    @cached_property
    def operands(self) -> list[Value]:
        own = [x for x in values_in(tuple(self.arguments.values())) if x.literal is None]
        return [*own, *dict.fromkeys(x for body in self.bodies for x in body.captured)]

    @cached_property
    def tensors(self) -> list[Value]:
        return self.operands

    @property
    def is_trackable(self) -> bool:
        return False

    def _again(self, g: Builder, **changes: Any) -> Results:
        return g.emit(type(self)({**self.arguments, **changes}))

    def _require_predicate(self, x: Value, what: str) -> None:
        require_scalar(self, x, what)
        self.require(x.type.dtype is None or x.dtype.is_bool, "dtype", f"{what} must be a bool, not {x}")

    def _built(self, g: Builder, what: str, function: BodyFunction, *form: Any) -> BuiltRegion:
        """An error within says which region it is in."""
        try:
            return g.body(function, *form)
        except OpcError as error:
            noted = (replace(d, message=f"{d.message} (in {what} of {self.name})") for d in error.diagnostics)
            raise type(error)(noted) from None


def decided(g: Builder, predicate: Value) -> bool | None:
    known = predicate.type.values[0] if predicate.type.values else g.splat_of(predicate)
    return bool(known) if isinstance(known, int) else None


def _differences(a: TensorType, b: TensorType) -> list[int]:
    """The axes on which two known types of one rank differ."""
    if not (a.is_known and b.is_known and a.rank == b.rank):
        return []
    return [axis for axis, (m, n) in enumerate(zip(a.shape or (), b.shape or ())) if m != n]


def _uses(shape: Shape | None, symbols: frozenset[str]) -> bool:
    return any(v.name in symbols for size in shape or () for v in dims.variables(size))


class Cond(Control):
    """The results of the region `if_true` or of `if_false`. The other does not run. Dims on which they
    differ get the names in `symbols`. Their ranks may differ only with `any_rank`, or where sizes decide the
    predicate; the model is then compiled for each case."""

    is_primitive = True
    predicate: Tensor
    if_true: Subgraph
    if_false: Subgraph
    symbols: Names = ()
    any_rank: Flag = False

    def result_count(self) -> int:
        return len(self.arguments["if_true"].results)

    def traced(self, g: Builder) -> Sequence[Value] | None:
        if self.bodies:
            return None
        predicate, if_true, if_false = (self.arguments[n] for n in ("predicate", "if_true", "if_false"))
        self._require_predicate(predicate, "the predicate")
        if (is_true := decided(g, predicate)) is not None:
            return [
                x if x.literal is None else g.coerce(x, x.dtype) for x in (if_true if is_true else if_false)()
            ]
        first, second = (
            self._built(g, "the true branch", if_true),
            self._built(g, "the false branch", if_false),
        )
        pairs = [(a.type, b.type) for a, b in zip(first.results, second.results)]
        differing = tuple(t.shape[k] for pair in pairs for k in _differences(*pair) for t in pair if t.shape)
        # Where sizes decide the predicate, they give the dims too.
        is_data = predicate.type.values is None or _uses(differing, first.symbols | second.symbols)
        symbols = tuple(itertools.islice(self._new_symbols(g, "cond0"), len(differing) // 2 * is_data))
        predicate = g.coerce(predicate, predicate.dtype) if predicate.literal is not None else predicate
        return self._again(g, predicate=predicate, if_true=first, if_false=second, symbols=symbols)

    def infer(self) -> Sequence[TensorType]:
        self._require_predicate(self.predicate, "the predicate")
        self.require(not any(body.arguments for body in self.bodies), "branch", "a branch takes no arguments")
        counts = [len(body.results) for body in self.bodies]
        message = f"the true branch gives {counts[0]} results, and the false branch {counts[1]}"
        self.require(counts[0] == counts[1], "branch", message)
        names, known = iter(self.symbols), self.predicate.type.values

        def either(m: Size, n: Size) -> Size:
            name = next(names, None)
            return dims.symbol(name) if name else logic.where(known[0], m, n) if known else dims.fresh()

        types = []
        for number, (a, b) in enumerate(zip(self.if_true.results, self.if_false.results)):
            message = f"result {number} is {a} in the true branch, and {b} in the false branch"
            self.require(len({a.type.dtype, b.type.dtype} - {None}) < 2, "branch", message)
            ranks = {a.type.rank, b.type.rank}
            self.require(len(ranks - {None}) < 2 or self.any_rank or bool(known), "branch", message)
            shape = list(a.shape) if len(ranks) == 1 and None not in ranks else None
            for axis in range(len(shape)) if shape and not (a.type.is_known and b.type.is_known) else ():
                shape[axis] = shape[axis] if shape[axis] == b.shape[axis] else dims.fresh()  # type: ignore[index]
            for axis in _differences(a.type, b.type):
                shape[axis] = either(a.shape[axis], b.shape[axis])  # type: ignore[index]
            types.append(TensorType(a.type.dtype and b.type.dtype, None if shape is None else tuple(shape)))
        return types


class _Loop(Control, abstract=True):
    initial: Tensors

    @classmethod
    def prepare(cls, arguments: dict[str, Any]) -> None:
        arguments.setdefault("initial", ())

    def _settled(
        self, g: Builder, types: list[TensorType], build: Callable[[list[TensorType]], BuiltRegion]
    ) -> tuple[BuiltRegion, tuple[str, ...]]:
        """The body for the carries' `types`, in which each dim that it changes has become a symbol."""
        named: dict[tuple[int, int], str] = {}
        names = self._new_symbols(g, "carry0")
        while True:
            body = build(types)
            results = enumerate(zip(types, body.results))
            changed = {(k, axis) for k, (type, x) in results for axis in _differences(type, x.type)}
            if changed <= named.keys():
                return body, tuple(named.values())
            body.discard()
            g.free_symbols(body.symbols)
            for k, axis in sorted(changed - named.keys()):
                size = dims.symbol(named.setdefault((k, axis), next(names)))
                types[k] = TensorType(types[k].dtype, with_size(types[k].shape or (), axis, size))

    def _carried(self, body: BuiltRegion) -> list[TensorType]:
        """The types of the carries after the loop."""
        count, types = len(self.initial), []
        message = f"the body takes {len(body.arguments)} values and gives {len(body.results)}"
        is_enough = min(len(body.arguments), len(body.results)) >= count
        self.require(is_enough, "carry", f"{message}, but the loop carries {count}")
        for number, (first, taken, given) in enumerate(zip(self.initial, body.arguments, body.results)):
            message = f"carry {number} starts as {first}, but the body makes it {given}"
            self.require(len({first.type.dtype, given.type.dtype} - {None}) < 2, "carry", message)
            self.require(len({first.type.rank, given.type.rank} - {None}) < 2, "carry", message)
            shape = taken.type.shape
            if shape is not None and not given.type.is_known:
                shape = tuple(dims.fresh() for _ in shape)
            types.append(TensorType(taken.type.dtype, shape))
        return types

    def _size(self, g: Builder, name: str) -> Any:
        """An argument that is a size, read if it is data."""
        size = self.arguments[name]
        return g.read(size, name) if isinstance(size, Value) and size.type.is_known else size


class WhileLoop(_Loop):
    """While the region `condition` holds of the carries, and for at most `limit` steps, replaces them by what
    `body` makes of them. Within the regions, the size `counter` counts the steps from 0. The dims that the
    body changes get the names in `symbols`."""

    is_primitive = True
    condition: Subgraph
    body: Subgraph
    limit: OptionalSize = None
    counter: Text = "step"
    symbols: Names = ()

    def result_count(self) -> int:
        return len(self.arguments["initial"])

    def traced(self, g: Builder) -> Sequence[Value] | None:
        """The functions take the step, and then the carries."""
        if self.bodies:
            return None
        initial, limit = self.arguments["initial"], self._size(g, "limit")
        step = dims.symbol(counter := g.new_symbol(self.arguments["counter"]))
        condition, advance = (partial(self.arguments[name], step) for name in ("condition", "body"))
        types = [x.type for x in initial]
        body, symbols = self._settled(
            g, types, lambda types: self._built(g, "the body", advance, types, len(types))
        )
        kept = [k for k, (a, b) in enumerate(zip(body.arguments, body.results)) if a is not b]
        if len(kept) < len(initial) == len(body.results):
            body.discard()
            g.free_symbols({*body.symbols, *symbols, counter})
            return self._carrying(g, kept, limit)
        test = self._built(g, "the condition", condition, types)
        return self._again(g, condition=test, body=body, limit=limit, counter=counter, symbols=symbols)

    def _carrying(self, g: Builder, kept: list[int], limit: Any) -> list[Value]:
        """The loop with only these carries. The others never change, so the regions use them as they are."""
        initial, condition, advance = (self.arguments[name] for name in ("initial", "condition", "body"))

        def merged(carries: Sequence[Value]) -> list[Value]:
            return list((dict(enumerate(initial)) | dict(zip(kept, carries))).values())

        def body(step: Size, *carries: Value) -> list[Value]:
            results = advance(step, *merged(carries))
            return [results[k] for k in kept]

        return merged(
            self._again(
                g,
                initial=tuple(initial[k] for k in kept),
                condition=lambda step, *carries: condition(step, *merged(carries)),
                body=body,
                limit=limit,
            )
        )

    def infer(self) -> Sequence[TensorType]:
        types, count = self._carried(self.body), len(self.initial)
        message = f"the body gives {len(self.body.results)} values, but the loop carries {count}"
        self.require(len(self.body.results) == count, "carry", message)
        takes_all = len(self.body.arguments) == len(self.condition.arguments) == count
        self.require(takes_all, "carry", f"the condition and the body must each take the {count} carries")
        self.require(len(self.condition.results) == 1, "carry", "the condition must give one value")
        self._require_predicate(self.condition.results[0], "the condition")
        return types


class ScanLoop(_Loop):
    """For each row of the tensors `xs`, last to first if `reverse`, the region `step` takes the carries and
    those rows. It gives the next carries, then rows that are stacked. The results are the last carries, then
    the stacks. Without `xs` it needs a `length`."""

    name = "scan"
    step: Subgraph
    xs: Tensors = ()
    length: OptionalSize = None
    reverse: Flag = False
    symbols: Names = ()

    def result_count(self) -> int:
        return len(self.arguments["step"].results)

    def traced(self, g: Builder) -> Sequence[Value] | None:
        if self.bodies:
            return None
        length, rows = self._size(g, "length"), []
        for number, x in enumerate(self.arguments["xs"]):
            self.require(x.type.rank != 0, "rank", f"xs {number} is {x}, which has no rows")
            rows.append(TensorType(x.type.dtype, x.type.shape and x.shape[1:]))

        def build(types: list[TensorType]) -> BuiltRegion:
            return self._built(g, "the step", self.arguments["step"], [*types, *rows])

        body, symbols = self._settled(g, [x.type for x in self.arguments["initial"]], build)
        return self._again(g, step=body, length=length, symbols=symbols)

    def _count(self) -> Size:
        lengths = [x.shape[0] if x.type.shape else dims.fresh() for x in self.xs]
        if self.arguments["length"] is not None:
            length = vars(self).get("length", dims.fresh())
            self.require(logic.at_least(length, 0), "negative-size", f"the length cannot be {length}")
            lengths.append(logic.as_size(length))
        self.require(bool(lengths), "argument", "it needs xs or a length")
        return self.same_size(lengths, "the length of xs")

    def infer(self) -> Sequence[TensorType]:
        types, count, carries = self._carried(self.step), self._count(), len(self.initial)
        message = f"the step must take the {carries} carries and a row of each of the {len(self.xs)} xs"
        self.require(len(self.step.arguments) == carries + len(self.xs), "carry", message)
        varying = self.step.symbols.union(self.symbols)
        for number, row in enumerate(self.step.results[carries:]):
            message = f"stacked result {number} is {row}, whose shape may change from step to step"
            self.require(not _uses(row.type.shape, varying), "carry", message)
            types.append(TensorType(row.type.dtype, None if row.type.shape is None else (count, *row.shape)))
        return types

    def decompose(self, g: Builder) -> Results:
        advance, carries, count = self.step.function, len(self.initial), self._count()
        assert advance is not None
        self.step.discard()
        g.free_symbols({*self.step.symbols, *self.symbols})

        def body(step: Size, *state: Value) -> list[Value]:
            at = count - 1 - step if self.reverse else step
            rows = (g.reshape(narrow(g, x, 0, at, 1), x.shape[1:]) for x in self.xs)
            results = advance(*state[:carries], *rows)
            stacks = (
                g.overwrite(stack, g.reshape(g.coerce(row, stack.dtype), (1, *stack.shape[1:])), 0, at)
                for stack, row in zip(state[carries:], results[carries:])
            )
            return [*results[:carries], *stacks]

        stacks = [g.full(type.shape, 0, type.dtype) for type in self.results[carries:]]
        if count == 0:
            return (*self.initial, *stacks)
        return g.while_loop([*self.initial, *stacks], always(g), body, count, symbols=self.symbols)


def always(g: Builder) -> BodyFunction:
    """The condition of a loop that only its limit ends."""
    return lambda *arguments: [g.full((), True)]
