"""The arrays of a call: taking inputs, and allocating results."""

from __future__ import annotations

import ctypes
import math
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from opc.errors import VerifyError
from opc.runtime import dlpack
from opc.shapes.dtypes import Array, DType, restored, stored
from opc.shapes.signature import Signature

POOLED_BYTES = 1 << 17
"""From this size on, fresh memory costs more in page faults than most kernels take to fill it."""
MAX_POOL_BYTES = 1 << 28
_MAX_POOL_BLOCKS = 256
"""A decoder returns two caches for each layer."""
_ALIGNMENT = 4096
"""A result that lies just ahead of an input within the page makes each load wait for the store before it.
Large arrays start a few bytes into a page, so results start with the page."""

# A deque's append and pop are atomic, so no lock is needed: a finalizer could not safely take one.
_free_blocks: deque[tuple[Array, int]] = deque()


class _Lease:
    """Owns a block for as long as any array views it."""

    def __init__(self, block: tuple[Array, int], size: int) -> None:
        self.block = block
        self.__array_interface__ = {
            "shape": (size,),
            "typestr": "|u1",
            "data": (block[1], False),
            "version": 3,
        }

    def __del__(self, free: deque[tuple[Array, int]] = _free_blocks, limit: int = MAX_POOL_BYTES) -> None:
        free.append(self.block)
        try:
            while len(free) > _MAX_POOL_BLOCKS or sum([memory.size for memory, _ in free.copy()]) > limit:
                free.popleft()
        except (IndexError, TypeError):
            pass


def _take_block(size: int) -> tuple[Array, int]:
    for _ in range(len(_free_blocks)):
        try:
            block = _free_blocks.pop()
        except IndexError:
            break
        if size <= block[0].size - _ALIGNMENT <= size + size // 4:
            return block
        _free_blocks.appendleft(block)
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory, address(memory) + -address(memory) % _ALIGNMENT


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An uninitialised dense array that aliases no live one."""
    size = math.prod(shape) * dtype.itemsize
    try:
        if size < POOLED_BYTES:
            return np.empty(shape, dtype)
        return np.asarray(_Lease(_take_block(size), size)).view(dtype).reshape(shape)
    except (MemoryError, ValueError):
        raise VerifyError(f"there is no memory for a tensor of shape {list(shape)}", code="memory") from None


def dense(array: Array) -> Array:
    """`array` if it is row-major, aligned and in native byte order, or else a copy that is."""
    if array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative:
        return array
    copy = allocate(array.shape, array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype)
    copy[...] = array
    return copy


def on_stored(
    call: Callable[[Sequence[Array]], list[Array]], signature: Signature
) -> Callable[[Sequence[Array]], list[Array]]:
    """`call`, which takes and gives encoded types in their stored form, on arrays of the types themselves."""
    if not signature.has_encoded_types:
        return call
    dtypes = [type.dtype for type in signature.outputs.values() if type.dtype]
    return lambda arrays: list(map(restored, call(list(map(stored, arrays))), dtypes))


def _address_reader() -> Callable[[Sequence[Array]], list[int]]:
    """`array.ctypes.data` would add 1 us to a call for each array. In NumPy's C ABI the pointer is first."""
    read, header = ctypes.c_size_t.from_address, object.__basicsize__

    def direct(arrays: Sequence[Array]) -> list[int]:
        return [read(id(array) + header).value for array in arrays]

    probe = np.empty(1)
    if sys.implementation.name == "cpython" and direct([probe]) == [probe.ctypes.data]:
        return direct
    return lambda arrays: [array.ctypes.data for array in arrays]


addresses = _address_reader()


def address(array: Array) -> int:
    return addresses([array])[0]


def as_array(value: Any, name: str, dtype: DType | None = None) -> Array:
    """An input as a NumPy array in native byte order. Python numbers and lists take the type `dtype`."""
    try:
        if isinstance(value, np.ndarray | np.generic):
            array = np.asarray(value)
        elif hasattr(value, "__dlpack__"):
            array = _from_dlpack(value)
        else:
            array = np.asarray(value)
            if dtype and isinstance(value, int | float | complex | list | tuple) and _holds(dtype, array):
                array = np.array(value, dtype.dtype)
    except (TypeError, ValueError, OverflowError, BufferError, RuntimeError, MemoryError) as error:
        raise VerifyError(f"input {name!r} cannot be read as an array: {error}", code="input-type") from None
    return array if array.dtype.isnative else dense(array)


def _holds(dtype: DType, array: Array) -> bool:
    return not array.size or array.dtype.kind in ("b", "iu", "iuf", "iufc")[dtype.kind]


def _from_dlpack(tensor: Any) -> Array:
    tensor = tensor.detach() if getattr(tensor, "requires_grad", False) else tensor
    # PyTorch may keep a negation or a conjugation as a flag, which DLPack drops.
    tensor = tensor.resolve_neg().resolve_conj() if hasattr(tensor, "resolve_neg") else tensor
    # A tensor that PyTorch knows to be zero has no memory.
    if hasattr(tensor, "_is_zerotensor") and tensor._is_zerotensor():
        tensor = sys.modules["torch"].zeros(tensor.shape, dtype=tensor.dtype)
    for read in (np.from_dlpack, dlpack.imported):
        with suppress(BufferError, RuntimeError):
            return read(tensor)
    return np.asarray(tensor)
