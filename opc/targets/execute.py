"""Running a host program in Python, with kernels that a target runs."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from xdsl.ir import Operation, SSAValue

from opc import random
from opc.dialect import host
from opc.dialect.function import returned
from opc.dialect.host import LaunchOp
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
        self._draws: Counter[Operation] = Counter()
        self._reuses: dict[Operation | None, list[SSAValue]] = defaultdict(list)
        for op in (op for op in program.steps if isinstance(op, host.ReuseOp)):
            self._reuses[host.allocation_of(op.buffer)].append(op.buffer)
        self._checked = {guard.condition for guard in program.guards}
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
        sizes = dict(sizes)
        self._run(self._program.body, buffers, sizes)
        return [buffers[x].reshape(type_of(x).substitute(sizes).fixed()[0]) for x in self._program.outputs]

    def _run(self, ops: Iterable[Operation], buffers: dict[SSAValue, Array], sizes: dict[str, int]) -> None:
        for op in ops:
            match op:
                case LaunchOp() if dims.substitute(op.when, sizes):
                    inputs, outputs = ([buffers[x] for x in side] for side in (op.inputs, op.outputs))
                    buffers.update(zip(op.outputs, self._launch(op, inputs, outputs, sizes), strict=True))
                case host.HostAllocOp() if not isinstance(op, host.VariableOp):
                    buffers[op.buffer] = allocate(*type_of(op.buffer).substitute(sizes).fixed())
                case host.HostFreeOp():
                    for x in (op.buffer, *self._reuses.get(host.allocation_of(op.buffer), ())):
                        buffers.pop(x, None)
                case host.ReuseOp():
                    buffers[op.buffer] = self._reused(op, buffers, sizes)
                case host.CopyOp():
                    source = buffers[op.source]
                    buffers[op.target] = source if isinstance(op, host.MoveOp) else source.copy()
                case host.HostGuardOp() if op.condition not in self._checked:
                    self._program.signature.check_guards([op.guard], sizes)
                case host.SetSizesOp():
                    sizes.update(zip(op.symbols, [int(dims.substitute(size, sizes)) for size in op.values]))
                case host.HostSizeOp():
                    sizes[op.symbol] = buffers[op.buffer].item()
                case host.HostDrawOp():
                    sizes[op.symbol] = (
                        random.key(int(*op.seed), self._draws[op]) if op.seed else random.next_key()
                    )
                    self._draws[op] += 1
                case host.HostIfOp():
                    self._run(op.regions[not buffers[op.predicate].item()].block.ops, buffers, sizes)
                case host.HostWhileOp():
                    self._loop(op, buffers, sizes)

    def _reused(self, op: host.ReuseOp, buffers: dict[SSAValue, Array], sizes: Mapping[str, int]) -> Array:
        (shape, dtype), old = type_of(op.buffer).substitute(sizes).fixed(), buffers[op.source]
        new = old.reshape(shape) if old.size == dims.product(shape) else allocate(shape, dtype)
        if (alloc := host.allocation_of(op.buffer)) and new.size != old.size:
            new.reshape(-1)[: old.size] = old.reshape(-1)
            buffers[alloc.buffer] = new
        return new

    def _loop(self, op: host.HostWhileOp, buffers: dict[SSAValue, Array], sizes: dict[str, int]) -> None:
        limits = [int(dims.substitute(limit, sizes)) for limit in op.limit]
        for sizes[op.counter] in range(*limits) if limits else itertools.count():
            self._run(op.first.block.ops, buffers, sizes)
            if not buffers[returned(op.first.block)[0]].item():
                break
            self._run(op.second.block.ops, buffers, sizes)
