"""Building both branches of `torch.cond`, so that the one that is not taken has no effect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from opc.dialect.builder import Builder, Results
from opc.dialect.definition import Op
from opc.dialect.operation import map_leaves
from opc.dialect.value import Value
from opc.frontends.torch.table import is_number


class Branching(Builder):
    def __init__(self) -> None:
        super().__init__()
        self._is_taken: Value | None = None

    @contextmanager
    def branch(self, condition: Value, operands: Sequence[Any]) -> Iterator[list[Any]]:
        """Gives the branch's own operands. Unless it is taken they pass on no gradient, not even NaN."""
        outer = self._is_taken
        self._is_taken = condition if outer is None else outer & condition
        try:
            yield [
                self.where(condition, x, self.stop_gradient(x)) if _may_have_gradient(x) else x
                for x in operands
            ]
        finally:
            self._is_taken = outer

    def emit(self, op: Op) -> Results:
        """In a branch that is not taken, each check passes and each index is 0."""
        taken, arguments = self._is_taken, op.arguments
        if taken is not None and op.name == "check":
            op = type(op)({**arguments, "condition": arguments["condition"] | ~taken})
        elif taken is not None and "indices" in arguments and arguments.get("mode") == "error":
            indices = map_leaves(arguments["indices"], lambda index: self.where(taken, index, 0))
            op = type(op)({**arguments, "indices": indices})
        return super().emit(op)


def _may_have_gradient(x: Any) -> bool:
    return not is_number(x) and (x.type.dtype is None or x.dtype.is_float)
