"""Printing a schedule as the class that a core runs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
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
from opc.targets.ascendc.plans import SchedulePrinter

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
_MAX_LABELS = 96
"""A tensor takes room on the stack, so beyond these the buffers of one slot and type share one."""
_INLINE = "__aicore__ inline"


def _element(tensor: SSAValue) -> str:
    owner = tensor.owner
    return (owner.element if isinstance(owner, tile.Local) else "") or _TYPES[dtype_of(tensor)]


def _has_stages(op: Operation) -> bool:
    return isinstance(op, tile.WalkOp) or any(isinstance(inner, tile.StageOp) for inner in op.walk())


def uses_workspace(schedule: tile.ScheduleOp) -> bool:
    return any(isinstance(op, tile.SyncOp) for op in schedule.walk())


class KernelClass(SchedulePrinter):
    """Its members are the tensors that outlive a method, and each stage of the schedule is a method."""

    def __init__(
        self, schedule: tile.ScheduleOp, fields: Sequence[str], addresses: Mapping[str, str]
    ) -> None:
        """`addresses` has those of the tensors in the workspace."""
        super().__init__(schedule, fields, "plan.")
        self._addresses = addresses
        self._globals = [
            (name, element or _TYPES[dtype_of(x)], x)
            for name, element, x in zip(schedule.tensors, schedule.elements, schedule.block.args)
            if x.first_use
        ]
        self._tensors: dict[SSAValue, str] = {x: f"{name}_gm" for name, _, x in self._globals}
        self._members: dict[str, tuple[str, str | None]] = {}
        self._stages: dict[object, Operation | None] = {}
        self._methods: list[tuple[str, cxx.Writer]] = []
        self._titles = Counter(op.title for op in schedule.walk() if isinstance(op, tile.StageOp))
        self._find_stages(schedule.block, None)
        self._name_tensors()

    @property
    def ports(self) -> list[str]:
        """The arguments of the kernel that `Init` takes."""
        own = [name for name, _, _ in self._globals if name not in self._addresses]
        return own + ["workspace"] * (uses_workspace(self.schedule) or len(own) < len(self._globals))

    def _find_stages(self, block: Block, stage: Operation | None) -> None:
        for op in block.ops:
            stage = op if isinstance(op, tile.StageOp) else None if _has_stages(op) else stage
            self._stages[op] = stage
            if isinstance(op, BlockOp):
                self._find_stages(op.block, stage)

    def _member(self, stem: str, tensor: SSAValue, slot: str | None) -> None:
        stem = re.sub(r"^(?![a-zA-Z])", "v", cxx.identifier(stem))
        names = (f"{stem}{f'_{k + 1}' if k else ''}_" for k in range(len(self._members) + 1))
        own = _element(tensor), slot
        self._tensors[tensor] = name = next(n for n in names if n not in self._members)
        self._members[name] = own

    def _name_tensors(self) -> None:
        ops = list(self.schedule.walk())
        repointed = {op.operands[0] for op in ops if isinstance(op, tile.Aliasing)}
        shared: dict[tuple[str, str], SSAValue] = {}
        for op in (op for op in ops if isinstance(op, tile.Local)):
            tensor, slot = op.results[0], op.slot if isinstance(op, tile.BufferOp) else None
            if not slot and all(self._stages[use.operation] is self._stages[op] for use in tensor.uses):
                others = (x for x in self._tensors if self._stages.get(x.owner, op) is self._stages[op])
                taken = {self._tensors[x] for x in others}
                self._tensors[tensor] = next(
                    n for k in range(99) if (n := op.label + "_next" * k) not in taken
                )
            elif not slot or tensor in repointed or (op.label and len(self._members) < _MAX_LABELS):
                self._member(op.label or "value", tensor, slot)
            elif (first := shared.setdefault((slot, _element(tensor)), tensor)) is tensor:
                is_work = any(
                    v.name[0] != "t" for size in type_of(tensor).shape or () for v in dims.variables(size)
                )
                self._member(
                    "mask" if dtype_of(tensor).is_bool else "work" if is_work else "temp", tensor, slot
                )
            else:
                self._tensors[tensor] = self._tensors[first]

    def print(self, name: str, plan: str, tiling: str, parameters: Sequence[str]) -> str:
        process = self.out = cxx.Writer(2)
        self._block(self.schedule.block)
        out = cxx.Writer()
        if parameters:
            out.line(f"template <{', '.join(f'class {parameter}' for parameter in parameters)}>")
        with out.block(f"class {name}", "};"):
            out.lines.append(" public:")
            out.line(
                f"{_INLINE} explicit {name}(const {tiling}& tiling) : tiling(tiling), plan(tiling) {{}}\n"
            )
            addresses = "".join(f"GM_ADDR {port}_address, " for port in self.ports)
            with out.block(f"{_INLINE} void Init({addresses}AscendC::TPipe& pipe)", "}\n"):
                for line in self._set_up():
                    out.line(line)
            for title, body in [("Process", process), *self._methods]:
                with out.block(f"{_INLINE} void {title}()", "}\n"):
                    out.lines += body.lines
                out.lines += [" private:"] * (title == "Process")
            for line in self._declarations(plan, tiling):
                out.line(line)
        # An axis gets members only for what the methods read.
        text = str(out)
        for name in (
            self.names[f"{kind}{k}"] for k in range(len(self.schedule.kinds)) for kind in ("t", "$i")
        ):
            rest = re.sub(rf"(?m)^ *((const )?i64 )?{re.escape(name)} = [^,\n]*;\n", "", text)
            text = text if re.search(rf"\b{re.escape(name)}\b", rest) else rest
        return text

    def _address(self, at: Size) -> str:
        """At any rank, the tiling data has a tensor's stride for each axis."""
        for name in {variable.name.removesuffix("[0]") for variable in dims.variables(at)}:
            terms = (
                dims.symbol(f"{name}[{k}]") * dims.Index(f"i{k}", self.schedule.extents[k]).dim
                for k in range(self.walked)
            )
            if self.walked > 1 and at == dims.total(terms):
                return f"walk.offset(tiling.{name})"
        return self.size(at)

    def _queues(self) -> list[tile.QueueOp]:
        return [op for op in self.schedule.block.ops if isinstance(op, tile.QueueOp)]

    def _set_up(self) -> Iterator[str]:
        for name, element, tensor in self._globals:
            count, address = self.size(dims.product(type_of(tensor).shape or ())), f"{name}_address"
            yield f"{name}_gm = global<{element}>({self._addresses.get(name, address)}, {count});"
        for queue in self._queues():
            yield f"pipe.InitBuffer({queue.symbol}, {queue.buffers}, uint32_t(plan.{queue.symbol}));"
        yield "arena.init(pipe, plan.budget);"
        if uses_workspace(self.schedule):
            yield "team.init(workspace_address, tiling.partials_at, plan.budget, plan.cores);"
        before_walk = takewhile(lambda op: not isinstance(op, tile.WalkOp), self.schedule.block.ops)
        lasting = {op.slot for op in before_walk if isinstance(op, tile.BufferOp)}
        for name, (element, slot) in self._members.items():
            if slot:
                yield f"{name} = arena.{'lasting' if slot in lasting else 'tensor'}<{element}>(plan.{slot});"
        yield from (f"{self._call(op)};" for op in self._tables())

    def _tables(self) -> Iterator[Operation]:
        """The ops ahead of all stages. They write the tables of the layouts."""
        for op in self.schedule.block.ops:
            if isinstance(op, tile.StageOp | BlockOp):
                return
            if isinstance(op, tile.PrepareOp):
                yield op

    def _declarations(self, plan: str, tiling: str) -> Iterator[str]:
        yield f"const {tiling}& tiling;"
        yield f"{plan} plan;"
        yield "Arena arena;"
        yield from ["Team team;"] * uses_workspace(self.schedule)
        yield f"Walk<{self.walked}> walk{{plan.axes, plan.cores, plan.budget.granule}};"
        for number, kind in enumerate(self.schedule.kinds):
            size, at = self.names[f"t{number}"], self.names[f"$i{number}"]
            moving = {
                "walked": f"i64 {at} = 0;",
                "streamed": f"i64 {at} = 0, {self.names[f'chunk{number}']} = 0;",
            }
            yield f"const i64 {size} = plan.axes[{number}].size;"
            yield from [moving[kind]] if kind in moving else ()
        yield from (f"i64 {name} = 0;" for name in self.positions.values())
        yield from (f"GlobalTensor<{element}> {name}_gm;" for name, element, _ in self._globals)
        yield from (f"AscendC::TQue<AscendC::TPosition::{q.position}, 1> {q.symbol};" for q in self._queues())
        for element in dict.fromkeys(element for element, _ in self._members.values()):
            names = [name for name, (own, _) in self._members.items() if own == element]
            for first in range(0, len(names), 6):
                yield f"LocalTensor<{element}> {', '.join(names[first : first + 6])};"

    def _block(self, block: Block) -> None:
        caller, is_started = self.out, block is not self.schedule.block
        for op in block.ops:
            is_started |= isinstance(op, tile.StageOp | BlockOp)
            if isinstance(op, tile.StageOp):
                self._start_method(op.title, caller)
            elif isinstance(op, BlockOp):
                self.out = caller if _has_stages(op) else self.out
                self._scope(op)
            elif isinstance(op, tile.RemarkOp):
                self.out.line(f"// {cxx.comment(op.text)}")
            elif is_started and not isinstance(op, tile.BufferOp):
                name = self._tensors[op.results[0]] if op.results else ""
                target = f"{name} = " if name in self._members else f"auto {name} = " if name else ""
                self.out.line(f"{target}{self._call(op)};")
        self.out = caller

    def _start_method(self, title: str, caller: cxx.Writer) -> None:
        count = sum(own.rstrip("0123456789") == title for own, _ in self._methods)
        name = f"{title}{count + 1}" if self._titles[title] > 1 else title
        caller.line(f"{name}();")
        self.out = cxx.Writer(2)
        self._methods.append((name, self.out))

    def _scope(self, op: BlockOp) -> None:
        origins = []
        match op:
            case tile.WalkOp():
                header = "while (walk.next())"
                origins = [f"{self.names[f'$i{k}']} = walk.origins[{k}];" for k in range(self.walked)]
            case tile.ChunksOp(axis=axis):
                chunk = self.names[f"chunk{axis}"]
                header = f"for ({chunk} = plan.axes[{axis}].count - 1; {chunk} >= 0; --{chunk})"
                origins = [f"{self.names[f'$i{axis}']} = plan.axes[{axis}].origin({chunk});"]
            case tile.StepsOp(axis=axis):
                step, origin = self.size(op.index), self.names[f"$i{axis}"]
                header = (
                    f"for (i64 {step} = {origin}; {step} < {origin} + {self.names[f't{axis}']}; ++{step})"
                )
            case _:
                assert isinstance(op, tile.IfOp)
                condition = self.size(op.condition)
                is_enclosed = condition.startswith("(") and dims.atom_of(op.condition)
                header = f"if {condition}" if is_enclosed else f"if ({condition})"
        with self.out.block(header):
            for origin in origins:
                self.out.line(origin)
            self._block(op.block)

    def _call(self, op: Operation) -> str:
        tensors = ", ".join(self._tensors[x] for x in op.operands)
        match op:
            case tile.QueueStep():
                element = f"<{_element(op.results[0])}>" if op.results else ""
                return f"{op.queue}.{_QUEUE_CALLS[type(op)]}{element}({tensors})"
            case tile.WindowOp():
                count = self.size(dims.product(type_of(op.results[0]).shape or ()))
                return f"window({tensors}, {self.names[f'chunk{op.axis}']}, {count})"
            case tile.CopyInOp():
                box = (
                    f", {self.size(op.lows or (0,) * len(op.highs))}, {self.size(op.highs)}"
                    if op.highs
                    else ""
                )
                return f"copy_in(arena, {tensors}, plan.{op.layout}, {self._address(op.at)}{box})"
            case tile.CopyOutOp():
                box = f", {self.size(op.highs)}" if op.highs else ""
                return f"copy_out({tensors}, plan.{op.layout}, {self._address(op.at)}{box})"
            case tile.PositionOp():
                return f"{self.positions[op.index]} = {tensors}.GetValue(uint32_t({self.size(op.at)}))"
            case tile.RoutineCallOp():
                numbers = [*map(self.size, op.extents)]
                numbers += (
                    [] if op.identity is None else [self._scalar(op.identity, dtype_of(op.operands[-1]))]
                )
                kind = f"<Combiner::{op.combiner}>" * bool(op.combiner)
                return f"{op.function}{kind}(arena, {tensors}, {', '.join(numbers)}, plan.cores)"
            case tile.ThroughOp():
                return f"compute_in_place({tensors}, plan.{op.layout})"
            case tile.WaitOp():
                return f"synchronize<HardEvent::{op.event}>()"
            case tile.SyncOp():
                return f"team.{'first_' * op.is_first}sync(arena)"
            case tile.BarrierOp():
                return "barrier()"
        assert isinstance(op, tile.OnVectorPipe)
        return self._laid_out(op, tensors) if isinstance(op, tile.LaidOut) else self._counted(op, tensors)

    def _laid_out(self, op: tile.LaidOut, tensors: str) -> str:
        layout = f"plan.{op.layout}"
        match op:
            case tile.PrepareOp():
                return f"prepare(arena, {layout}, {self.size(op.itemsize)})"
            case tile.DensifyOp() | tile.ArrangeOp():
                return f"{op.name.removeprefix('tile.')}(arena, {tensors}, {layout}.arrangement)"
            case tile.BroadcastOp():
                target, work, full, small = (self._tensors[x] for x in op.operands)
                operands = f"spread({small}, {layout}, {work})", full
                ordered = ", ".join(operands[:: 1 if op.is_first else -1])
                return f"apply<Binary::{op.instruction}>(arena, {target}, {ordered})"
            case tile.ReduceOp():
                return f"reduce<Combiner::{op.combiner}>(arena, {tensors}, {layout})"
            case tile.PublishOp() | tile.CollectOp():
                return f"team.{op.name.removeprefix('tile.')}({tensors}, {layout}, {self.size(op.chunk)})"
        assert isinstance(op, tile.DropOverlapOp)
        identity = self._scalar(op.identity, dtype_of(op.operands[0]))
        return f"drop_overlap(arena, {tensors}, {layout}, plan.axes[{op.axis}].overlap(), {identity})"

    def _counted(self, op: tile.OnVectorPipe, tensors: str) -> str:
        match op:
            case tile.ConvertOp():
                return f"convert({tensors}, {self.size(op.count)})"
            case tile.RequireOp():
                return f"require(arena, {tensors}, {self.size(op.count)}, {cxx.string(op.message)})"
            case tile.WithScalarOp():
                target, full = (self._tensors[x] for x in op.operands)
                operands = (
                    f"number({self._scalar(op.scalar, DType.i32 if op.is_integer else DType.f32)})",
                    full,
                )
                ordered = ", ".join(operands[:: 1 if op.is_first else -1])
                return f"apply<Binary::{op.instruction}>(arena, {target}, {ordered}, {self.size(op.count)})"
        assert isinstance(op, tile.VectorOp)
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
