"""`x[key]` and `x[key] = value`, as ops of a graph. The rules are NumPy's."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from opc.errors import VerifyIndexError
from opc.shapes import logic
from opc.shapes.dims import Dim, Shape, Size
from opc.shapes.dtypes import DType
from opc.tracing.array import Array

_WHOLE = slice(None)


class Ops(Protocol):
    """A `Graph`, whose methods are the ops."""

    def __getattr__(self, op: str) -> Callable[..., Any]: ...


@dataclass(frozen=True, eq=False)
class _NewPick:
    """A mask of rank 0: a new axis of size 1, from which `index` picks."""

    index: Any


def _is_mask(entry: Any) -> bool:
    return isinstance(entry, Array) and entry.dtype is DType.bool


def _axes_taken(entry: Any) -> int:
    return entry.ndim if _is_mask(entry) else int(not isinstance(entry, _NewPick | None) and entry is not ...)


def spelled_out(key: tuple[Any, ...], rank: int) -> list[Any]:
    """The entries of a key, with whole slices for the ellipsis or for the axes that it leaves out."""
    used = sum(map(_axes_taken, key))
    ellipses = [position for position, entry in enumerate(key) if entry is ...]
    if used > rank or len(ellipses) > 1:
        problem = f"are {used} indices for rank {rank}" if used > rank else "is more than one ellipsis"
        raise VerifyIndexError(f"there {problem}", code="index", op="index")
    place = ellipses[0] if ellipses else len(key)
    return [*key[:place], *[_WHOLE] * (rank - used), *key[place + 1 :]]


def _entry(g: Ops, entry: Any) -> Any:
    if isinstance(entry, list | tuple) and not np.size(entry):
        return g.constant(np.array(entry, np.int64))
    if isinstance(entry, bool | np.bool_ | list | tuple) or hasattr(entry, "__dlpack__"):
        entry = g.constant(entry)
    if isinstance(entry, Array) and not (entry.dtype and entry.dtype.is_inexact):
        return entry
    if entry is None or entry is ... or isinstance(entry, slice | Dim | _NewPick):
        return entry
    if isinstance(entry, Array) or not hasattr(entry, "__index__"):
        raise VerifyIndexError(f"{entry!r} is not an index", code="index", op="index")
    return operator.index(entry)


class _Key:
    """A key in three steps: new axes, then one slice, then the index arrays, if it has any."""

    def __init__(self, g: Ops, x: Array, key: Any) -> None:
        self.g = g
        given = tuple(_entry(g, entry) for entry in (key if isinstance(key, tuple) else (key,)))
        entries = spelled_out(given, x.ndim)
        self.new_axes = [axis for axis, entry in enumerate(entries) if isinstance(entry, _NewPick | None)]
        self.entries = [entry.index if isinstance(entry, _NewPick) else entry for entry in entries]
        self.masks = [axis for axis, entry in enumerate(self.entries) if _is_mask(entry)]
        self.picks = [k for k, e in enumerate(self.entries) if e is not None and not isinstance(e, slice)]
        self.has_arrays = any(isinstance(entry, Array) for entry in self.entries)

    def without_masks(self, shape: Shape) -> tuple[Any, ...]:
        """The same key, with index arrays for the true places of each mask."""
        g, sizes, key = self.g, iter(shape), list[Any]()
        for entry in self.entries:
            own = [next(sizes) for _ in range(_axes_taken(entry))]
            if not _is_mask(entry):
                key.append(entry)
                continue
            for size, wanted in zip(entry.shape, own):
                # NumPy takes an empty mask for any axis.
                fits = logic.any_of(logic.equal(size, wanted), int(size == 0))
                g.require(fits, f"the mask {entry.type} does not fit a dim of size {wanted}", "index")
            places = g.nonzero(entry if own else g.reshape(entry, [1]))
            key += [places[:, axis] for axis in range(len(own))] or [_NewPick(places[:, 0])]
        return tuple(key)

    def with_new_axes(self, x: Array) -> Any:
        return self.g.unsqueeze(x, self.new_axes) if self.new_axes else x

    def bounds(self, shape: Shape) -> list[list[Any]]:
        """The starts, stops, steps and axes of the slice. Without index arrays, it has the integers too."""
        rows = []
        for axis, entry in enumerate(self.entries):
            if isinstance(entry, slice) and not _is_whole(entry):
                rows.append((entry.start, entry.stop, 1 if entry.step is None else entry.step, axis))
            elif axis in self.picks and not self.has_arrays:
                start = self._position(entry, shape[axis])
                rows.append((start, start + 1, 1, axis))
        return [[row[column] for row in rows] for column in range(4)]

    def _position(self, given: Size, size: Size) -> Size:
        start = logic.where(logic.less(given, 0), given + size, given)
        inside = logic.all_of(logic.at_least(start, 0), logic.less(start, size))
        self.g.require(inside, f"index {given} is out of range for a dim of size {size}", "index")
        return start

    def indices(self, shape: Shape) -> list[Any]:
        picks = ((self.entries[axis], shape[axis]) for axis in self.picks)
        return [e if isinstance(e, Array) else self.g.full((), self._position(e, n)) for e, n in picks]

    @property
    def picks_first(self) -> list[int]:
        return self.picks + [axis for axis in range(len(self.entries)) if axis not in self.picks]

    def result_order(self, rank: int) -> list[int]:
        """Index arrays that stand together put their axes in that place; otherwise first."""
        count = rank - len(self.entries) + len(self.picks)
        place = self.picks[0] if self.picks[-1] - self.picks[0] < len(self.picks) else 0
        return [*range(count, count + place), *range(count), *range(count + place, rank)]

    def without_picks(self, shape: Shape) -> Shape:
        return tuple(size for axis, size in enumerate(shape) if axis not in self.picks)


def _is_whole(entry: Any) -> bool:
    return isinstance(entry, slice) and all(bound is None for bound in (entry.start, entry.stop, entry.step))


def _inverse(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def is_view(key: Any, rank: int) -> bool:
    """Whether NumPy's `x[key]` shares the memory of `x`: it has no index arrays, and is no single element."""
    entries = key if isinstance(key, tuple) else (key,)
    integers = sum(isinstance(e, int | np.integer | Dim) and not isinstance(e, bool) for e in entries)
    others = sum(entry is None or entry is ... or isinstance(entry, slice) for entry in entries)
    return integers + others == len(entries) and (others > 0 or integers < rank)


