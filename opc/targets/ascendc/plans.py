"""Printing what the host and the cores both work out of a schedule, and the host's estimate of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce

from xdsl.ir import Block, Operation

from opc.dialect.plain import BlockOp
from opc.shapes import dims
from opc.shapes.dims import Size
from opc.targets import cxx
from opc.targets.ascendc import dialect as tile
from opc.targets.ascendc.floats import LIBRARY_CALLS
from opc.targets.operators.names import distinct_identifiers

_CHUNKS_PER_CARRY = 32
_LIBRARY_COST = 16
"""Roughly the instructions behind one of the vendor's high-level calls."""
_PARTS = {
    "rows": "rows_count",
    "slabs": "slabs_count",
    "work": "arrangement.work()",
    "gathered": "arrangement.gathered()",
}


def axis_names(schedule: tile.ScheduleOp) -> list[str]:
    given = schedule.axes or [f"axis{number}" for number in range(len(schedule.kinds))]
    return [name.removeprefix("tile_") for name in distinct_identifiers(f"tile_{name}" for name in given)]


class SchedulePrinter:
    """`plan` is how the text reaches the plan's members."""

    def __init__(self, schedule: tile.ScheduleOp, fields: Iterable[str], plan: str) -> None:
        self.schedule, self.out = schedule, cxx.Writer()
        self.layouts = {op.symbol: op for op in schedule.block.ops if isinstance(op, tile.LayoutOp)}
        self.walked = schedule.kinds.count("walked")
        self.names = {field: f"tiling.{field}" for field in fields}
        self.names |= {"first": "walk.is_first", "owns": "team.owns(0, 1)"}
        for number, (kind, name) in enumerate(zip(schedule.kinds, axis_names(schedule))):
            axis, chunk = f"{plan}axes[{number}]", f"chunk_{name}"
            is_last = f"at_{name} + tile_{name} == {axis}.extent"
            self.names |= {
                f"t{number}": f"tile_{name}",
                f"$i{number}": "i64(0)" if kind == "whole" else f"at_{name}",
                f"$p{number}": f"step_{name}",
                f"chunk{number}": chunk,
                f"chunks{number}": f"{axis}.count",
                f"moved{number}": f"walk.moved[{number}]",
                f"owns{number}": f"team.owns({chunk}, {axis}.count)",
                f"overlaps{number}": f"({is_last} && {axis}.overlap() > 0)",
                f"carries{number}": f"({chunk} % {_CHUNKS_PER_CARRY} == {_CHUNKS_PER_CARRY - 1})",
            }
        self.positions = {
            op.index: f"position{op.index[2:]}" for op in schedule.walk() if isinstance(op, tile.PositionOp)
        }
        self.names |= self.positions
        for symbol in self.layouts:
            self.names[symbol] = f"{plan}{symbol}.count"
            self.names |= {f"{symbol}_{part}": f"{plan}{symbol}.{member}" for part, member in _PARTS.items()}

    def size(self, size: Size | Sequence[Size]) -> str:
        if isinstance(size, Sequence):
            return f"{{{', '.join(map(self.size, size))}}}"
        return cxx.size(size, self.names).replace("opc::size_", "size_")

    def name_tile_sizes(self, spelling: str, first: int = 0) -> None:
        for number in range(len(self.schedule.kinds)):
            self.out.line(
                f"[[maybe_unused]] const i64 {self.names[f't{number}']} = {spelling.format(first + number)};"
            )


