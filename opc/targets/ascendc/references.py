"""Outputs that are written over their inputs, which the vendor calls reference parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from opc.dialect import loop as ir
from opc.lowering.nodes import Nodes, ScalarNode
from opc.passes.indices import loops_of
from opc.shapes import dims
from opc.shapes.dtypes import DType
from opc.targets.ascendc.phases import Phase, reads
from opc.targets.operators.addresses import stride_of
from opc.targets.operators.computation import Computation, Given, GlobalBuffer, loops_in, of_kind, reachable


def renumbered(nodes: Nodes, phases: Sequence[Phase], numbers: Mapping[int, int]) -> list[Phase]:
    """With other buffers in the place of some."""

    def change(node: ScalarNode) -> ScalarNode:
        if node.kind not in (ir.LoadOp, ir.StoreOp):
            return node
        return nodes.make(node.kind, node.dtype, node.args, node.sizes, numbers.get(node.detail, node.detail))

    return [replace(phase, stores=nodes.rewrite(phase.stores, change)) for phase in phases]


def _can_stop_short(phase: Phase) -> bool:
    """Whether junk in the rest of a last tile is harmless, and each copy can leave that rest out."""
    plain = ir.LoadOp, ir.StoreOp, ir.ComputeOp, ir.ScalarOp, Given
    loads = of_kind(ir.LoadOp, phase.stores)
    strides = (stride_of(load.sizes[0], index) for load in loads for index in load.free)
    return (
        phase.walked == loops_in(phase.stores)
        and all(node.kind in plain for node in reachable(phase.stores))
        and len({load.detail for load in loads}) == len(loads)
        and all(load.sizes[1] == 1 and load.dtype is not DType.i64 for load in loads)
        and all(stride is not None and dims.nonnegative(stride) for stride in strides)
    )


def _overwrites_what_it_read(phase: Phase, old: int, new: int) -> bool:
    """Whether each element is read only by the tile that writes it."""
    places = {load.sizes[0] for load in of_kind(ir.LoadOp, phase.stores) if load.detail == old}
    stores = [store for store in phase.stores if store.detail == new]
    return [({store.sizes[0]}, store.free) for store in stores] == [(places, phase.walked)]


def _in_place(phases: Sequence[Phase], old: int, new: int, has_short_tiles: bool) -> list[Phase] | None:
    """The phases without what only copies the input to the output, if no old element is read too late."""

    def changes(store: ScalarNode) -> bool:
        (value,) = store.args
        return (store.detail, value.kind, value.detail, value.sizes) != (
            new,
            ir.LoadOp,
            old,
            (*store.sizes, 1),
        )

    left = [
        replace(phase, stores=stores) for phase in phases if (stores := tuple(filter(changes, phase.stores)))
    ]
    last_read = max((k for k, phase in enumerate(left) if old in reads(phase.stores)), default=-1)
    first_write = min((k for k, phase in enumerate(left) if new in phase.written), default=len(left))
    if last_read < first_write:
        return left or [replace(phases[0], stores=(), walked=frozenset())]
    phase = left[first_write]
    if last_read > first_write or phase.routine or not _overwrites_what_it_read(phase, old, new):
        return None
    if not phase.walked:
        return left
    # A last tile that moved back would read what its neighbour has already changed.
    left[first_write] = replace(phase, stops_short=True)
    return left if has_short_tiles and _can_stop_short(phase) else None


def _through_workspace(computation: Computation, phases: Sequence[Phase], new: int) -> list[Phase]:
    """The output is computed apart, and a last phase copies it."""
    nodes, buffers, output = computation.nodes, computation.buffers, computation.buffers[new]
    buffers.append(GlobalBuffer(f"work{len(buffers)}", "workspace", output.dtype, output.count))
    index = nodes.pool.over((output.count,))
    value = nodes.make(ir.LoadOp, output.dtype, (), (*index, 1), len(buffers) - 1)
    copy = nodes.make(ir.StoreOp, None, [value], index, new)
    kernels = next(phase.kernels for phase in phases if new in phase.written)
    return [
        *renumbered(nodes, phases, {new: len(buffers) - 1}),
        Phase((copy,), frozenset(loops_of(index)), kernels),
    ]


def with_references(computation: Computation, phases: list[Phase], *, has_short_tiles: bool) -> list[Phase]:
    """The phases for an operator that gets one tensor for each input that it updates and its output."""
    inputs, outputs = computation.operator.inputs, computation.operator.outputs
    numbers = {port.name: number for number, port in enumerate(inputs)}
    pairs = {numbers[port.updates]: k for k, port in enumerate(outputs, len(inputs)) if port.updates}
    for old, new in pairs.items():
        phases = _in_place(phases, old, new, has_short_tiles) or _through_workspace(computation, phases, new)
    return renumbered(computation.nodes, phases, pairs) if pairs else phases
