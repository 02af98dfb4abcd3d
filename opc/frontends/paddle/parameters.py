"""The `.pdiparams` file: tensors one after another, in the order of their names, which it does not hold."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from opc.errors import LFS_POINTER, Location, ParseError, UnsupportedError, is_lfs_pointer
from opc.frontends.source import Source
from opc.shapes.dtypes import Array, DType
from opc.shapes.types import TensorType

SUFFIX = ".pdiparams"
TYPE_CODES = {
    0: DType.bool,
    1: DType.i16,
    2: DType.i32,
    3: DType.i64,
    4: DType.f16,
    5: DType.f32,
    6: DType.f64,
    20: DType.u8,
    21: DType.i8,
    22: DType.bf16,
    23: DType.c64,
    24: DType.c128,
    36: DType.u16,
    37: DType.u32,
    38: DType.u64,
}
_MAX_DESCRIPTION = 1024
_MAX_VERSION = 255
"""A greater number is no later version, but other data."""
_SAME_SAVE = "use the .json and the .pdiparams from one call of paddle.jit.save"


def sibling(path: Path, suffix: str) -> Path:
    """The model's other file, whose suffix may be in capitals."""
    capital = path.with_suffix(suffix.upper())
    return capital if capital.exists() and not path.with_suffix(suffix).exists() else path.with_suffix(suffix)


def _varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield number
            number = shift = 0


class _TensorReader:
    def __init__(self, source: Source, file: BinaryIO) -> None:
        self.source, self.file = source, file
        self.left = file.seek(0, io.SEEK_END)
        file.seek(0)

    def take(self, count: int, name: str) -> bytes:
        if count > self.left:
            raise self.source.error(
                f"the file ends within the parameter {name!r}", "copy or download it again"
            )
        self.left -= count
        return self.file.read(count)

    def number(self, width: int, name: str) -> int:
        return int.from_bytes(self.take(width, name), "little")

    def damaged(self, name: str) -> ParseError:
        return self.source.error(f"the header of the parameter {name!r} is damaged", _SAME_SAVE)

    def tensor(self, name: str, declared: TensorType) -> Array:
        # Versions and sequence offsets, then a protobuf with the element type (field 1) and the dims (2).
        outer, offsets, inner = (self.number(width, name) for width in (4, 8, 4))
        if offsets or max(outer, inner) > _MAX_VERSION:
            raise self.damaged(name)
        if version := max(outer, inner):
            message = f"the parameter {name!r} has format version {version}, and opc reads version 0"
            raise UnsupportedError(message, code="version", location=Location(self.source.name))
        if (length := self.number(4, name)) > _MAX_DESCRIPTION:
            raise self.damaged(name)
        fields = list(_varints(self.take(length, name)))
        if fields[:1] != [1 << 3] or set(fields[2::2]) - {2 << 3} or len(fields) % 2:
            raise self.damaged(name)
        stored = TensorType(TYPE_CODES.get(fields[1]), tuple(fields[3::2]))
        if stored.dtype is None:
            if declared.dtype:
                raise self.damaged(name)
            message = f"the parameter {name!r} has an element type that opc lacks"
            raise UnsupportedError(message, code="dtype", location=Location(self.source.name))
        if stored != declared:
            raise self.source.error(
                f"the parameter {name!r} is {declared}, but the file has {stored}", _SAME_SAVE
            )
        shape, dtype = stored.fixed()
        data = self.take(math.prod(shape) * dtype.itemsize, name)
        try:
            return np.frombuffer(data, dtype).reshape(shape)
        except ValueError:
            raise self.damaged(name) from None


def read_parameters(program: Source, declared: Mapping[str, TensorType]) -> Iterator[tuple[str, Array]]:
    """One parameter at a time, so that the file is never in memory as a whole."""
    if program.path is None:
        raise program.error("the model has parameters, which lie in a second file", "give the model's path")
    path = sibling(program.path, SUFFIX)
    if not path.exists():
        raise program.error(f"the parameters are missing: there is no {path.name} beside it", _SAME_SAVE)
    source = Source.at(path)
    head = source.read(64)
    if is_lfs_pointer(head):
        raise source.error(f"the file is {LFS_POINTER}")
    if head.startswith(b"\x80"):
        raise source.error("the file is a pickle from paddle.save, which opc does not load", _SAME_SAVE)
    with source.open() as file:
        reader = _TensorReader(source, file)
        for name in sorted(declared):
            yield name, reader.tensor(name, declared[name])
        if reader.left:
            raise source.error(
                f"the file holds more than the program's {len(declared)} parameters", _SAME_SAVE
            )
