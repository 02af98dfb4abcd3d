"""3x3 convolutions of stride 1, in tiles of 4x4 results that take a quarter of the multiplications."""

from __future__ import annotations

import math
from collections.abc import Sequence

from opc.lowering.axes import Nest
from opc.lowering.nodes import ScalarNode
from opc.lowering.writer import KernelWriter
from opc.shapes import dims
from opc.shapes.dims import Index, Size
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType, unflatten
from opc.targets.cpu.schedule import estimate
from opc.targets.cpu.tiling.products import Product, flattened, plain_load, steps_of, stride_along
from opc.targets.cpu.tiling.tiler import BLOCK_BYTES, Method, call

SIDE, POINTS, MOST_TILES, PADDING = 4, 36, 24, 16
WIDTH = BLOCK_BYTES // 4
PLANE = MOST_TILES * WIDTH + PADDING
"""These are as in `winograd.h`."""
LEAST_CHANNELS, LEAST_PLACES = 32, 12 * 12
"""With fewer, the transforms or the tiles' unused parts cost what is saved."""
MAX_WEIGHTS, WEIGHTS_FOR_A_PLACE = 512 * 512, 400
"""Pairs of channels. The weights grow fourfold, and with few places, reading them takes too long."""


def _strides(load: ScalarNode, loops: Sequence[Index]) -> list[Size]:
    """Empty unless each loop has one."""
    strides = [stride_along(load.sizes[0], [loop]) for loop in loops]
    return [] if None in strides else [stride for stride in strides if stride is not None]


def suits_winograd(product: Product) -> bool:
    """For a product with constant weights, and its depth in the order of memory."""
    left, right, rows, depth = product.left, product.right, product.rows, product.depth
    if product.dtype is not DType.f32 or plain_load(left) is not left or plain_load(right) is not right:
        return False
    if len(rows) < 2 or len(depth) != 3 or (depth[0].extent, depth[1].extent) != (3, 3):
        return False
    slides = _strides(left, depth) == [*_strides(left, rows[-2:]), 1] and _strides(
        right, [*depth, product.column]
    )
    channels, places = (int(depth[2].extent), int(product.column.extent)), estimate(steps_of(rows[-2:]))
    is_light = math.prod(channels) <= min(MAX_WEIGHTS, WEIGHTS_FOR_A_PLACE * places)
    has_images = len(rows) == 2 or stride_along(left.sizes[0], rows[:-2]) is not None
    return (
        bool(slides)
        and has_images
        and min(channels) >= LEAST_CHANNELS
        and places >= LEAST_PLACES
        and is_light
    )


class Winograd(Method):
    at_once = 4

    def write_all(self, nest: Nest) -> None:
        tiler, product, writer = self.tiler, self.product, self.tiler.writer
        (*images, row, place), column, channels = product.rows, product.column, product.depth[2].extent
        grid = (
            *(loop.extent for loop in images),
            *(dims.ceildiv(loop.extent, SIDE) for loop in (row, place)),
        )
        tiles, columns = self.row_blocks(dims.product(grid), MOST_TILES), tiler.column_blocks(product)
        left, right = product.left.sizes[0], product.right.sizes[0]
        strides = _strides(product.right, [*product.depth, column])
        size = POINTS * channels * dims.ceildiv(WIDTH, self.width) * self.width
        number = flattened(product.matrices) * dims.ceildiv(column.extent, WIDTH) + columns.start // WIDTH
        weights = (
            product.right.detail,
            dims.substitute(right, {column: columns.start, **dict.fromkeys(product.depth, 0)}),
        )

        def pack(own: KernelWriter, result: int) -> None:
            with own.loops([*product.matrices, *columns.outer], own.top) as scope:
                sizes = columns.count, channels, *strides
                call(
                    own,
                    scope,
                    ("winograd::pack", self.width),
                    [(result, number * size), weights],
                    sizes,
                    4 * size,
                )

        shape = steps_of([*product.matrices, *columns.outer]), size
        packed = tiler.prepare(TensorType(DType.f32, shape), "pack", pack)
        with writer.loops([*self.outer_loops(nest), *tiles.outer, *columns.outer], writer.top) as scope:
            sums = writer.scratch(scope, DType.f32, POINTS * (PLANE + MOST_TILES * channels + PADDING))
            start = dims.substitute(left, dict.fromkeys((*product.rows, *product.depth), 0))
            image_stride = stride_along(left, images) if images else 0
            assert image_stride is not None
            sizes = (
                *(tiles.count, columns.count, tiles.start, row.extent, place.extent, channels),
                *(image_stride, *_strides(product.left, [row, place]), *strides),
            )
            buffers = [(sums, 0), (product.left.detail, start), (packed, number * size), weights]
            work = tiles.count * POINTS * channels * (WIDTH // self.lanes)
            call(
                writer,
                scope,
                ("winograd::product", self.lanes, self.vectors),
                buffers,
                sizes,
                work,
                self.multiply_adds,
            )
            corner, within = unflatten(tiles.position, grid), (self.pool.unique(SIDE), self.pool.unique(SIDE))
            values = dict(zip(images, corner)) | {column: columns.position}
            for loop, first, step in zip((row, place), corner[-2:], within):
                values[loop] = first * SIDE + step.dim
                if loop.extent % SIDE != 0:
                    writer.limits[step] = dims.minimum(loop.extent - first * SIDE, SIDE)
            at = flattened(within) * PLANE + tiles.inner.dim * WIDTH + columns.inner.dim
            body = tiler.nodes.replace(nest.body, {product.fold: tiler.load(sums, DType.f32, at)})
            loops = tiles.inner, *within, columns.inner
            writer.parallel(Nest(tiler.nodes, loops, tiler.nodes.substitute(body, values)), scope)
