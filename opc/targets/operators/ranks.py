"""Operators whose ranks or axes are known only at the call.

Such a function is elementwise, but for broadcasts and for reductions over one set of axes. So its `core`
computes the same on tensors of `kept` rows and `reduced` columns. At the call, the shape rule merges the axes
into a fixed number of slots, and gives each tensor a stride for each slot. `spread` puts those in the core's.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from xdsl.ir import BlockArgument, SSAValue

from opc.dialect import loop as ir
from opc.dialect.attributes import read_location, source_op
from opc.dialect.builder import Builder, Decomposer
from opc.dialect.definition import Op
from opc.dialect.function import FuncOp, returned
from opc.dialect.operation import GraphOp
from opc.dialect.ops.elementwise import Elementwise
from opc.dialect.primitives import Map
from opc.dialect.syntax import type_of
from opc.dialect.value import Value
from opc.errors import OpcError, UnsupportedError
from opc.lowering.nodes import Nodes, ScalarNode
from opc.passes.indices import indices_in, loops_of
from opc.shapes import dims
from opc.shapes.dims import Index, Shape, Size
from opc.shapes.types import TensorType, flat_index

MAX_RANK = 8
KEPT, REDUCED = dims.symbol("kept size"), dims.symbol("reduced size")
_STRETCHES = ("broadcast_to", "expand")
_REDUCTIONS = [
    "reduce",
    "sum",
    "prod",
    "max",
    "min",
    "all",
    "any",
    "mean",
    "var",
    "std",
    "logsumexp",
    "argmax",
    "argmin",
]
_NORMALISATIONS = {"softmax": False, "log_softmax": False, "layer_norm": True, "rms_norm": True}
"""Whether each takes all axes from its own on."""
HINT = "fix the inputs with --input or --bind"

Entries = Shape | str | None
"""A list of sizes or axes, or the name of an input or a parameter of open length. `None` is all axes."""


@dataclass(frozen=True)
class RankStep:
    """How the shape of the value `result` follows from those of the `operands`, which go by number too."""

    kind: Literal["map", "stretch", "tile", "reduce"]
    op: Op
    result: int
    operands: tuple[int, ...]
    entries: Entries = None
    takes_later_axes: bool = False
    outcome: Literal["same", "kept", "dropped"] = "same"


@dataclass(frozen=True)
class _Tracked:
    """`spans` are the inputs and broadcasts that shape it. Once `is_final`, it does not align with those."""

    number: int
    core: Value
    spans: frozenset[int] = frozenset()
    is_final: bool = False


class _Probe(Decomposer):
    """Notes whether each element of what it builds depends on the operands' elements at its place alone."""

    is_pointwise = True

    def insert(self, op: Op) -> Any:
        self.is_pointwise &= isinstance(op, Map) or op.name in ("full", "broadcast_to")
        return super().insert(op)


