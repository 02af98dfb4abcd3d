"""`dense<...>` literals, read bit for bit. xDSL takes hex floats for integers and expands splats."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Attribute

from opc.caching import cached_property
from opc.dialect.attributes import tensor_type
from opc.errors import Location, ParseError, UnsupportedError
from opc.shapes.dtypes import Array, DType, convert

_ELEMENT = re.compile(r"[^\s\[\],]+")
_FLOAT = re.compile(r"0x[0-9a-fA-F]+|[-+]?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?")
_INTEGER = re.compile(r"-?(0x[0-9a-fA-F]{1,40}|[0-9]{1,40})")
_PAIRS_AS_LISTS = str.maketrans("()", "[]")
_TRUTHS = {"true": True, "false": False, "1": True, "-1": True, "0": False}


@dataclass(frozen=True)
class Dense:
    """A literal, decoded on first use: one in an attribute that nothing reads may be of any type."""

    keyword: str
    text: str
    type: Attribute
    location: Location

    @cached_property
    def dtype(self) -> DType:
        dtype = tensor_type(self.type).dtype
        assert dtype is not None
        return dtype

    @cached_property
    def shape(self) -> tuple[int, ...]:
        shape = tensor_type(self.type).shape
        if shape is None or not all(isinstance(size, int) for size in shape):
            raise ParseError(f"a literal needs a fixed shape, not {self.type}", location=self.location)
        return tuple(map(int, shape))

    @cached_property
    def elements(self) -> Array:
        """The elements, row by row. A splat has just one."""
        text = self.text.strip()
        if "__elided__" in text[:20] or self.keyword == "dense_resource":
            cause = "were left out of the text" if "__elided__" in text[:20] else "are in a resource blob"
            hint = "print the module with its constants as dense<...>, or pass them as inputs"
            message = f"the elements of this {self.type} {cause}"
            raise UnsupportedError(message, code="constant", location=self.location, hint=hint)
        try:
            if text.startswith('"'):
                return _from_blob(text, self.dtype, math.prod(self.shape))
            if not self.dtype.is_complex:
                return _from_words(_words(text, self.shape), self.dtype)
            shape = (2,) if text.startswith("(") else (*self.shape, 2)
            words = _words(text.translate(_PAIRS_AS_LISTS), shape)
            return _from_words(words, self.dtype.real).view(self.dtype.dtype)
        except ValueError as error:
            message = f"bad literal of type {self.type}: {error}"
            raise ParseError(message, code="constant", location=self.location) from None


def _from_blob(text: str, dtype: DType, count: int) -> Array:
    if not text.startswith('"0x') or not text.endswith('"'):
        raise ValueError('a string of elements must read "0x..."')
    data = np.frombuffer(bytes.fromhex(text[3:-1]), np.uint8)
    if dtype.is_bool and data.size == -(-count // 8) != count:
        return np.unpackbits(data, count=count, bitorder="little").astype(bool)
    if data.size not in (count * dtype.itemsize, dtype.itemsize):
        raise ValueError(f"it has {data.size} bytes, and needs {count * dtype.itemsize}")
    return data.astype(bool) if dtype.is_bool else data.view(dtype.dtype)


def _words(text: str, shape: tuple[int, ...]) -> list[str]:
    words: list[str] = _ELEMENT.findall(text)
    if words == [text]:
        return words
    if len(words) != math.prod(shape):
        raise ValueError(f"it has {len(words)} elements, and needs {math.prod(shape)}")
    if words:
        nesting = "0"
        for size in reversed(shape):
            nesting = f"[{','.join([nesting] * size)}]"
        if "".join(_ELEMENT.sub("0", text).split()) != nesting:
            raise ValueError("its brackets do not follow the shape")
    return words


def _from_words(words: list[str], dtype: DType) -> Array:
    is_valid = _TRUTHS.__contains__ if dtype.is_bool else (_FLOAT if dtype.is_float else _INTEGER).fullmatch
    for word in words:
        if not is_valid(word):
            raise ValueError(f"{word[:40]} is not a value of {dtype}")
    if dtype.is_bool:
        return np.array([_TRUTHS[word] for word in words], bool)
    if dtype.is_integer:
        return _bit_patterns(words, dtype)
    is_hex = np.array([word.startswith("0x") for word in words], bool)
    numbers = convert(np.array([0.0 if word.startswith("0x") else float(word) for word in words]), dtype)
    for position in np.flatnonzero(np.isinf(numbers)):
        raise ValueError(f"{words[position]} is out of range for {dtype}")
    numbers[is_hex] = _bit_patterns([words[position] for position in np.flatnonzero(is_hex)], dtype)
    return numbers


def _bit_patterns(words: list[str], dtype: DType) -> Array:
    """MLIR's `i8` has no sign, so both -1 and 255 name its pattern of all ones."""
    limit = 1 << dtype.bits
    least = 0 if dtype.is_unsigned else -limit // 2
    numbers = [int(word, 16 if "x" in word else 10) for word in words]
    for word, number in zip(words, numbers):
        if not least <= number < limit:
            raise ValueError(f"{word[:40]} is out of range for {dtype}")
    return np.array([number % limit for number in numbers], f"u{dtype.itemsize}").view(dtype.dtype)
