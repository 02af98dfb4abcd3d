"""What a function reads beside its array arguments, so that `jit` can tell when a trace is out of date.

That is its closure, the globals that it names, and the attributes of the objects among these and among its
arguments, `self` above all. Of a module, it is the attributes that the function names.
"""

from __future__ import annotations

import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from opc.errors import OpcError
from opc.runtime.arrays import as_array
from opc.shapes.dtypes import Array
from opc.tracing.trees import is_array

MAX_WATCHED = 10_000
"""With more places than this to compare, tracing again on each call is the safe answer."""
_MISSING = object()
_PLAIN_HOLDERS = ("types", "argparse", "collections")
"""The modules of Python itself whose objects only hold what a program puts there."""


class _Capture(NamedTuple):
    """A place, and what it held. The function may itself change one that is not `of_object`, as a counter."""

    read: Callable[[], Any]
    same: Callable[[Any, Any], bool]
    expected: Any
    of_object: bool


def _same_objects(found: list[Any], expected: list[Any]) -> bool:
    return len(found) == len(expected) and all(map(operator.is_, found, expected))


def _cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


@dataclass(frozen=True)
class _Content:
    shape: tuple[int, ...]
    dtype: Any
    data: bytes


_contents: WeakValueDictionary[int, _Content] = WeakValueDictionary()


def _holds(array: Array, content: _Content) -> bool:
    """`startswith` compares memory without a copy."""
    is_alike = array.shape == content.shape and array.dtype == content.dtype
    has_buffer = array.flags.c_contiguous and array.dtype.kind in "biuf" and array.size
    return is_alike and content.data.startswith(array.data if has_buffer else array.tobytes())


def _content_of(thing: Any) -> _Content:
    """One copy serves all the traces that saw it."""
    array = _captured(thing)
    if not (content := _contents.get(id(thing))) or not _holds(array, content):
        content = _contents[id(thing)] = _Content(array.shape, array.dtype, array.tobytes())
    return content


def _captured(thing: Any) -> Array:
    return as_array(thing, "a captured array")


def _can_change(array: Any) -> bool:
    try:
        data: Any = _captured(array)
    except OpcError:
        return False
    while isinstance(data, np.ndarray) and not data.flags.writeable:
        data = data.base
    return isinstance(data, np.ndarray) and not isinstance(array, np.generic)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names_in(constant) if isinstance(constant, CodeType) else ()


def _is_the_programs(kind: Any) -> bool:
    """Whether a module, a class or a function is none of Python, NumPy or opc, which no trace depends on."""
    name = kind.__name__ if isinstance(kind, ModuleType) else getattr(kind, "__module__", None)
    package = (name or "").partition(".")[0]
    return package not in sys.stdlib_module_names and package not in ("numpy", "opc")


def _is_own_module(thing: Any) -> bool:
    return isinstance(thing, ModuleType) and _is_the_programs(thing)


class Captures:
    """Made before a trace, and settled after it."""

    def __init__(self, function: Any, arguments: Iterable[Any]) -> None:
        self._watches: list[_Capture] = []
        self._pending = deque([(function, True), *((argument, True) for argument in arguments)])
        seen: dict[int, Any] = {}
        while self._pending and len(seen) <= MAX_WATCHED:
            thing, of_object = self._pending.popleft()
            if not isinstance(thing, int | float | str | ModuleType | None) and id(thing) not in seen:
                seen[id(thing)] = thing
                self._visit(thing, of_object)
        if self._pending:
            self._watches = [_Capture(object, operator.is_, None, True)]

    def settle(self) -> None:
        self._watches = [w for w in self._watches if w.of_object or w.same(w.read(), w.expected)]

    def are_unchanged(self) -> bool:
        for read, same, expected, _ in self._watches:  # noqa: SIM110  (a generator would slow each call)
            if not same(read(), expected):
                return False
        return True

    def _watch(self, read: Callable[[], Any], of_object: bool) -> None:
        if not isinstance(found := read(), ModuleType):
            self._watches.append(_Capture(read, operator.is_, found, of_object))
            self._pending.append((found, of_object))

    def _watch_all(self, read: Callable[[], list[Any]], of_object: bool) -> None:
        self._watches.append(_Capture(read, _same_objects, found := read(), of_object))
        self._pending += ((item, of_object) for item in found)

    def _visit(self, thing: Any, of_object: bool) -> None:
        if isinstance(thing, FunctionType):
            self._visit_function(thing)
        elif isinstance(thing, MethodType | partial | property | staticmethod | classmethod):
            parts = ("__self__", "__func__", "func", "args", "keywords", "fget")
            self._pending += ((getattr(thing, part, None), of_object) for part in parts)
        elif isinstance(thing, type):
            self._visit_class(thing, of_object)
        elif is_array(thing):
            if _can_change(thing):
                self._watches.append(
                    _Capture(partial(_captured, thing), _holds, _content_of(thing), of_object)
                )
        else:
            self._visit_object(thing, of_object)

    def _visit_function(self, function: FunctionType) -> None:
        for cell in function.__closure__ or ():
            self._watch(partial(_cell_contents, cell), False)
        if _is_the_programs(function):
            cells = map(_cell_contents, function.__closure__ or ())
            spaces = [function.__globals__, *(vars(held) for held in cells if _is_own_module(held))]
            names = set(_names_in(function.__code__))
            for space in spaces:
                for name in names & space.keys():
                    self._watch(partial(space.get, name, _MISSING), False)
                    if _is_own_module(held := space[name]) and not any(vars(held) is s for s in spaces):
                        spaces.append(vars(held))
            self._pending += ((default, False) for default in function.__defaults__ or ())
            self._pending += ((default, False) for default in (function.__kwdefaults__ or {}).values())

    def _visit_class(self, kind: type, of_object: bool) -> None:
        for base in filter(_is_the_programs, kind.__mro__):
            self._watch_all(partial(_members, base), of_object)

    def _visit_object(self, thing: Any, of_object: bool) -> None:
        kind = type(thing)
        if isinstance(thing, tuple | frozenset):
            self._pending += ((item, of_object) for item in thing)
        elif isinstance(thing, list | set | deque):
            self._watch_all(partial(list, thing), of_object)
        elif isinstance(thing, dict) and not thing:
            self._watches.append(_Capture(thing.__len__, operator.eq, 0, of_object))
        elif isinstance(thing, dict):
            self._watch_all(lambda: [*thing, *thing.values()], of_object)
        if _is_the_programs(kind) or kind.__module__ in _PLAIN_HOLDERS:
            if hasattr(thing, "__dict__"):
                self._watch_all(lambda: [*vars(thing), *vars(thing).values()], of_object)
            members = (item for base in kind.__mro__ for item in vars(base).items())
            for name in (name for name, member in members if isinstance(member, MemberDescriptorType)):
                self._watch(partial(getattr, thing, name, _MISSING), of_object)
            self._pending.append((kind, of_object))
        elif kind.__module__.startswith(("opc.", "functools")):
            self._pending.append(
                (vars(thing).get("__wrapped__") if hasattr(thing, "__dict__") else None, of_object)
            )


def _members(kind: type) -> list[Any]:
    return [member for name, member in vars(kind).items() if name == "__call__" or not name.startswith("__")]
