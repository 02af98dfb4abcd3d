"""Ops that define a size for the ops after them. The host program gives it its value."""

from __future__ import annotations

from collections.abc import Sequence

from opc.dialect.arguments import OptionalInteger, OptionalSize, Tensor, Text
from opc.dialect.builder import Builder
from opc.dialect.definition import Op
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType


class SizeDefinition(Op, abstract=True):
    has_effect = True
    symbol: str

    def result_count(self) -> int:
        return 0

    def infer(self) -> Sequence[TensorType]:
        return []

    def define(self, g: Builder) -> Size:
        """Its size in `g`, where its name may be taken, or its value known."""
        raise NotImplementedError


class ReadSize(SizeDefinition):
    """Names the i64 scalar `x` as the size `symbol`, which must lie from 0 to `bound`. Without a bound it
    may be negative, and is written `int(symbol)`."""

    x: Tensor
    symbol: Text
    bound: OptionalSize = None

    def define(self, g: Builder) -> Size:
        self.resolve()
        return g.read(self.x, self.symbol, vars(self).get("bound"))

    def infer(self) -> Sequence[TensorType]:
        is_scalar = self.x.type.dtype in (None, DType.i64) and self.x.type.shape in (None, ())
        self.require(is_scalar, "argument", f"it reads an i64 scalar, not {self.x}")
        return []


class Draw(SizeDefinition):
    """Each time that it runs, names a new random number below 2^63 as `int(symbol)`. With a `seed` the
    numbers follow from that alone; otherwise from `opc.seed`."""

    symbol: Text
    seed: OptionalInteger = None

    def define(self, g: Builder) -> Size:
        return g.random_key(self.arguments["seed"])
