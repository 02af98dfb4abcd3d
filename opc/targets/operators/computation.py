"""What an operator computes, as scalar nodes over its tensors. Both targets generate their code from this."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Literal

from xdsl.ir import Block, Operation, SSAValue

from opc.dialect import loop as ir
from opc.dialect.attributes import read_location, source_op
from opc.dialect.function import FuncOp, returned
from opc.dialect.syntax import type_of
from opc.lowering.nodes import After, Nodes, Origin, ScalarNode
from opc.passes.indices import indices_in, loops_of
from opc.shapes import dims, logic
from opc.shapes.dims import Dim, Index, Size
from opc.shapes.dtypes import DType
from opc.targets.operators.description import Attribute, Operator, Port

_MAX_LIST = 64


class Refusal(Exception):
    """The unit cannot do something. `function` is the loop IR's name for it, if it has one."""

    def __init__(self, reason: str, function: str | None = None) -> None:
        self.reason, self.function = reason, function


class Given:
    """The kind of a node whose number comes with the call. Its detail is an `AttributeElement`, or the name
    of a constant that differs between the forms."""


@dataclass(frozen=True)
class AttributeElement:
    attribute: Attribute
    position: int | None = None


@dataclass(frozen=True)
class GlobalBuffer:
    """A tensor in global memory. Loads and stores name it by its number. An `unused` one is the result
    of an assertion, which is computed and not written."""

    name: str
    role: Literal["input", "output", "workspace", "unused"]
    dtype: DType
    count: Size


@dataclass(frozen=True)
class Stores:
    """The results of one kernel. Each is written for all values of the indices that are free in it."""

    roots: tuple[ScalarNode, ...]
    kernel: ir.KernelOp


def reachable(roots: Iterable[ScalarNode]) -> list[ScalarNode]:
    """Each node once, in an order that the graph's shape alone decides."""
    pending, seen = list(roots)[::-1], dict[ScalarNode, None]()
    while pending:
        if (node := pending.pop()) not in seen:
            seen[node] = None
            pending += reversed(node.args)
    return list(seen)


def of_kind(kind: type, roots: Iterable[ScalarNode]) -> list[ScalarNode]:
    return [node for node in reachable(roots) if node.kind is kind]


def loops_in(stores: Iterable[ScalarNode]) -> frozenset[Index]:
    return frozenset[Index]().union(*(store.free for store in stores))


def bound_in(roots: Iterable[ScalarNode]) -> set[Index]:
    return {index for fold in of_kind(ir.FoldOp, roots) for index in fold.binds}


def outer_folds(roots: Iterable[ScalarNode]) -> list[ScalarNode]:
    """Those that need no step of a fold around them."""
    pending, seen = [(root, frozenset[Index]()) for root in roots], set()
    found: dict[ScalarNode, None] = {}
    while pending:
        node, bound = item = pending.pop()
        if item not in seen:
            seen.add(item)
            if node.kind is ir.FoldOp and node.free.isdisjoint(bound):
                found[node] = None
            pending += ((arg, (bound | set(node.binds)) & arg.free) for arg in node.args)
    return list(found)


def shared_indices(stores: Sequence[ScalarNode]) -> frozenset[Index]:
    """Those that cores can share. One that is reduced and written stays with a core, which needs it all."""
    folds = outer_folds(stores)
    return loops_in(stores) - (bound_in(folds) - loops_in(folds))


def remark(origin: Origin) -> str:
    """The op of the model, and where it is."""
    place = read_location(origin.location)
    where = f"{PurePath(place.file).name}:{place.line}" if place and place.file else place and place.name
    return f"{source_op(origin.location)} ({where})" if where else source_op(origin.location) or ""


def presence(port: Port) -> dims.Symbol:
    """The size that is 1 if an optional input is given, and otherwise 0."""
    return dims.Symbol(f"has {port.source}")


