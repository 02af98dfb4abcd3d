"""The scalar function in a reduction, as a graph that can be recognised, or applied to whole tensors."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from opc.dialect.builder import Builder
from opc.dialect.operation import map_leaves
from opc.dialect.ops.elementwise import Elementwise
from opc.dialect.primitives import Map
from opc.dialect.syntax import type_of
from opc.dialect.value import Value
from opc.frontends.stablehlo.node import Node
from opc.frontends.stablehlo.scope import only_block
from opc.frontends.stablehlo.shaping import stretch
from opc.frontends.stablehlo.sizes import SizeArithmetic
from opc.frontends.stablehlo.table import RULES
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType

_COMMUTATIVE = {"add", "multiply", "maximum", "minimum", "equal", "not_equal"}
_COMMUTATIVE |= {"bitwise_and", "bitwise_or", "bitwise_xor"}
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}


class Body:
    """Combines `left` and `right`, each with one scalar for every operand of the reduction."""

    def __init__(self, node: Node, dtypes: Sequence[DType]) -> None:
        self.node, self.scratch = node, Builder(types_only=True)
        self._outer: dict[Value, Value] = {}
        self._numbers: dict[Hashable, int] = {}
        self._meanings: dict[Value, int] = {}
        scope = replace(node.scope, g=self.scratch, sizes=SizeArithmetic(self.scratch), values={})
        count = len(dtypes)
        run: Callable[[list[Value]], Sequence[Value]]
        if name := node.attribute("applies", str, ""):
            if name not in RULES:
                node.refuse(f"{name} is not supported")
            run = Node(scope, name, {}, [TensorType(dtypes[0], ())]).translate
        else:
            if names := node.attribute("called_computations", list, []):
                block = scope.program.function(str(names[0])).block
                run = lambda arguments: scope.call(str(names[0]), arguments)  # noqa: E731
            else:
                node.require(len(node.regions) == 1, "argument", "it needs one region")
                block = only_block(node.regions[0])
                run = lambda arguments: scope.run_region(node.regions[0], arguments)  # noqa: E731
                scope.values.update(self._captured([x for op in block.walk() for x in op.operands]))
            message = f"the body needs {2 * count} arguments, not {len(block.args)}"
            node.require(len(block.args) == 2 * count, "argument", message)
            # The body may work in wider types than the operands have.
            dtypes = [Value(type_of(argument)).dtype for argument in block.args[:count]]
        self.dtypes = dtypes
        self.left, self.right = (
            [Value(TensorType(d, ()), builder=self.scratch) for d in dtypes] for _ in "lr"
        )
        self.results = run(self.left + self.right)
        wanted, given = ([value.type for value in values] for values in (self.left, self.results))
        message = f"the body must give {', '.join(map(str, wanted))}, not {', '.join(map(str, given))}"
        node.require(wanted == given, "declared-type", message)

    def _captured(self, operands: Sequence[SSAValue]) -> dict[SSAValue, Value]:
        """Stand-ins for the values that the body takes from the function around it."""
        outer = self.node.scope.values
        inner = {ssa: Value(outer[ssa].type, builder=self.scratch) for ssa in operands if ssa in outer}
        self._outer = {value: outer[ssa] for ssa, value in inner.items()}
        return inner

    def _meaning(self, value: Value) -> int:
        """A number that two values share if they are the same formula."""
        if value not in self._meanings:
            op, key = self.scratch.producer(value), list[Hashable]([value])
            if isinstance(op, Elementwise):
                operands = [self._meaning(x) for x in op.tensors][:: -1 if op.name in _MIRRORED else 1]
                key = [
                    _MIRRORED.get(op.name, op.name),
                    *(sorted(operands) if op.name in _COMMUTATIVE else operands),
                ]
            self._meanings[value] = self._numbers.setdefault(tuple(key), len(self._numbers))
        return self._meanings[value]

    def gives(self, position: int, formula: Value) -> bool:
        return self._meaning(self.results[position]) == self._meaning(formula)

    def apply(self, left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
        """The body at every element. `left` may be scalars; the results have the shape of `right`."""
        g = self.node.g
        built = self._outer | dict(zip(self.left + self.right, (*left, *right)))

        def build(leaf: object) -> object:
            if not isinstance(leaf, Value) or leaf.literal is not None:
                return leaf
            if leaf not in built:
                op = self.scratch.producer(leaf)
                if op is None or leaf.rank or (op.operands and not isinstance(op, Elementwise | Map)):
                    self.node.refuse("a body of other than elementwise ops on scalars is not supported")
                (built[leaf],) = g.emit(type(op)({n: map_leaves(a, build) for n, a in op.arguments.items()}))
            return built[leaf]

        map_leaves(list(self.results), build)
        return [stretch(g, built[result], right[0].shape) for result in self.results]
