"""From the forms of an operator to its tiling keys: the ways to run it, among which a call's sizes choose."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, Literal

from opc.dialect import loop as ir
from opc.dialect.attributes import read_location
from opc.dialect.function import FuncOp
from opc.errors import Diagnostic, UnsupportedError
from opc.lowering.nodes import Nodes
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.targets.ascendc import dialect as tile
from opc.targets.ascendc.access import Access
from opc.targets.ascendc.cube.kernels import with_cube_kernels
from opc.targets.ascendc.cube.schedule import cube_schedule
from opc.targets.ascendc.instructions import InstructionSelection
from opc.targets.ascendc.loads import can_be_kept
from opc.targets.ascendc.nest import MAX_COUNT, TileNest
from opc.targets.ascendc.passes import PASSES
from opc.targets.ascendc.phases import MAX_PHASES, Phase, phases_of, reads, spread
from opc.targets.ascendc.references import renumbered, with_references
from opc.targets.ascendc.routines import CoreComputation, routine_schedule
from opc.targets.ascendc.schedule import Scheduler
from opc.targets.ascendc.socs import Soc, registered_forms
from opc.targets.operators import Operator, ShapeRule
from opc.targets.operators.computation import (
    AttributeElement,
    Computation,
    Given,
    GlobalBuffer,
    Refusal,
    of_kind,
)
from opc.targets.operators.generic import Generic, grouped

_SMALL_COUNT = 64
"""Reduced axes of up to this many elements need no schedule with loops over them."""
_LONG_ROW = 1024
"""A row of up to this many elements fits the Unified Buffer with all that is computed from it."""
Style = Literal["resident", "kept", "streamed"]
"""Rows lie whole in a tile; or their inputs stay while chunks are computed; or each pass reads them."""


@dataclass(frozen=True)
class TilingKey:
    """A schedule for each phase of some `forms`, whose graph is `generic`."""

    forms: list[int]
    generic: Generic
    title: str
    schedules: list[tile.ScheduleOp]

    @property
    def workspace(self) -> list[GlobalBuffer]:
        """What passes between its phases."""
        used = {k for s in self.schedules for k, tensor in enumerate(s.block.args) if tensor.first_use}
        return [b for k, b in enumerate(self.generic.buffers) if k in used and b.role == "workspace"]


@dataclass
class _Layouts:
    """The phases of one form: with bold merges if those differ, and then without."""

    buffers: list[GlobalBuffer]
    layouts: list[list[Phase]] = field(default_factory=list)


def _diagnostic(kernels: Sequence[ir.KernelOp], socs: Sequence[Soc], refusal: Refusal) -> Diagnostic:
    def names(kernel: ir.KernelOp) -> list[str]:
        return list(dict.fromkeys(source.split()[0] for source in kernel.sources))

    kernel = next((kernel for kernel in kernels if refusal.function in names(kernel)), kernels[0])
    op = refusal.function if refusal.function in names(kernel) else ", ".join(names(kernel)) or "copy"
    message = f"the AI Core of {' or '.join(soc.name for soc in socs)} cannot run this: {refusal.reason}"
    hint = "--fallback aicpu runs such kernels on the AI CPU"
    return Diagnostic("ai-core", message, read_location(kernel.location), op, hint)


def _renumbered(computation: Computation, layouts: Sequence[Sequence[Phase]]) -> _Layouts:
    """Without the buffers that merging has made needless, which differ between the forms."""
    written = [store.detail for phases in layouts for phase in phases for store in phase.stores]
    ports = [k for k, buffer in enumerate(computation.buffers) if buffer.role != "workspace"]
    numbers = {old: new for new, old in enumerate(dict.fromkeys([*ports, *written]))}
    buffers = [computation.buffers[old] for old in numbers]
    return _Layouts(
        [replace(b, name=f"work_{k - len(ports)}") if k >= len(ports) else b for k, b in enumerate(buffers)],
        [renumbered(computation.nodes, phases, numbers) for phases in layouts],
    )


def attribute_field(element: AttributeElement) -> str:
    return f"attr_{element.attribute.name}" + ("" if element.position is None else f"_{element.position}")


class Keys:
    """`functions[k]`, which holds kernels, computes the operator's form `k`. For each form, the last of
    `keys` fits any sizes. `attributes` are those that the kernels read, by their fields in the tiling."""

    def __init__(self, operator: Operator, functions: Sequence[FuncOp], socs: Sequence[Soc]) -> None:
        self.operator, self.socs, self._symbols = operator, socs, ShapeRule(operator).fields
        self._nodes, self.attributes = Nodes(), dict[str, AttributeElement]()
        copies = {soc.copies_whole_blocks for soc in socs}
        self._whole_blocks: Size = dims.symbol("whole_blocks") if len(copies) > 1 else int(copies.pop())
        self._forms = [
            self._layouts(
                CoreComputation(operator, function, self._nodes, has_routines=self._whole_blocks == 0)
            )
            for function in functions
        ]
        self.keys = [
            key
            for forms, generic in grouped(len(functions), self._unified)
            for key in self._keys(forms, generic)
        ]

    def _layouts(self, computation: CoreComputation) -> _Layouts:
        kernels, problems = [], []
        for kernel in computation.kernels:
            try:
                kernels += computation.parts(kernel)
            except Refusal as refusal:
                problems.append(_diagnostic([kernel], self.socs, refusal))
        if problems:
            raise UnsupportedError(problems)
        if all(soc.has_cube for soc in self.socs) and not self.operator.ranks:
            kernels = with_cube_kernels(computation, kernels)
        safe = phases_of(computation, kernels, is_bold=False)
        if self.operator.ranks:
            return _renumbered(computation, [[spread(computation, phase) for phase in safe]])
        if len(safe) > MAX_PHASES:
            message = f"it needs more than the {MAX_PHASES} passes over memory that one operator can have"
            raise UnsupportedError(message, code="phases")
        bold = phases_of(computation, kernels, is_bold=True)
        needs_safe = self._whole_blocks != 0 or any(phase.has_few_shares for phase in bold)
        is_same = len(bold) > len(safe) or [p.stores for p in bold] == [p.stores for p in safe]
        layouts = [safe] if is_same else [bold, safe] if needs_safe else [bold]
        return _renumbered(
            computation,
            [with_references(computation, own, has_short_tiles=self._whole_blocks == 0) for own in layouts],
        )

    def _unified(self, forms: list[int]) -> Generic | None:
        own = [self._forms[form] for form in forms]
        if own[1:] and any(phase.is_on_cube for form in own for phase in form.layouts[0]):
            return None
        if (
            len(
                {
                    tuple(tuple((p.walked, p.stops_short) for p in phases) for phases in form.layouts)
                    for form in own
                }
            )
            > 1
        ):
            return None
        roots = [[phase.stores for phases in form.layouts for phase in phases] for form in own]
        return Generic.of(self._nodes, [form.buffers for form in own], roots, moved_sizes=(2, 4))

    def _keys(self, forms: list[int], generic: Generic) -> Iterator[TilingKey]:
        roots, layouts = iter(generic.roots), self._forms[forms[0]].layouts
        layouts = [[replace(phase, stores=next(roots)) for phase in phases] for phases in layouts]
        lacking = [
            s
            for s in self.socs
            if not s.has_bf16 and set(forms) & set(registered_forms(self.operator, s, self.socs))
        ]
        writer = _KeyWriter(self, generic, has_bf16=not lacking)
        try:
            if not any(soc.has_bf16 for soc in self.socs) and any(
                DType.bf16 in p.dtypes for p in generic.parameters
            ):
                writer.phase = layouts[0][0]
                raise Refusal("it has no bf16")
            found = list(writer.styles(layouts))
        except Refusal as refusal:
            socs = lacking if "bf16" in refusal.reason else self.socs
            raise UnsupportedError([_diagnostic(writer.phase.kernels, socs, refusal)]) from None
        for title, schedules in found:
            for sync in [
                op for schedule in schedules for op in schedule.walk() if isinstance(op, tile.SyncOp)
            ][:1]:
                sync.is_first = True
            for schedule in schedules:
                for step in PASSES:
                    step.run(schedule)
            yield TilingKey(forms, generic, title, schedules)


class _KeyWriter:
    """`phase` is the one that it works on."""

    def __init__(self, keys: Keys, generic: Generic, *, has_bf16: bool) -> None:
        self._keys, self._generic, self._has_bf16 = keys, generic, has_bf16
        self.phase: Phase
        self._fields: dict[Any, str] = {name: name for name in generic.constants}
        for node in of_kind(Given, (store for stores in generic.roots for store in stores)):
            if isinstance(node.detail, AttributeElement):
                self._fields[node.detail] = attribute_field(node.detail)
                keys.attributes[attribute_field(node.detail)] = node.detail

    def _written(
        self, phase: Phase, syncs: bool, *, resident: bool = False, kept: Collection[Access] = ()
    ) -> tuple[Scheduler, tile.ScheduleOp]:
        self.phase = phase
        nest = TileNest(phase, self._keys._symbols, resident=resident)
        selection = InstructionSelection(
            nest, self._generic, self._fields, has_bf16=self._has_bf16, kept=kept
        )
        scheduler = Scheduler(selection, self._keys._whole_blocks)
        return scheduler, scheduler.write(
            "resident" if resident else "kept" if kept else "streamed", ends_in_sync=syncs
        )

    def _styles(self, phase: Phase, syncs: bool) -> Mapping[Style, tile.ScheduleOp]:
        if phase.is_on_cube:
            return {"streamed": cube_schedule(phase.stores[0], self._generic.buffers, self._keys._symbols)}
        if phase.routine:
            nest = TileNest(replace(phase, stores=()), self._keys._symbols, resident=False)
            return {"streamed": routine_schedule(phase, nest, self._generic, ends_in_sync=syncs)}
        streamed, schedule = self._written(phase, syncs)
        found: dict[Style, tile.ScheduleOp] = {"streamed": schedule}
        if not of_kind(ir.FoldOp, phase.stores):
            return found
        inner = [axis for axis in streamed.selection.nest.axes if axis.kind == "streamed"]
        counts = (dims.product(a.extent for a in access.axes if a in inner) for access in streamed.reads)
        least, most = dims.interval(dims.maximum(1, *counts, *(axis.extent for axis in inner)))
        repeated = [a for a, count in streamed.reads.items() if count > 1 and set(a.axes) & set(inner)]
        shared = [a for a in streamed.reads if set(a.axes) & set(inner) and not streamed.walked & set(a.axes)]
        is_small = most <= _SMALL_COUNT and all(dims.nonnegative(axis.extent - 1) for axis in inner)
        saves = bool(repeated or (shared and streamed.walked))
        if least <= MAX_COUNT and (is_small or saves or phase.sums_cores):
            found["resident"] = self._written(phase, syncs, resident=True)[1]
        if most > _LONG_ROW and saves and (kept := list(filter(can_be_kept, repeated + shared))):
            found["kept"] = self._written(phase, syncs, kept=kept)[1]
        return {"resident": found["resident"]} if is_small and not phase.sums_cores else found

    def styles(self, layouts: Sequence[Sequence[Phase]]) -> Iterator[tuple[str, list[tile.ScheduleOp]]]:
        """The bold layout has the styles that save traffic, and the last one that which fits any sizes."""
        options = [
            [self._styles(phase, _is_awaited(phases[k:])) for k, phase in enumerate(phases)]
            for phases in layouts
        ]

        def chosen(phases: Sequence[Mapping[Style, tile.ScheduleOp]], style: Style) -> list[tile.ScheduleOp]:
            return [(own.get(style) or own.get("streamed") or own["resident"]).clone() for own in phases]

        first, last = options[0], options[-1]
        has_choice = [own for own in first if len(own) > 1]
        styles: list[Style] = [s for s in ("resident", "kept") if any(s in own for own in has_choice)]
        for style in styles:
            yield style, chosen(first, style)
        if (
            first is not last
            and "kept" not in styles
            and ("resident" not in styles or any(p.sums_cores for p in layouts[0]))
        ):
            yield "merged", chosen(first, "streamed")
        yield "streamed" if any("streamed" in own for own in last) else "resident", chosen(last, "streamed")


def _is_awaited(phases: Sequence[Phase]) -> bool:
    """Whether a later phase reads what the first of these writes, or would overwrite what it uses."""
    # All cores meet before a phase on the Cube anyway.
    phases = [phases[0], *takewhile(lambda later: not later.is_on_cube, phases[1:])]
    if phases[0].sums_cores and any(later.sums_cores for later in phases[1:]):
        return True
    written, used = phases[0].written, phases[0].written | reads(phases[0].stores)
    return any(written & reads(later.stores) or used & later.written for later in phases[1:])
