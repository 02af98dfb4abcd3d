"""Printing a schedule: the function that a core runs, its plan, and the host's estimate of it."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from opc.dialect.loop import dtype_of
from opc.dialect.plain import BlockOp
from opc.dialect.syntax import type_of
from opc.shapes import dims
from opc.shapes.dims import Dim, Size
from opc.shapes.dtypes import DType
from opc.targets import cxx
from opc.targets.ascendc import dialect as tile
from opc.targets.ascendc.floats import LIBRARY_CALLS

_TYPES = {
    DType.bool: "uint8_t",
    DType.u8: "uint8_t",
    DType.i8: "int8_t",
    DType.i16: "int16_t",
    DType.i32: "int32_t",
    DType.f16: "half",
    DType.bf16: "bfloat16_t",
    DType.f32: "float",
}
_HELPERS = {
    "And": "bit_and",
    "Or": "bit_or",
    "Not": "bit_not",
    "Copy": "bit_copy",
    "CreateVecIndex": "count_from",
    "Compare": "compare",
    "Select": "select",
}
_MODES = {"Compare": "AscendC::CMPMODE::", "Cast": "AscendC::RoundMode::CAST_"}
_QUEUE_CALLS = {
    tile.AllocOp: "AllocTensor",
    tile.EnqueueOp: "EnQue",
    tile.DequeueOp: "DeQue",
    tile.FreeOp: "FreeTensor",
}
_CHUNKS_PER_CARRY = 32
_LIBRARY_COST = 16
"""Roughly the instructions behind one of the vendor's high-level calls."""


class _Printer:
    """`plan` is how the text reaches the plan's members."""

    def __init__(self, schedule: tile.ScheduleOp, fields: Iterable[str], plan: str = "plan.") -> None:
        self.schedule, self.out = schedule, cxx.Writer()
        self.layouts = {op.symbol: op for op in schedule.block.ops if isinstance(op, tile.LayoutOp)}
        self.walked = schedule.kinds.count("walked")
        self.names = {field: f"tiling.{field}" for field in fields} | {"first": "walk.is_first"}
        for number, kind in enumerate(schedule.kinds):
            axis = f"{plan}axes[{number}]"
            self.names |= {
                f"t{number}": f"t{number}",
                f"$i{number}": "i64(0)" if kind == "whole" else f"i{number}",
                f"$p{number}": f"p{number}",
                f"moved{number}": f"walk.moved[{number}]",
                f"overlaps{number}": f"(chunk{number} == {axis}.count - 1 && {axis}.overlap() > 0)",
                f"carries{number}": f"(chunk{number} % {_CHUNKS_PER_CARRY} == {_CHUNKS_PER_CARRY - 1})",
            }
        for symbol in self.layouts:
            self.names[symbol] = f"{plan}{symbol}.count"
            self.names |= {f"{symbol}_{part}": f"{plan}{symbol}.{part}_count" for part in ("rows", "slabs")}

    def size(self, size: Size | Sequence[Size]) -> str:
        if isinstance(size, Sequence):
            return f"{{{', '.join(map(self.size, size))}}}"
        return cxx.size(size, self.names).replace("opc::size_", "size_")

    def name_tile_sizes(self, spelling: str) -> None:
        numbers = range(len(self.schedule.kinds))
        if sizes := ", ".join(f"t{number} = {spelling.format(number)}" for number in numbers):
            self.out.line(f"[[maybe_unused]] const i64 {sizes};")

    def moved_part(self, layout: str) -> str:
        """The member of the plan that the vector unit follows."""
        return f"plan.{layout}" + ".arrangement" * (self.layouts[layout].kind != "Reduction")


class _Plan(_Printer):
    def print(self, name: str, tiling: str) -> str:
        schedule, out = self.schedule, self.out
        whole = sum(1 << number for number, kind in enumerate(schedule.kinds) if kind == "whole")
        declarations = [pair for op in schedule.block.ops if (pair := self._declaration(op))]
        with out.block(f"struct {name}", "};"):
            out.line(
                f"static constexpr int axis_count = {len(schedule.kinds)}, walked_count = {self.walked};"
            )
            out.line(f"static constexpr u64 whole_axes = {whole:#b};")
            out.line(f"Axis axes[{max(len(schedule.kinds), 1)}];")
            out.line("Budget budget;")
            for member, _ in declarations:
                out.line(member)
            out.line()
            with out.block(f"OPC_FUNCTION explicit {name}(const {tiling}& tiling)"):
                self.name_tile_sizes("tiling.sizes[{}]")
                for number, extent in enumerate(schedule.extents):
                    out.line(f"axes[{number}].cut({self.size(extent)}, t{number});")
                # Slots may be as large as a layout says.
                for _, statement in sorted(declarations, key=lambda pair: ".plan(" not in pair[1]):
                    out.line(statement)
        return str(out)

    def _declaration(self, op: Operation) -> tuple[str, str] | None:
        match op:
            case tile.LayoutOp():
                rank = f"<{len(op.arguments[0])}>" if isinstance(op.arguments[0], tuple) else ""
                arguments = ", ".join(map(self.size, op.arguments))
                return f"{op.kind}{rank} {op.symbol};", f"{op.symbol}.plan(budget, {arguments});"
            case tile.SlotOp():
                return f"Slot {op.symbol};", f"{op.symbol} = budget.slot({self.size(op.count)}, {op.bits});"
            case tile.QueueOp():
                each = [f"budget.bytes_for({self.size(count)}, {bits})" for count, bits in op.demands]
                most = reduce(lambda a, b: f"size_max({a}, {b})", each)
                return f"i64 {op.symbol};", f"{op.symbol} = budget.double_buffer({most});"
        return None


