"""Remembering what was computed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")
MAX_REMEMBERED = 1024


class cached_property(Generic[T]):
    """That of `functools`, without the lock that Python 3.11 holds for all instances of a class. A child
    that is forked while another thread holds that lock would wait for it for ever."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


def remember(memory: dict[Any, T], key: Any, value: T) -> T:
    """Drops the oldest entry. A plain dict, since a lookup in `cachetools.LRUCache` is 10 times slower."""
    if len(memory) >= MAX_REMEMBERED:
        memory.pop(next(iter(memory.copy())), None)
    memory[key] = value
    return value


extensions: list[str] = []
"""The ops and rules that the program has added to opc. No digest can cover their code."""
