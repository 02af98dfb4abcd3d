"""A kernel's body before it has loops: a shared graph of scalar nodes over loop indices."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import LocationAttr

from opc.dialect.loop import BindOp, ComputeOp, FoldOp, LoadOp, ScalarOp
from opc.passes.indices import IndexPool, indices_in, loops_of
from opc.shapes import dims
from opc.shapes.dims import Index, Shape, Size
from opc.shapes.dtypes import DType


class After:
    """The kind of a node that is its first argument, once the others have run."""


@dataclass(frozen=True)
class Origin:
    """The op of the model that a node computes, and the name of that op's value."""

    location: LocationAttr
    name: str | None


@dataclass(eq=False)
class ScalarNode:
    """`kind` is the loop op that it becomes, and `detail` that op's buffer, function or number.

    `sizes` are its dim expressions. A fold binds the indices `binds` within its arguments; a bind node
    defines its own for the nodes that have it as an argument.
    """

    kind: type
    dtype: DType | None
    args: tuple[ScalarNode, ...]
    sizes: Shape
    detail: Any
    binds: tuple[Index, ...]
    free: frozenset[Index]
    origin: Origin | None = None


def _side_taken(kind: type, detail: Any, condition: Callable[[], ScalarNode]) -> int | None:
    """Which argument a `where` is, if its condition is decided."""
    if kind is not ComputeOp or detail != "where" or (test := condition()).kind is not ScalarOp or test.sizes:
        return None
    return 1 if test.detail else 2


class Nodes:
    """Makes each distinct node once."""

    def __init__(self) -> None:
        self.pool = IndexPool()
        self._made: dict[Any, ScalarNode] = {}

    def make(
        self,
        kind: type,
        dtype: DType | None,
        args: Iterable[ScalarNode] = (),
        sizes: Shape = (),
        detail: Any = None,
        binds: tuple[Index, ...] = (),
        origin: Origin | None = None,
    ) -> ScalarNode:
        args = tuple(args)
        if kind is ScalarOp and sizes and isinstance(sizes[0], int) and dtype is DType.bool:
            return self.make(ScalarOp, dtype, detail=bool(sizes[0]))
        if side := _side_taken(kind, detail, lambda: args[0]):
            return args[side]
        if kind is LoadOp and sizes[1:] == (0,):
            return self.make(ScalarOp, dtype, detail=0)
        sizes = tuple(map(_recombined, sizes))
        key = (kind, dtype, args, sizes, repr(detail), binds)
        if key not in self._made:
            looked_up = {index for arg in args if arg.kind is BindOp for index in arg.binds}
            free = (indices_in(sizes) - looked_up).union(*(arg.free for arg in args)) - set(binds)
            self._made[key] = ScalarNode(kind, dtype, args, sizes, detail, binds, free, origin)
        return self._made[key]

    def substitute(self, roots: Iterable[ScalarNode], values: Mapping[Index, Size]) -> tuple[ScalarNode, ...]:
        done: dict[ScalarNode, ScalarNode] = {}

        def visit(node: ScalarNode) -> ScalarNode:
            if node.free.isdisjoint(values):
                return node
            if node not in done:
                if node.kind is FoldOp:
                    done[node] = self._substitute_fold(node, values)
                elif side := _side_taken(node.kind, node.detail, lambda: visit(node.args[0])):
                    # The other side, which may be most of a concat, needs no visit.
                    done[node] = visit(node.args[side])
                else:
                    sizes = tuple(dims.substitute(size, values) for size in node.sizes)
                    done[node] = self.make(
                        node.kind,
                        node.dtype,
                        map(visit, node.args),
                        sizes,
                        node.detail,
                        node.binds,
                        node.origin,
                    )
            return done[node]

        return tuple(map(visit, roots))

    def rewrite(
        self, roots: Iterable[ScalarNode], change: Callable[[ScalarNode], ScalarNode]
    ) -> tuple[ScalarNode, ...]:
        """Each node is made again from its rewritten arguments, and then changed."""
        done: dict[ScalarNode, ScalarNode] = {}

        def visit(node: ScalarNode) -> ScalarNode:
            if node not in done:
                args = map(visit, node.args)
                done[node] = change(
                    self.make(node.kind, node.dtype, args, node.sizes, node.detail, node.binds, node.origin)
                )
            return done[node]

        return tuple(map(visit, roots))

    def replace(
        self, roots: Iterable[ScalarNode], replacements: Mapping[ScalarNode, ScalarNode]
    ) -> tuple[ScalarNode, ...]:
        return self.rewrite(roots, lambda node: replacements.get(node, node))

    def _substitute_fold(self, fold: ScalarNode, values: Mapping[Index, Size]) -> ScalarNode:
        """The fold's own indices are chosen anew, so that they capture nothing."""
        outer = {index: values.get(index, index.dim) for index in fold.free}
        inner = self.pool.over(tuple(index.extent for index in fold.binds), indices_in(outer.values()))
        changed = {old: new for old, new in (*outer.items(), *zip(fold.binds, inner)) if new != old.dim}
        args = self.substitute(fold.args, changed)
        return self.make(FoldOp, fold.dtype, args, (), fold.detail, loops_of(inner), fold.origin)


def depending_on(roots: Iterable[ScalarNode], indices: Iterable[Index]) -> Iterator[ScalarNode]:
    """Each node in which one of `indices` is free."""
    wanted, pending, seen = frozenset(indices), list(roots), set()
    while pending:
        node = pending.pop()
        if node not in seen and not node.free.isdisjoint(wanted):
            seen.add(node)
            pending += node.args
            yield node


def _recombined(size: Size) -> Size:
    """`4*(i//4) + i%4` is `i`. Such pairs arise wherever a reshape meets a flat address."""

    def without_remainder(atom: dims.Atom) -> Size:
        args = dims.applied(atom.dim, dims.MOD)
        return dims.rewrite(args[0], without_remainder) - args[1] * (args[0] // args[1]) if args else atom.dim

    applications = list(dims.applications(size))
    if not any(application.function is dims.MOD for application in applications):
        return size
    expanded = dims.rewrite(size, without_remainder)
    return expanded if len(list(dims.applications(expanded))) < len(applications) else size
