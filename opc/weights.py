"""The data of constants. Large ones stay out of the IR's text, which names them by their content."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO
from weakref import WeakValueDictionary, finalize

import numpy as np

from opc.errors import LFS_POINTER, OpcError, ParseError, UnsupportedError, is_lfs_pointer
from opc.shapes.dtypes import Array, DType, as_dtype, restored, stored

FORMAT_VERSION = 1
VERSION_KEY = "opc.version"
MAX_INLINE = 1024
"""The most elements of a constant that are written in the text."""

_alive: WeakValueDictionary[str, Weight] = WeakValueDictionary()


def _cannot_change(array: Any) -> bool:
    """Whether an array is a view of `bytes`. A mapped file can change, and can end a process by shrinking."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return isinstance(array, bytes)


def spell_number(number: Any) -> str:
    """Python leaves out the sign of a NaN, which `copysign` reads."""
    if isinstance(number, complex | np.complexfloating):
        return f"{spell_number(number.real)}+{spell_number(number.imag)}j".replace("+-", "-")
    text = str(number).lower()
    return "-nan" if text == "nan" and np.signbit(number) else text


class _OpenFile:
    """It stays readable when its name is removed, or given to another file."""

    def __init__(self, path: Path) -> None:
        self.path, self._descriptor = path, os.open(path, os.O_RDONLY)
        finalize(self, os.close, self._descriptor)

    def read(self, offset: int, count: int) -> bytes:
        return os.pread(self._descriptor, count, offset)


class Weight:
    """An immutable array. Two are equal when their type and their bytes are."""

    def __init__(self, array: Array) -> None:
        self.dtype, self.shape = as_dtype(array.dtype), array.shape
        is_ready = array.dtype == self.dtype.dtype and array.flags.c_contiguous and array.flags.aligned
        array = array if is_ready and _cannot_change(array) else np.array(array, self.dtype.dtype, order="C")
        if self.dtype is DType.bool:
            array = np.asarray(array.view(np.uint8) != 0)
        array.flags.writeable = False
        self._array: Array | None = array
        self._copy: tuple[_OpenFile, int] | None = None
        self.name = self._name_for(self.bytes)
        # Holding the first of its twins keeps the name resolvable for as long as any of them lives.
        self._twin = None if (first := _alive.setdefault(self.name, self)) is self else first
        self._array = first._array = array if (shared := first._array) is None else shared

    def _name_for(self, data: bytes | memoryview) -> str:
        digest = hashlib.sha256(self.preamble.encode())
        digest.update(data)
        return f"w{digest.hexdigest()[:24]}"

    @property
    def array(self) -> Array:
        if (array := self._array) is None:
            assert self._copy is not None
            file, offset = self._copy
            if self._name_for(data := file.read(offset, self.nbytes)) != self.name:
                hint = "compile the model again from its file"
                raise ParseError(f"the weights {file.path} were changed", code="weights", hint=hint)
            array = self._array = np.frombuffer(data, self.dtype.dtype).reshape(self.shape)
        return array

    def evict(self) -> None:
        """Give up the memory, if a file has a copy. `array` then reads that."""
        if self._copy:
            self._array = None
        if self._twin:
            self._twin.evict()

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def preamble(self) -> str:
        """What the digest in its name covers before the bytes."""
        return f"{self.dtype}{self.shape}"

    @property
    def bytes(self) -> memoryview:
        return self.array.reshape(-1).view(np.uint8).data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Weight) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def is_inline(self) -> bool:
        return math.prod(self.shape) <= MAX_INLINE

    def __str__(self) -> str:
        if not self.is_inline:
            return f'"{self.name}"'
        # NumPy prints the shortest digits that give the same bits back.
        numbers = self.array.astype(self.dtype.wide.dtype).reshape(-1)
        return f"[{', '.join(map(spell_number, numbers))}]"

    @staticmethod
    def named(name: str) -> Weight:
        if (weight := _alive.get(name)) is None:
            hint = "keep the .safetensors file that was saved with the model beside it"
            raise ParseError(f"the weight {name!r} is missing or was changed", code="weights", hint=hint)
        return weight


def serialize(weights: Iterable[Weight]) -> list[memoryview]:
    """The pieces of a safetensors file. That library's own writer would copy all weights in memory."""
    # Wide elements come first, so that each tensor is aligned.
    ordered = sorted(weights, key=lambda weight: (-weight.dtype.itemsize, weight.name))
    header: dict[str, Any] = {"__metadata__": {VERSION_KEY: str(FORMAT_VERSION)}}
    end = 0
    for weight in ordered:
        offsets = [end, end := end + weight.nbytes]
        array = stored(weight.array)
        dtype = as_dtype(array.dtype).name.upper()
        header[weight.name] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
        if weight.dtype.is_encoded:
            header["__metadata__"][weight.name] = weight.dtype.name
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [memoryview(len(text).to_bytes(8, "little") + text), *(weight.bytes for weight in ordered)]


def is_weights_file(path: Path) -> bool:
    """Whether opc wrote it, as far as its header tells."""
    with path.open("rb") as file:
        return f'{{"__metadata__":{{"{VERSION_KEY}":'.encode() in file.read(64)


def load(path: Path) -> list[Weight]:
    """The weights of a file. `Weight.named` finds them while the list is alive."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file, path.open("rb") as stream:
            notes = file.metadata() or {}
            version = notes.get(VERSION_KEY, "1")
            if version == str(FORMAT_VERSION):
                # The library has checked that the tensors fill the file after its header, without gaps.
                stream.seek(8 + int.from_bytes(stream.read(8), "little"))
                return [_read(stream, file.get_slice(name), notes.get(name)) for name in file.offset_keys()]
    except (SafetensorError, OSError, ValueError, OpcError) as error:
        raise ParseError(f"cannot read the weights {path}: {_cause(path, error)}", code="weights") from None
    message = f"the weights {path} have format version {version}, and this opc reads {FORMAT_VERSION}"
    raise UnsupportedError(message, code="version", hint="upgrade opc")


def note_copies(path: Path, weights: Iterable[Weight]) -> None:
    """Let weights be evicted, since this file was just written with them, or loaded."""
    file = _OpenFile(path)
    length = int.from_bytes(file.read(0, 8), "little")
    header = json.loads(file.read(8, length))
    for weight in weights:
        weight._copy = file, 8 + length + header[weight.name]["data_offsets"][0]


def _read(stream: BinaryIO, tensor: Any, encoded: str | None) -> Weight:
    dtype, shape = as_dtype(tensor.get_dtype().lower()).dtype, tensor.get_shape()
    array = np.frombuffer(stream.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
    return Weight(restored(array, as_dtype(encoded)) if encoded else array)


def _cause(path: Path, error: Exception) -> str:
    with contextlib.suppress(OSError), path.open("rb") as file:
        if is_lfs_pointer(file.read(64)):
            return f"it is {LFS_POINTER}"
    return str(error)
