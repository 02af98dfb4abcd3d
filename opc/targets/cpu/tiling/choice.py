"""Choosing whether a product is tiled, which operand is which, and by what method."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from xdsl.ir import SSAValue

from opc.dialect.function import FusionOp
from opc.dialect.operation import value_of
from opc.lowering.axes import Nest
from opc.lowering.nodes import ScalarNode
from opc.shapes import dims
from opc.shapes.dims import Index, Size
from opc.shapes.dtypes import DType
from opc.targets.cpu.schedule import estimate
from opc.targets.cpu.tiling.bytes import Bytes, is_of_bytes
from opc.targets.cpu.tiling.floats import Direct, Floats
from opc.targets.cpu.tiling.narrow import CHUNK, Codes, Halves, Rounded, coded
from opc.targets.cpu.tiling.products import (
    Product,
    contraction_in,
    plain_load,
    products_in,
    steps_of,
    stride_along,
)
from opc.targets.cpu.tiling.tiler import BLOCK_ROWS, Machine, Method, Tiler
from opc.targets.cpu.tiling.winograd import Winograd, suits_winograd

LEAST_WORK = 1 << 13
"""Multiplications below which the general schedule is as quick, and compiles sooner."""
PACKING_COST = 8
TRANSPOSING_COST = 12
"""For one vector, in multiply-adds."""


def repays(tiler: Tiler, product: Product, uses_once: bool = False) -> bool:
    """With `uses_once` the right operand is not packed, so even one row repays."""
    rows, columns, depth = (estimate(steps_of(x)) for x in (product.rows, [product.column], product.depth))
    has_reuse = uses_once or rows >= 4 or tiler.is_constant(product.right)
    is_wide = 2 * columns >= tiler.machine.lanes(product.dtype)
    is_large = depth >= 4 and estimate(steps_of(product.fold.free)) * depth >= LEAST_WORK
    return (product.dtype.is_float or is_of_bytes(product)) and has_reuse and is_wide and is_large


def _cost(tiler: Tiler, product: Product, stores: Sequence[ScalarNode]) -> float:
    """Multiply-adds of vectors. Infinite where packing would swell the operand, as it would patches."""
    lanes, columns = tiler.machine.lanes(product.dtype), estimate(product.column.extent)
    packed, results = (estimate(steps_of(node.free)) for node in (product.right, product.fold))
    load = plain_load(product.right)
    if load and packed > 2 * estimate(value_of(tiler.operands[load.detail]).size):
        return math.inf
    vectors = results / columns * math.ceil(columns / lanes)
    # A tile of one vector, or of few rows, waits on loads and latency.
    total = vectors * estimate(steps_of(product.depth)) * (1.5 if columns <= lanes else 1)
    if not tiler.is_constant(product.right) and Floats(tiler, product).stride_in_place is None:
        total += packed / lanes * PACKING_COST
    return total + vectors * TRANSPOSING_COST * (stride_along(stores[0].sizes[0], [product.column]) != 1)


def _method(tiler: Tiler, product: Product) -> Method:
    if is_of_bytes(product):
        return Bytes(tiler, product.in_memory_order())
    if not tiler.is_constant(product.right):
        # One block of rows would read the packed panels only once.
        is_once = dims.interval(steps_of(product.fold.free - product.right.free))[1] <= BLOCK_ROWS
        return (Direct if is_once else Floats)(tiler, product)
    product, load = product.in_memory_order(), plain_load(product.right)
    if product.dtype is DType.f32 and load and load.dtype in (DType.f16, DType.bf16):
        return Halves(tiler, product)
    if product.dtype is DType.f32 and (weight := coded(tiler, product)):
        contraction = contraction_in(tiler.fusions[-1])
        may_round = contraction and contraction.arguments().get("may_round")
        rounds = may_round and weight.bits == 4 and weight.step.extent % CHUNK == 0
        return (Rounded if rounds else Codes)(tiler, product, weight)
    return (Winograd if suits_winograd(product) else Floats)(tiler, product)


def _adjacent_rows(product: Product, at: Size) -> tuple[Index, ...]:
    """Where results lie along the rows, those of them that form one run. Otherwise all."""
    runs = (product.rows[first:] for first in range(len(product.rows)))
    return next((rows for rows in runs if stride_along(at, rows) == 1), product.rows)


def tile_product(fusion: FusionOp, machine: Machine, constants: Collection[SSAValue]) -> None:
    tiler = Tiler([fusion], machine, constants)
    elements = tiler.elements(fusion)
    loops, stores = elements.stores()
    nest = Nest(tiler.nodes, loops, tuple(stores)).simplified()
    candidates = [p for p in products_in(nest.loops, nest.body) if repays(tiler, p)]
    costs = {product: _cost(tiler, product, nest.body) for product in candidates}
    if min(costs.values(), default=math.inf) == math.inf:
        return
    product = min(candidates, key=costs.__getitem__)
    product = replace(product, rows=_adjacent_rows(product, nest.body[0].sizes[0]))
    for border in elements.borders():
        tiler.writer.parallel(border, tiler.writer.top)
    _method(tiler, product).write_all(nest)
    tiler.finish()
