"""A cast whose element type is that of another tensor."""

from __future__ import annotations

from opc.dialect.arguments import Tensor
from opc.dialect.builder import Builder, Composite
from opc.dialect.value import Value


class CastLike(Composite):
    """Converts `x` to the element type of `like`, which may be open until the call."""

    x: Tensor
    like: Tensor

    def decompose(self, g: Builder) -> Value:
        return g.cast(self.x, self.like.dtype)
