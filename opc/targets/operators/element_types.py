"""How Ascend spells the element types."""

from __future__ import annotations

from dataclasses import dataclass

from opc.shapes.dtypes import DType


@dataclass(frozen=True)
class AscendType:
    """`enumerator` and `code` are those of `DataType` in C++. `word` is the name in JSON files."""

    enumerator: str
    code: int
    word: str


ASCEND_TYPES = {
    DType.f32: AscendType("DT_FLOAT", 0, "float"),
    DType.f16: AscendType("DT_FLOAT16", 1, "float16"),
    DType.i8: AscendType("DT_INT8", 2, "int8"),
    DType.i32: AscendType("DT_INT32", 3, "int32"),
    DType.u8: AscendType("DT_UINT8", 4, "uint8"),
    DType.i16: AscendType("DT_INT16", 6, "int16"),
    DType.u16: AscendType("DT_UINT16", 7, "uint16"),
    DType.u32: AscendType("DT_UINT32", 8, "uint32"),
    DType.i64: AscendType("DT_INT64", 9, "int64"),
    DType.u64: AscendType("DT_UINT64", 10, "uint64"),
    DType.f64: AscendType("DT_DOUBLE", 11, "double"),
    DType.bool: AscendType("DT_BOOL", 12, "bool"),
    DType.bf16: AscendType("DT_BF16", 27, "bfloat16"),
}
BY_CODE = {type.code: dtype for dtype, type in ASCEND_TYPES.items()}
