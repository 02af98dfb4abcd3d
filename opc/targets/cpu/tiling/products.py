"""Seeing a fold as a matrix product: which factor is which, and which loops are its rows and columns."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from opc.dialect import loop as ir
from opc.dialect.function import FusionOp
from opc.dialect.operation import GraphOp
from opc.dialect.ops.contraction import Contract
from opc.lowering.nodes import ScalarNode, depending_on
from opc.passes.indices import indices_in
from opc.shapes import dims
from opc.shapes.dims import Index, Size
from opc.shapes.dtypes import DType, promote
from opc.shapes.types import flat_index
from opc.targets.cpu.schedule import estimate


def contraction_in(fusion: FusionOp) -> GraphOp | None:
    return next(
        (op for op in fusion.block.ops if isinstance(op, GraphOp) and op.definition is Contract), None
    )


def has_contraction(fusion: FusionOp) -> bool:
    return contraction_in(fusion) is not None


def steps_of(loops: Iterable[Index]) -> Size:
    return dims.product(loop.extent for loop in loops)


def flattened(loops: Sequence[Index]) -> Size:
    return flat_index(tuple(loop.dim for loop in loops), tuple(loop.extent for loop in loops))


def in_order(loops: Iterable[Index]) -> list[Index]:
    return sorted(loops, key=lambda loop: int(loop.name[1:]))


def stride_along(at: Size, loops: Sequence[Index]) -> Size | None:
    """The stride, if the loops together step evenly through an address."""
    parts = dims.linear(at, loops[-1])
    if parts is None or indices_in([parts[0]]):
        return None
    return parts[0] if indices_in([at - parts[0] * flattened(loops)]).isdisjoint(loops) else None


def separated(at: Size, loops: Collection[Index]) -> tuple[Size, Size] | None:
    """The part of an address that the loops do not move, and the part that nothing else does."""
    terms = (dims.from_terms([term]) for term in dims.terms(at))
    own = dims.total(term for term in terms if not indices_in([term]).isdisjoint(loops))
    return (at - own, own) if indices_in([own]) <= set(loops) else None


def plain_load(node: ScalarNode) -> ScalarNode | None:
    """The unconditional load that a factor is, or is the widening of."""
    load = node.args[0] if node.kind is ir.ComputeOp and node.detail == "cast" else node
    is_exact = load is node or (load.dtype and node.dtype and promote([load.dtype, node.dtype]) is node.dtype)
    return load if is_exact and load.kind is ir.LoadOp and not load.args and load.sizes[1] == 1 else None


@dataclass(frozen=True)
class Product:
    """`left` is read in place, an element at a time. `right` is read as vectors along `column`."""

    fold: ScalarNode
    left: ScalarNode
    right: ScalarNode
    rows: tuple[Index, ...]
    column: Index
    depth: tuple[Index, ...]

    @property
    def dtype(self) -> DType:
        assert self.fold.dtype is not None
        return self.fold.dtype

    @property
    def matrices(self) -> list[Index]:
        """The loops that choose one of the right operand's matrices."""
        return in_order(self.right.free - {self.column, *self.depth})

    def in_memory_order(self) -> Product:
        """With its depth in the order in which the left operand lies."""
        assert self.left_address is not None
        parts = {loop: dims.linear(self.left_address[1], loop) for loop in self.depth}
        strides = {loop: abs(estimate(part[0])) for loop, part in parts.items() if part}
        is_known = len(strides) == len(parts)
        return replace(self, depth=tuple(sorted(strides, key=lambda k: -strides[k]))) if is_known else self

    @property
    def left_address(self) -> tuple[Size, Size] | None:
        load = plain_load(self.left)
        return separated(load.sizes[0], self.depth) if load else None


def products_in(loops: Sequence[Index], stores: Sequence[ScalarNode]) -> list[Product]:
    """The ways to see the one fold of a nest as a product."""
    folds = [node for node in depending_on(stores, loops) if node.kind is ir.FoldOp]
    if len(folds) != 1 or any(node.kind is ir.RunningOp for node in depending_on(stores, loops)):
        return []
    (fold,), found = folds, []
    is_product = len(fold.args) == 2 and fold.binds and fold.detail == "sum"
    if not is_product or not all(store.free >= set(loops) for store in stores):
        return []
    for left, right in (fold.args, fold.args[::-1]):
        rows = tuple(loop for loop in loops if loop in left.free and loop not in right.free)
        columns = [loop for loop in loops if loop in right.free and loop not in left.free]
        if columns and (product := Product(fold, left, right, rows, columns[-1], fold.binds)).left_address:
            found.append(product)
    return found