class _Estimate(_Printer):
    def print(self, name: str, plan: str) -> str:
        self.costs: dict[tuple[int, str], int] = defaultdict(int)
        self._gather(self.schedule.block, 0)
        with self.out.block(f"static void {name}(const {plan}& plan, Estimate& estimate)"):
            self.name_tile_sizes("plan.axes[{}].size")
            for (varying, cost), times in self.costs.items():
                self.out.line(f"estimate.add({varying:#b}, {f'{times} * ' * (times > 1)}{cost});")
            for symbol in (symbol for symbol, op in self.layouts.items() if op.kind == "Write"):
                self.out.line(f"estimate.require_none(plan.{symbol}.shortfall);")
        return str(self.out)

    def _gather(self, block: Block, varying: int) -> None:
        for op in block.ops:
            match op:
                case tile.IfOp() if str(op.condition).startswith("carries"):
                    pass  # It is too rare to count.
                case BlockOp():
                    self._gather(op.block, self._varying(op, varying))
                case tile.PrepareOp():
                    self.costs[varying, f"table_cost({self.moved_part(op.layout)})"] += 1
                case tile.ArrangeOp() | tile.ReduceOp():
                    self.costs[varying, f"cost({self.moved_part(op.layout)})"] += 1
                case tile.Copy():
                    self.costs[varying, f"cost(plan.{op.layout})"] += 1
                case tile.VectorOp():
                    times = _LIBRARY_COST if op.instruction in LIBRARY_CALLS else 1
                    self.costs[varying, f"vector_cost({self.size(op.count)})"] += times

    def _varying(self, op: BlockOp, outer: int) -> int:
        """The axes whose moves run the op's body, as a mask."""
        if isinstance(op, tile.IfOp):
            names = {variable.name for variable in dims.variables(op.condition)}
            moved = sum(1 << number for number in range(self.walked) if f"moved{number}" in names)
            return moved if moved or "first" in names else outer
        if isinstance(op, tile.ChunksOp):
            return outer | 1 << op.axis
        return (1 << self.walked) - 1 if isinstance(op, tile.WalkOp) else outer