class PlanStruct(SchedulePrinter):
    def print(self, name: str, tiling: str, phase: int, first_size: int) -> str:
        schedule, out, count = self.schedule, self.out, len(self.schedule.kinds)
        whole = sum(1 << number for number, kind in enumerate(schedule.kinds) if kind == "whole")
        declarations = [pair for op in schedule.block.ops if (pair := self._declaration(op))]
        with out.block(f"struct {name}", "};"):
            out.line(f"static constexpr int phase = {phase}, first_size = {first_size};")
            out.line(f"static constexpr int axis_count = {count}, walked_count = {self.walked};")
            out.line(f"static constexpr u64 whole_axes = {whole:#b};")
            out.line(f"Axis axes[{max(count, 1)}];  // {', '.join(axis_names(schedule)) or 'None.'}")
            out.line("i64 cores;")
            out.line("Budget budget;")
            for member, _ in declarations:
                out.line(member)
            out.line()
            with out.block(
                f"OPC_FUNCTION explicit {name}(const {tiling}& tiling) : cores(tiling.cores[phase])"
            ):
                self.name_tile_sizes("tiling.sizes[{}]", first_size)
                moves_back = ", false" * schedule.stops_short
                for number, extent in enumerate(schedule.extents):
                    out.line(
                        f"axes[{number}].cut({self.size(extent)}, {self.names[f't{number}']}{moves_back});"
                    )
                # Slots may be as large as a layout says.
                for _, statement in sorted(declarations, key=lambda pair: ".plan(" not in pair[1]):
                    out.line(statement)
        return str(out)

    def _declaration(self, op: Operation) -> tuple[str, str] | None:
        match op:
            case tile.LayoutOp():
                rank = f"<{len(op.arguments[0])}>" if isinstance(op.arguments[0], tuple) else ""
                # The last argument of Partials only tells apart sums of one shape.
                arguments = ", ".join(map(self.size, op.arguments[: 2 if op.kind == "Partials" else None]))
                return f"{op.kind}{rank} {op.symbol};", f"{op.symbol}.plan(budget, {arguments});"
            case tile.SlotOp():
                call = f"budget.{'long_' * op.is_long}slot({self.size(op.count)}, {self.size(op.bits)})"
                return f"Slot {op.symbol};", f"{op.symbol} = {call};"
            case tile.QueueOp():
                each = [
                    f"budget.bytes_for({self.size(count)}, {self.size(bits)})" for count, bits in op.demands
                ]
                most = reduce(lambda a, b: f"size_max({a}, {b})", each)
                return f"i64 {op.symbol};", f"{op.symbol} = budget.queue({op.buffers}, {most});"
        return None


class EstimateFunction(SchedulePrinter):
    def print(self, name: str, plan: str) -> str:
        self.terms: dict[tuple[str, int, str], int] = defaultdict(int)
        self._gather(self.schedule.block, 0)
        with self.out.block(f"static void {name}(const {plan}& plan, Estimate& estimate)"):
            self.name_tile_sizes("plan.axes[{}].size")
            for (method, varying, what), times in self.terms.items():
                self.out.line(f"estimate.{method}({varying:#b}, {what}, {times});")
        return str(self.out)

    def _gather(self, block: Block, varying: int) -> None:
        for op in block.ops:
            match op:
                case tile.IfOp() if str(op.condition).startswith(("carries", "overlaps")):
                    pass  # It is too rare to count.
                case BlockOp():
                    self._gather(op.block, self._varying(op, varying))
                case tile.CopyInOp():
                    self.terms["read", varying, f"plan.{op.layout}"] += 1
                case tile.CopyOutOp():
                    indices = {variable.name for variable in dims.variables(op.at)}
                    own = sum(1 << k for k in range(len(self.schedule.kinds)) if f"$i{k}" in indices)
                    self.terms["write", own, f"plan.{op.layout}"] += 1
                case tile.RoutineCallOp():
                    self.terms["add", 1, f"task_cost * double({self.names['t0']})"] += 1
                case tile.CollectOp():
                    self.terms["collect", varying, f"plan.{op.layout}"] += 1
                case tile.PrepareOp():
                    self.terms["add", varying, f"table_cost(plan.{op.layout})"] += 1
                case tile.ArrangeOp() | tile.DensifyOp():
                    self.terms["add", varying, f"cost(plan.{op.layout}.arrangement)"] += 1
                case tile.ReduceOp() | tile.BroadcastOp():
                    self.terms["add", varying, f"cost(plan.{op.layout})"] += 1
                case tile.VectorOp() | tile.ConvertOp() | tile.WithScalarOp() | tile.RequireOp():
                    is_call = isinstance(op, tile.VectorOp) and op.instruction in LIBRARY_CALLS
                    self.terms["add", varying, f"vector_cost({self.size(op.count)})"] += (
                        _LIBRARY_COST if is_call else 1
                    )

    def _varying(self, op: BlockOp, outer: int) -> int:
        """The axes whose moves run the op's body, as a mask."""
        if isinstance(op, tile.IfOp):
            names = {variable.name for variable in dims.variables(op.condition)}
            moved = sum(1 << number for number in range(self.walked) if f"moved{number}" in names)
            return moved if moved or "first" in names else outer
        if isinstance(op, tile.ChunksOp):
            return outer | 1 << op.axis
        return (1 << self.walked) - 1 if isinstance(op, tile.WalkOp) else outer
