"""Printing a program as a C++ library with a C interface."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from itertools import accumulate
from pathlib import Path
from string import Template

from xdsl.ir import SSAValue

from opc.caching import cached_property
from opc.dialect.loop import KernelOp, dtype_of
from opc.dialect.operation import value_of
from opc.lowering.memory import byte_count, symbols_of
from opc.lowering.program import Program, aligned
from opc.runtime.toolchain import FLAGS, Cpu
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.targets import cxx
from opc.targets.cpp.kernel import kernel_function
from opc.targets.cpp.names import c_name

INCLUDE = Path(__file__).with_name("include")
PART_BYTES = 12_000


@cache
def _template(name: str) -> Template:
    return Template((Path(__file__).with_name("templates") / f"{name}.in").read_text(encoding="utf-8"))


class Library:
    """A `timed` one adds each kernel's nanoseconds to its entry of the array `NAME_times`."""

    def __init__(self, program: Program, title: str, cpu: Cpu, timed: bool = False) -> None:
        self.timed = timed
        self.program, self.title, self.name, self.cpu = program, title, c_name(title), cpu
        self.signature = program.signature
        used = {v.name for size in program.sizes() for v in dims.variables(size)}
        definitions = self.signature.definitions.items()
        used |= {v.name for guard in self.signature.guards for v in dims.variables(guard.condition)}
        needed = [name for name, (source, _) in definitions if name in used or not source.is_element]
        self.symbols = {name: f"s{k}_{cxx.identifier(name)}".rstrip("_") for k, name in enumerate(needed)}
        self.positions = {name: number for number, name in enumerate(self.signature.inputs)}
        self.host_names = {name: f"sizes.{field}" for name, field in self.symbols.items()}
        for source, _ in self.signature.axes():
            self.host_names[str(source)] = f"inputs[{self.positions[source.input]}].shape[{source.position}]"
        self.weights = list(dict.fromkeys(program.weights.values()))
        functions = [kernel_function(kernel, self.symbols) for kernel in program.kernels]
        self.functions = {text: f"kernel{number}" for number, text in enumerate(dict.fromkeys(functions))}
        self.kernel_names = {kernel: self.functions[text] for kernel, text in zip(program.kernels, functions)}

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
        signature, defaults = self.signature, {n: f" = {d}" for n, d in self.signature.defaults.items()}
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

    @cached_property
    def source(self) -> str:
        sources = {self.kernel_names[kernel]: kernel.sources for kernel in reversed(self.program.kernels)}
        kernels = (
            _template("kernel.cpp").substitute(
                sources=cxx.comment(", ".join(sources[name]) or "copy"),
                number=number + 1,
                head=f"void {name}{text[: text.index(' {')]}",
                body=text[text.index(" {") + 1 :],
            )
            for number, (text, name) in enumerate(self.functions.items())
        )
        times = f'extern "C" {{\ni64 {self.name}_times[{len(self.program.kernels) + 1}];\n}}\n'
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
            weight_count=len(self.weights),
            weights="\n".join(
                f"  {{{cxx.string(w.name)}, {cxx.string(w.preamble)}, {w.array.nbytes}}},"
                for w in self.weights
            ),
            kernels="\n".join(kernels),
            size_fields="\n".join(f"  i64 {field};" for field in self.symbols.values()),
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
            f"(inputs[{number}].data ? {data} : &default{number})"
            if name in self.signature.defaults
            else data
        )

    def _defaults(self) -> Iterable[str]:
        for name, default in self.signature.defaults.items():
            dtype = dtype_of(self.program.inputs[self.positions[name]])
            declaration = f"const {cxx.storage(dtype)} default{self.positions[name]}"
            yield f"[[maybe_unused]] {declaration} = {cxx.literal(default, dtype)};"

    def _read_sizes(self) -> Iterable[str]:
        yield from self._defaults()
        for name, type in self.signature.tensors.items():
            yield _refuse(
                f"!opc::is_valid(inputs[{self.positions[name]}], {type.rank})",
                f"input {name!r} must be {type}",
            )
        # Fixed sizes come first, since they say how many elements there are to read.
        fixed = dict.fromkeys(
            g
            for g in self.signature.guards
            if all(v.name not in self.symbols for v in dims.variables(g.condition))
        )
        yield from map(self._guard, fixed)
        for name, field in self.symbols.items():
            source, size = self.signature.definitions[name]
            if source.is_element and source.input not in self.signature.defaults:
                yield _refuse(
                    f"!inputs[{self.positions[source.input]}].data", f"input {source.input!r} has no data"
                )
            value = (
                f"{self._input(source.input)}[{source.position}]" if source.is_element else self._size(size)
            )
            yield f"sizes.{field} = {value};"
        yield from (
            self._guard(guard)
            for guard in (*self.signature.guards, *self.program.guards)
            if guard not in fixed and guard.condition != 1
        )
        for shape in self.program.shapes:
            if any(isinstance(size, dims.Dim) for size in shape):
                yield _refuse(
                    f"opc::is_too_large({self._shape(shape)})", "a tensor would have more than 2^56 elements"
                )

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
        for number, weight in enumerate(self.weights):
            found = f"find(context, {cxx.string(weight.name)}, {weight.array.nbytes})"
            yield f"model->weights[{number}] = {found};"
            yield _refuse(f"!model->weights[{number}]", "the weights are missing, or belong to another model")
        if self.program.kept:
            yield f"model->kept = opc::allocate({self._kept_offsets[-1]});"
            yield "if (!model->kept) return opc::out_of_memory;"
        yield from (self._launch(kernel) for kernel in self.program.kernels if kernel.setup)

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
            yield f"const opc::Workspace workspace(model->workspace, slot{len(program.slot_sizes)});"
            yield "if (!workspace.memory) return opc::out_of_memory;"
        yield from (self._launch(kernel) for kernel in program.kernels if not kernel.setup)

    @cached_property
    def _kept_offsets(self) -> list[int]:
        return [0, *accumulate(int(aligned(byte_count(value))) for value in self.program.kept)]

    @cached_property
    def _buffers(self) -> dict[SSAValue, str]:
        program, numbers = self.program, {weight: number for number, weight in enumerate(self.weights)}
        places = {value: f"outputs[{number}].data" for number, value in enumerate(program.outputs)}
        places |= {value: f"workspace.memory + slot{slot}" for value, slot in program.slots.items()}
        places |= {
            value: f"model->kept + {offset}" for value, offset in zip(program.kept, self._kept_offsets)
        }
        places |= {value: f"model->weights[{numbers[weight]}]" for value, weight in program.weights.items()}
        types = {
            value: "const " * (value in program.weights) + cxx.storage(dtype_of(value)) for value in places
        }
        buffers = {value: f"reinterpret_cast<{types[value]}*>({place})" for value, place in places.items()}
        return buffers | {
            value: self._input(name) for name, value in zip(self.signature.inputs, program.inputs)
        }

    def _launch(self, kernel: KernelOp) -> str:
        sizes = (self.host_names[name] for name in symbols_of(kernel))
        buffers = (self._buffers[value] for value in (*kernel.operands, *kernel.results))
        has_elements = logic.all_of(*(logic.unequal(size, 0) for size in value_of(kernel.results[0]).shape))
        call = f"{self.kernel_names[kernel]}({', '.join(['&call', *sizes, *buffers])});"
        call = call if has_elements == 1 else f"if ({self._size(has_elements)}) {call}"
        if not self.timed:
            return call
        entry = f"{self.name}_times[{self.program.kernels.index(kernel)}]"
        return f"{entry} -= opc::Pool::now(); {call} {entry} += opc::Pool::now();"


def _refuse(condition: str, message: str) -> str:
    return f"if ({condition}) return {cxx.string(message)};"
