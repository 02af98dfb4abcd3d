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
from opc.lowering.elements import Elements
from opc.lowering.lower import operands_of, routine_of
from opc.lowering.nodes import ScalarNode
from opc.passes.indices import indices_in, loops_of
from opc.shapes.dims import Index, Shape
from opc.targets.cpu.tiling.blocks import TILE_ROWS, Machine, Tiler
from opc.targets.cpu.tiling.products import Product, has_contraction, plain_load, products_in

BLOCK_ROWS = 4 * TILE_ROWS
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


def plan_attention(
    chain: Sequence[FusionOp], machine: Machine, constants: Collection[SSAValue]
) -> Callable[[], None] | None:
    """What writes the chain as one kernel, if it is an attention."""
    tiler = Tiler(chain, machine, constants)
    nodes, writer, last = tiler.nodes, tiler.writer, tiler.elements(chain[-1])
    loops, stores = last.stores()
    weights = last.loads_of(chain[-2].results[0])
    second = next((p for p in products_in(loops, stores) if plain_load(p.left) in weights and p.rows), None)
    if second is None or len(weights) > 1 or not tiler.repays(second) or tiler.is_constant(second.right):
        return None
    row = second.rows[-1]
    outer = [loop for loop in loops if loop not in (row, second.column)]
    stages = _stages(tiler, last, {*outer, row})
    if not stages or second.left not in weights:
        return None
    rows = writer.blocks(row.extent, BLOCK_ROWS)

    def first_product(store: ScalarNode) -> Product | None:
        found = products_in([row, stages[0].column], [store])
        return next((p for p in found if p.rows == (row,) and p.column == stages[0].column), None)

    if first_product(tiler.store(0, stages[0].element, row.dim + stages[0].column.dim)) is None:
        return None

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
                if stage is not stages[0]:
                    body = nodes.substitute([store], {row: rows.position})
                    writer.parallel(Nest(nodes, (rows.inner, stage.column), body), scope)
                elif first := first_product(store):
                    columns = tiler.column_blocks(first)
                    with writer.loops(columns.outer, scope) as inner:
                        tiler.write(first, [store], rows, columns, inner)
            product = replace(second, left=staged[second.left], rows=(row,))
            columns = tiler.column_blocks(product)
            with writer.loops(columns.outer, scope) as inner:
                tiler.write(product, stores, rows, columns, inner)
        tiler.finish()

    return write
