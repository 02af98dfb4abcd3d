"""Printing a schedule that uses the Cube: its plan, and the class that the cores run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from opc.dialect.loop import dtype_of
from opc.shapes.dtypes import DType
from opc.targets import cxx
from opc.targets.ascendc.cube.dialect import AttendOp, cube_step
from opc.targets.ascendc.dialect import ScheduleOp
from opc.targets.ascendc.plans import SchedulePrinter

_TYPES = {
    DType.i8: "int8_t",
    DType.i32: "int32_t",
    DType.f16: "half",
    DType.bf16: "bfloat16_t",
    DType.f32: "float",
}


class CubePrinter(SchedulePrinter):
    def __init__(self, schedule: ScheduleOp, fields: Sequence[str], addresses: Mapping[str, str]) -> None:
        """`addresses` has those of the tensors in the workspace."""
        super().__init__(schedule, fields, "")
        op = cube_step(schedule)
        assert op is not None
        self._op, self.attends = op, isinstance(op, AttendOp)
        names = [schedule.tensors[schedule.block.args.index(x)] for x in op.operands]
        exchange = ["workspace_address + tiling.partials_at"] * self.attends
        self._addresses = [*exchange, *(addresses.get(name, f"{name}_address") for name in names)]
        ports = ("workspace" if name in addresses else name for name in names)
        self.ports = list(dict.fromkeys([*ports, *["workspace"] * self.attends]))
        """The arguments of the kernel that `Init` takes."""

    def _place(self, place: Sequence[Any], *extents: Sequence[Any]) -> str:
        start, *strides, step = place
        loops = (
            f"{{{len(own)}, {self.size(own)}, {self.size(moves)}}}" for own, moves in zip(extents, strides)
        )
        return f"{{{', '.join([self.size(start), *loops, self.size(step)])}}}"

    def plan(self, name: str, tiling: str, phase: int, first_size: int) -> str:
        op, out, base = self._op, cxx.Writer(), "AttentionProduct" if self.attends else "Product"
        with out.block(f"struct {name} : {base}", "};"):
            out.line(f"static constexpr int phase = {phase}, first_size = {first_size};\n")
            with out.block(f"OPC_FUNCTION explicit {name}(const {tiling}& tiling) : {base}()"):
                out.line(f"result = {self._place(op.places[0], op.batch)};")
                for member, place, lines in zip(("left", "right", "values"), op.places[1:], op.lines):
                    out.line(f"{member} = {self._place(place, op.batch, op.taps, lines)};")
                for place in op.places[1 + op.FACTORS :]:
                    out.line(f"bias = {self._place(place, op.batch)};")
                out.line(f"depth = {self.size(self.schedule.extents[2])};")
                out.line(f"itemsize = {dtype_of(op.operands[1]).itemsize};")
                if isinstance(op, AttendOp):
                    out.line(f"scale = {cxx.literal(op.scale, DType.f32)};")
                    out.line(f"gives_zeros = {str(op.gives_zeros).lower()};")
                out.line("cut(tiling.sizes + first_size, tiling.cores[phase]);")
        return str(out)

    def search(self, plan: str, tiling: str, fixed: str) -> str:
        """The phase, as the tiling function offers it."""
        return f"{{search_{'attention' if self.attends else 'product'}<{plan}, {tiling}>, {fixed or '{}'}}}"

    def kernel(self, name: str, plan: str, tiling: str) -> str:
        op, out, base = self._op, cxx.Writer(), "Attender" if self.attends else "Multiplier"
        types = [_TYPES[dtype_of(x)] for x in op.operands]
        biases = types[1 + op.FACTORS :]
        bias = str(bool(biases)).lower() if self.attends else biases[0] if biases else "NoBias"
        arguments = ", ".join([types[1], types[0], bias, *(f"Storage::{storage}" for storage in op.storages)])
        parameters = "".join(f"GM_ADDR {port}_address, " for port in self.ports)
        out.line(f"// On the Cube: {cxx.comment(op.remark or 'a product')}")
        with out.block(f"class {name} : public {base}<{arguments}>", "};"):
            out.lines.append(" public:")
            members = f"{base}({plan}(tiling)), tiling(tiling)"
            out.line(f"__aicore__ inline explicit {name}(const {tiling}& tiling) : {members} {{}}\n")
            with out.block(f"__aicore__ inline void Init({parameters}AscendC::TPipe& pipe)", "}\n"):
                out.line(f"init(pipe, {', '.join(self._addresses)});")
            out.lines.append(" private:")
            out.line(f"const {tiling}& tiling;")
        return str(out)
