"""The oracle: a function's results from each primitive's NumPy reference, with nothing optimised."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

from opc import random
from opc.dialect.builder import Decomposer, Results
from opc.dialect.definition import Op
from opc.dialect.function import FuncOp
from opc.dialect.ops.control import WhileLoop, decided
from opc.dialect.replay import Replay
from opc.dialect.value import Value
from opc.errors import UnsupportedError
from opc.passes.simplify import evaluate
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array
from opc.shapes.signature import Number


class _Evaluator(Decomposer):
    def __init__(self) -> None:
        super().__init__(types_only=True)
        self.arrays: dict[Value, Array] = {}
        self._latest: Array
        self._draws: Counter[int | None] = Counter()

    def emit(self, op: Op) -> Results:
        """A loop runs step by step. Within a region only types are wanted."""
        if not isinstance(op, WhileLoop) or self.depth:
            return super().emit(op)
        carries, limit, condition, body = (op.arguments[n] for n in ("initial", "limit", "condition", "body"))
        limit = self.read(limit) if isinstance(limit, Value) else limit
        for step in itertools.count() if limit is None else range(int(limit)):
            if not decided(self, *condition(step, *carries)):
                break
            carries = body(step, *carries)
        return tuple(carries)

    def random_key(self, seed: int | None = None) -> Size:
        if self.depth:
            return super().random_key(seed)
        self._draws[seed] += 1
        return random.next_key() if seed is None else random.key(seed, self._draws[seed] - 1)

    def insert(self, op: Op) -> Results:
        if self.depth or not op.results:
            return super().insert(op)
        if not op.is_known:
            raise UnsupportedError(f"the type of {op} is not determined by the inputs", code="unknown-type")
        self._latest = evaluate(op, [self.arrays[value] for value in op.operands])
        (result,) = super().insert(op)
        self.arrays[result] = self._latest
        return (result,)

    def track(self, op: Op) -> Sequence[Shape | None]:
        return super().track(op) if self.depth else [tuple(map(int, self._latest.reshape(-1)))]

    def splat_of(self, value: Value) -> Number | None:
        array = self.arrays.get(value)
        is_one = array is not None and array.size == 1
        return array.astype(value.dtype.wide.dtype).item() if is_one else super().splat_of(value)  # type: ignore[union-attr]


def run_reference(function: FuncOp, inputs: Mapping[str, Array]) -> list[Array]:
    g = _Evaluator()
    replay = Replay(g)
    outputs = replay.outputs(function, replay.declare(function, {}, inputs))
    return [g.arrays[value] for value in outputs.values()]