class Computation:
    """One form of an operator, from a function of kernels. `buffers` are the inputs, the outputs, and then
    what passes between the kernels. At any rank, those in `strided` have strides under these names."""

    def __init__(self, operator: Operator, function: FuncOp, nodes: Nodes) -> None:
        self.operator, self.nodes = operator, nodes
        self.kernels = [op for op in function.block.ops if isinstance(op, ir.KernelOp)]
        arguments = dict(zip(function.signature.inputs, function.block.args))
        self._attributes: dict[SSAValue, Attribute] = {
            arguments[a.source]: a for a in operator.attributes if a.source in arguments
        }
        self.numbers: dict[SSAValue, int] = {}
        self.buffers: list[GlobalBuffer] = []
        self.strided: dict[int, str] = {}
        self._binds: dict[Index, ScalarNode] = {}
        for port in operator.inputs:
            self._declare(arguments[port.source], port.name, "input")
        for port, value in zip(operator.outputs, returned(function.block)):
            self._declare(value, port.name, "output")
        for value in (x for kernel in self.kernels for x in kernel.results if x not in self.numbers):
            assert isinstance(value.owner, ir.KernelOp)
            is_unused = not value.first_use and any(
                isinstance(op, ir.CheckOp) for op in value.owner.block.ops
            )
            self._declare(value, f"work{len(self.buffers)}", "unused" if is_unused else "workspace")

    def _declare(self, value: SSAValue, name: str, role: Any) -> None:
        self.numbers[value] = len(self.buffers)
        count, ranks = dims.product(type_of(value).shape or ()), self.operator.ranks
        port = next((port for port in self.operator.inputs if port.name == name), None)
        if ranks and (role == "output" or (port and port.source in ranks.data)):
            self.strided[len(self.buffers)], count = name, dims.symbol(f"{name}_count")
        elif ranks:
            count = ranks.size(count)
        if port and port.fill is not None:
            count *= presence(port).dim
        self.buffers.append(GlobalBuffer(name, role, ir.dtype_of(value), count))

    def stores(self, kernel: ir.KernelOp) -> Stores:
        self._binds = {}
        self._tensors: dict[SSAValue, SSAValue] = dict(
            zip(kernel.block.args, (*kernel.operands, *kernel.results))
        )
        self._values: dict[SSAValue, ScalarNode] = {}
        return Stores(tuple(self._block(kernel.block, {})), kernel)

    def after(self, value: ScalarNode, checks: Sequence[ScalarNode]) -> ScalarNode:
        return self.nodes.make(After, value.dtype, [value, *checks]) if checks else value

    def _block(
        self, block: Block, indices: Mapping[str, Size], checks: tuple[ScalarNode, ...] = ()
    ) -> Iterator[ScalarNode]:
        """A check goes with what its block, or a loop in it, then stores or yields."""
        for op in block.ops:
            if isinstance(op, ir.LoopOp):
                (index,) = self.nodes.pool.over((op.extent,), loops_of(tuple(indices.values())))
                inherited = () if isinstance(op, ir.FoldOp) else checks
                yield from self._block(op.block, {**indices, op.variable.name: index}, inherited)
                if isinstance(op, ir.FoldOp):
                    self._values[op.total] = self._fold(op, loops_of((index,)))
            elif isinstance(op, ir.StoreOp):
                at, number = dims.substitute(op.at, indices), self.numbers[self._tensors[op.operands[0]]]
                value = self.after(self._values[op.operands[1]], checks)
                yield self.nodes.make(ir.StoreOp, None, [value], (at,), number)
            elif isinstance(op, ir.YieldOp):
                first, *others = (self._values[x] for x in op.operands)
                self._factors = [self.after(first, checks), *others]
            elif isinstance(op, ir.BindOp):
                bound = Index(op.variable.name, op.extent)
                self._binds[bound] = self.nodes.make(
                    ir.BindOp, None, [self._values[op.position]], binds=(bound,)
                )
                indices = {**indices, bound.name: bound.dim}
            elif isinstance(op, ir.CheckOp):
                holds = self._values[op.condition]
                checks += (self.nodes.make(ir.CheckOp, None, [holds], detail=(op.message, op.code)),)
            else:
                self._values[op.results[0]] = self._value(op, indices)

    def _fold(self, op: ir.FoldOp, binds: tuple[Index, ...]) -> ScalarNode:
        dtype = ir.dtype_of(op.total)
        return self.nodes.make(ir.FoldOp, dtype, self._factors, (), op.combiner, binds, _origin(op))

    def _value(self, op: Operation, indices: Mapping[str, Size]) -> ScalarNode:
        if isinstance(op, ir.RunningOp) and isinstance(loop := op.parent_op(), ir.ForOp):
            step, term = indices[loop.variable.name], self._values[op.term]
            return self.nodes.make(ir.RunningOp, ir.dtype_of(op.total), [term], (step,), op.combiner)
        if not isinstance(op, ir.LoadOp | ir.ScalarOp | ir.ComputeOp):
            raise Refusal(f"it has nothing for {op.name}")
        dtype = ir.dtype_of(op.results[0])
        if isinstance(op, ir.ScalarOp):
            return self._scalar(dims.substitute(op.value, indices) if op.expressions else op.value, dtype)
        if isinstance(op, ir.LoadOp):
            at, when = (dims.substitute(size, indices) for size in op.expressions)
            return self.load(self._tensors[op.operands[0]], dtype, at, when)
        return self._compute(op.function, dtype, [self._values[x] for x in op.operands], _origin(op))

    def _scalar(self, number: Any, dtype: DType) -> ScalarNode:
        if isinstance(number, Dim):
            return self._addressed(ir.ScalarOp, dtype, (number,))
        return self.nodes.make(ir.ScalarOp, dtype, detail=bool(number) if dtype.is_bool else number)

    def _addressed(self, kind: type, dtype: DType, sizes: dims.Shape, detail: Any = None) -> ScalarNode:
        """Its arguments define those of its indices that are data."""
        binds = [bind for index, bind in self._binds.items() if index in indices_in(sizes)]
        return self.nodes.make(kind, dtype, binds, sizes, detail)

    def _where(self, condition: Size, x: ScalarNode, y: ScalarNode) -> ScalarNode:
        return self.nodes.make(
            ir.ComputeOp, x.dtype, [self._scalar(condition, DType.bool), x, y], (), "where"
        )

    def load(self, tensor: SSAValue, dtype: DType, at: Size, when: Size) -> ScalarNode:
        if attribute := self._attributes.get(tensor):
            return self._attribute(attribute, dtype, at)
        number = self.numbers[tensor]
        port = self.operator.inputs[number] if self.buffers[number].role == "input" else None
        if port is None or port.fill is None:
            return self._addressed(ir.LoadOp, dtype, (at, when), number)
        is_given = logic.truth(presence(port).dim)
        load = self._addressed(ir.LoadOp, dtype, (at, logic.all_of(when, is_given)), number)
        return load if port.fill == 0 else self._where(is_given, load, self._scalar(port.fill, dtype))

    def _attribute(self, attribute: Attribute, dtype: DType, at: Size) -> ScalarNode:
        def element(position: int | None) -> ScalarNode:
            return self.nodes.make(Given, dtype, detail=AttributeElement(attribute, position))

        if attribute.length is None:
            return element(None)
        if not isinstance(attribute.length, int) or not 0 < attribute.length <= _MAX_LIST:
            raise Refusal(
                f"to compute with the list {attribute.name!r}, it needs a fixed length up to {_MAX_LIST}"
            )
        chosen = element(0)
        for position in range(1, attribute.length):
            chosen = self._where(logic.at_least(at, position), element(position), chosen)
        return chosen

    def _compute(
        self, function: str, dtype: DType, args: list[ScalarNode], origin: Origin | None
    ) -> ScalarNode:
        sizes = [_size(arg) for arg in args]
        # Conditions on the indices become dim expressions again, which moving a loop can decide.
        if dtype.is_bool and any(arg.sizes for arg in args) and None not in sizes:
            known = [size for size in sizes if size is not None]
            rules = {"less_equal": logic.at_least, "bitwise_and": logic.all_of, "cast": logic.truth}
            if function in rules:
                return self._scalar(rules[function](*reversed(known)), dtype)  # type: ignore[operator]
        if function == "where" and args[1] is args[2]:
            return args[1]
        source = args[0].dtype or dtype
        is_half = source.wide is not source or (dtype.wide is not dtype and source is not DType.f64)
        if function == "cast" and is_half and DType.f32 not in (source, dtype):
            # With f32 between, the forms differ only in casts to and from that.
            args = [self.nodes.make(ir.ComputeOp, DType.f32, args, (), function)]
        return self.nodes.make(ir.ComputeOp, dtype, args, (), function, origin=origin)


def _size(node: ScalarNode) -> Size | None:
    if node.kind is not ir.ScalarOp or node.dtype not in (DType.bool, DType.i32, DType.i64):
        return None
    return node.sizes[0] if node.sizes else int(node.detail)


def _origin(op: Operation) -> Origin | None:
    return Origin(op.location, op.results[0].name_hint) if source_op(op.location) else None