def keeps_dense(key: Any) -> bool:
    """Whether a view by `key` is one run of its base: integers, one slice of step 1, then whole axes."""
    entries = [entry for entry in (key if isinstance(key, tuple) else (key,)) if entry is not None]
    while entries and (entries[-1] is ... or _is_whole(entries[-1])):
        entries.pop()
    if entries and isinstance(entries[-1], slice) and entries[-1].step in (None, 1):
        entries.pop()
    return not any(entry is ... or isinstance(entry, slice) for entry in entries)


def select(g: Ops, x: Array, key: Any) -> Any:
    """`x[key]`."""
    parsed = _Key(g, x, key)
    if parsed.masks:
        return select(g, x, parsed.without_masks(x.shape))
    x = parsed.with_new_axes(x)
    part = g.slice(x, *parsed.bounds(x.shape))
    if not parsed.has_arrays:
        return g.reshape(part, parsed.without_picks(part.shape)) if parsed.picks else part
    found = g.lookup(g.transpose(part, parsed.picks_first), parsed.indices(x.shape))
    return g.transpose(found, parsed.result_order(found.ndim))


def _stretched(g: Ops, value: Any, shape: Shape) -> Any:
    """As in NumPy, a value may have more axes than its place if the extra ones have size 1."""
    extra = value.ndim - len(shape)
    return g.broadcast_to(g.squeeze(value, range(extra)) if extra > 0 else value, shape)


def replaced(g: Ops, x: Array, key: Any, value: Any) -> Any:
    """What `x` is after `x[key] = value`."""
    parsed = _Key(g, x, key)
    value = g.full((), value, x.dtype) if isinstance(value, int | float | Dim) else g.cast(value, x.dtype)
    if parsed.masks:
        return _replaced_under_mask(g, x, parsed, value)
    whole = parsed.with_new_axes(x)
    bounds = parsed.bounds(whole.shape)
    part = g.slice(whole, *bounds)
    if parsed.has_arrays:
        front, indices = g.transpose(part, parsed.picks_first), parsed.indices(whole.shape)
        shape = g.broadcast_arrays(indices)[0].shape + parsed.without_picks(part.shape)
        order = parsed.result_order(len(shape))
        updates = g.transpose(_stretched(g, value, tuple(shape[axis] for axis in order)), _inverse(order))
        part = g.transpose(g.scatter(front, updates, indices), _inverse(parsed.picks_first))
    else:
        part = g.reshape(_stretched(g, value, parsed.without_picks(part.shape)), part.shape)
    return g.reshape(g.update_slice(whole, *bounds, updates=part), x.shape)


def _replaced_under_mask(g: Ops, x: Array, key: _Key, value: Any) -> Any:
    axis = key.masks[0]
    mask, later = key.entries[axis], len(key.entries) - axis - 1
    is_alone = all(_is_whole(entry) for entry in key.entries if entry is not mask) and len(key.masks) == 1
    if not is_alone or (value.ndim > later and value.shape[-later - 1] != 1):
        return replaced(g, x, key.without_masks(x.shape), value)
    for size, wanted in zip(mask.shape, x.shape[axis:]):
        g.require(logic.equal(size, wanted), f"the mask {mask.type} does not fit {x.type}", "index")
    before, after = x.shape[:axis], x.shape[x.ndim - later :]
    value = g.reshape(_stretched(g, value, (*before, 1, *after)), (*before, *[1] * mask.ndim, *after))
    return g.where(g.reshape(mask, (*x.shape[axis : x.ndim - later], *[1] * later)), value, x)
