"""Printing a program as a C++ library with a C interface."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from string import Template

from xdsl.ir import SSAValue

from opc.caching import cached_property
from opc.dialect.host import HostAllocOp, LaunchOp
from opc.dialect.loop import dtype_of, symbols_of
from opc.dialect.operation import value_of
from opc.lowering.memory import byte_count
from opc.lowering.program import Program
from opc.runtime.cache import digest
from opc.runtime.toolchain import FLAGS, Cpu
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.targets import cxx
from opc.targets.cpu import INCLUDE
from opc.targets.cpu.kernel import kernel_function
from opc.targets.cpu.names import c_name

PART_BYTES = 12_000
LAUNCH_BYTES, KERNEL_BYTES = 50, 700
"""A launch, and a kernel beyond its text, take as long to compile as so much text."""


@cache
def _template(name: str) -> Template:
    """Not Jinja, whose import and parsing would add a tenth to the first call of a jitted function."""
    return Template((Path(__file__).with_name("templates") / f"{name}.in").read_text(encoding="utf-8"))


class Library:
    """A `timed` one adds each launch's nanoseconds to its entry of the array `NAME_times`."""

    def __init__(self, program: Program, title: str, cpu: Cpu, timed: bool = False) -> None:
        self.timed = timed
        self.program, self.title, self.name, self.cpu = program, title, c_name(title), cpu
        self.signature = program.signature
        self._sizes_of = {name: symbols_of(kernel) for name, kernel in program.kernels.items()}
        allocs = (op for op in program.body if isinstance(op, HostAllocOp))
        self._shapes = list(dict.fromkeys(value_of(op.buffer).shape for op in allocs))
        conditions = (guard.condition for guard in (*self.signature.guards, *program.guards))
        sizes = (*conditions, *(size for shape in self._shapes for size in shape))
        used = {v.name for size in sizes for v in dims.variables(size)}.union(*self._sizes_of.values())
        definitions = self.signature.definitions.items()
        needed = [name for name, (source, _) in definitions if name in used or not source.is_element]
        self.symbols = {name: f"s{k}_{cxx.identifier(name)}".rstrip("_") for k, name in enumerate(needed)}
        self.positions = {name: number for number, name in enumerate(self.signature.inputs)}
        self.host_names: dict[object, str] = {name: f"sizes.{field}" for name, field in self.symbols.items()}
        for source, _ in self.signature.axes():
            self.host_names[str(source)] = f"inputs[{self.positions[source.input]}].shape[{source.position}]"
        self._derived: list[str] = []
        self.weights = list(dict.fromkeys(program.weights.values()))
        # Kernels of different types can still be the same code, once their loops are merged.
        self._texts = {
            name: kernel_function(kernel, self.symbols) for name, kernel in program.kernels.items()
        }
        self.functions = {text: name for name, text in reversed(self._texts.items())}
        numbers = {weight: number for number, weight in enumerate(self.weights)}
        self._buffers = {
            value: self._input(name) for name, value in zip(self.signature.inputs, program.inputs)
        }
        self._buffers |= {
            x: _cast(x, f"model->weights[{numbers[w]}]", "const ") for x, w in program.weights.items()
        }
        self._kept = [x for launch in program.launches if launch.is_setup for x in launch.outputs]
        self._buffers |= {x: _cast(x, f"model->kept[{number}]") for number, x in enumerate(self._kept)}
        self._buffers |= {result: self._buffers[x] for result, x in program.allocated.items()}
        self._buffers |= {x: _cast(x, f"outputs[{number}].data") for number, x in enumerate(program.outputs)}

    def definition(self, kernel: str) -> str:
        return f"void {self.functions[self._texts[kernel]]}{self._texts[kernel]}"

    @property
    def parts(self) -> int:
        """How many translation units would each have enough to do."""
        return max(min(len(self.functions), sum(map(len, self.functions)) // PART_BYTES), 1)

    def files(self) -> dict[str, bytes]:
        """What a compiled folder needs to build the library without opc."""
        flags = " ".join((*FLAGS, *self.cpu.flags))
        texts = {
            f"{self.name}.cpp": self.source,
            f"{self.name}.h": self._header(),
            "CMakeLists.txt": _template("CMakeLists.txt").substitute(name=self.name, flags=flags),
        }
        support = {
            f"include/{p.relative_to(INCLUDE).as_posix()}": p.read_bytes()
            for p in sorted(INCLUDE.rglob("*.h"))
        }
        return {name: text.encode() for name, text in texts.items()} | support

    def _header(self) -> str:
        signature, defaults = self.signature, {n: f" = {d}" for n, d in self.signature.scalars.items()}
        lines = [
            f"inputs[{k}]  {n}: {t}{defaults.get(n, '')}" for k, (n, t) in enumerate(signature.inputs.items())
        ]
        lines += [f"outputs[{k}] {n}: {t}" for k, (n, t) in enumerate(signature.outputs.items())]
        return _template("model.h").substitute(
            name=self.name,
            title=cxx.comment(self.title),
            signature="\n".join(f" *   {cxx.comment(line)}" for line in lines),
            api=(INCLUDE / "opc" / "api.h").read_text(encoding="utf-8"),
            input_count=len(self.signature.inputs),
            output_count=len(self.signature.outputs),
        )

    def _places(self) -> dict[str, int]:
        """Where each kernel lies in the work of compiling, from 0 to 999. The host code comes first."""
        texts = sorted(self.functions, key=len)
        costs = (len(text) + KERNEL_BYTES for text in texts)
        borders = list(itertools.accumulate(costs, initial=LAUNCH_BYTES * len(self.program.launches)))
        return {text: 500 * (a + b) // borders[-1] for text, a, b in zip(texts, borders, borders[1:])}

    @cached_property
    def source(self) -> str:
        sources = {launch.kernel: launch.sources for launch in reversed(self.program.launches)}
        places = self._places()
        kernels = (
            _template("kernel.cpp").substitute(
                sources=cxx.comment(", ".join(sources[name]) or "copy"),
                place=places[text],
                head=f"void {name}{text[: text.index(' {')]}",
                body=text[text.index(" {") + 1 :],
            )
            for text, name in reversed(self.functions.items())
        )
        times = f'extern "C" {{\ni64 {self.name}_times[{len(self.program.launches) + 1}];\n}}\n'
        sections = {
            "read_sizes": self._read_sizes,
            "set_up": self._set_up,
            "infer": self._infer,
            "run": self._run,
        }
        return _template("model.cpp").substitute(
            {section: "\n".join(f"  {line}" for line in lines()) for section, lines in sections.items()},
            name=self.name,
            title=cxx.comment(self.title),
            cpu=self.cpu.name,
            timers=times * self.timed,
            kept_count=len(self._kept),
            weight_count=len(self.weights),
            weights="\n".join(
                f"  {{{cxx.string(w.name)}, {cxx.string(w.preamble)}, {w.array.nbytes}}},"
                for w in self.weights
            ),
            kernels="\n".join(kernels),
            size_fields="\n".join(f"  i64 {field};" for field in (*self.symbols.values(), *self._derived)),
        )

    def _size(self, size: Size) -> str:
        return cxx.size(size, self.host_names, checked=True)

    def _shape(self, shape: Shape) -> str:
        return f"{{{', '.join(map(self._size, shape))}}}"

    def _input(self, name: str) -> str:
        number, dtype = self.positions[name], self.signature.inputs[name].dtype
        assert dtype is not None
        data = f"static_cast<const {cxx.storage(dtype)}*>(inputs[{number}].data)"
        return (
            f"(inputs[{number}].data ? {data} : &default{number})" if name in self.signature.scalars else data
        )

    def _defaults(self) -> Iterable[str]:
        for name, default in self.signature.scalars.items():
            dtype = dtype_of(self.program.inputs[self.positions[name]])
            declaration = f"const {cxx.storage(dtype)} default{self.positions[name]}"
            yield f"[[maybe_unused]] {declaration} = {cxx.literal(default, dtype)};"

    def _read_sizes(self) -> Iterable[str]:
        yield from self._defaults()
        for name, type in self.signature.inputs.items():
            if name not in self.signature.scalars:
                is_wrong = f"!opc::is_valid(inputs[{self.positions[name]}], {type.rank})"
                yield _refuse(is_wrong, f"input {name!r} must be {type}")
        # Fixed sizes come first, since they say how many elements there are to read.
        fixed = dict.fromkeys(
            g
            for g in self.signature.guards
            if all(v.name not in self.symbols for v in dims.variables(g.condition))
        )
        yield from map(self._guard, fixed)
        for name, field in self.symbols.items():
            source, size = self.signature.definitions[name]
            if source.is_element and source.input not in self.signature.scalars:
                yield _refuse(
                    f"!inputs[{self.positions[source.input]}].data", f"input {source.input!r} has no data"
                )
            value = (
                f"{self._input(source.input)}[{source.position}]" if source.is_element else self._size(size)
            )
            yield f"sizes.{field} = {value};"
        guards = [
            g for g in (*self.signature.guards, *self.program.guards) if g not in fixed and g.condition != 1
        ]
        yield from self._derive([*(g.condition for g in guards), *itertools.chain(*self._shapes)])
        yield from map(self._guard, guards)
        for shape in self._shapes:
            if any(isinstance(size, dims.Dim) for size in shape):
                yield _refuse(
                    f"opc::is_too_large({self._shape(shape)})", "a tensor would have more than 2^56 elements"
                )

    def _derive(self, sizes: Iterable[Size]) -> Iterable[str]:
        """Names each size that is a function of others. Spelled out at every use, they take g++ minutes."""
        for atom in (atom for size in sizes for monomial, _ in dims.terms(size) for atom in monomial):
            if isinstance(atom, dims.Apply) and atom not in self.host_names:
                yield from self._derive(atom.args)
                if logic.truth(atom.dim) != atom.dim:
                    self._derived.append(field := f"derived{len(self._derived)}")
                    yield f"sizes.{field} = {self._size(atom.dim)};"
                    self.host_names[atom] = f"sizes.{field}"

    def _guard(self, guard: logic.Guard) -> str:
        message = f"{guard.op}: {guard.message}" if guard.op else guard.message
        return _refuse(f"!{self._size(guard.condition)}", message)

    def _infer(self) -> Iterable[str]:
        for number, (name, output) in enumerate(
            zip(self.signature.outputs, map(value_of, self.program.outputs))
        ):
            tensor = f"outputs[{number}]"
            wrong = f"{tensor}.rank != {output.rank}{f' || !{tensor}.shape' * bool(output.rank)}"
            yield _refuse(wrong, f"output {name!r} needs rank {output.rank}, and room for as many sizes")
            if output.rank:
                yield f"opc::set_shape({tensor}, {self._shape(output.shape)});"

    def _set_up(self) -> Iterable[str]:
        """A result's key is a digest of how it is computed, by which models in one process can share it."""
        numbers = itertools.count()
        keys = {value: weight.name for value, weight in self.program.weights.items()}
        for op in (op for op in self.program.setup if isinstance(op, LaunchOp)):
            recipe = digest(repr((self._texts[op.kernel], [keys[x] for x in op.inputs])).encode())
            yield "is_filled = true;"
            for position, buffer in enumerate(op.outputs):
                keys[buffer] = key = f"{recipe}.{position}.{byte_count(buffer)}"
                arguments = f'model->kept[{next(numbers)}], "{key}", {byte_count(buffer)}'
                yield f"if (!opc::keep(host, {arguments}, is_filled)) return opc::out_of_memory;"
            yield f"if (!is_filled) {{ {self._launch(op)} }}"

    def _run(self) -> Iterable[str]:
        program = self.program
        yield from self._defaults()
        for name in self.signature.tensors:
            yield _refuse(f"!opc::has_data(inputs[{self.positions[name]}])", f"input {name!r} has no data")
        for number, (name, output) in enumerate(zip(self.signature.outputs, map(value_of, program.outputs))):
            tests = [f"is_valid(outputs[{number}], {output.rank})", f"has_data(outputs[{number}])"]
            tests += [f"has_shape(outputs[{number}], {self._shape(output.shape)})"] * bool(output.rank)
            yield _refuse(
                " || ".join(f"!opc::{test}" for test in tests),
                f"output {name!r} needs data, and the inferred shape",
            )
        if program.slot_sizes:
            yield "const i64 slot0 = 0;"
            for slot, size in enumerate(program.slot_sizes):
                yield f"const i64 slot{slot + 1} = opc::checked_add(slot{slot}, {self._size(size)});"
            yield f"const opc::Workspace workspace(*model->host.workspace, slot{len(program.slot_sizes)});"
            yield "if (!workspace.memory) return opc::out_of_memory;"
        # The slots are laid out already, so freeing a buffer takes no code.
        for op in program.body:
            if isinstance(op, HostAllocOp) and op.slot != -1:
                self._buffers[op.buffer] = _cast(op.buffer, f"workspace.memory + slot{op.slot}")
            elif isinstance(op, LaunchOp):
                yield self._launch(op)

    def _launch(self, op: LaunchOp) -> str:
        sizes = (self.host_names[name] for name in self._sizes_of[op.kernel])
        arguments = ", ".join(["&call", *sizes, *map(self._buffers.__getitem__, op.operands)])
        call = f"{self.functions[self._texts[op.kernel]]}({arguments});"
        call = call if op.when == 1 else f"if ({self._size(op.when)}) {call}"
        if not self.timed:
            return call
        entry = f"{self.name}_times[{self.program.launches.index(op)}]"
        return f"{entry} -= opc::now(); {call} {entry} += opc::now();"


def _cast(buffer: SSAValue, address: str, qualifier: str = "") -> str:
    return f"reinterpret_cast<{qualifier}{cxx.storage(dtype_of(buffer))}*>({address})"


def _refuse(condition: str, message: str) -> str:
    return f"if ({condition}) return {cxx.string(message)};"
