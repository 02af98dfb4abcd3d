"""Printing a scheduled kernel as the body of a C++ function."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from xdsl.ir import Block, Operation

from opc.dialect import cpu
from opc.dialect import loop as ir
from opc.dialect.operation import value_of
from opc.dialect.primitives import COMBINERS
from opc.shapes.dims import Dim
from opc.shapes.dtypes import DType
from opc.targets import cxx
from opc.targets.cpu import expressions
from opc.targets.cpu.values import Copy, Frame, index_name

_EXPRESSIONS: Mapping[type, Callable[..., str]] = {
    ir.ComputeOp: expressions.compute,
    ir.ScalarOp: expressions.scalar,
    ir.LoadOp: expressions.load,
    cpu.VectorLoadOp: expressions.vector_load,
    cpu.MultiplyAddOp: expressions.multiply_add,
    cpu.QuotientOp: expressions.quotient,
    ir.BindOp: expressions.bind,
}
_STATEMENTS: Mapping[type, Callable[..., str]] = {
    ir.StoreOp: expressions.store,
    cpu.VectorStoreOp: expressions.vector_store,
    ir.CheckOp: expressions.check,
    cpu.PrefetchOp: expressions.prefetch,
    cpu.MicrokernelOp: expressions.microkernel,
    ir.RoutineOp: expressions.routine,
}


def kernel_function(kernel: ir.KernelOp, symbols: Mapping[str, str]) -> str:
    """The parameters and the body. They leave out the name, so that equal kernels can be found equal."""
    printer = _KernelPrinter()
    frame = Frame(ir.Dependence(kernel), symbols, {})
    parameters = [
        "[[maybe_unused]] opc::Call* call",
        *(f"[[maybe_unused]] i64 {symbols[name]}" for name in ir.symbols_of(kernel)),
    ]
    inputs = len(kernel.operands)
    for number, buffer in enumerate(kernel.block.args):
        frame.names[buffer] = f"in{number}" if number < inputs else f"out{number - inputs}"
        parameters.append(
            f"{'const ' * (number < inputs)}{cxx.storage(ir.dtype_of(buffer))}* {frame.names[buffer]}"
        )
    with printer.out.block(f"({', '.join(parameters)})"):
        printer.block(kernel.block, frame)
    head, _, body = str(printer.out).partition("\n")
    sums = (f"  const i64 {name} = {cxx.size(size, symbols)};" for size, name in frame.sums.items())
    return "\n".join([head, *sums, body])


def _combine(combiner: str, a: str, b: str) -> str:
    return f"opc::{COMBINERS[combiner].op}({a}, {b})"


def _identity(combiner: str, dtype: DType, frame: Frame, is_vector: bool) -> str:
    text = cxx.literal(COMBINERS[combiner].identity(dtype), dtype)
    return frame.widened(text, dtype) if is_vector else text


class _KernelPrinter:
    def __init__(self) -> None:
        self.out = cxx.Writer()
        self.numbers = itertools.count()
        self.boxes: dict[Operation, int] = {}

    def _name(self, op: Operation, frame: Frame) -> str:
        key = op.variable.name if isinstance(op, ir.BindOp) else op.results[0]
        if key not in frame.names:
            frame.names[key] = f"v{next(self.numbers)}"
        return frame.names[key]

    def block(self, block: Block, frame: Frame) -> None:
        for op in block.ops:
            varies = frame.dependence.values[op.results[0]] if op.results else frame.dependence.of(op)
            if isinstance(op, cpu.CpuForOp):
                self._for(op, frame)
            elif isinstance(op, cpu.CpuFoldOp):
                self._fold(op, frame, varies)
            elif isinstance(op, cpu.StackScratchOp):
                self._scratch(op, frame)
            elif not isinstance(op, ir.YieldOp) and not self._transposed(op, frame, varies):
                copies = frame.copies(varies)
                own = self._with_base(op, frame, copies[0]) if len(copies) > 1 else frame
                for copy in copies:
                    if statement := self._statement(op, own, copy, varies):
                        self.out.line(statement)

    def _with_base(self, op: Operation, frame: Frame, first: Copy) -> Frame:
        """Names an address whose copies lie at fixed distances. Spelled in full, they compile slowly."""
        if not isinstance(op, ir.LoadOp | ir.StoreOp | cpu.PrefetchOp) or not isinstance(op.at, Dim):
            return frame
        if isinstance(op, ir.LoadOp) and op.when != 1:
            return frame  # Where its condition fails, the address may divide by zero.
        distances: dict[str, int] = {}
        for name, loop in ((name, frame.loops[name]) for name in first):
            if not isinstance(stride := frame.dependence.stride(op.at, loop.variable), int):
                return frame
            distances[name] = stride * loop.lanes
        base = f"at{next(self.numbers)}"
        self.out.line(f"[[maybe_unused]] const i64 {base} = {frame.size(op.at, first)};")
        return replace(frame, base=(op.at, base, distances))

    def _statement(self, op: Operation, frame: Frame, copy: Copy, varies: frozenset[str]) -> str:
        is_vector = frame.is_vector(varies)
        if type(op) in _STATEMENTS:
            return _STATEMENTS[type(op)](op, frame, copy, is_vector)
        name = self._name(op, frame) + frame.suffix(varies, copy)
        if isinstance(op, ir.RunningOp):
            return f"{name} = {_combine(op.combiner, name, frame.value(op.operands[0], copy, is_vector))};"
        declared = frame.type(ir.dtype_of(op.results[0]) if op.results else DType.i64, is_vector)
        # The body of a threaded loop would capture a mere `const`, and the compiler would not see its value.
        qualifier = "constexpr" if isinstance(op, ir.ScalarOp) and not op.expressions else "const"
        return f"{qualifier} {declared} {name} = {_EXPRESSIONS[type(op)](op, frame, copy, is_vector)};"

    def _transposed(self, op: Operation, frame: Frame, varies: frozenset[str]) -> bool:
        """Prints a transposed load, in a step that has whole square blocks."""
        if not isinstance(op, cpu.VectorLoadOp) or op.kind != "transposed" or frame.count:
            return False
        copies, stride = frame.copies(varies), op.stride
        if list(copies[0]) != [op.across] or len(copies) % frame.lanes:
            return False
        name, dtype = self._name(op, frame), ir.dtype_of(op.results[0])
        self.out.line(f"vec<{cxx.storage(dtype)}, {frame.lanes}> {name}[{len(copies)}];")
        for first in range(0, len(copies), frame.lanes):
            address = frame.address(op.buffer, op.at, copies[first])
            self.out.line(
                f"opc::load_transposed({name} + {first}, {address}, {frame.size(stride, copies[0])});"
            )
        for number, copy in enumerate(copies):
            column = expressions.from_memory(op, f"{name}[{number}]", frame, True)
            self.out.line(f"const {frame.type(dtype, True)} {name}{frame.suffix(varies, copy)} = {column};")
        return True

    def _scratch(self, op: cpu.StackScratchOp, frame: Frame) -> None:
        name, row = self._name(op, frame), value_of(op.results[0])
        element = cxx.storage(row.dtype)
        # The name is a pointer, since the body of a threaded loop captures by value.
        if row.size == op.on_stack:
            self.out.line(f"alignas(64) {element} {name}_row[{max(op.on_stack, 1)}];")
            return self.out.line(f"{element}* const {name} = {name}_row;")
        self.out.line(f"opc::Scratch<{element}, {op.on_stack}> {name}_row({frame.size(row.size, {})});")
        self.out.line(f"{element}* const {name} = {name}_row.data;")
        return self.out.line(f"if (!{name}) return call->fail(opc::out_of_memory);")

    def _steps(self, loop: cpu.CpuLoop, frame: Frame, begin: str, end: str) -> Iterator[Frame]:
        """Opens each of the loop's parts in turn."""
        index = index_name(loop.variable.name)
        is_alone = loop.parts in (("whole",), ("single",))
        with nullcontext() if is_alone else self.out.block():
            if not is_alone:
                self.out.line(f"i64 {index} = {begin};")
            for part in loop.parts:
                copies = {"whole": loop.unroll, "overlap": loop.least_step // loop.lanes}.get(part, 1)
                step, may_cross = copies * loop.lanes, is_alone or part in ("partial", "overlap")
                test = f"{index} < {end}" if may_cross or step == 1 else f"{index} + {step} <= {end}"
                start = f"i64 {index} = {begin}" if is_alone else ""
                with self.out.block(
                    f"for ({start}; {test}; {f'{index} += {step}' if step > 1 else f'++{index}'})"
                ):
                    if part == "overlap":
                        self.out.line(f"{index} = opc::size_min({index}, {end} - {step});")
                    elif part == "partial":
                        rest = loop.extent % (loop.lanes * loop.unroll)
                        left = f"opc::lanes_left({end} - {index}, {step})"
                        self.out.line(f"const int count = {rest % step if isinstance(rest, int) else left};")
                    yield frame.enter(loop, copies, "count" if part == "partial" else None)

    def _for(self, loop: cpu.CpuForOp, frame: Frame) -> None:
        if loop.threaded and loop not in self.boxes:
            nest = [op for op in loop.walk() if isinstance(op, cpu.CpuForOp) and op.threaded]
            self.boxes |= {op: depth for depth, op in enumerate(nest)}
            loops = ", ".join(f"{{{frame.size(op.extent, {})}, {op.lanes * op.unroll}}}" for op in nest)
            work = cxx.size(loop.work, frame.symbols, checked=True)
            with self.out.block(
                f"opc::parallel(call, {work}, {{{loops}}}, [=](const i64* begin, const i64* end) OPC_INLINED",
                "});",
            ):
                return self._for(loop, frame)
        for op in loop.block.ops:
            if isinstance(op, ir.RunningOp):
                varies = frame.dependence.values[op.results[0]]
                self._declare(self._name(op, frame), op, frame, varies, frame.is_vector(varies))
        bounds = (
            (f"begin[{self.boxes[loop]}]", f"end[{self.boxes[loop]}]")
            if loop.threaded
            else ("0", frame.size(loop.extent, {}))
        )
        for inner in self._steps(loop, frame, *bounds):
            self.block(loop.block, inner)
        return None

    def _declare(
        self,
        name: str,
        op: cpu.CpuFoldOp | ir.RunningOp,
        frame: Frame,
        varies: frozenset[str],
        is_vector: bool,
    ) -> None:
        """Accumulators that start at the identity."""
        dtype = ir.dtype_of(op.results[0])
        for copy in frame.copies(varies):
            start = _identity(op.combiner, dtype, frame, is_vector)
            self.out.line(f"{frame.type(dtype, is_vector)} {name}{frame.suffix(varies, copy)} = {start};")

    def _fold(self, fold: cpu.CpuFoldOp, frame: Frame, varies: frozenset[str]) -> None:
        name, extent = self._name(fold, frame), frame.size(fold.extent, {})
        self._declare(name, fold, frame, varies, frame.is_vector(varies))
        if not fold.chunk:
            return self._fold_range(fold, frame, varies, "0", extent)
        length, first, last = fold.chunk * fold.lanes * fold.unroll, f"{name}_first", f"{name}_last"
        self._declare(f"{name}_lost", fold, frame, varies, frame.is_vector(varies))
        with self.out.block(f"for (i64 {first} = 0; {first} < {extent}; {first} += {length})"):
            self.out.line(f"const i64 {last} = opc::size_min({first} + {length}, {extent});")
            self._fold_range(fold, frame, varies, first, last)
        for suffix in (frame.suffix(varies, copy) for copy in frame.copies(varies)):
            self.out.line(f"{name}{suffix} = opc::with_lost({name}{suffix}, {name}_lost{suffix});")
        return None

    def _fold_range(
        self, fold: cpu.CpuFoldOp, frame: Frame, varies: frozenset[str], begin: str, end: str
    ) -> None:
        name, index = frame.names[fold.results[0]], fold.variable.name
        widest, own = frame.enter(fold, fold.unroll), varies | {index}
        is_direct = fold.lanes == fold.unroll == 1 and not fold.chunk
        part = name if is_direct else f"{name}_part"
        if not is_direct:
            self._declare(part, fold, widest, own, widest.is_vector(own))
        for inner in self._steps(fold, frame, begin, end):
            self.block(fold.block, inner)
            for copy in inner.copies(own):
                total = part + widest.suffix(own, {index: 0, **copy})
                self.out.line(
                    f"{total} = {self._accumulated(fold, inner, copy, total, inner.is_vector(own))};"
                )
        for copy in () if is_direct else frame.copies(varies):
            parts = [part + widest.suffix(own, {**copy, index: k}) for k in range(fold.unroll)]
            text = _combine_pairwise(fold.combiner, parts)
            if fold.lanes > 1:
                pair = _combine(fold.combiner, "a", "b")
                text = f"opc::combine_lanes({text}, [](auto a, auto b) {{ return {pair}; }})"
                text = f"bool({text})" if ir.dtype_of(fold.results[0]).is_bool else text
            total, lost = (f"{name}{kind}{frame.suffix(varies, copy)}" for kind in ("", "_lost"))
            if fold.chunk:
                self.out.line(f"opc::add_keeping_lost({total}, {lost}, {text});")
            else:
                self.out.line(f"{total} = {_combine(fold.combiner, total, text)};")

    def _accumulated(self, fold: cpu.CpuFoldOp, frame: Frame, copy: Copy, total: str, is_vector: bool) -> str:
        factors = ", ".join(frame.value(factor, copy, is_vector) for factor in fold.factors)
        if len(fold.factors) > 1 and fold.combiner == "sum":
            text = f"opc::multiply_add({factors}, {total})"
        else:
            text = _combine(
                fold.combiner, total, f"opc::bitwise_and({factors})" if fold.factors[1:] else factors
            )
        return f"opc::first_lanes(count, {text}, {total})" if frame.vector is fold and frame.count else text


def _combine_pairwise(combiner: str, parts: Sequence[str]) -> str:
    if len(parts) == 1:
        return parts[0]
    middle = len(parts) // 2
    return _combine(
        combiner, _combine_pairwise(combiner, parts[:middle]), _combine_pairwise(combiner, parts[middle:])
    )
