"""Which unit a product goes to, by the vendor's published rates."""

from __future__ import annotations

from opc.shapes import dims
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType

SUM_TYPES = {DType.f16: DType.f32, DType.bf16: DType.f32, DType.f32: DType.f32, DType.i8: DType.i32}
"""For each type of factor that the Cube takes."""
MAX_BYTE_DEPTH = (2**31 - 1) // 128**2
"""Beyond it a sum might saturate on the Cube, where opc's integers wrap."""
_SIDE, _OPEN_SIZE = 16, 256
# For each core and cycle.
_MULTIPLY_ADDS, _L0A_BYTES, _L0B_BYTES, _VECTOR_ELEMENTS = {1: 8192, 2: 4096, 4: 1024}, 256, 128, 64


def lanes_of(dtype: DType) -> int:
    """The elements of a block, which is the depth of a fractal."""
    return 32 // dtype.itemsize


def expected(size: Size) -> int:
    """A size that is left open is taken to be large."""
    return int(dims.substitute(size, dict.fromkeys(dims.variables(size), _OPEN_SIZE)))


def favours_cube(dtype: DType, rows: Size, columns: Size, depth: Size) -> bool:
    """Whether a Cube core, which pads to whole fractals, takes fewer cycles than its two vector cores."""
    m, n, k = map(expected, (rows, columns, depth))
    height, width, length = (
        -(-size // unit) * unit for size, unit in ((m, _SIDE), (n, _SIDE), (k, lanes_of(dtype)))
    )
    loads = (height / _L0A_BYTES + width / _L0B_BYTES) * length * dtype.itemsize
    cube = max(height * width * length / _MULTIPLY_ADDS[dtype.itemsize], loads)
    # A multiplication and an addition, after a conversion of what is not f32.
    instructions = 2 if dtype is DType.f32 else 3
    return cube < instructions * m * n * k / (2 * _VECTOR_ELEMENTS)
