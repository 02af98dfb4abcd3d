"""Seeing a fold as a matrix product: which factor is which, and which loops are its rows and columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from opc.dialect import loop as ir
from opc.dialect.function import FusionOp
from opc.dialect.operation import GraphOp
from opc.dialect.ops.contraction import Contract
from opc.lowering.nodes import ScalarNode, depending_on
from opc.passes.indices import indices_in
from opc.shapes import dims
from opc.shapes.dims import Index, Size
from opc.shapes.types import flat_index


def has_contraction(fusion: FusionOp) -> bool:
    return any(isinstance(op, GraphOp) and op.definition is Contract for op in fusion.block.ops)


def steps_of(loops: Iterable[Index]) -> Size:
    return dims.product(loop.extent for loop in loops)


def flattened(loops: Sequence[Index]) -> Size:
    return flat_index(tuple(loop.dim for loop in loops), tuple(loop.extent for loop in loops))


def stride_along(at: Size, loops: Sequence[Index]) -> Size | None:
    """The stride, if the loops together step evenly through an address."""
    parts = dims.linear(at, loops[-1])
    if parts is None or indices_in([parts[0]]):
        return None
    return parts[0] if indices_in([at - parts[0] * flattened(loops)]).isdisjoint(loops) else None


def plain_load(node: ScalarNode) -> ScalarNode | None:
    """The unconditional load that a factor is, or is the widening of."""
    load = node.args[0] if node.kind is ir.ComputeOp and node.detail == "cast" else node
    return load if load.kind is ir.LoadOp and not load.args and load.sizes[1] == 1 else None


@dataclass(frozen=True)
class Product:
    """`left` is read in place, an element at a time. `right` is read as vectors along `column`."""

    fold: ScalarNode
    left: ScalarNode
    right: ScalarNode
    rows: tuple[Index, ...]
    column: Index

    @property
    def depth(self) -> tuple[Index, ...]:
        return self.fold.binds

    @property
    def left_address(self) -> tuple[Size, Size] | None:
        """The part that the depth does not move, and the part that nothing else does."""
        if (load := plain_load(self.left)) is None:
            return None
        terms = (dims.from_terms([term]) for term in dims.terms(load.sizes[0]))
        deep = dims.total(term for term in terms if not indices_in([term]).isdisjoint(self.depth))
        return (load.sizes[0] - deep, deep) if indices_in([deep]) <= set(self.depth) else None


def products_in(loops: Sequence[Index], stores: Sequence[ScalarNode]) -> list[Product]:
    """The ways to see the one fold of a nest as a product."""
    folds = [node for node in depending_on(stores, loops) if node.kind is ir.FoldOp]
    if len(folds) != 1 or any(node.kind is ir.RunningOp for node in depending_on(stores, loops)):
        return []
    (fold,), found = folds, []
    is_product = len(fold.args) == 2 and fold.binds and fold.dtype and fold.dtype.is_float
    if not is_product or not all(store.free >= set(loops) for store in stores):
        return []
    for left, right in (fold.args, fold.args[::-1]):
        rows = tuple(loop for loop in loops if loop in left.free and loop not in right.free)
        columns = [loop for loop in loops if loop in right.free and loop not in left.free]
        if columns and (product := Product(fold, left, right, rows, columns[-1])).left_address:
            found.append(product)
    return found
