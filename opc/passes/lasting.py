"""What a call does to its inputs: reading it from a function, and preparing the function for it."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import BlockArgument, OpResult

from opc.dialect.attributes import read_location
from opc.dialect.builder import Results
from opc.dialect.definition import Op
from opc.dialect.function import FuncOp, ops_in, returned
from opc.dialect.operation import GraphOp
from opc.dialect.ops.joining import Concat
from opc.dialect.ops.lasting import Donate, Keep, Marker
from opc.dialect.replay import Replay
from opc.errors import VerifyError, suggestion
from opc.passes.base import FunctionPass
from opc.passes.simplify import DecomposingSimplifier
from opc.shapes import logic
from opc.shapes.signature import Signature
from opc.shapes.types import TensorType
from opc.shapes.updates import State, Updates


def _markers(function: FuncOp) -> list[GraphOp]:
    return [
        op for op in ops_in(function.block) if isinstance(op, GraphOp) and issubclass(op.definition, Marker)
    ]


def detached_markers(function: FuncOp) -> list[GraphOp]:
    markers = _markers(function)
    for op in markers:
        function.block.detach_op(op)
    return markers


def updates_of(function: FuncOp) -> Updates:
    """Raises if they are not valid."""
    updates, signature = Updates(), function.signature
    names: dict[object, str] = dict(zip(function.block.args, signature.inputs))
    for operation in _markers(function):
        op, name = operation.resolved(), names.get(operation.operands[0])
        try:
            if name is None or name in signature.defaults or operation.parent is not function.block:
                raise VerifyError("it takes an input tensor, and cannot stand in a region", code="state")
            if not isinstance(op, Donate):
                _check_pair(signature, updates, name, op.arguments["output"])
        except VerifyError as error:
            raise error.at(read_location(operation.location), op.name) from None
        if isinstance(op, Keep):
            updates.state[name] = State(op.output, op.value, op.axis)
        elif isinstance(op, Donate):
            updates.donated.add(name)
        else:
            updates.written[name] = op.arguments["output"]
    return updates


def _check_pair(signature: Signature, earlier: Updates, name: str, output: str) -> None:
    if output not in signature.outputs:
        raise VerifyError(
            f"there is no output {output!r}", code="state", hint=suggestion(output, signature.outputs)
        )
    if name in earlier.outputs or output in earlier.outputs.values():
        raise VerifyError(f"input {name!r} or output {output!r} is paired twice", code="state")
    old, new = signature.inputs[name], signature.outputs[output]
    fixed = [(a, b) for a, b in zip(old.shape or (), new.shape or ()) if isinstance(a, int)]
    is_alike = len({old.dtype, new.dtype} - {None}) < 2 and len({old.rank, new.rank} - {None}) < 2
    if not is_alike or any(logic.equal(a, b) == 0 for a, b in fixed):
        message = f"output {output!r} is {new}, so it cannot become input {name!r}, which is {old}"
        raise VerifyError(message, code="state")


@dataclass(frozen=True)
class ForgetUpdates(FunctionPass):
    """For a target that changes no input: Python then keeps the state, and writes results back."""

    name = "opc-forget-updates"

    def run(self, function: FuncOp) -> None:
        for op in detached_markers(function):
            op.erase()


def _moved_first(axis: int, rank: int) -> list[int]:
    return [axis, *(k for k in range(rank) if k != axis)]


class _StateStorer(DecomposingSimplifier):
    """`stored` leads from a state as the model sees it to its input, and the axis that is first there."""

    def __init__(self) -> None:
        super().__init__()
        self.stored: dict[object, tuple[object, int]] = {}

    def emit(self, op: Op) -> Results:
        if isinstance(op, Keep) and op.arguments["x"] in self.stored:
            x, axis = self.stored[op.arguments["x"]]
            op = Keep({**op.arguments, "x": x, "axis": axis})
        return super().emit(op)


@dataclass(frozen=True)
class StoreState(FunctionPass):
    """Where a call lengthens a state along an axis, makes that axis its outermost, so that it grows in place.
    The function then takes and gives the state in that order."""

    name = "opc-store-state"

    def run(self, function: FuncOp) -> FuncOp | None:
        signature, state = function.signature, updates_of(function).state
        outputs = dict(zip(signature.outputs, returned(function.block)))
        arguments = dict(zip(signature.inputs, function.block.args))
        axes = {name: _growing_axis(outputs[kept.output], arguments[name]) for name, kept in state.items()}
        if not any(axes.values()):
            return None
        g, given = _StateStorer(), []
        for name, type in signature.inputs.items():
            order = _moved_first(axes[name], len(type.shape or ())) if axes.get(name) else None
            shape = tuple(type.shape[k] for k in order) if order and type.shape else None
            x = g.input(name, TensorType(type.dtype, shape) if order else type, signature.defaults.get(name))
            given.append(g.transpose(x, [order.index(k) for k in range(x.rank)]) if order else x)
            if order:
                g.stored[given[-1]] = x, axes[name]
        results = Replay(g).outputs(function, given)
        for name, kept in state.items():
            if axes[name]:
                new = results[kept.output]
                results[kept.output] = g.transpose(new, _moved_first(axes[name], new.rank))
        rebuilt = g.finish(function.symbol, results)
        rebuilt.location = function.location
        return rebuilt


def _growing_axis(new: object, old: BlockArgument) -> int:
    op = new.op if isinstance(new, OpResult) else None
    if isinstance(op, GraphOp) and op.definition is Concat and op.operands[0] is old:
        return int(op.resolved().arguments["axis"])
    return 0
