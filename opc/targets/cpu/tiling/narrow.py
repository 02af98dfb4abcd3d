"""Products with weights that stay narrow in memory: half floats, and scaled codes of 4 or 8 bits."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

from opc.dialect import loop as ir
from opc.lowering.nodes import ScalarNode
from opc.lowering.writer import KernelWriter
from opc.shapes import dims
from opc.shapes.dims import Index, Size
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType, unflatten
from opc.targets.cpu.tiling.floats import Floats
from opc.targets.cpu.tiling.products import Product, flattened, in_order, steps_of, stride_along
from opc.targets.cpu.tiling.tiler import Address, ProductBlock, Tiler, call

BLOCK_SIZES = (1024, 512, 256, 128, 64, 32, 16, 8)
CHUNK, CHUNK_WORDS = 32, 10
"""The activations that share a scale when they are rounded, and the words that they then take."""
_EXACT = 2**24
"""Up to here f32 has every whole number."""


class Halves(Floats):
    def multiply(self, block: ProductBlock) -> None:
        (left, rows, deep), weight = self.left(block), self.product.right.args[0]
        right = self.panels_of(weight), self.first_panel(block) * self.length * self.width
        function = "narrow::halves", int(weight.dtype is DType.bf16), self.lanes, self.vectors
        self.call(
            block, function, [left, right, rows, self.depth_table(self.product.depth, deep)], self.length
        )


def _is(node: ScalarNode, function: str) -> bool:
    return node.kind is ir.ComputeOp and node.detail == function


def _range(node: ScalarNode) -> tuple[float, float]:
    """Of an integer."""
    assert node.dtype is not None
    low, high = node.dtype.limits
    last = node.args[-1] if node.args else node
    number = last.detail if last.kind is ir.ScalarOp and not last.sizes else -1
    if node.kind is ir.ScalarOp and not node.sizes:
        return number, number
    if _is(node, "bitwise_and") and number >= 0:
        return 0, number
    if _is(node, "bitwise_right_shift") and number >= 0:
        least, most = _range(node.args[0])
        return int(least) >> number, int(most) >> number
    if _is(node, "cast") and last.dtype and last.dtype.is_integer:
        least, most = _range(last)
        return (least, most) if low <= least and most <= high else (low, high)
    return low, high


def _uncast(node: ScalarNode) -> ScalarNode:
    """Without the casts to floats, which at most round."""
    while _is(node, "cast") and node.dtype and node.dtype.is_float:
        node = node.args[0]
    return node


def _cannot_wrap(difference: ScalarNode) -> bool:
    if difference.dtype in (DType.i32, DType.i64):
        return all(abs(end) < _EXACT for arg in difference.args for end in _range(arg))
    return bool(difference.dtype and difference.dtype.is_float)


@dataclass(frozen=True)
class Coded:
    """A weight as `(code - zero) * scale`, with a code from 0 to below `2**bits`. The scale and the zero
    are the same for each `step` of a `block` of the depth."""

    code: ScalarNode
    zero: ScalarNode
    scale: ScalarNode
    bits: int
    block: Index
    step: Index


def coded(tiler: Tiler, product: Product) -> Coded | None:
    weight, f32 = _uncast(product.right), DType.f32
    orders = (
        [weight.args, weight.args[::-1]] if _is(weight, "multiply") and weight.dtype is f32 else [(weight, 1)]
    )
    for steps, scale in orders:
        steps = _uncast(steps)
        code, zero = steps.args if _is(steps, "subtract") and _cannot_wrap(steps) else (steps, 0)
        code = _uncast(code)
        if not (code.dtype and code.dtype.is_integer):
            continue
        low, high = map(int, _range(code))
        if high - low < 256 and abs(low) < 256:
            parts = (
                tiler.compute("subtract", DType.i32, tiler.compute("cast", DType.i32, code), low),
                tiler.compute("subtract", f32, tiler.compute("cast", f32, zero), low),
                tiler.compute("cast", f32, scale),
            )
            if found := _in_blocks(tiler, product, parts, 4 if high - low < 16 else 8):
                return found
    return None


def _in_blocks(tiler: Tiler, product: Product, parts: tuple[ScalarNode, ...], bits: int) -> Coded | None:
    length, extents = int(steps_of(product.depth)), tuple(loop.extent for loop in product.depth)
    for size in (-(-length // CHUNK) * CHUNK, *(size for size in BLOCK_SIZES if size < length)):
        block, step = tiler.nodes.pool.unique(-(-length // size)), tiler.nodes.pool.unique(size)
        position = step.dim + (block.dim * size if size < length else 0)
        _, zero, scale = tiler.nodes.substitute(parts, dict(zip(product.depth, unflatten(position, extents))))
        if step not in zero.free | scale.free:
            position = position if length % size == 0 else dims.minimum(position, length - 1)
            (code,) = tiler.nodes.substitute(
                parts[:1], dict(zip(product.depth, unflatten(position, extents)))
            )
            return Coded(code, zero, scale, bits, block, step)
    return None


class Codes(Floats):
    def __init__(self, tiler: Tiler, product: Product, weight: Coded) -> None:
        super().__init__(tiler, product)
        self.weight = weight

    def multiply(self, block: ProductBlock) -> None:
        (left, rows, deep), (right, sizes) = self.left(block), self.right(block)
        function = "narrow::codes", self.weight.bits, self.lanes, self.vectors
        self.call(block, function, [left, *right, rows, self.depth_table(self.product.depth, deep)], *sizes)

    def right(self, block: ProductBlock) -> tuple[list[Address], list[Size]]:
        """Where the block's codes, scales and zeros start, and the sizes that describe them."""
        tiler, weight, i32, in_word = self.tiler, self.weight, DType.i32, 32 // self.weight.bits
        word = self.pool.unique(weight.step.extent // in_word)

        def shifted(k: int) -> ScalarNode:
            (code,) = tiler.nodes.substitute([weight.code], {weight.step: word.dim * in_word + k})
            return tiler.compute("bitwise_left_shift", i32, code, k % 4 * 8 + k // 4 * 4)

        def panels(value: ScalarNode, *depth: Index) -> Address:
            return self.packed_by_element(value, depth), self.first_panel(block) * steps_of(
                depth
            ) * self.width

        words = reduce(lambda a, b: tiler.compute("bitwise_or", i32, a, b), map(shifted, range(in_word)))
        buffers = [panels(words, weight.block, word), panels(weight.scale, weight.block)]
        if weight.zero.free:
            buffers.append(panels(weight.zero, weight.block))
        else:
            lane = self.pool.unique(self.width)
            buffers.append((tiler.stored(weight.zero, [lane], "pack").detail, 0))
        return buffers, [self.length, weight.block.extent, word.extent, self.width * bool(weight.zero.free)]


class Rounded(Codes):
    """The activations are rounded to 8 bits first, so that the products are of integers."""

    tile_rows, at_once = 4, 4

    def multiply(self, block: ProductBlock) -> None:
        tiler, product, load = self.tiler, self.product, self.product.left
        outer = in_order(load.free - {*product.rows, *product.depth})
        loops, pitch = [*outer, *product.rows], dims.ceildiv(self.length, CHUNK) * CHUNK_WORDS
        if load.kind is not ir.LoadOp or stride_along(load.sizes[0], product.depth) != 1:
            load = tiler.stored(load, [*loops, *product.depth], "copy")

        def write(writer: KernelWriter, result: int) -> None:
            source = load.detail, dims.substitute(load.sizes[0], dict.fromkeys(product.depth, 0))
            with writer.loops(loops, writer.top) as scope:
                buffers = [(result, flattened(loops) * pitch), source]
                call(
                    writer, scope, ("rounded::round_row", self.lanes), buffers, [self.length], 2 * self.length
                )

        left = tiler.prepare(TensorType(DType.i32, (steps_of(loops), pitch)), "round", write)
        start = (flattened(outer) * steps_of(product.rows) + block.rows.start) * pitch
        right, sizes = self.right(block)
        function = "rounded::product", self.lanes, self.vectors, self.tile_rows
        self.call(block, function, [(left, start), *right], *sizes)
