"""Reverse-mode differentiation. The rules are beside the ops; this is the order in which they apply."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.ir import OpResult

from opc.dialect.builder import Builder, strict_form
from opc.dialect.definition import Op
from opc.dialect.function import FuncOp
from opc.dialect.ops.broadcast import sum_to
from opc.dialect.ops.control import Control
from opc.dialect.primitives import Differentiable
from opc.dialect.replay import Replay
from opc.dialect.value import Value
from opc.errors import UnsupportedError, VerifyError, suggestion
from opc.passes.base import FunctionPass
from opc.passes.control_gradient import through_control
from opc.passes.lasting import ForgetUpdates
from opc.shapes import dims, logic
from opc.shapes.types import TensorType

Seeds = Iterable[tuple[Value, Value]]
"""Values, each with its gradient."""


def pull_back(g: Builder, seeds: Seeds, inputs: Sequence[Value]) -> list[Value]:
    """Add the ops for the gradients of `inputs` to `g`, which built the values and rewrites nothing."""
    found = _Sweep(g, inputs, inputs).run(seeds)
    return [found.get(x) or g.full(x.shape, 0, x.dtype) for x in inputs]


def _may_be_float(value: Value) -> bool:
    return value.literal is None and (value.type.dtype is None or value.type.dtype.is_inexact)


class _Sweep:
    """One walk from results back to the values in `boundary`, for the gradients of those in `wanted`."""

    def __init__(self, g: Builder, wanted: Iterable[Value], boundary: Collection[Value]) -> None:
        self.g, self.active, self.boundary = g, set(wanted), set(boundary)
        self.gradients: dict[Value, Value] = {}

    def run(self, seeds: Seeds) -> dict[Value, Value]:
        seeds = list(seeds)
        tape = self._tape([value for value, _ in seeds])
        for value, gradient in seeds:
            self._add(value, gradient)
        for op, results in reversed(tape.items()):
            known = {z: self.gradients.pop(z) for z in results if z in self.gradients}
            if known:
                with self.g.at(_result(results[0]).op.location):
                    self._through(op, known)
        return self.gradients

    def _tape(self, roots: Sequence[Value]) -> dict[Op, list[Value]]:
        """The ops on a path from a wanted value to a root, operands first, with their results on it."""
        tape: dict[Op, list[Value]] = {}
        seen, stack = set(self.boundary), [(root, False) for root in roots]
        while stack:
            value, is_ready = stack.pop()
            op = self.g.producer(value)
            if op is None or not _may_be_float(value):
                continue
            if is_ready and op.reads_elements and self.active.intersection(op.tensors):
                self.active.add(value)
                tape.setdefault(op, []).append(value)
            elif value not in seen:
                seen.add(value)
                stack += [(value, True), *((x, False) for x in op.tensors)]
        return tape

    def _through(self, op: Op, seeds: Mapping[Value, Value]) -> None:
        g = self.g
        if not op.is_known:
            message = f"the type of {op} is not known until the call, so it cannot be differentiated"
            hint = "fix the inputs with --input or --bind, or with Module.specialize"
            raise UnsupportedError(message, code="unknown-type", op=op.name, hint=hint)
        if isinstance(op, Control):
            by_position = {_result(z).index: dz for z, dz in seeds.items()}
            for pair in through_control(g, op, by_position, self.active, pull_back):
                self._add(*pair)
            return
        simpler = strict_form(g, op)
        if simpler is None and isinstance(op, Differentiable):
            ((z, dz),) = seeds.items()
            for wrt, x in enumerate(op.tensors):
                if x in self.active and (dx := op.gradient(g, wrt, z, dz)):
                    self._add(x, dx)
            return
        # This builds the forward ops again, in the form that has rules. They merge with their twins later.
        simpler = op.decompose(g) if simpler is None else simpler
        parts = [simpler] if isinstance(simpler, Value) else simpler
        inner = _Sweep(g, self.active.intersection(op.tensors), op.operands)
        for x, dx in inner.run((parts[_result(z).index], dz) for z, dz in seeds.items()).items():
            self._add(x, dx)

    def _add(self, x: Value, dx: Value) -> None:
        """Add to the gradient of `x`. Nothing flows through a tensor without elements."""
        if x not in self.active or 0 in (x.type.shape or ()):
            return
        if x.type.is_known:
            dx = self.g.coerce(sum_to(self.g, dx, x.shape), x.dtype)
        self.gradients[x] = self.gradients[x] + dx if x in self.gradients else dx


def _result(value: Value) -> OpResult:
    assert isinstance(value.ssa, OpResult)
    return value.ssa


def gradient_name(name: str, taken: Collection[str]) -> str:
    name = f"grad_{name}"
    return gradient_name(name, taken) if name in taken else name


def _seed_input(g: Builder, name: str, like: Value) -> Value:
    """An input's dims cannot depend on numbers that may be markers, so such dims are guarded instead."""
    shape = tuple(dims.fresh() if logic.is_signed(size) else size for size in like.shape)
    seed = g.input(name, TensorType(like.dtype, shape))
    for axis, (size, wanted) in enumerate(zip(seed.shape, like.shape)):
        g.ensure(
            logic.equal(size, wanted), f"dim {axis} of {name!r} must be that of its output", "input-shape"
        )
    return seed if seed.shape == like.shape else g.reshape(seed, like.shape)


@dataclass(frozen=True)
class Differentiate(FunctionPass):
    """Turns a function into its backward function.

    That takes the inputs, then `grad_NAME` for each floating output. It gives `grad_NAME` for each input in
    `wrt`: by default every floating one but the parameters.
    """

    name = "opc-differentiate"

    wrt: tuple[str, ...] = ()

    def run(self, function: FuncOp) -> FuncOp:
        ForgetUpdates().run(function := function.clone())
        g = Builder()
        replay = Replay(g)
        outputs = replay.outputs(function, replay.declare(function, {}, {}))
        with g.at(function.location):
            inputs = {name: g.inputs[name] for name in self._names(function)}
            for name, value in (inputs | outputs).items():
                if not value.type.is_known:
                    message = f"the type of {name!r} is not known until the call: it is {value}"
                    hint = "fix the inputs with --input or --bind, or with Module.specialize"
                    raise UnsupportedError(message, code="unknown-type", hint=hint)
            floats = {name: value for name, value in outputs.items() if value.dtype.is_inexact}
            if not floats:
                raise VerifyError("the model has no floating output to differentiate", code="gradient")
            seeds = [(z, _seed_input(g, gradient_name(name, g.inputs), z)) for name, z in floats.items()]
            gradients: dict[str, Value] = {}
            for name, dx in zip(inputs, pull_back(g, seeds, list(inputs.values()))):
                gradients[gradient_name(name, {*g.inputs, *gradients})] = dx
        backward = g.finish(function.symbol, gradients)
        backward.location = function.location
        return backward

    def _names(self, function: FuncOp) -> Sequence[str]:
        signature = function.signature
        floats = [name for name, type in signature.inputs.items() if not type.dtype or type.dtype.is_inexact]
        for name in self.wrt:
            if name not in floats:
                message = f"there is no floating input {name!r}"
                raise VerifyError(message, code="gradient", hint=suggestion(name, floats))
        if not (names := self.wrt or [name for name in floats if name in signature.tensors]):
            raise VerifyError("the model has no floating input to differentiate by", code="gradient")
        return names
