"""Comparisons. Integers compare by value, even where no one type holds both operands."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from opc.dialect.builder import Builder
from opc.dialect.ops.elementwise import BinaryElementwise, ScalarFunction
from opc.dialect.value import Value
from opc.shapes import logic
from opc.shapes.dims import Dim
from opc.shapes.dtypes import Array, DType


class _Comparison(BinaryElementwise, abstract=True):
    is_predicate = True
    compute: ClassVar[Callable[..., Array]]

    def result_dtype(self) -> DType:
        if any(x.type.dtype and x.dtype.is_complex for x in self.tensors):
            self.require(type(self).on_complex is not None, "dtype", "complex numbers have no order")
        return DType.bool

    def operand_dtypes(self) -> list[DType]:
        common = super().operand_dtypes()[0]
        has_size = any(isinstance(x.literal, Dim) for x in self.tensors)
        return [DType.i64 if has_size and common.is_integer and common.bits < 64 else common] * 2

    def strict(self, g: Builder) -> Any:
        if any(x.dtype.is_inexact for x in self.tensors):
            return super().strict(g)
        common = self.operand_dtypes()[0]
        if common.is_float:
            # Only a signed type and u64 meet in a float, which would round them.
            signs = (x if not x.dtype.is_unsigned else 0 for x in self.tensors)
            unsigned = (g.cast(x, DType.u64) for x in self.tensors)
            negative = next(x for x in self.tensors if not x.dtype.is_unsigned) < 0
            return g.where(negative, g.apply(self.name, *signs), g.apply(self.name, *unsigned))
        # A number beyond the type's range compares with every element as it does with 0.
        numbers = [x.literal if isinstance(x.literal, int) else 0 for x in self.tensors]
        if not all(common.limits[0] <= number <= common.limits[1] for number in numbers):
            return g.full(self.out_shape, bool(type(self).compute(*np.array(numbers, object))), DType.bool)
        return super().strict(g)


class _Primitive(ScalarFunction, _Comparison, abstract=True):
    pass


class Equal(_Primitive):
    """`x == y`."""

    compute = np.equal
    on_sizes = logic.equal
    on_bools = staticmethod(lambda x, y: ~(x ^ y))


class NotEqual(_Primitive):
    """`x != y`."""

    compute = np.not_equal
    on_sizes = logic.unequal
    on_bools = operator.xor


class Less(_Primitive):
    """`x < y`."""

    compute = np.less
    on_sizes = logic.less
    on_bools = staticmethod(lambda x, y: ~x & y)


class LessEqual(_Primitive):
    """`x <= y`."""

    compute = np.less_equal
    on_sizes = staticmethod(lambda x, y: logic.at_least(y, x))
    on_bools = staticmethod(lambda x, y: ~x | y)


class Greater(_Comparison):
    """`x > y`."""

    compute = np.greater

    def decompose(self, g: Builder) -> Value:
        return g.less(self.y, self.x)


class GreaterEqual(_Comparison):
    """`x >= y`."""

    compute = np.greater_equal

    def decompose(self, g: Builder) -> Value:
        return g.less_equal(self.y, self.x)
