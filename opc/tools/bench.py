"""Timing a model as a whole, and each of its kernels."""

from __future__ import annotations

import ctypes
import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from opc.api.backends.cpp import Compiled
from opc.api.executable import Executable
from opc.dialect import loop as ir
from opc.dialect.operation import value_of
from opc.errors import UnsupportedError
from opc.runtime import toolchain
from opc.shapes import dims
from opc.shapes.dtypes import Array
from opc.shapes.types import TensorType
from opc.targets.cpp.library import Library


@dataclass(frozen=True)
class KernelTime:
    """`moved` counts each byte that the kernel reads or writes once."""

    name: str
    seconds: float
    moved: int
    sources: tuple[str, ...]


def _repeat(sample: Callable[[], list[float]], budget: float) -> list[float]:
    """The medians of what `sample` gives, after a call that warms the caches."""
    sample()
    samples: list[list[float]] = []
    end = time.perf_counter() + budget
    while len(samples) < 5 or time.perf_counter() < end:
        samples.append(sample())
    return [statistics.median(column) for column in zip(*samples)]


def time_call(executable: Executable, inputs: Mapping[str, Array], budget: float) -> float:
    if executable.target not in ("cpp", "interp"):
        message = f"{executable.target} runs on a checker, whose time says nothing of a device"
        raise UnsupportedError(message, code="target", hint="opc explain shows the checker's counts")

    def sample() -> list[float]:
        start = time.perf_counter()
        executable(**inputs)
        return [time.perf_counter() - start]

    return _repeat(sample, budget)[0]


def time_kernels(executable: Executable, inputs: Mapping[str, Array], budget: float) -> list[KernelTime]:
    """From a second build, which reads the clock around each kernel. There is none for `interp`."""
    if executable.target != "cpp":
        return []
    types = {name: TensorType.of(inputs[name]) for name in executable.inputs}
    fixing = {name: inputs[name] for name in executable._openness.fixing_inputs}
    is_open = executable._openness.first_open is not None
    module = executable.module.specialize(types, fixing) if is_open else executable.module
    plain = Executable(module, executable._options)
    if not isinstance(plain._build, Compiled):
        return []
    cpu, program = plain._build.library.cpu, plain._build.library.program
    library = Library(program, module.name, cpu, timed=True)
    timed = Compiled(library, plain._options, toolchain.compiler_for(cpu) or [])
    given = {name: inputs[name] for name in program.signature.inputs}
    sizes, arrays = plain._sizes(given), list(given.values())
    call = timed.prepare(sizes)
    times = (ctypes.c_int64 * len(program.kernels)).in_dll(timed.model.library, f"{library.name}_times")

    def sample() -> list[float]:
        ctypes.memset(times, 0, ctypes.sizeof(times))
        call(arrays)
        return [nanoseconds / 1e9 for nanoseconds in times]

    return [
        KernelTime(library.kernel_names[kernel], seconds, _moved(kernel, sizes), kernel.sources)
        for kernel, seconds in zip(program.kernels, _repeat(sample, budget))
        if not kernel.setup
    ]


def _moved(kernel: ir.KernelOp, sizes: Mapping[str, int]) -> int:
    def evaluate(size: dims.Size) -> int:
        return int(dims.substitute(size, {v: sizes.get(v.name, 0) for v in dims.variables(size)}))

    def touches(op: Operation) -> float:
        """At most how many elements. It matters for a lookup, which leaves most of a table alone."""
        loops = (loop for loop in kernel.walk() if isinstance(loop, ir.LoopOp) and loop.is_ancestor(op))
        return math.prod(evaluate(loop.extent) for loop in loops) if isinstance(op, ir.LoadOp) else math.inf

    def moved(buffer: SSAValue) -> int:
        tensor, touched = value_of(buffer), sum(touches(use.operation) for use in buffer.uses)
        return int(min(evaluate(tensor.size), touched)) * tensor.dtype.itemsize

    return sum(map(moved, kernel.block.args))
