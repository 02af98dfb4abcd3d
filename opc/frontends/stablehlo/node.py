"""An op as a rule sees it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn, TypeVar

from xdsl.ir import Region

from opc.dialect.builder import Builder
from opc.dialect.value import Value
from opc.errors import UnsupportedError, VerifyError
from opc.frontends.stablehlo.literals import Dense
from opc.frontends.stablehlo.scope import Scope
from opc.frontends.stablehlo.table import RULES
from opc.shapes import dims, logic
from opc.shapes.dims import Shape, Size
from opc.shapes.dtypes import DType
from opc.shapes.logic import Condition
from opc.shapes.types import MAX_RANK, TensorType, show_shape

T = TypeVar("T")


@cache
def _arity(function: Callable[..., Any]) -> tuple[int, bool]:
    kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
    is_variadic = inspect.Parameter.VAR_POSITIONAL in kinds
    return len(kinds) - 1 - is_variadic, is_variadic


@dataclass(frozen=True)
class Node:
    """One op under translation. `declared` are its result types as written.

    `shows_zero_signs` says whether the sign of a zero in its results can change an output.
    """

    scope: Scope
    name: str
    attributes: Mapping[str, Any]
    declared: Sequence[TensorType]
    regions: Sequence[Region] = ()
    shows_zero_signs: bool = False

    @property
    def g(self) -> Builder:
        return self.scope.g

    def translate(self, operands: Sequence[Value]) -> Sequence[Value]:
        function = RULES[self.name][0].function
        count, is_variadic = _arity(function)
        fits = len(operands) >= count if is_variadic else len(operands) == count
        message = f"it takes {'at least ' * is_variadic}{count} operands, not {len(operands)}"
        self.require(fits, "argument", message)
        results = function(self, *operands)
        return [results] if isinstance(results, Value) else results

    def require(self, condition: Condition, code: str, message: str) -> None:
        """Fail if `condition` is false; if only the call can tell, add a guard."""
        self.g.ensure(self.scope.sizes.decide(condition), message, code)

    def refuse(self, message: str, hint: str | None = None) -> NoReturn:
        raise UnsupportedError(message, hint=hint)

    @property
    def result(self) -> Value:
        """A stand-in that has the declared type of the one result."""
        self.require(len(self.declared) == 1, "declared-type", f"it has 1 result, not {len(self.declared)}")
        return Value(self.declared[0])

    @property
    def result_shape(self) -> Shape:
        fixed = all(isinstance(size, int) for size in self.result.shape)
        self.require(fixed, "declared-type", f"its result needs a fixed shape, not {self.result}")
        return self.result.shape

    def attribute(self, name: str, kind: type[T], default: T | None = None) -> T:
        value = self.attributes.get(name, default)
        if not isinstance(value, kind):
            problem = "is missing" if value is None else "has a value of the wrong kind"
            raise VerifyError(f"the attribute {name} {problem}", code="argument")
        return value

    def integers(self, name: str, count: int | None = None, default: int | None = None) -> list[int]:
        """A list attribute, flattened. Left out, it is `count` times `default`, or else empty."""
        value = self.attributes.get(name, [])
        if isinstance(value, Dense) and (size := int(dims.product(value.shape))) <= 2 * MAX_RANK:
            value = value.elements.tolist() * (size if value.elements.size == 1 else 1)
        rows = (
            [row if isinstance(row, list) else [row] for row in value]
            if isinstance(value, list)
            else [[None]]
        )
        entries: list[Any] = [entry for row in rows for entry in row]
        self.require(
            all(isinstance(e, int) for e in entries), "argument", f"{name} must be a list of integers"
        )
        if not entries and default is not None:
            return [default] * (count or 0)
        self.require(
            count in (None, len(entries)), "rank", f"{name} needs {count} entries, not {len(entries)}"
        )
        return [int(entry) for entry in entries]

    def check_axes(self, axes: Sequence[int], rank: int, what: str) -> None:
        valid = all(0 <= axis < rank for axis in axes) and len(set(axes)) == len(axes)
        self.require(valid, "axis", f"{what} must be distinct axes below rank {rank}, not {list(axes)}")

    def axes(self, name: str, rank: int, count: int | None = None) -> list[int]:
        axes = self.integers(name, count)
        self.check_axes(axes, rank, name)
        return axes

    def axis(self, name: str, rank: int) -> int:
        axis = self.attribute(name, int)
        self.require(0 <= axis < rank, "axis", f"{name} {axis} is out of range for rank {rank}")
        return axis

    def sizes(self, value: Value, what: str, count: int | None = None) -> Shape:
        """The elements of a tensor of sizes."""
        fits = value.dtype.is_integer and count in (None, value.size)
        self.require(fits, "argument", f"{what} must be {count or 'some'} integers, not {value}")
        if value.type.values is None and value.size != 0:
            self.refuse(f"the sizes in {what} depend on computed data")
        return value.type.values or ()

    def fixed(self, sizes: Sequence[Size], what: str) -> list[int]:
        if not all(isinstance(size, int) for size in sizes):
            self.refuse(f"{what} must be fixed, not {show_shape(tuple(sizes))}")
        return [int(size) for size in sizes]

    def same_dtype(self, *values: Value) -> DType:
        types = list(dict.fromkeys(value.dtype for value in values))
        message = f"the operands need one element type, but have {' and '.join(map(str, types))}"
        self.require(len(types) == 1, "dtype", message)
        return types[0]

    def conform(self, x: Value, shape: Shape, what: str) -> Value:
        """`x`, which must have `shape`, with its sizes in that very form. Nothing broadcasts."""
        if x.shape == shape:
            return x
        equal = logic.all_of(int(x.rank == len(shape)), *map(logic.equal, x.shape, shape))
        self.require(
            equal, "size", f"{what} must agree, but are {show_shape(shape)} and {show_shape(x.shape)}"
        )
        return self.g.strided(x, [0] * x.rank, shape, [1] * x.rank)

    def same_shape(self, *values: Value) -> list[Value]:
        shape = min((value.shape for value in values), key=_complexity)
        return [self.conform(value, shape, "the shapes of the operands") for value in values]


def _complexity(shape: Shape) -> int:
    return sum(len(str(size)) for size in shape if not isinstance(size, int))
