"""The scalar function in a region, as a graph that can be recognised, or applied to whole tensors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from xdsl.ir import SSAValue

from opc.dialect.builder import Builder
from opc.dialect.operation import map_leaves
from opc.dialect.ops.creation import constant_of
from opc.dialect.ops.elementwise import Elementwise
from opc.dialect.primitives import Map
from opc.dialect.syntax import type_of
from opc.dialect.value import Value
from opc.frontends.stablehlo.shaping import stretch
from opc.frontends.stablehlo.sizes import SizeArithmetic
from opc.frontends.stablehlo.table import RULES
from opc.frontends.stablehlo.walker import HloNode, only_block
from opc.frontends.stablehlo.zeros import extreme
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType

BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")
_COMMUTATIVE = {"add", "multiply", "maximum", "minimum", "equal", "not_equal", *BITWISE}
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
Runner = Callable[[Sequence[Value]], Sequence[Value]]


class Body:
    """Combines `left` and `right`, each with one scalar for every operand of the op."""

    UNSUPPORTED = "a body of other than elementwise ops on scalars is not supported"

    def __init__(self, node: HloNode, dtypes: Sequence[DType]) -> None:
        self.node, self.scratch = node, Builder(types_only=True)
        self._outer: dict[Value, Value] = {}
        self._numbers: dict[Hashable, int] = {}
        self._meanings: dict[Value, int] = {}
        run, declared = self._runner(dtypes)
        self.dtypes = self._working_types(dtypes, declared)
        self.left = [Value(TensorType(dtype, ()), builder=self.scratch) for dtype in self.dtypes]
        self.right = [Value(x.type, builder=self.scratch) for x in self.left]
        self.results = run(self._arguments())
        wanted, given = self._result_types(), [value.type for value in self.results]
        message = f"the body must give {', '.join(map(str, wanted))}, not {', '.join(map(str, given))}"
        node.require(wanted == given, "declared-type", message)

    def _working_types(self, dtypes: Sequence[DType], declared: Sequence[DType]) -> Sequence[DType]:
        """The body may work in wider types than the operands have."""
        return declared[: len(dtypes)]

    def _arguments(self) -> list[Value]:
        return self.left + self.right

    def _result_types(self) -> list[TensorType]:
        return [value.type for value in self.left]

    def _runner(self, dtypes: Sequence[DType]) -> tuple[Runner, Sequence[DType]]:
        """The body is the name of one op, a function, or a region. Also gives the types of its arguments."""
        node = self.node
        frame = replace(node.frame, g=self.scratch, sizes=SizeArithmetic(self.scratch), values={})
        if name := node.attribute("applies", str, ""):
            if name not in RULES:
                node.refuse(f"{name} is not supported")
            return partial(frame.apply, name, {}, [TensorType(dtypes[0], ())]), dtypes
        if names := node.attribute("called_computations", list, []):
            block, run = frame.program.function(str(names[0])).block, partial(frame.call, str(names[0]))
        else:
            node.require(len(node.regions) == 1, "argument", "it needs one region")
            block, run = only_block(node.regions[0]), partial(frame.run_region, node.regions[0])
            frame.values.update(self._captured([x for op in block.walk() for x in op.operands]))
        message = f"the body needs {2 * len(dtypes)} arguments, not {len(block.args)}"
        node.require(len(block.args) == 2 * len(dtypes), "argument", message)
        return run, [Value(type_of(argument)).dtype for argument in block.args]

    def _captured(self, operands: Sequence[SSAValue]) -> dict[SSAValue, Value]:
        """Stand-ins for the values that the body takes from the function around it."""
        outer = self.node.frame.values
        inner = {ssa: Value(outer[ssa].type, builder=self.scratch) for ssa in operands if ssa in outer}
        self._outer = {value: outer[ssa] for ssa, value in inner.items()}
        return inner

    def _meaning(self, value: Value) -> int:
        """A number that two values share if they are the same formula."""
        if value not in self._meanings:
            self._meanings[value] = self._numbers.setdefault(self._formula(value), len(self._numbers))
        return self._meanings[value]

    def _formula(self, value: Value) -> Hashable:
        if value.literal is not None:
            return repr(value.literal)
        if (array := constant_of(value)) is not None:
            return value.type, array.tobytes()
        if not isinstance(op := self.scratch.producer(value), Elementwise | Map):
            return value
        operands = [self._meaning(x) for x in op.tensors][:: -1 if op.name in _MIRRORED else 1]
        operands = sorted(operands) if op.name in _COMMUTATIVE else operands
        return _MIRRORED.get(op.name, op.name), value.dtype, *operands

    def same(self, first: Value, second: Value) -> bool:
        return self._meaning(first) == self._meaning(second)

    def gives(self, position: int, formula: Value) -> bool:
        return self.same(self.results[position], formula)

    def plain_ops(self) -> list[str] | None:
        """The one op that combines each input, if the body is no more than that."""
        found = []
        for position, (a, b) in enumerate(zip(self.left, self.right)):
            names = ["add", "multiply", *(() if a.dtype.is_complex else ("maximum", "minimum"))]
            names += () if a.dtype.is_inexact else BITWISE
            found += [name for name in names if self.gives(position, self.scratch.apply(name, a, b))]
        return found if len(found) == len(self.left) else None

    def _rebuilt(self, g: Builder, formulas: Sequence[Value], bound: Mapping[Value, Value]) -> list[Value]:
        """The `formulas` in `g`, with other values for the body's arguments and for what it captures."""
        built = dict(bound)

        def build(leaf: object) -> object:
            if not isinstance(leaf, Value) or leaf.literal is not None:
                return leaf
            if leaf not in built:
                op = self.scratch.producer(leaf)
                if op is None or leaf.rank or (op.operands and not isinstance(op, Elementwise | Map)):
                    self.node.refuse(self.UNSUPPORTED)
                again = type(op)({n: map_leaves(a, build) for n, a in op.arguments.items()})
                if op.name in ("maximum", "minimum") and g is not self.scratch and self.node.shows_zero_signs:
                    built[leaf] = extreme(
                        g, op.name, *(g.coerce(built.get(x, x), leaf.dtype) for x in op.tensors)
                    )
                else:
                    (built[leaf],) = g.emit(again)
            return built[leaf]

        map_leaves(list(formulas), build)
        return [built[formula] for formula in formulas]

    def apply(self, left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
        """The body at every element. `left` may be scalars; the results have the shape of `right`."""
        g, bound = self.node.g, self._outer | dict(zip(self.left + self.right, (*left, *right)))
        return [stretch(g, result, right[0].shape) for result in self._rebuilt(g, self.results, bound)]


class Comparator(Body):
    """Says whether `left` comes before `right` in a sort."""

    UNSUPPORTED = "a comparator must order by keys, each computed from one element with elementwise ops"

    def _working_types(self, dtypes: Sequence[DType], declared: Sequence[DType]) -> Sequence[DType]:
        return dtypes

    def _arguments(self) -> list[Value]:
        return [value for pair in zip(self.left, self.right) for value in pair]

    def _result_types(self) -> list[TensorType]:
        return [TensorType(DType.bool, ())]

    def _operands(self, value: Value, *names: str) -> Sequence[Value]:
        op = self.scratch.producer(value)
        if op is None or op.name not in names:
            self.node.refuse(self.UNSUPPORTED)
        return op.tensors

    def keys(self, inputs: Sequence[Value]) -> list[tuple[Value, bool]]:
        """What is compared, the major key first, and whether it descends. The comparator has the form
        `a < b`, or `a < b or (a == b and rest)`."""
        g, scratch = self.node.g, self.scratch
        mirror = {value: value for value in self._outer} | dict(zip(self.left, self.right))
        found, pending = [], list(self.results)
        while pending:
            comparison, tie = pending.pop(), None
            if (op := scratch.producer(comparison)) and op.name == "bitwise_or":
                comparison, rest = op.tensors
                tie, minor = self._operands(rest, "bitwise_and")
                pending.append(minor)
            a, b = self._operands(comparison, "less", "greater")
            is_key = self.same(b, self._rebuilt(scratch, [a], mirror)[0])
            if not is_key or (tie and not self.same(tie, scratch.equal(a, b))):
                self.node.refuse(self.UNSUPPORTED)
            (key,) = self._rebuilt(g, [a], self._outer | dict(zip(self.left, inputs)))
            found.append((stretch(g, key, inputs[0].shape), not self.same(comparison, a < b)))
        return found