class _Function(_Printer):
    def print(self, name: str, plan: str, tiling: str, ports: Sequence[str | None]) -> str:
        self.tensors: dict[SSAValue, str] = {}
        out, self.numbers = self.out, itertools.count()
        addresses = "".join(f"GM_ADDR {port}_address, " for port in ports if port)
        with out.block(f"OPC_FUNCTION void {name}({addresses}const {tiling}& tiling)"):
            out.line(f"{plan} plan(tiling);")
            self.name_tile_sizes("tiling.sizes[{}]")
            out.line("AscendC::TPipe pipe;")
            out.line("Arena arena(pipe, plan.budget);")
            for port, buffer in zip(ports, self.schedule.block.args, strict=True):
                if port and buffer.first_use:
                    self.tensors[buffer], count = (
                        f"{port}_gm",
                        self.size(dims.product(type_of(buffer).shape or ())),
                    )
                    out.line(f"auto {port}_gm = global<{_TYPES[dtype_of(buffer)]}>({port}_address, {count});")
            self._name_buffers()
            self._block(self.schedule.block)
        return str(out)

    def _name_buffers(self) -> None:
        """A tensor takes room on the stack, so the buffers of one slot and type share one."""
        slots = {}
        for op in self.schedule.walk():
            if isinstance(op, tile.BufferOp):
                dtype = dtype_of(op.results[0])
                self.tensors[op.results[0]] = name = f"{op.slot}_{'mask' if dtype.is_bool else dtype}"
                slots[name] = f"arena.tensor<{_TYPES[dtype]}>(plan.{op.slot})"
        for name, tensor in slots.items():
            self.out.line(f"const auto {name} = {tensor};")

    def _block(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, BlockOp):
                self._scope(op)
            elif isinstance(op, tile.QueueOp):
                self.out.line(f"AscendC::TQue<AscendC::TPosition::{op.position}, 1> {op.symbol};")
                self.out.line(f"pipe.InitBuffer({op.symbol}, 2, uint32_t(plan.{op.symbol}));")
            elif isinstance(op, tile.QueueStep) and op.results:
                name = self.tensors[op.results[0]] = f"staged{next(self.numbers)}"
                self.out.line(f"auto {name} = {self._call(op)};")
            elif not isinstance(op, tile.LayoutOp | tile.SlotOp | tile.BufferOp):
                self.out.line(f"{self._call(op)};")

    def _scope(self, op: BlockOp) -> None:
        origins = []
        match op:
            case tile.WalkOp():
                header = f"for (Walk<{self.walked}> walk(plan.axes); walk.next();)"
                origins = [f"i{number} = walk.origins[{number}]" for number in range(self.walked)]
            case tile.ChunksOp(axis=axis):
                header = (
                    f"for (i64 chunk{axis} = plan.axes[{axis}].count - 1; chunk{axis} >= 0; --chunk{axis})"
                )
                origins = [f"i{axis} = plan.axes[{axis}].origin(chunk{axis})"]
            case tile.StepsOp(axis=axis):
                step, origin = self.size(op.index), self.names[f"$i{axis}"]
                header = f"for (i64 {step} = {origin}; {step} < {origin} + t{axis}; ++{step})"
            case _:
                assert isinstance(op, tile.IfOp)
                condition = self.size(op.condition)
                is_enclosed = condition.startswith("(") and dims.atom_of(op.condition)
                header = f"if {condition}" if is_enclosed else f"if ({condition})"
        with self.out.block(header):
            if origins:
                self.out.line(f"const i64 {', '.join(origins)};")
            self._block(op.block)

    def _call(self, op: Operation) -> str:
        tensors = ", ".join(self.tensors[x] for x in op.operands)
        element = f"<{_TYPES[dtype_of(op.results[0])]}>" if op.results else ""
        match op:
            case tile.QueueStep():
                return f"{op.queue}.{_QUEUE_CALLS[type(op)]}{element}({tensors})"
            case tile.CopyInOp():
                box = f", {self.size(op.lows)}, {self.size(op.highs)}" if op.lows else ""
                return f"copy_in(arena, {tensors}, plan.{op.layout}, {self.size(op.at)}{box})"
            case tile.CopyOutOp():
                return f"copy_out({tensors}, plan.{op.layout}, {self.size(op.at)})"
            case tile.PrepareOp():
                return f"prepare(arena, {self.moved_part(op.layout)}, {op.itemsize})"
            case tile.ArrangeOp():
                return f"arrange(arena, {tensors}, {self.moved_part(op.layout)})"
            case tile.ReduceOp():
                return f"reduce<Combiner::{op.combiner}>(arena, {tensors}, plan.{op.layout})"
            case tile.DropOverlapOp():
                identity = self._scalar(op.identity, dtype_of(op.operands[0]))
                overlap = f"plan.axes[{op.axis}].overlap()"
                return f"drop_overlap(arena, {tensors}, plan.{op.layout}, {overlap}, {identity})"
            case tile.VectorOp():
                return self._vector(op, tensors)
        assert isinstance(op, tile.BarrierOp)
        return "barrier()"

    def _vector(self, op: tile.VectorOp, tensors: str) -> str:
        arguments = [tensors]
        if op.scalar is not None:
            arguments.append(self._scalar(op.scalar, dtype_of(op.operands[-1])))
        if op.mode:
            arguments.append(_MODES[op.instruction] + op.mode)
        if op.instruction in LIBRARY_CALLS:
            arguments.append("arena.scratch<uint8_t>()")
        function = _HELPERS.get(op.instruction, f"AscendC::{op.instruction}")
        return f"{function}({', '.join(arguments)}, {self.size(op.count)})"

    def _scalar(self, value: Any, dtype: DType) -> str:
        if isinstance(value, Dim) or dtype.is_integer:
            return f"{_TYPES[dtype]}({self.size(value)})"
        literal = cxx.literal(value, DType.f32)
        return literal if dtype is DType.f32 else f"{_TYPES[dtype]}({literal})"


@dataclass(frozen=True)
class Printed:
    """A schedule under its tiling `key`. `name` is the stem of the names in its three pieces of source."""

    key: int
    form: int
    name: str
    plan_type: str
    ports: list[str]
    limit: str
    plan: str
    estimate: str
    function: str


def print_schedule(
    schedule: tile.ScheduleOp,
    key: int,
    form: int,
    tiling: str,
    fields: Sequence[str],
    ports: Sequence[str | None],
) -> Printed:
    """`tiling` is the type of the tiling data. `ports` names the tensors, except those that are fields."""
    name = f"{schedule.title}{key}"
    plan = f"{name.capitalize()}Plan"
    return Printed(
        key,
        form,
        name,
        plan,
        [port for port in ports if port],
        " && ".join(map(_Printer(schedule, fields).size, schedule.limits)),
        _Plan(schedule, fields, plan="").print(plan, tiling),
        _Estimate(schedule, fields).print(f"estimate_{name}", plan),
        _Function(schedule, fields).print(f"run_{name}", plan, tiling, ports),
    )
