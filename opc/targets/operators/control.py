"""The steps of a host program that an Ascend operator cannot take."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from xdsl.ir import Operation

from opc.dialect import host
from opc.dialect.attributes import read_location, source_op
from opc.errors import Diagnostic, UnsupportedError
from opc.lowering.program import Program
from opc.shapes import dims

_DRAW = "an Ascend operator cannot draw random numbers", "draw them outside the model, and pass them in"
_RESULT = (
    "an Ascend operator's shapes must follow from its inputs, and a result's size depends on data here",
    "return a result of a fixed size, with a mask or a count",
)
_ON_AI_CPU = "the target aicpu runs it"
_NOT_ON_CORE: dict[type, str] = {
    host.HostIfOp: "a branch whose sides differ in shape, or hold a loop, a draw or a size from data",
    host.HostWhileOp: "a loop",
    host.HostSizeOp: "a size that depends on data",
}


def _refusal(op: Operation, message: str, hint: str) -> Diagnostic:
    return Diagnostic("control-flow", message, read_location(op.location), source_op(op.location), hint)


def _refusals(program: Program, on_core: bool) -> Iterator[Diagnostic]:
    sizes = (size for type in program.signature.outputs.values() for size in type.shape or ())
    in_results = {variable.name for size in sizes for variable in dims.variables(size)}
    for op in program.steps:
        own = [inner for inner in op.walk() if isinstance(inner, host.HostSizeOp | host.SetSizesOp)]
        if isinstance(op, host.HostDrawOp):
            yield _refusal(op, *_DRAW)
        elif type(op) in _NOT_ON_CORE and any(in_results.intersection(inner.defines) for inner in own):
            yield _refusal(op, *_RESULT)
        elif type(op) in _NOT_ON_CORE and on_core:
            yield _refusal(op, f"an Ascend C project cannot run {_NOT_ON_CORE[type(op)]}", _ON_AI_CPU)


def check_control_flow(programs: Iterable[Program], *, on_core: bool) -> None:
    """The AI CPU runs branches and loops within its operator. The AI Core has none."""
    if found := dict.fromkeys(refusal for program in programs for refusal in _refusals(program, on_core)):
        raise UnsupportedError(found)
