"""What a call does to its inputs. The function itself stays pure: these ops only say it to the caller."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opc.dialect.arguments import Integer, OptionalData, OptionalElementType, OptionalIntegers, Tensor, Text
from opc.dialect.definition import Op
from opc.dialect.ops.creation import Constant
from opc.shapes.types import TensorType


class Marker(Op, abstract=True):
    has_effect = True
    x: Tensor

    def result_count(self) -> int:
        return 0

    def infer(self) -> Sequence[TensorType]:
        return []


class Donate(Marker):
    """The caller gives up the input `x`, whose memory may become an output."""


class WriteBack(Marker):
    """After a call, the caller's array for the input `x` holds the output of that name."""

    output: Text


class Keep(Marker):
    """The input `x` is state: a session keeps the output of that name, and passes it to the next call. It
    starts as the constant `value`, broadcast, if there is one. A session stores its `axis` outermost."""

    output: Text
    value: OptionalData = None
    dtype: OptionalElementType = None
    shape: OptionalIntegers = None
    axis: Integer = 0

    @classmethod
    def prepare(cls, arguments: dict[str, Any]) -> None:
        Constant.prepare(arguments)
