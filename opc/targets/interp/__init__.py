"""The `interp` target: the loop IR, run on NumPy. It needs no C++ compiler."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
from xdsl.ir import SSAValue

from opc.dialect.loop import KernelOp, dtype_of
from opc.dialect.operation import value_of
from opc.lowering.memory import byte_count
from opc.lowering.program import Program
from opc.runtime.arrays import allocate, dense
from opc.shapes import dims
from opc.shapes.dtypes import Array, DType
from opc.targets import Call
from opc.targets.interp.blocks import run_kernel


class Interpreter:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.constants = {value: weight.array for value, weight in program.weights.items()}
        self.constants |= {value: _new_buffer(value, {}) for value in program.kept}
        _run([kernel for kernel in program.kernels if kernel.setup], self.constants, {})

    def prepare(self, sizes: Mapping[str, int]) -> Call:
        return partial(self._call, sizes)

    def _call(self, sizes: Mapping[str, int], inputs: Sequence[Array]) -> list[Array]:
        program = self.program
        buffers = self.constants | {value: _new_buffer(value, sizes) for value in program.outputs}
        for value, array in zip(program.inputs, inputs):
            buffers[value] = _truths(array) if dtype_of(value) is DType.bool else dense(array)
        offsets = [0, *accumulate(int(dims.substitute(size, sizes)) for size in program.slot_sizes)]
        workspace = allocate((offsets[-1],), np.dtype(np.uint8))
        for value, slot in program.slots.items():
            count = int(dims.substitute(byte_count(value), sizes))
            buffers[value] = workspace[offsets[slot] :][:count].view(dtype_of(value).dtype)
        _run([kernel for kernel in program.kernels if not kernel.setup], buffers, sizes)
        return [buffers[value] for value in program.outputs]


def _truths(array: Array) -> Array:
    """Any byte but 0 is true, and NumPy's own operations expect 1."""
    truths = allocate(array.shape, array.dtype)
    np.not_equal(array.view(np.uint8), 0, out=truths)
    return truths


def _new_buffer(value: SSAValue, sizes: Mapping[str, int]) -> Array:
    shape = tuple(int(dims.substitute(size, sizes)) for size in value_of(value).shape)
    return allocate(shape, dtype_of(value).dtype)


def _run(kernels: Sequence[KernelOp], buffers: Mapping[SSAValue, Array], sizes: Mapping[str, int]) -> None:
    with np.errstate(all="ignore"):
        for kernel in kernels:
            if buffers[kernel.results[0]].size:
                run_kernel(
                    kernel, [buffers[x].reshape(-1) for x in (*kernel.operands, *kernel.results)], sizes
                )
