"""Assertions on the elements of tensors."""

from __future__ import annotations

from collections.abc import Sequence

from opc.dialect.arguments import Tensor, Text
from opc.dialect.builder import Builder
from opc.dialect.primitives import Assertion, Read
from opc.dialect.value import Value
from opc.errors import ASSERTION_FAILED, VerifyError
from opc.shapes.dims import Shape
from opc.shapes.dtypes import Array, DType


class Check(Assertion):
    """Fails the call unless every element of `condition` is true. It runs even if its result, which is
    true, is not used."""

    condition: Tensor
    message: Text = "a condition on the elements must hold"

    @property
    def failure(self) -> str:
        return f"{ASSERTION_FAILED}: {self.message}"

    def result_dtype(self) -> DType:
        self.require(self.condition.dtype.is_bool, "dtype", f"it takes bool, not {self.condition.dtype}")
        return DType.bool

    def result_shape(self) -> Shape:
        return ()

    def strict(self, g: Builder) -> Value | None:
        if self.condition.rank == 0 and self.condition.literal is None:
            return None
        return g.check(g.reduce(g.coerce(self.condition, DType.bool), "all"), self.message)

    def simplify(self, g: Builder) -> Value | None:
        return self.condition if g.splat_of(self.condition) else None

    def reads(self, index: Shape, inner: Shape) -> Sequence[Read]:
        return [Read(self.condition, ())]

    def reference(self, *operands: Array) -> Array:
        if not operands[0]:
            raise VerifyError(self.failure, code="assertion")
        return operands[0]
