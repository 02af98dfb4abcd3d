"""The type of a tensor."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opc.errors import UnsupportedError, VerifyError, VerifyTypeError
from opc.shapes import dims, grammar
from opc.shapes.dims import SIZE_TYPES, Dim, Shape, Size
from opc.shapes.dtypes import Array, DType, as_dtype

MAX_RANK = 32
MAX_TRACKED = 64
"""The most elements of an integer tensor whose values are tracked."""


def _as_size(entry: Any) -> Size:
    if entry is None or isinstance(entry, str):
        return dims.fresh() if entry is None else grammar.parse_dim(entry)
    try:
        return entry if isinstance(entry, Dim) else operator.index(entry)
    except TypeError:
        raise VerifyTypeError(f"{entry!r} is not a size", code="argument") from None


@dataclass(frozen=True)
class TensorType:
    """An element type and a shape, such as `f32[batch,2*n,?]`. While verifying, either may be `None`.

    A dim may also be given as text, or as `None` for `?`.

    `values` holds the elements of a small integer tensor, row by row, where inference knows them.
    They are a finding about the tensor and not part of the type: they neither print nor compare.
    """

    dtype: DType | None
    shape: Shape | None
    values: Shape | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.dtype is not None and type(self.dtype) is not DType:
            object.__setattr__(self, "dtype", as_dtype(self.dtype))
        if self.shape is not None and not (
            type(self.shape) is tuple and SIZE_TYPES.issuperset(map(type, self.shape))
        ):
            object.__setattr__(self, "shape", tuple(map(_as_size, self.shape)))

    @staticmethod
    def parse(text: str) -> TensorType:
        """Read `f32[n,3]`, `float32[N, 3]`, `1x3xf32` or `tensor<1x?xf32>`."""
        return TensorType(*grammar.parse_type(text))

    @staticmethod
    def of(array: Array) -> TensorType:
        return TensorType(as_dtype(array.dtype), array.shape)

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def is_known(self) -> bool:
        """Whether the inputs' sizes determine this type."""
        return self.dtype is not None and self.shape is not None and not any(map(dims.is_unknown, self.shape))

    @property
    def stored(self) -> TensorType:
        """What kernels see of a tensor of an encoded type: its bytes, or a last axis of two floats."""
        if self.dtype is None or not self.dtype.is_encoded:
            return self
        if self.dtype.is_narrow:
            return TensorType(DType.u8, self.shape)
        return TensorType(self.dtype.real, None if self.shape is None else (*self.shape, 2))

    def check_valid(self) -> None:
        shape = self.shape or ()
        fixed = [size for size in shape if isinstance(size, int) and size]
        if fixed and min(fixed) < 0:
            hint = "write ? or a name for a size that varies"
            raise VerifyError(f"{self} has a negative size", code="negative-size", hint=hint)
        if len(shape) > MAX_RANK:
            raise UnsupportedError(f"rank {len(shape)} is above the limit of {MAX_RANK}", code="limit")
        if math.prod(fixed) > dims.MAX_SIZE:
            raise UnsupportedError(f"{self} has more than 2^56 elements", code="limit")

    def substitute(self, values: Mapping[Any, Size]) -> TensorType:
        if self.shape is None:
            return self
        return TensorType(self.dtype, tuple(dims.substitute(size, values) for size in self.shape))

    def fixed(self) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """NumPy's shape and dtype, for a type without symbols."""
        assert self.shape is not None and self.dtype is not None
        return tuple(map(int, self.shape)), self.dtype.dtype

    def spell(self) -> str:
        """The text in the IR, where the inputs' `?` dims keep their numbers."""
        return f"{self.dtype or '?'}[{'*' if self.shape is None else ','.join(map(spell_size, self.shape))}]"

    def __str__(self) -> str:
        return f"{self.dtype or '?'}{'[*]' if self.shape is None else show_shape(self.shape)}"

    def __repr__(self) -> str:
        return f"TensorType.parse({str(self)!r})"


UNKNOWN = TensorType(None, None)


def spell_size(size: Size) -> str:
    return "?" if dims.is_unknown(size) else str(size)


def show_shape(shape: Shape) -> str:
    def show(size: Size) -> str:
        atom = dims.atom_of(size)
        return "?" if isinstance(atom, dims.Symbol) and atom.is_anonymous else spell_size(size)

    return f"[{','.join(map(show, shape))}]"


def strides(shape: Shape) -> Shape:
    """Row-major strides, in elements."""
    return tuple(dims.product(shape[axis + 1 :]) for axis in range(len(shape)))


def flat_index(index: Shape, shape: Shape) -> Size:
    return dims.total(i * stride for i, stride in zip(index, strides(shape), strict=True))


def unflatten(offset: Size, shape: Shape) -> Shape:
    """The index of the element at `offset`, which is within the tensor."""
    index: list[Size] = []
    for axis, (size, stride) in enumerate(zip(shape, strides(shape))):
        above = dims.floordiv(offset, stride)
        index.append(0 if size == 1 else above if set(shape[:axis]) <= {1} else dims.mod(above, size))
    return tuple(index)
