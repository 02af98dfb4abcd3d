"""A host program whose kernels NumPy interprets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from opc.dialect.host import LaunchOp
from opc.lowering.program import Program
from opc.runtime.arrays import allocate, dense
from opc.shapes.dtypes import Array
from opc.targets.execute import HostInterpreter
from opc.targets.interp.blocks import run_kernel
from opc.targets.target import Build, Call, Target


def _launch(
    program: Program,
    op: LaunchOp,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    sizes: Mapping[str, int],
) -> Sequence[Array]:
    with np.errstate(all="ignore"):
        run_kernel(program.kernels[op.kernel], [x.reshape(-1) for x in (*inputs, *outputs)], sizes)
    return outputs


def _as_buffer(array: Array) -> Array:
    if array.dtype != np.bool_:
        return dense(array)
    # Any byte but 0 is true, and NumPy's own operations expect 1.
    truths = allocate(array.shape, array.dtype)
    np.not_equal(array.view(np.uint8), 0, out=truths)
    return truths


class Interpreted(Build):
    def __init__(self, target: Target, program: Program) -> None:
        self.target, self._interpreter = target, HostInterpreter(program, partial(_launch, program))

    def prepare(self, sizes: Mapping[str, int]) -> Call:
        call = self._interpreter.prepare(sizes)
        return lambda inputs: call(list(map(_as_buffer, inputs)))
