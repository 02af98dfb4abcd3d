"""The keys of random ops. `draw` in `opc/model.h` gives the same."""

from __future__ import annotations

import ctypes
import operator
import os
import threading

_MASK = 2**64 - 1

stream = (ctypes.c_uint64 * 2)(int.from_bytes(os.urandom(8)), 0)
"""The seed, and how many keys were drawn from it. All models of a process share it, native ones too."""
_lock = threading.Lock()


def seed(number: int, /) -> None:
    """Start the random numbers of all models again, from this seed."""
    stream[0], stream[1] = operator.index(number) & _MASK, 0


def _mixed(bits: int) -> int:
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _MASK
    return bits ^ bits >> 31


def key(seed: int, count: int) -> int:
    return _mixed(_mixed(seed & _MASK) + (count + 1) * 0x9E3779B97F4A7C15 & _MASK) >> 1


def next_key() -> int:
    with _lock:
        stream[1] += 1
        return key(stream[0], stream[1] - 1)
