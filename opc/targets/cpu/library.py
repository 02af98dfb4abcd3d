"""Printing a program as a C++ library with a C interface."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from string import Template

from opc.caching import cached_property
from opc.dialect.cpu import MicrokernelOp
from opc.dialect.host import HostWhileOp
from opc.dialect.operation import value_of
from opc.lowering.program import Program
from opc.runtime.toolchain import FLAGS, Cpu
from opc.targets import cxx
from opc.targets.cpu import INCLUDE, microkernels
from opc.targets.cpu.host import HostPrinter
from opc.targets.cpu.names import c_name

PART_BYTES = 12_000
LAUNCH_BYTES, KERNEL_BYTES = 50, 700
"""A launch, and a kernel beyond its text, take as long to compile as so much text."""
TIGHT_LAUNCHES = 32
"""In a program of no more launches than this, the host's part of a loop may take much of its time."""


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
        self._host = HostPrinter(program, f"{self.name}_times" if timed else None)
        self.weights, self.functions = self._host.weights, self._host.functions

    def definition(self, kernel: str) -> str:
        text = self._host.texts[kernel]
        return f"void {self.functions[text]}{text}"

    @property
    def parts(self) -> int:
        """How many translation units would each have enough to do."""
        return max(min(len(self.functions), sum(map(len, self.functions)) // PART_BYTES), 1)

    @cached_property
    def microkernels(self) -> list[str]:
        ops = (op for kernel in self.program.kernels.values() for op in kernel.walk())
        return microkernels.with_panels(sorted({op.instance for op in ops if isinstance(op, MicrokernelOp)}))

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
        for name, state in self.program.updates.state.items():
            order = f", and outside a session both have axis {state.axis} moved to the front" * bool(
                state.axis
            )
            lines.append(f"state     {name} becomes {state.output}{order}")
        lines += [
            f"write     {output} back to {name}" for name, output in self.program.updates.written.items()
        ]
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
        host, program = self._host, self.program
        sections = {
            "read_sizes": host.read_sizes,
            "set_up": host.set_up,
            "infer": host.infer,
            "run": host.run,
        }
        has_loop = any(isinstance(op, HostWhileOp) for op in program.steps)
        return _template("model.cpp").substitute(
            {section: "\n".join(f"  {line}" for line in lines()) for section, lines in sections.items()},
            tables="\n".join(self._tables()),
            counts=f"{len(program.inputs)}, {len(program.outputs)}, {len(program.updates.state)}",
            is_sized=int(any(map(host.is_sized, program.outputs))),
            is_tight=int(has_loop and len(program.launches) <= TIGHT_LAUNCHES),
            draw_count=len(host.draws),
            name=self.name,
            title=cxx.comment(self.title),
            cpu=self.cpu.name,
            microkernels=microkernels.declarations(self.microkernels),
            timers=times * self.timed,
            kept_count=len(host.kept),
            weight_count=len(self.weights),
            weights="\n".join(
                f"  {{{cxx.string(w.name)}, {cxx.string(w.preamble)}, {w.nbytes}}}," for w in self.weights
            ),
            kernels="\n".join(kernels),
            size_fields="\n".join(f"  i64 {field};" for field in host.fields),
        )

    def _tables(self) -> Iterable[str]:
        program, inputs, outputs = self.program, list(self.signature.inputs), list(self.signature.outputs)
        rows = (
            f"{{{value_of(x).rank}, {value_of(x).dtype.itemsize}, {over}, {int(self._host.is_sized(x))}}}, "
            for x, over in zip(program.outputs, program.ties)
        )
        yield f"constexpr opc::Output output_table[] = {{{''.join(rows)}{{}}}};"
        states: list[str] = []
        for name, state in program.updates.state.items():
            start = "-1, 0, nullptr"
            if state.initial:
                shape = list(self.signature.inputs[name].fixed()[0])
                shape[state.axis : state.axis] = [shape.pop(0)] if shape else []
                yield f"constexpr i64 shape{len(states)}[] = {{{', '.join(map(str, [*shape, 0]))}}};"
                start = f"{self.weights.index(state.initial)}, {state.initial.nbytes}, shape{len(states)}"
            states.append(f"{{{inputs.index(name)}, {outputs.index(state.output)}, {state.axis}, {start}}}, ")
        yield f"constexpr opc::State state_table[] = {{{''.join(states)}{{}}}};"
