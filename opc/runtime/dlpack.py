"""DLPack for the floats that NumPy lacks. Their bits travel as unsigned integers, under a corrected label."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from opc.shapes.dtypes import Array, DType, as_dtype

_UNSIGNED = 1
_CODES = {
    DType.bf16: 4,
    DType.f8e3m4: 7,
    DType.f8e4m3: 8,
    DType.f8e4m3b11fnuz: 9,
    DType.f8e4m3fn: 10,
    DType.f8e4m3fnuz: 11,
    DType.f8e5m2: 12,
    DType.f8e5m2fnuz: 13,
    DType.f8e8m0fnu: 14,
}
_BY_CODE = {code: dtype for dtype, code in _CODES.items()}
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
"""Where `dtype.code` lies in the struct that a capsule of each name holds."""
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _type_code(capsule: Any) -> ctypes.c_uint8:
    if (name := _name_of(capsule)) not in _CODE_OFFSETS:
        raise BufferError("__dlpack__ gave no unused DLPack capsule")
    return ctypes.c_uint8.from_address(_pointer_of(capsule, name) + _CODE_OFFSETS[name])


class _Relabelled:
    """A producer whose unusual floats are integers. `dtype` is then what they were."""

    dtype: DType | None = None

    def __init__(self, producer: Any) -> None:
        self._producer = producer

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._producer.__dlpack__(**options)
        if dtype := _BY_CODE.get((code := _type_code(capsule)).value):
            self.dtype, code.value = dtype, _UNSIGNED
        return capsule


def imported(producer: Any) -> Array:
    array = np.from_dlpack(source := _Relabelled(producer))
    return array.view(source.dtype.dtype) if source.dtype else array


def exported(array: Array, **options: Any) -> Any:
    if (code := _CODES.get(as_dtype(array.dtype))) is None:
        return array.__dlpack__(**options)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**options)
    _type_code(capsule).value = code
    return capsule
