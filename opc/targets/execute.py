"""Running a host program in Python, with kernels that a target runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from xdsl.ir import Operation, SSAValue

from opc.dialect.host import HostAllocOp, HostFreeOp, LaunchOp
from opc.dialect.syntax import type_of
from opc.lowering.program import Program
from opc.runtime.arrays import allocate
from opc.shapes import dims
from opc.shapes.dtypes import Array

Launcher = Callable[[LaunchOp, Sequence[Array], Sequence[Array], Mapping[str, int]], Sequence[Array]]
"""Runs a launch on its inputs, the buffers of its outputs and the sizes. It gives the outputs: those
buffers, or arrays of its own."""


class HostInterpreter:
    def __init__(self, program: Program, launch: Launcher) -> None:
        self._program, self._launch = program, launch
        loaded = {value: weight.array for value, weight in program.weights.items()}
        self._run(program.setup, loaded, {})
        self._loaded = {
            value: loaded[program.allocated.get(value, value)]
            for value in (*program.weights, *program.allocated)
        }

    def prepare(self, sizes: Mapping[str, int]) -> Callable[[Sequence[Array]], list[Array]]:
        """The call for these sizes, which are checked against the guards here."""
        self._program.signature.check_guards(self._program.guards, sizes)
        return partial(self._call, sizes)

    def _call(self, sizes: Mapping[str, int], inputs: Sequence[Array]) -> list[Array]:
        buffers = self._loaded | dict(zip(self._program.inputs, inputs))
        self._run(self._program.body, buffers, sizes)
        return [buffers[value] for value in self._program.outputs]

    def _run(
        self, ops: Iterable[Operation], buffers: dict[SSAValue, Array], sizes: Mapping[str, int]
    ) -> None:
        for op in ops:
            if isinstance(op, HostAllocOp):
                buffers[op.buffer] = allocate(*type_of(op.buffer).substitute(sizes).fixed())
            elif isinstance(op, HostFreeOp):
                del buffers[op.buffer]
            elif isinstance(op, LaunchOp) and dims.substitute(op.when, sizes):
                inputs, outputs = ([buffers[x] for x in side] for side in (op.inputs, op.outputs))
                buffers.update(zip(op.outputs, self._launch(op, inputs, outputs, sizes), strict=True))
