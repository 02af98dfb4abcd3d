"""Timing a model as a whole, and each of its kernels."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from xdsl.ir import Operation, SSAValue

from opc.api.executable import Executable
from opc.dialect import loop as ir
from opc.dialect.cpu import MicrokernelOp
from opc.dialect.operation import value_of
from opc.errors import UnsupportedError
from opc.shapes import dims
from opc.shapes.dtypes import Array
from opc.shapes.types import TensorType
from opc.tracing.graph import Graph


@dataclass(frozen=True)
class KernelTime:
    """`moved` counts each byte that the kernel reads or writes once. `multiply_adds` are those of its tiled
    products, as so many of f32."""

    name: str
    seconds: float
    moved: int
    multiply_adds: int
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Roof:
    """The most that this machine does in a second."""

    bytes: float
    multiply_adds: float

    def least_seconds(self, kernel: KernelTime) -> float:
        return max(kernel.moved / self.bytes, kernel.multiply_adds / self.multiply_adds)


def measure_roof(executable: Executable, kernels: Sequence[KernelTime]) -> Roof:
    """By the target's own kernels: a sum of as much memory as the model's kernels move, and a product in the
    cache."""
    rows = min(max(sum(kernel.moved for kernel in kernels) // 4096, 1), 1 << 16)
    data, left, right = (np.ones(shape, np.float32) for shape in ((rows, 1024), (1152, 256), (256, 256)))
    g = Graph()
    g.output("sums", g.sum(g.input("data", TensorType.of(data)), [1]))
    g.output("product", g.matmul(g.input("left", TensorType.of(left)), right))
    found = time_kernels(Executable(g.build(), executable._target), {"data": data, "left": left}, 0.2)
    reading, multiplying = (max(kernel.seconds, 1e-9) for kernel in found)
    return Roof(data.nbytes / reading, left.size * right.shape[1] / multiplying)


def _repeat(sample: Callable[[], list[float]], budget: float) -> list[float]:
    """The medians of what `sample` gives, after a call that warms the caches."""
    sample()
    samples: list[list[float]] = []
    end = time.perf_counter() + budget
    while len(samples) < 5 or time.perf_counter() < end:
        samples.append(sample())
    return [statistics.median(column) for column in zip(*samples)]


def time_call(executable: Executable, inputs: Mapping[str, Array], budget: float) -> float:
    if executable._target.is_simulated:
        message = f"{executable.target} runs on a checker, whose time says nothing of a device"
        raise UnsupportedError(message, code="target", hint="opc explain shows the checker's counts")

    def sample() -> list[float]:
        start = time.perf_counter()
        executable(**inputs)
        return [time.perf_counter() - start]

    return _repeat(sample, budget)[0]


def time_kernels(executable: Executable, inputs: Mapping[str, Array], budget: float) -> list[KernelTime]:
    """Empty for a target that cannot time its kernels."""
    types = {name: TensorType.of(inputs[name]) for name in executable.inputs}
    fixing = {name: inputs[name] for name in executable._interface.fixing}
    module = (
        executable.module.specialize(types, fixing) if executable._interface.unknown else executable.module
    )
    plain = Executable(module, executable._target)
    sizes = plain._signature.sizes_of(inputs)
    if not (timer := plain._build and plain._build.timer(sizes)):
        return []
    (program, sample), arrays = timer, [inputs[name] for name in plain._signature.inputs]
    timed = zip(program.launches, _repeat(partial(sample, arrays), budget))
    return [
        KernelTime(launch.kernel, seconds, *_counts(program.kernels[launch.kernel], sizes), launch.sources)
        for launch, seconds in timed
        if not launch.is_setup
    ]


def _counts(kernel: ir.KernelOp, sizes: Mapping[str, int]) -> tuple[int, int]:
    def evaluate(size: dims.Size) -> int:
        return int(dims.substitute(size, {v: sizes.get(v.name, 0) for v in dims.variables(size)}))

    def touches(op: Operation) -> float:
        """At most how many elements. It matters for a lookup, which leaves most of a table alone."""
        loops = (loop for loop in kernel.walk() if isinstance(loop, ir.LoopOp) and loop.is_ancestor(op))
        return math.prod(evaluate(loop.extent) for loop in loops) if isinstance(op, ir.LoadOp) else math.inf

    def moved(buffer: SSAValue) -> int:
        tensor, touched = value_of(buffer), sum(touches(use.operation) for use in buffer.uses)
        return int(min(evaluate(tensor.size), touched)) * tensor.dtype.itemsize

    products = (op.multiply_adds for op in kernel.walk() if isinstance(op, MicrokernelOp))
    return sum(map(moved, kernel.block.args)), sum(map(evaluate, products))
