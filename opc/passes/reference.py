"""The oracle: a function's results from each primitive's NumPy reference, with nothing optimised."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from opc.dialect.builder import Decomposer, Results
from opc.dialect.definition import Op
from opc.dialect.function import FuncOp
from opc.dialect.replay import Replay
from opc.dialect.value import Value
from opc.errors import UnsupportedError
from opc.passes.simplify import evaluate
from opc.shapes.dims import Shape
from opc.shapes.dtypes import Array
from opc.shapes.signature import Number


class _Evaluator(Decomposer):
    def __init__(self) -> None:
        super().__init__(types_only=True)
        self.arrays: dict[Value, Array] = {}
        self._latest: Array

    def insert(self, op: Op) -> Results:
        if not op.is_known:
            raise UnsupportedError(f"the type of {op} is not determined by the inputs", code="unknown-type")
        self._latest = evaluate(op, [self.arrays[value] for value in op.operands])
        (result,) = super().insert(op)
        self.arrays[result] = self._latest
        return (result,)

    def track(self, op: Op) -> Sequence[Shape | None]:
        return [tuple(map(int, self._latest.reshape(-1)))]

    def splat_of(self, value: Value) -> Number | None:
        array = self.arrays[value]
        return array.astype(value.dtype.wide.dtype).item() if array.size == 1 else super().splat_of(value)


def run_reference(function: FuncOp, inputs: Mapping[str, Array]) -> list[Array]:
    g = _Evaluator()
    replay = Replay(g)
    outputs = replay.outputs(function, replay.declare(function, {}, inputs))
    return [g.arrays[value] for value in outputs.values()]
