"""Loads that lie a few steps apart, as those of a stencil do. They are read once, as one larger tile."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from opc.shapes import dims
from opc.shapes.dims import Size
from opc.targets.ascendc.access import Access
from opc.targets.ascendc.nest import TileAxis, TileNest
from opc.targets.operators.addresses import start_of, typical

_MAX_HALO, _MAX_VOLUME, _MAX_LANES = 128, 1024, 8


@dataclass(frozen=True)
class Window:
    """Where a load's elements are in the tile of `access`: so many `steps` along each of its axes."""

    access: Access
    steps: tuple[int, ...]


def _steps(distance: Size, strides: Sequence[Size]) -> list[int] | None:
    """Few steps along each axis that make up a distance, and then the elements that are left."""
    steps = [0] * len(strides)
    for place in sorted(range(len(strides)), key=lambda place: -typical(strides[place])):
        stride = strides[place]
        if isinstance(distance, int) and isinstance(stride, int):
            is_last = stride == min(map(typical, strides))
            steps[place] = distance // stride if is_last else round(distance / stride)
        elif not isinstance(stride, int):
            monomial, coefficient = dims.terms(stride)[0]
            steps[place] = dict(dims.terms(distance)).get(monomial, 0) // coefficient
        distance -= steps[place] * stride
    return [*steps, distance] if isinstance(distance, int) else None


def _unclamped(size: Size) -> Size:
    """Where an axis has a step, its extent `max(e, 0)` is `e`."""

    def inner(atom: dims.Atom) -> Size:
        args = dims.applied(atom.dim, dims.MAX)
        return _unclamped(next(arg for arg in args if arg != 0)) if len(args) == 2 and 0 in args else atom.dim

    return dims.rewrite(size, inner)


def _box(nest: TileNest, members: Mapping[Access, Sequence[int]], count: Size) -> dict[Access, Window]:
    """One access around all the members, if it is small and lies within their tensor."""
    first, columns = next(iter(members)), list(zip(*members.values()))
    least, strides = [min(column) for column in columns], [_or(stride, 0) for stride in first.strides]
    *halos, spare = (max(column) - min(column) for column in columns)
    if max(halos) > _MAX_HALO or spare >= _MAX_LANES or dims.product(h + 1 for h in halos) > _MAX_VOLUME:
        return {}
    steps = {member: tuple(s - low for s, low in zip(own, least)) for member, own in members.items()}
    at = first.at - dims.total(step * stride for step, stride in zip(steps[first], (*strides, 1)))
    lows, highs = [], []
    for k, axis in enumerate(first.axes):
        lows.append(dims.minimum(*(_or(m.lows[k], 0) + s[k] for m, s in steps.items())))
        highs.append(dims.maximum(*(_or(m.highs[k], axis.extent) + s[k] for m, s in steps.items())))
    lowest = start_of(at) + dims.total(low * stride for low, stride in zip(lows, strides))
    highest = start_of(at) + dims.total((high - 1) * stride for high, stride in zip(highs, strides)) + spare
    if not all(dims.nonnegative(_unclamped(room)) for room in (lowest, count - 1 - highest)):
        return {}
    box = replace(
        first,
        at=at,
        halos=tuple(halos),
        lows=tuple(None if low == 0 else low for low in lows),
        highs=tuple(None if high == a.extent + h else high for high, a, h in zip(highs, first.axes, halos)),
    )
    box = box.with_lanes(nest.lanes(spare + 1)) if spare else box
    return {member: Window(box, own if spare else own[:-1]) for member, own in steps.items()}


def _or(bound: Size | None, default: Size) -> Size:
    return default if bound is None else bound


def _clusters(accesses: Sequence[Access]) -> Iterator[dict[Access, Sequence[int]]]:
    pending = list(accesses)
    while pending:
        first, strides = pending[0], [_or(stride, 0) for stride in pending[0].strides]
        found = {other: _steps(other.at - first.at, strides) for other in pending}
        near: dict[Access, Sequence[int]] = {
            other: steps for other, steps in found.items() if steps and max(map(abs, steps)) <= _MAX_HALO
        }
        pending = [other for other in pending[1:] if other not in near]
        yield near


def windows(nest: TileNest, accesses: Sequence[Access], count: Size) -> dict[Access, Window]:
    """For those of one tensor's accesses that have neighbours."""
    groups: dict[tuple[tuple[TileAxis, ...], object, Size], list[Access]] = {}
    for access in dict.fromkeys(accesses):
        if access.axes and all(s is not None and s != 0 and dims.nonnegative(s) for s in access.strides):
            groups.setdefault((access.axes, access.strides, access.condition), []).append(access)
    clusters = (cluster for group in groups.values() for cluster in _clusters(group) if len(cluster) > 1)
    return {member: window for cluster in clusters for member, window in _box(nest, cluster, count).items()}
