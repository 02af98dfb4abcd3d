"""One use of a source op, and the checks that rules share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from opc.dialect.builder import Builder
from opc.dialect.value import Unknown, Value
from opc.errors import UnsupportedError, VerifyError
from opc.frontends.mapping.folding import evaluated, readable
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import Array, DType
from opc.shapes.logic import Condition


@dataclass(frozen=True)
class Call:
    """An op with its arguments, which are values, dims, plain Python data, or lists of those.

    `count` is how many results are asked for.
    """

    op: str
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    version: int = 0
    count: int = 1


@dataclass(frozen=True)
class OpNode:
    """The first argument of a rule."""

    g: Builder
    call: Call

    def require(self, condition: Condition, code: str, message: str, hint: str | None = None) -> None:
        """Fail if `condition` is false; if only the call can tell, add a guard."""
        if condition == 0:
            raise VerifyError(message, code=code, hint=hint)
        self.g.ensure(condition, message, code)

    def refuse(self, message: str, hint: str | None = None) -> NoReturn:
        """The node is valid, but opc does not handle this form of it."""
        raise UnsupportedError(message, hint=hint)

    def axis(self, axis: int, rank: int) -> int:
        """`axis`, counted from the front."""
        self.require(-rank <= axis < rank, "axis", f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def sizes(self, given: Value | Sequence[Size]) -> Shape:
        """The entries of a list, or the elements of a small integer tensor, which are read if they are data.

        This and the next three raise `Unknown` if only the call can tell. The rule then runs at the call.
        """
        if not isinstance(given, Value):
            return tuple(given)
        self.require(given.rank <= 1, "argument", f"a list of sizes or axes has rank 0 or 1, unlike {given}")
        if given.type.values is None and given.size != 0:
            given = readable(self.g, given)
        return given.type.values or ()

    def fixed(self, sizes: Sequence[Size]) -> list[int]:
        if not all(isinstance(size, int) for size in sizes):
            raise Unknown
        return [int(size) for size in sizes]

    def integers(self, given: Value | Sequence[Size]) -> list[int]:
        if isinstance(given, Value) and given.type.values is None and given.rank <= 1 and given.size != 0:
            raise Unknown
        return self.fixed(self.sizes(given))

    def array(self, value: Value) -> Array:
        """The elements of a small tensor that follows from constants."""
        if (array := evaluated(value)) is None:
            raise Unknown
        return array

    def same_dtype(self, *values: Value | None, hint: str | None = None) -> None:
        """For sources that do not promote. Types that are not known pass."""
        known: list[DType] = [value.type.dtype for value in values if value and value.type.dtype]
        types = " and ".join(map(str, dict.fromkeys(known)))
        message = f"the operands need one element type, but have {types}"
        self.require(len(set(known)) < 2, "dtype", message, hint)
