"""The traced array: a value of a graph that behaves like an array."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextvars import ContextVar
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from opc.dialect.value import Operators, Value
from opc.errors import UnsupportedError, VerifyError
from opc.shapes import dims, logic
from opc.shapes.dims import Dim, Shape, Size
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType

if TYPE_CHECKING:
    from opc.api.graph import Graph

tracing: ContextVar[Graph | None] = ContextVar("tracing", default=None)


class Array(Operators):
    """What a traced function's arguments are, and what a `Graph`'s methods return. It has no data."""

    # NumPy's operators then leave `ndarray + Array` to this class.
    __array_ufunc__ = None

    def __init__(self, graph: Graph, value: Value, is_weak: bool = False) -> None:
        self._graph, self._value, self._is_weak = graph, value, is_weak

    def _apply(self, name: str, *operands: Any) -> Any:
        return self._graph.apply(name, *operands)

    @property
    def type(self) -> TensorType:
        return self._value.type

    @property
    def shape(self) -> Shape:
        if self.type.shape is None:
            raise VerifyError(f"the rank of {self.type} is not known until the call", code="unknown-type")
        return self.type.shape

    @property
    def dtype(self) -> DType | None:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return dims.product(self.shape)

    @property
    def T(self) -> Any:
        return self._apply("transpose", self)

    @property
    def mT(self) -> Any:
        return self._apply("transpose", self, [*range(self.ndim - 2), -1, -2])

    def astype(self, dtype: Any) -> Any:
        return self._apply("cast", self, dtype)

    def reshape(self, *shape: Any) -> Any:
        return self._apply("reshape", self, shape[0] if len(shape) == 1 else shape)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        return import_module("opc.array_api")

    def __repr__(self) -> str:
        return f"<opc.Array {self.type}>"

    def __pos__(self) -> Any:
        return self._apply("positive", self)

    def __eq__(self, other: object) -> Any:
        return self._apply("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return self._apply("not_equal", self, other)

    def __hash__(self) -> int:
        return id(self)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("an array of rank 0 has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Array]:
        return (self[position] for position in range(len(self)))

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        hint = "use opc.array_api's functions on it, and `where` in place of `if`"
        raise VerifyError(
            f"the elements of a traced {self.type} are not known until the call", code="traced", hint=hint
        )

    __bool__ = __int__ = __float__ = __array__ = _refuse

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise UnsupportedError("a traced array cannot be changed in place", hint="use where or concat")

    def __getitem__(self, key: Any) -> Array:
        """NumPy's basic indexing. Integer arrays may stand side by side in one place."""
        entries = _without_ellipsis(key if isinstance(key, tuple) else (key,), self.ndim)
        x: Any = self._apply("reshape", self, _with_new_axes(self.shape, entries))
        slices = {axis: e for axis, e in enumerate(entries) if isinstance(e, slice) and e != slice(None)}
        if slices:
            bounds = ([getattr(s, end) for s in slices.values()] for end in ("start", "stop"))
            x = self._apply(
                "slice", x, *bounds, [1 if s.step is None else s.step for s in slices.values()], list(slices)
            )
        picks = {axis: e for axis, e in enumerate(entries) if e is not None and not isinstance(e, slice)}
        if any(isinstance(e, Array | list | tuple) or np.ndim(e) for e in picks.values()):
            return x._at_arrays(picks)  # type: ignore[no-any-return]
        for axis, position in reversed(picks.items()):
            x = x._at_position(axis, position)
        return x  # type: ignore[no-any-return]

    def _at_position(self, axis: int, position: Any) -> Any:
        if isinstance(position, bool) or not (isinstance(position, Dim) or hasattr(position, "__index__")):
            raise VerifyError(f"{position!r} is not an index", code="index", op="getitem")
        size, shape = self.shape[axis], self.shape
        given: Size = position if isinstance(position, Dim) else operator.index(position)
        start = logic.where(logic.less(given, 0), given + size, given)
        self._graph.require(
            logic.all_of(logic.at_least(start, 0), logic.less(start, size)),
            f"index {given} is out of range for a dim of size {size}",
        )
        one = self._apply(
            "strided",
            self,
            [start * (k == axis) for k in range(self.ndim)],
            (*shape[:axis], 1, *shape[axis + 1 :]),
            [1] * self.ndim,
        )
        return self._apply("squeeze", one, axis)

    def _at_arrays(self, picks: dict[int, Any]) -> Any:
        indices = [e if isinstance(e, Array) else self._apply("constant", e) for e in picks.values()]
        if any(index.dtype is DType.bool for index in indices):
            raise UnsupportedError("a mask as an index gives a shape that depends on data", hint="use where")
        axes, others = list(picks), [axis for axis in range(self.ndim) if axis not in picks]
        found = self._apply("lookup", self._apply("transpose", self, axes + others), indices)
        # As in NumPy, indices that stand together put their axes in that place; otherwise first.
        place, count = axes[0] if axes[-1] - axes[0] < len(axes) else 0, found.ndim - len(others)
        return self._apply(
            "transpose",
            found,
            [*range(count, count + place), *range(count), *range(count + place, found.ndim)],
        )


def _without_ellipsis(key: tuple[Any, ...], rank: int) -> list[Any]:
    used = sum(entry is not None and entry is not ... for entry in key)
    ellipses = [position for position, entry in enumerate(key) if entry is ...]
    if used > rank or len(ellipses) > 1:
        problem = f"{used} indices for rank {rank}" if used > rank else "more than one ellipsis"
        raise VerifyError(f"there are {problem}", code="index", op="getitem")
    place = ellipses[0] if ellipses else len(key)
    return [*key[:place], *[slice(None)] * (rank - used), *key[place + 1 :]]


def _with_new_axes(shape: Shape, entries: list[Any]) -> Shape:
    sizes = iter(shape)
    return tuple(1 if entry is None else next(sizes) for entry in entries)


def _dim_as_float(dim: Dim) -> Array:
    if (graph := tracing.get()) is None:
        raise VerifyError(f"the value of {dim} is not known until the call", code="symbolic-dim")
    return Array(graph, graph.apply("full", (), dim, DType.f64)._value, is_weak=True)


Dim.as_float = _dim_as_float
