"""A tensor as shape rules and decompositions see it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias, cast

from opc.errors import VerifyError
from opc.shapes import dims, dtypes
from opc.shapes.dims import Dim, Shape, Size
from opc.shapes.dtypes import DType
from opc.shapes.signature import Number
from opc.shapes.types import TensorType

if TYPE_CHECKING:
    from xdsl.ir import SSAValue

Literal: TypeAlias = Number | Dim


class Unknown(Exception):
    """A rule asked for a rank, a dtype or an axis that is not known. Its result is then unknown too."""


class Maker(Protocol):
    """What a value knows of the builder that made it."""

    def apply(self, name: str, /, *args: Any, **kwargs: Any) -> Any: ...

    def producer(self, value: Value) -> Any: ...

    def splat_of(self, value: Value) -> Number | None: ...


def _operator(name: str, reflected: bool = False) -> Any:
    def method(self: Operators, other: Any) -> Any:
        return self._apply(name, other, self) if reflected else self._apply(name, self, other)

    return method


class Operators:
    """Python's operators, as the ops of the same meaning."""

    def _apply(self, name: str, *operands: Any) -> Self:
        raise NotImplementedError

    def __neg__(self) -> Self:
        return self._apply("negative", self)

    def __abs__(self) -> Self:
        return self._apply("abs", self)

    def __invert__(self) -> Self:
        return self._apply("bitwise_invert", self)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __and__, __rand__ = _operator("bitwise_and"), _operator("bitwise_and", True)
    __or__, __ror__ = _operator("bitwise_or"), _operator("bitwise_or", True)
    __xor__, __rxor__ = _operator("bitwise_xor"), _operator("bitwise_xor", True)
    __lshift__, __rlshift__ = _operator("bitwise_left_shift"), _operator("bitwise_left_shift", True)
    __rshift__, __rrshift__ = _operator("bitwise_right_shift"), _operator("bitwise_right_shift", True)
    __lt__, __gt__ = _operator("less"), _operator("greater")
    __le__, __ge__ = _operator("less_equal"), _operator("greater_equal")


class Value(Operators):
    """An operand or a result. `==` is identity, so values can be keys; compare with `g.equal`.

    A Python number or a `Dim` is a rank-0 value with a `literal`. It takes the type of what it meets.
    """

    def __init__(
        self,
        type: TensorType,
        ssa: SSAValue | None = None,
        builder: Maker | None = None,
        literal: Literal | None = None,
    ) -> None:
        self.type, self.ssa, self.builder, self.literal = type, ssa, builder, literal

    def __repr__(self) -> str:
        return str(self.type if self.literal is None else self.literal)

    def _apply(self, name: str, *operands: Any) -> Any:
        assert self.builder is not None
        return self.builder.apply(name, *operands)

    @property
    def dtype(self) -> DType:
        if self.type.dtype is None:
            raise Unknown
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        if self.type.shape is None:
            raise Unknown
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return dims.product(self.shape)


def literal(number: Any) -> Value:
    if isinstance(number, float | complex):
        return Value(
            TensorType(DType.f64 if isinstance(number, float) else DType.c128, ()),
            literal=cast(float, number),
        )
    dtype = DType.bool if isinstance(number, bool) else DType.i64
    return Value(TensorType(dtype, (), (number + 0,)), literal=number)


def common_dtype(*values: Value, floats_win: bool = False) -> DType:
    """NumPy's promotion: a literal counts only if it is of a higher kind than every tensor."""
    tensors = [value.dtype for value in values if value.literal is None]
    if len(tensors) == len(values):
        return dtypes.promote(tensors, floats_win=floats_win)
    highest = max((dtype.kind for dtype in tensors), default=-1)
    higher = [value.dtype for value in values if value.literal is not None and value.dtype.kind > highest]
    if higher and highest == DType.f32.kind:
        higher = [DType.c64]  # A complex number takes the precision of the floats that it meets.
    return dtypes.promote(tensors + higher, floats_win=floats_win)


def check_fits(value: Value, dtype: DType) -> None:
    if isinstance(value.literal, int) and dtype.is_integer:
        low, high = dtype.limits
        if not low <= value.literal <= high:
            raise VerifyError(f"the number {value.literal} does not fit in {dtype}", code="dtype")
