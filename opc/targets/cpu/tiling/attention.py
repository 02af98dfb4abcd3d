"""Attention: a product, work on each of its rows, and a second product of those rows.

All three run on a block of rows at a time, so the matrix of scores is never in memory.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from opc.dialect import loop as ir
from opc.dialect.function import FusionOp, returned
from opc.dialect.operation import GraphOp, value_of
from opc.dialect.primitives import Scan
from opc.lowering.axes import Nest
from opc.lowering.elements import Elements, Splits
from opc.lowering.lower import operands_of, routine_of
from opc.lowering.nodes import ScalarNode
from opc.lowering.writer import Scope
from opc.passes.indices import indices_in, loops_of
from opc.shapes import dims
from opc.shapes.dims import Index, Shape
from opc.targets.cpu.tiling.choice import repays
from opc.targets.cpu.tiling.floats import Direct, Floats
from opc.targets.cpu.tiling.products import (
    Product,
    flattened,
    has_contraction,
    plain_load,
    products_in,
    steps_of,
)
from opc.targets.cpu.tiling.tiler import Machine, Tiler

BLOCK_ROWS = 24
MAX_STAGES = 4


@dataclass(frozen=True)
class _Stage:
    """A row of `value` has `element` at `column`. The next stage reads it by `loads`, each at its index."""

    value: SSAValue
    column: Index
    element: ScalarNode
    loads: dict[ScalarNode, Shape]


def chain_to(fusion: FusionOp, length: int = MAX_STAGES) -> list[FusionOp]:
    """The fusions from an earlier product on, each of which is read by the next alone."""
    for value in operands_of(fusion) if length else ():
        source = value.owner
        if (
            not isinstance(source, FusionOp)
            or len(source.results) > 1
            or routine_of(source)
            or source.parent is not fusion.parent
        ):
            continue
        scans = any(isinstance(op, GraphOp) and issubclass(op.definition, Scan) for op in source.block.ops)
        if scans or any(use.operation.parent_op() is not fusion for use in value.uses):
            continue
        # Scores come from a product, and are what row-wise work reads.
        if has_contraction(source) and not has_contraction(fusion):
            return [source, fusion]
        if not has_contraction(source) and (earlier := chain_to(source, length - 1)):
            return [*earlier, fusion]
    return []


def _stages(tiler: Tiler, last: Elements, loops: set[Index]) -> list[_Stage] | None:
    """The stages before `last`, if each is read within one row, which `loops` choose."""
    stages: list[_Stage] = []
    reader = last
    for fusion in reversed(tiler.fusions[:-1]):
        value = fusion.results[0]
        loads = reader.loads_of(value)
        rows = {index[:-1] for index in loads.values()}
        column = loops_of(tiler.nodes.pool.over(value_of(value).shape[-1:], loops))
        if len(rows) != 1 or not column or any(plain_load(load) is not load for load in loads):
            return None
        (row,) = rows
        if indices_in(row) != loops:
            return None
        reader = tiler.elements(fusion)
        element = reader.element(returned(fusion.block)[0], (*row, column[0].dim), 1)
        stages.insert(0, _Stage(value, column[0], element, loads))
    return stages


def _second_product(last: Elements, weights: SSAValue, splits: Splits) -> tuple[Nest, Product] | None:
    loops, stores = last.stores(splits)
    loads = last.loads_of(weights)
    found = (p for p in products_in(loops, stores) if p.left in loads and p.rows and p.dtype.is_float)
    second = next(found, None) if len(loads) == 1 else None
    return (Nest(last.nodes, loops, tuple(stores)), second) if second else None


def _groups_of_heads(tiler: Tiler, second: Product) -> Splits:
    """Heads that share their keys and values get a loop of their own, and so become rows of one product."""
    splits, pool, heads = {}, tiler.nodes.pool, second.fold.free - {second.column}
    for application in (found for size in second.right.sizes for found in dims.applications(size)):
        head, count = dims.atom_of(application.args[0]), application.args[-1]
        divides = application.function is dims.FLOORDIV and isinstance(count, int) and count > 1
        if divides and isinstance(head, Index) and head in heads and head.extent % count == 0:
            splits[head] = pool.unique(head.extent // count), pool.unique(count)
    return splits


def plan_attention(
    chain: Sequence[FusionOp], machine: Machine, constants: Collection[SSAValue]
) -> Callable[[], None] | None:
    """What writes the chain as one kernel, if it is an attention."""
    tiler, weights = Tiler(chain, machine, constants), chain[-2].results[0]
    nodes, writer, last = tiler.nodes, tiler.writer, tiler.elements(chain[-1])
    if (found := _second_product(last, weights, {})) and (splits := _groups_of_heads(tiler, found[1])):
        found = _second_product(last := tiler.elements(chain[-1]), weights, splits)
    if found is None or last.borders():
        return None
    nest, second = found
    if not repays(tiler, second, uses_once=True) or tiler.is_constant(second.right):
        return None
    if not (stages := _stages(tiler, last, set(nest.loops) - {second.column})):
        return None

    inner = [*second.rows, stages[0].column]
    firsts = products_in(inner, [tiler.store(0, stages[0].element, flattened(inner))])
    first = next((p for p in firsts if p.rows and p.column == stages[0].column and p.dtype.is_float), None)
    if first is None:
        return None
    row_loops = first.rows
    rows = writer.blocks(steps_of(row_loops), BLOCK_ROWS)
    outer = [loop for loop in nest.loops if loop not in (*row_loops, second.column)]

    def multiply(product: Product, stores: Sequence[ScalarNode], scope: Scope) -> None:
        columns = tiler.column_blocks(product)
        with writer.loops(columns.outer, scope) as inner:
            (Floats if tiler.is_constant(product.right) else Direct)(tiler, product).write(
                stores, rows, columns, inner
            )

    def write() -> None:
        with writer.loops([*outer, *rows.outer], writer.top) as scope:
            staged: dict[ScalarNode, ScalarNode] = {}
            for stage in stages:
                dtype, length = ir.dtype_of(stage.value), stage.column.extent
                buffer, start = (
                    writer.scratch(scope, dtype, rows.inner.extent * length),
                    rows.inner.dim * length,
                )
                (store,) = nodes.replace(
                    [tiler.store(buffer, stage.element, start + stage.column.dim)], staged
                )
                staged = {
                    load: tiler.load(buffer, dtype, start + index[-1]) for load, index in stage.loads.items()
                }
                if stage is stages[0]:
                    multiply(first, [store], scope)
                else:
                    body = nodes.substitute([store], Floats(tiler, first).row_loops(rows))
                    writer.parallel(Nest(nodes, (rows.inner, stage.column), body), scope)
            multiply(replace(second, left=staged[second.left], rows=row_loops), nest.body, scope)
        tiler.finish()

    return write
