"""`cond`, `while_loop` and `scan`, on trees of arrays. They are those of `jax.lax`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

from opc.dialect.value import Value
from opc.errors import VerifyTypeError, VerifyValueError
from opc.shapes.dims import Dim
from opc.shapes.dtypes import DType
from opc.tracing.at_once import run_traced
from opc.tracing.graph import Graph, TracedArray, caller, tracing
from opc.tracing.trees import leaves, map_tree


class _Retype(Exception):
    """A Python number has met an array, whose element type it takes. The regions are traced again."""


def _graph() -> Graph:
    graph = tracing.get()
    assert graph is not None
    return graph


def _array(leaf: Any, what: str) -> TracedArray:
    graph = _graph()
    if isinstance(leaf, TracedArray):
        return copy(leaf)
    if isinstance(leaf, bool | int | float | Dim):
        dtype = DType.bool if isinstance(leaf, bool) else DType.f64 if isinstance(leaf, float) else DType.i64
        return TracedArray(graph, graph.full((), leaf, dtype)._value, is_weak=not dtype.is_bool)
    if not hasattr(leaf, "__array__") and not hasattr(leaf, "__dlpack__"):
        message = f"{what} must hold arrays and numbers, not {type(leaf).__name__}"
        raise VerifyTypeError(message, code="argument", location=caller())
    return graph.constant(leaf)  # type: ignore[no-any-return]


class _Tree:
    """The arrays of a tree by their paths, and how they are nested. `None` holds no array."""

    def __init__(self, tree: Any, what: str) -> None:
        self.what, self.tree = what, tree
        self.arrays = {path: _array(x, what) for path, x in leaves(tree, "x").items() if x is not None}

    @property
    def values(self) -> list[Value]:
        return _graph()._unwrap(list(self.arrays.values()))  # type: ignore[no-any-return]

    @property
    def structure(self) -> Any:
        return map_tree(self.tree, lambda path, leaf: None if leaf is None else "array")

    def holding(self, values: Sequence[Value]) -> Any:
        arrays = {
            p: TracedArray(_graph(), x, old._is_weak) for (p, old), x in zip(self.arrays.items(), values)
        }
        return map_tree(self.tree, lambda path, leaf: arrays.get(path), "x")

    def aligned(self, other: _Tree, op: str, retypes: Callable[[str, DType], None]) -> list[Value]:
        """The values of `other` in this tree's order. `retypes` is told of each of this tree's numbers that
        must take the type of an array."""
        if _as_tuples(self.structure) != _as_tuples(other.structure):
            message = f"{self.what} is nested as {self.structure}, but {other.what} as {other.structure}"
            raise VerifyValueError(
                message, code="carry" if op != "cond" else "branch", location=caller(), op=op
            )
        changed = False
        for path, own in self.arrays.items():
            new = other.arrays[path]
            if own.dtype and new.dtype and new._is_weak and new.dtype.kind <= own.dtype.kind:
                other.arrays[path] = new if new.dtype is own.dtype else new.astype(own.dtype)
            elif own._is_weak and new.dtype and own.dtype.kind <= new.dtype.kind:
                retypes(path, new.dtype)
                changed = True
        if changed:
            raise _Retype
        return _graph()._unwrap([other.arrays[path] for path in self.arrays])  # type: ignore[no-any-return]

    def retype(self, dtypes: dict[str, DType]) -> _Tree:
        self.arrays |= {path: self.arrays[path].astype(dtype) for path, dtype in dtypes.items()}
        return self


def _as_tuples(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {key: _as_tuples(item) for key, item in tree.items()}
    return tuple(map(_as_tuples, tree)) if isinstance(tree, list | tuple) else tree


def _until_typed(op: str, build: Callable[[dict[str, DType]], Any]) -> Any:
    dtypes: dict[str, DType] = {}
    while True:
        try:
            with _graph()._building(op):
                return build(dtypes)
        except _Retype:
            continue


def _truth(predicate: Any, what: str) -> Value:
    x = _array(predicate, what)
    return _graph()._unwrap(x if x.dtype is DType.bool or not x.dtype else x != 0)  # type: ignore[no-any-return]


def _cond(predicate: Any, operands: Any, *, branches: Sequence[Callable[..., Any]]) -> Any:
    def build(dtypes: dict[str, DType]) -> Any:
        results: list[_Tree] = []

        def branch(function: Callable[..., Any], what: str) -> list[Value]:
            given = map_tree(operands, lambda path, x: copy(x) if isinstance(x, TracedArray) else x)
            results.append(tree := _Tree(function(*given), f"the result of the {what} branch"))
            if len(results) == 1:
                return tree.retype(dtypes).values
            return results[0].aligned(tree, "cond", dtypes.__setitem__)

        def trace(predicate: Value) -> Any:
            g = _graph()._builder
            return g.cond(
                predicate, lambda: branch(branches[0], "true"), lambda: branch(branches[1], "false")
            )

        values = trace(_truth(predicate, "the predicate"))
        for number, (a, b) in enumerate(
            zip(*(tree.arrays.values() for tree in results)) if results[1:] else ()
        ):
            if values[number].type.rank is None and None not in (a.type.rank, b.type.rank):
                message = f"result {number} is {a.type} in the true branch, and {b.type} in the false branch"
                raise VerifyValueError(message, code="branch")
        return results[0].holding(values)

    return _until_typed("cond", build)


def cond(predicate: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], /, *operands: Any) -> Any:
    """`if_true(*operands)` if the scalar `predicate` is true, and else `if_false(*operands)`.

    Only that branch runs. Both must give results that are nested alike, of the same types and ranks.
    """
    return run_traced(lambda *arrays: _cond(*arrays, branches=(if_true, if_false)), predicate, operands)


def while_loop(condition: Callable[[Any], Any], body: Callable[[Any], Any], initial: Any) -> Any:
    """The carry after `carry = body(carry)`, from `initial`, for as long as `condition(carry)` is true."""

    def traced(initial: Any) -> Any:
        def build(dtypes: dict[str, DType]) -> Any:
            carry = _Tree(initial, "the first carry").retype(dtypes)

            def test(step: Any, *values: Value) -> list[Value]:
                return [_truth(condition(carry.holding(values)), "the condition")]

            def advance(step: Any, *values: Value) -> list[Value]:
                result = _Tree(body(carry.holding(values)), "the carry that the body gives")
                return carry.aligned(result, "while_loop", dtypes.__setitem__)

            return carry.holding(_graph()._builder.while_loop(carry.values, test, advance))

        return _until_typed("while_loop", build)

    return run_traced(traced, initial)


def scan(
    step: Callable[[Any, Any], Any], initial: Any, xs: Any = None, length: Any = None, reverse: bool = False
) -> tuple[Any, Any]:
    """For each row `x` of `xs`, last to first if `reverse`: `carry, y = step(carry, x)`.

    It gives the last carry, and the `y`s stacked in the order of `xs`. Without `xs` it needs a `length`.
    """

    def traced(initial: Any, xs: Any, length: Any) -> Any:
        def build(dtypes: dict[str, DType]) -> Any:
            carry, rows, stacked = _Tree(initial, "the first carry").retype(dtypes), _Tree(xs, "xs"), []
            count, graph = len(carry.arrays), _graph()

            def advance(*values: Value) -> list[Value]:
                pair = step(carry.holding(values), rows.holding(values[count:]))
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise VerifyTypeError(
                        "the step must return a pair: the carry, and a result", code="carry"
                    )
                stacked.append(ys := _Tree(pair[1], "the step's result"))
                ys.arrays = {path: TracedArray(graph, y._value) for path, y in ys.arrays.items()}
                result = _Tree(pair[0], "the carry that the step gives")
                return [*carry.aligned(result, "scan", dtypes.__setitem__), *ys.values]

            values = graph._builder.scan(
                carry.values, advance, rows.values, graph._unwrap(length), bool(reverse)
            )
            return carry.holding(values), stacked[-1].holding(values[count:])

        return _until_typed("scan", build)

    return run_traced(traced, initial, xs, length)  # type: ignore[no-any-return]
