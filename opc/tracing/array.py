"""The array object of the Array API: what traced arrays and those with data have in common."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from opc.dialect.definition import definitions
from opc.dialect.value import Operators
from opc.errors import VerifyIndexError, VerifyTypeError, VerifyValueError
from opc.shapes import dims
from opc.shapes.dims import Shape, Size
from opc.shapes.types import TensorType

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
DEVICE = "cpu"


def check_device(device: object) -> None:
    if device not in (None, DEVICE):
        raise VerifyValueError(f"the only device is {DEVICE!r}, not {device!r}", code="device")


def plain(argument: Any) -> Any:
    """Sizes, axes and options, with Python numbers in place of arrays that have data."""
    if isinstance(argument, np.ndarray | np.generic) or (
        isinstance(argument, Array) and hasattr(argument, "_data")
    ):
        return np.asarray(argument).tolist()
    return tuple(map(plain, argument)) if isinstance(argument, list | tuple) else argument


def _in_place(name: str) -> Any:
    def method(self: Array, other: Any, /) -> Any:
        return self._update(self._apply(name, self, other))

    return method


class OpenDType:
    """The element type of an array that was traced as `?`. It is false, as an unknown type is."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "?"


class Array(Operators):
    """An array of `opc.array_api`. Under `jit`, `trace` and `grad`, and in a `Graph`, it has no data."""

    @property
    def type(self) -> TensorType:
        raise NotImplementedError

    def _update(self, result: Any) -> Any:
        """Take the elements of the result of an in-place operator."""
        raise NotImplementedError

    def _view(self, op: str, *arguments: Any) -> Any:
        """The result of an op that only moves elements. As in NumPy, a write to either shows in both."""
        raise NotImplementedError

    def __getitem__(self, key: Any, /) -> Any:
        raise NotImplementedError

    @property
    def shape(self) -> Shape:
        if self.type.shape is None:
            raise VerifyValueError(
                f"the rank of {self.type} is not known until the call", code="unknown-type"
            )
        return self.type.shape

    @property
    def dtype(self) -> Any:
        return self.type.dtype or OpenDType(self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        return dims.product(self.shape)

    @property
    def device(self) -> str:
        return DEVICE

    @property
    def T(self) -> Any:
        return self._view("transpose")

    @property
    def mT(self) -> Any:
        if self.ndim < 2:
            raise VerifyIndexError(f"{self.type} is not a stack of matrices", code="rank", op="mT")
        return self._view("transpose", [*range(self.ndim - 2), -1, -2])

    def astype(self, dtype: Any) -> Any:
        return self._apply("cast", self, dtype)

    def reshape(self, *shape: Any) -> Any:
        return self._view("reshape", plain(shape[0] if len(shape) == 1 else shape))

    def to_device(self, device: str, /, *, stream: None = None) -> Any:
        check_device(device)
        return self

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *API_VERSIONS):
            message = f"the Array API versions are {', '.join(API_VERSIONS)}, not {api_version!r}"
            raise VerifyValueError(message, code="version")
        # The standard has an array name its library. Nothing in this folder calls it.
        return import_module("opc.array_api")

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            hint = f"; call opc.array_api.{name} on it" * (name in definitions())
            raise AttributeError(f"an opc.Array has no attribute {name!r}{hint}")

    def _fitted(self, result: Any) -> Any:
        """The result of an in-place operator, which keeps the type and the shape of this array."""
        own, new = self.type, result.type
        if own.dtype and new.dtype and own.dtype is not new.dtype:
            if own.dtype.kind < new.dtype.kind:
                raise VerifyTypeError(f"{own} cannot hold the result {new} in place", code="dtype")
            result = result.astype(own.dtype)
        keeps_shape = own.shape in (None, new.shape)
        return result if keeps_shape else self._apply("broadcast_to", result, own.shape)

    def __pos__(self) -> Any:
        return self._apply("positive", self)

    def __eq__(self, other: object, /) -> Any:
        return NotImplemented if isinstance(other, str | None) else self._apply("equal", self, other)

    def __ne__(self, other: object, /) -> Any:
        return NotImplemented if isinstance(other, str | None) else self._apply("not_equal", self, other)

    def __floordiv__(self, other: Any, /) -> Any:
        return self._apply("floored_quotient", self, other)

    def __rfloordiv__(self, other: Any, /) -> Any:
        return self._apply("floored_quotient", other, self)

    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("subtract"), _in_place("multiply")
    __itruediv__, __ifloordiv__ = _in_place("divide"), _in_place("floored_quotient")
    __imod__, __ipow__, __imatmul__ = _in_place("remainder"), _in_place("pow"), _in_place("matmul")
    __iand__, __ior__, __ixor__ = _in_place("bitwise_and"), _in_place("bitwise_or"), _in_place("bitwise_xor")
    __ilshift__, __irshift__ = _in_place("bitwise_left_shift"), _in_place("bitwise_right_shift")

    def __hash__(self) -> int:
        return id(self)

    def __len__(self) -> int:
        if not self.ndim:
            raise VerifyTypeError("an array of rank 0 has no length", code="rank")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))
