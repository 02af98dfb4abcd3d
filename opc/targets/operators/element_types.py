"""How Ascend spells the element types."""

from __future__ import annotations

from dataclasses import dataclass

from opc.shapes.dtypes import TYPE_CODES, DType


@dataclass(frozen=True)
class AscendType:
    """`enumerator` and `code` are those of `ge::DataType`. `word` is the name in JSON files."""

    enumerator: str
    code: int
    word: str


def _spelled(dtype: DType) -> AscendType:
    word = {DType.f32: "float", DType.f64: "double"}.get(dtype, dtype.value)
    return AscendType("DT_BF16" if dtype is DType.bf16 else f"DT_{word.upper()}", TYPE_CODES[dtype], word)


ASCEND_TYPES = {dtype: _spelled(dtype) for dtype in TYPE_CODES}
BY_CODE = {code: dtype for dtype, code in TYPE_CODES.items()}
