"""One graph for several forms of an operator, so that their code is one template over the types."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from opc.dialect import loop as ir
from opc.dialect.ops.creation import number_as
from opc.lowering.nodes import After, Nodes, ScalarNode
from opc.shapes.dtypes import DType
from opc.targets.operators.computation import Given, GlobalBuffer

T = TypeVar("T")
_FLOATS = frozenset({DType.f16, DType.bf16, DType.f32})
Column: TypeAlias = tuple[ScalarNode, ...]
"""The same node in each form."""


@dataclass(frozen=True)
class TypeParameter:
    """It is the type of the tensor `port`, and has one of `dtypes` in each form."""

    name: str
    port: str
    dtypes: tuple[DType, ...]

    @property
    def itemsize(self) -> int:
        return max(dtype.itemsize for dtype in self.dtypes)


Element: TypeAlias = DType | TypeParameter


class Narrow:
    """The kind of a node that rounds an f32 or an f64 to the type parameter that is its detail."""


class _Mismatch(Exception):
    pass


def _is_float_cast(node: ScalarNode) -> bool:
    return node.kind is ir.ComputeOp and node.detail == "cast" and {node.dtype, node.args[0].dtype} <= _FLOATS


class Generic:
    """A node of a parameter's type has no `dtype`. It is only loaded, chosen, stored, and cast to f32.

    `roots` has a list of stores for each of those given. `constants` has, by name, the numbers that differ.
    """

    def __init__(
        self,
        nodes: Nodes,
        buffers: Sequence[Sequence[GlobalBuffer]],
        roots: Sequence[Sequence[Sequence[ScalarNode]]],
        moved_sizes: Sequence[int],
    ) -> None:
        self._nodes, self._moved_sizes = nodes, moved_sizes
        self._done: dict[Column, ScalarNode] = {}
        self.constants: dict[str, tuple[float, ...]] = {}
        self.buffers = buffers[0]
        columns = [tuple(buffer.dtype for buffer in column) for column in _columns(buffers)]
        ports: dict[tuple[DType, ...], str] = {}
        for buffer, dtypes in zip(self.buffers, columns):
            if len(set(dtypes)) > 1 and buffer.role != "workspace":
                ports.setdefault(dtypes, buffer.name)
        self._parameters: Mapping[tuple[DType, ...], TypeParameter] = {
            dtypes: TypeParameter(f"T{k + 1}" if len(ports) > 1 else "T", port, dtypes)
            for k, (dtypes, port) in enumerate(ports.items())
        }
        self.parameters = list(self._parameters.values())
        self.elements = [self._element(dtypes) for dtypes in columns]
        self.roots = [tuple(map(self._node, _columns(stores))) for stores in _columns(roots)]

    @classmethod
    def of(
        cls,
        nodes: Nodes,
        buffers: Sequence[Sequence[GlobalBuffer]],
        roots: Sequence[Sequence[Sequence[ScalarNode]]],
        moved_sizes: Sequence[int] = (1, 2, 4, 8),
    ) -> Generic | None:
        """Each list has an entry for each form. A parameter's types have one of the `moved_sizes`."""
        try:
            return cls(nodes, buffers, roots, moved_sizes)
        except _Mismatch:
            return None

    def _element(self, dtypes: tuple[DType, ...]) -> Element:
        if len(set(dtypes)) == 1:
            return dtypes[0]
        if dtypes not in self._parameters or any(t.itemsize not in self._moved_sizes for t in dtypes):
            raise _Mismatch
        return self._parameters[dtypes]

    def _type(self, column: Column) -> Element:
        return self._element(tuple(node.dtype for node in column if node.dtype))

    def _node(self, column: Column) -> ScalarNode:
        if column not in self._done:
            is_literal = all(node.kind is ir.ScalarOp and not node.sizes for node in column)
            is_same = len(set(column)) == 1
            if len(column) == 1 or (is_literal and is_same):
                self._done[column] = column[0]
            elif is_literal or any(map(_is_float_cast, column)):
                self._done[column] = self._converted(column, is_literal)
            else:
                self._done[column] = self._alike(column)
        return self._done[column]

    def _converted(self, column: Column, is_literal: bool) -> ScalarNode:
        """A form in f32 lacks the casts that the others have."""
        if not {node.dtype for node in column} <= _FLOATS:
            raise _Mismatch
        element = self._type(column)
        origin = next((node.origin for node in column if _is_float_cast(node) and node.origin), None)
        if element is not DType.f32:
            wide = self._node(tuple(map(self._widened, column)))
            if isinstance(element, TypeParameter):
                return self._nodes.make(Narrow, None, [wide], (), element, origin=origin)
            return self._nodes.make(ir.ComputeOp, element, [wide], (), "cast", origin=origin)
        if is_literal:
            numbers = tuple(float(number_as(node.detail, DType.f32)) for node in column)
            if len(set(map(repr, numbers))) == 1:
                return column[0]
            name = f"constant{len(self.constants)}"
            self.constants[name] = numbers
            return self._nodes.make(Given, DType.f32, detail=name)
        narrow = self._node(tuple(node.args[0] if _is_float_cast(node) else node for node in column))
        return self._nodes.make(ir.ComputeOp, DType.f32, [narrow], (), "cast", origin=origin)

    def _widened(self, node: ScalarNode) -> ScalarNode:
        """An f32 that rounds to the node."""
        assert node.dtype is not None
        if node.dtype is DType.f32:
            return node
        if node.kind is ir.ScalarOp and not node.sizes:
            return self._nodes.make(ir.ScalarOp, DType.f32, detail=float(number_as(node.detail, node.dtype)))
        if _is_float_cast(node):
            return node.args[0]
        return self._nodes.make(ir.ComputeOp, DType.f32, [node], (), "cast")

    def _alike(self, column: Column) -> ScalarNode:
        first = column[0]
        if len({(n.kind, n.sizes, repr(n.detail), n.binds) for n in column}) > 1:
            raise _Mismatch
        args = [self._node(arg) for arg in _columns([node.args for node in column])]
        element = self._type(column) if first.dtype else None
        is_generic = isinstance(element, TypeParameter)
        if (
            is_generic
            and first.detail == "cast"
            and args[0].dtype is DType.f64
            and {n.dtype for n in column} <= _FLOATS
        ):
            return self._nodes.make(Narrow, None, args, (), element, origin=first.origin)
        may_be_generic = first.kind in (ir.LoadOp, ir.StoreOp, After) or first.detail == "where"
        if (
            is_generic or any(arg.dtype is None and old.dtype for arg, old in zip(args, first.args))
        ) and not may_be_generic:
            raise _Mismatch
        # What a load gives where it reads nothing is a number, which only a float type is made from.
        if is_generic and first.sizes[1:] not in ((), (1,)) and not {n.dtype for n in column} <= _FLOATS:
            raise _Mismatch
        dtype = element if isinstance(element, DType) else None
        return self._nodes.make(first.kind, dtype, args, first.sizes, first.detail, first.binds, first.origin)


def _columns(rows: Sequence[Sequence[T]]) -> list[tuple[T, ...]]:
    if len(set(map(len, rows))) > 1:
        raise _Mismatch
    return list(zip(*rows))


def grouped(count: int, unify: Callable[[list[int]], T | None]) -> list[tuple[list[int], T]]:
    """The forms in groups, each with what `unify` makes of it. That is never `None` for a single form."""
    if (whole := unify(list(range(count)))) is not None:
        return [(list(range(count)), whole)]
    groups: list[tuple[list[int], T]] = []
    for form in range(count):
        for place, (forms, _) in enumerate(groups):
            if (joined := unify([*forms, form])) is not None:
                groups[place] = [*forms, form], joined
                break
        else:
            alone = unify([form])
            assert alone is not None
            groups.append(([form], alone))
    return groups