class AnyRank:
    """`data` names the inputs that have strides, and `results` has the number of each output's value."""

    def __init__(self, source: FuncOp) -> None:
        self.source, self.signature = source, source.signature
        ops = [op for op in source.block.ops if isinstance(op, GraphOp) and op.results]
        self.steps: list[RankStep] = []
        self.names = list(self.signature.inputs)
        self._g, self._tracked = Builder(), dict[SSAValue, _Tracked]()
        self._shape: Shape = (KEPT, REDUCED) if any(map(_reduces, ops)) else (KEPT,)
        self._declare(ops)
        for op in ops:
            with self._g.at(op.location):
                self._visit(op)
        outputs = [self._tracked[x] for x in returned(source.block)]
        spans = frozenset[int]().union(*(tracked.spans for tracked in self._tracked.values()))
        if any(output.spans != spans for output in outputs):
            raise self._refusal(ops[-1] if ops else source, "each result must depend on all the inputs")
        self.results = [output.number for output in outputs]
        self.are_whole = [output.core.shape == self._shape for output in outputs]
        self.core = self._g.finish(
            source.symbol, dict(zip(self.signature.outputs, (o.core for o in outputs)))
        )

    def _declare(self, ops: Sequence[GraphOp]) -> None:
        read = {x.ssa for op in ops for x in op.bound().tensors} | set(returned(self.source.block))
        arguments = dict(zip(self.signature.inputs, self.source.block.args))
        tensors = [name for name in self.signature.tensors if arguments[name] in read]
        self.data = [name for name in tensors if not _is_scalar(self.signature.inputs[name])] or tensors
        if not self.data:
            raise self._refusal(ops[-1] if ops else self.source, "it needs an input tensor")
        for number, (name, type) in enumerate(self.signature.inputs.items()):
            if name in self.signature.defaults and name not in self.signature.scalars:
                if arguments[name] in read:
                    raise self._refusal(self.source, f"it cannot compute with the list {name!r}")
                value = self._g.input(name, TensorType(type.dtype, (0,)), ())
            else:
                shape = self._shape if name in self.data else ()
                value = self._g.input(name, TensorType(type.dtype, shape), self.signature.defaults.get(name))
            self._tracked[arguments[name]] = _Tracked(
                number, value, frozenset([number] * (name in self.data))
            )

    def _refusal(self, op: Any, cause: str) -> UnsupportedError:
        name = source_op(op.location) or op.name.removeprefix("opc.")
        message = f"a rank or an axis is not known until the call, and then {cause}"
        place = read_location(op.location)
        return UnsupportedError(message, code="unknown-type", location=place, op=name, hint=HINT)

    def _entries(self, op: GraphOp, given: Any) -> Entries:
        if given is None:
            return None
        if isinstance(given, tuple):
            parts = [self._entries(op, entry) for entry in given]
            if all(isinstance(part, tuple) for part in parts):
                return tuple(entry for part in parts if isinstance(part, tuple) for entry in part)
        elif not isinstance(given, Value):
            return (given,)
        elif given.type.values is not None and not any(map(dims.is_unknown, given.type.values)):
            return given.type.values
        elif isinstance(given.ssa, BlockArgument) and given.type.rank == 1:
            return list(self.signature.inputs)[given.ssa.index]
        raise self._refusal(op, "its sizes and axes must be numbers, parameters or inputs")

    def _visit(self, operation: GraphOp) -> None:
        op = operation.bound()
        if not operation.results[0].uses and len(operation.results) == 1:
            return
        operands = [self._tracked[x.ssa] for x in op.tensors if x.ssa]
        shaped = [x for x in operands if x.spans]
        is_final = any(x.is_final for x in shaped)
        step = RankStep("map", op, len(self.names), tuple(x.number for x in operands))
        spans = frozenset[int]().union(*(x.spans for x in operands))
        cores: dict[SSAValue | None, Value] = {x.ssa: self._tracked[x.ssa].core for x in op.tensors if x.ssa}
        arguments = {n: cores.get(a.ssa, a) if isinstance(a, Value) else a for n, a in op.arguments.items()}
        is_shaping = op.name in (*_STRETCHES, "tile") or _reduces(operation)
        if is_final and (is_shaping or not all(x.is_final for x in shaped)):
            raise self._refusal(
                operation, "only elementwise ops can follow a tile, or a reduction with no keepdims"
            )
        if op.name in (*_STRETCHES, "tile"):
            is_final = op.name == "tile"
            if not operands or (is_final and (len(self._shape) > 1 or self._of_kind("tile"))):
                raise self._refusal(operation, "it takes an input, and tile goes with elementwise ops alone")
            entries = self._entries(operation, op.arguments["repeats" if is_final else "shape"])
            step = replace(step, kind="tile" if is_final else "stretch", entries=entries)
            core, spans = self._g.broadcast_to(operands[0].core, self._shape), spans | {step.result}
        elif is_shaping:
            step, core = self._reduction(operation, step, arguments)
            is_final = step.outcome == "dropped"
        else:
            core = self._pointwise(operation, arguments, bool(shaped))
        self.names.append(operation.results[0].name_hint or op.name)
        self._g.label(core, operation.results[0].name_hint)
        self.steps.append(step)
        self._tracked[operation.results[0]] = _Tracked(step.result, core, spans, is_final)

    def _reduction(
        self, operation: GraphOp, step: RankStep, arguments: dict[str, Any]
    ) -> tuple[RankStep, Value]:
        op = step.op
        field = "axes" if any(field.name == "axes" for field in op.fields()) else "axis"
        given = op.arguments.get(field, -1 if op.name in _NORMALISATIONS else None)
        keeps = arguments.get("keepdims", False)
        if not isinstance(keeps, bool) or arguments["x"].type.shape != self._shape:
            raise self._refusal(operation, "keepdims must be fixed, and no result can be reduced again")
        step = replace(
            step,
            kind="reduce",
            entries=self._entries(operation, given),
            takes_later_axes=_NORMALISATIONS.get(op.name, False),
            outcome="same" if op.name in _NORMALISATIONS else "kept" if keeps else "dropped",
        )
        others = self._of_kind("reduce")
        if others and (others[0].entries, others[0].takes_later_axes) != (
            step.entries,
            step.takes_later_axes,
        ):
            raise self._refusal(operation, "all reductions must have the same axes")
        (core,) = self._g.emit(type(op)(arguments | {field: (1,) if field == "axes" else 1}))
        return step, core if core.rank == 2 else self._g.reshape(core, (KEPT, 1))

    def _pointwise(self, operation: GraphOp, arguments: Mapping[str, Any], is_shaped: bool) -> Value:
        op, probe = operation.definition(arguments), _Probe(types_only=True)
        cause = "an operator takes only elementwise ops, broadcasts, tile, reductions and normalisations"
        if len(operation.results) > 1 or any(
            f.name in ("axis", "axes", "shape") for f in op.fields() if is_shaped
        ):
            raise self._refusal(operation, cause)
        if is_shaped and not isinstance(op, Elementwise | Map):
            detached = {
                name: Value(given.type, None, probe, given.literal) if isinstance(given, Value) else given
                for name, given in arguments.items()
            }
            try:
                probe.emit(operation.definition(detached))
            except OpcError:
                probe.is_pointwise = False
        elif not is_shaped:
            probe.is_pointwise = type_of(operation.results[0]).shape == () and operation.name != "opc.size"
        if not probe.is_pointwise or (not op.reads_elements and is_shaped):
            raise self._refusal(operation, cause)
        return self._g.emit(op)[0]

    def _of_kind(self, kind: str) -> list[RankStep]:
        return [step for step in self.steps if step.kind == kind]

    @property
    def slots(self) -> list[bool]:
        """Whether each is for reduced axes. Neighbours merge unless some tensor is broadcast along one."""
        broadcasts = len(self.data) > 1 or bool(self._of_kind("stretch"))
        if self._of_kind("tile"):
            return [False] * 2 * MAX_RANK
        if not (reductions := self._of_kind("reduce")):
            return [False] * (MAX_RANK if broadcasts else 1)
        entries, is_range = reductions[0].entries, reductions[0].takes_later_axes
        is_last = entries == (-1,)
        listed = len(entries) if isinstance(entries, tuple) and (is_last or not is_range) else MAX_RANK
        runs = 1 if entries is None or is_range else min(listed, MAX_RANK // 2)
        reduced = max(min(listed, MAX_RANK) if broadcasts else runs, 1)
        has_inner = not (is_last or is_range or entries is None)
        return [False] * (MAX_RANK - 1 if broadcasts else reduced) + [True] * reduced + [False] * has_inner

    @property
    def lists(self) -> list[str]:
        """The inputs and parameters of open length that give sizes or axes."""
        return list(dict.fromkeys(step.entries for step in self.steps if isinstance(step.entries, str)))

    @property
    def sizes(self) -> Iterator[Size]:
        return (size for step in self.steps if isinstance(step.entries, tuple) for size in step.entries)

    def extents(self) -> Shape:
        return tuple(dims.symbol(f"extents[{slot}]") for slot in range(len(self.slots)))

    def strides(self, tensor: str) -> Shape:
        return tuple(dims.symbol(f"{tensor}_strides[{slot}]") for slot in range(len(self.slots)))

    def size(self, size: Size) -> Size:
        """A size of the core in terms of the slots."""
        kept, reduced = (
            [e for e, r in zip(self.extents(), self.slots) if r == kind] for kind in (False, True)
        )
        return dims.substitute(size, {_atom(KEPT): dims.product(kept), _atom(REDUCED): dims.product(reduced)})

    def order(self, nodes: Nodes) -> tuple[Index, ...]:
        """The index of each slot."""
        return loops_of(nodes.pool.over(self.extents()))

    def spread(
        self, nodes: Nodes, stores: Sequence[ScalarNode], strided: Mapping[int, str]
    ) -> tuple[ScalarNode, ...]:
        """Stores of the core as stores over the slots. `strided` names the buffers that have strides."""
        row, column, flat = (
            loops_of(nodes.pool.over((size,)))[0] for size in (KEPT, REDUCED, KEPT * REDUCED)
        )
        slots = dict(zip(self.order(nodes), self.slots))
        own = {row: [i for i in slots if not slots[i]], column: [i for i in slots if slots[i]]}
        places = {old: _dense(new) for old, new in own.items()}

        def size(size: Size) -> Size:
            return self.size(dims.substitute(size, places))

        def change(node: ScalarNode) -> ScalarNode:
            if node.kind is ir.FoldOp:
                terms = node.args
                for index in reversed(own[column]):
                    terms = (
                        nodes.make(ir.FoldOp, node.dtype, terms, (), node.detail, (index,), node.origin),
                    )
                return terms[0]
            sizes = list(map(size, node.sizes))
            if node.kind in (ir.LoadOp, ir.StoreOp):
                used = [i for i in slots if any(i in own[old] for old in indices_in(node.sizes[:1]))]
                strides = dict(zip(slots, self.strides(strided.get(node.detail, ""))))
                is_strided = node.detail in strided
                sizes[0] = dims.total(i.dim * strides[i] for i in used) if is_strided else _dense(used)
            return nodes.make(node.kind, node.dtype, node.args, tuple(sizes), node.detail, (), node.origin)

        return nodes.rewrite(nodes.substitute(stores, {flat: row.dim * REDUCED + column.dim}), change)

    def examples(self, sizes: Sequence[int]) -> Iterator[tuple[dict[str, Shape], dict[str, list[int]]]]:
        """Shapes for the open inputs, and values for those that give sizes and axes, that may fit."""
        for rank, is_ones in itertools.product((2, 3, 1, *range(4, MAX_RANK + 1)), (False, True)):
            shape = tuple(1 if is_ones else sizes[k] if k < 3 else 1 for k in range(rank))
            values: dict[str, list[int]] = {}
            for step in self.steps:
                wanted = {"stretch": [2, *shape], "tile": [2] * rank}.get(step.kind, [*range(rank)][::-1])
                for name, type in self.signature.tensors.items():
                    symbols = {
                        v.name
                        for s in step.entries or ()
                        if not isinstance(s, str)
                        for v in dims.variables(s)
                    }
                    if step.entries == name:
                        values[name] = wanted[: 1 if step.kind == "reduce" else None]
                    elif not symbols.isdisjoint(self.signature.element_symbols(name)):
                        count = int(dims.product(type.shape or ()))
                        values[name] = ([1] * count + wanted)[-count:]
            yield {n: shape for n, type in self.signature.tensors.items() if type.shape is None}, values


def _atom(size: Size) -> Any:
    return dims.atom_of(size)


def _dense(indices: Sequence[Index]) -> Size:
    return flat_index(tuple(i.dim for i in indices), tuple(i.extent for i in indices))


def _is_scalar(type: TensorType) -> bool:
    return type.shape is not None and all(size == 1 for size in type.shape)


def _reduces(op: GraphOp) -> bool:
    return op.definition.name in (*_REDUCTIONS, *_NORMALISATIONS)
