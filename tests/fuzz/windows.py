"""Convolution, pooling and resampling in NumPy."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.fuzz.bounds import MAX_ELEMENTS, need


def windows(x, window, strides, dilations):
    reach = [(width - 1) * step + 1 for width, step in zip(window, dilations)]
    view = sliding_window_view(x, reach, tuple(range(x.ndim - len(window), x.ndim)))
    return view[..., *(slice(None, None, step) for step in (*strides, *dilations))]


def _padded(x, padding, value=0):
    count = len(padding) // 2
    return np.pad(
        x, [(0, 0)] * (x.ndim - count) + [*zip(padding[:count], padding[count:])], constant_values=value
    )


def conv(x, weight, bias=None, *, strides, padding, dilations, groups):
    need(x.shape[1] == weight.shape[1] * groups and x.size)
    count = x.ndim - 2
    patches = windows(_padded(x, padding), weight.shape[2:], strides, dilations)
    axes = [1, *range(-count, 0)]
    parts = zip(np.split(patches, groups, 1), np.split(weight, groups))
    y = np.concatenate([np.tensordot(p, w, (axes, axes)) for p, w in parts], -1)
    return np.moveaxis(y if bias is None else y + bias, -1, 1)


def conv_transpose(x, weight, *, strides, padding):
    need(x.shape[1] == len(weight) and x.size)
    spans = [(size - 1) * step + 1 for size, step in zip(x.shape[2:], strides)]
    y = np.zeros((len(x), weight.shape[1], *np.add(spans, weight.shape[2:]) - 1))
    for offset in np.ndindex(*weight.shape[2:]):
        place = (slice(at, at + span, step) for at, span, step in zip(offset, spans, strides))
        y[:, :, *place] += np.einsum("nc...,co->no...", x, weight[:, :, *offset])
    need(all(size > 2 * cut for size, cut in zip(y.shape[2:], padding)))
    return y[:, :, *(slice(cut, size - cut) for size, cut in zip(y.shape[2:], padding))]


def max_pool(x, window, strides, padding, dilations):
    need(min(x.shape[-len(window) :]))
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return windows(_padded(x, padding, lowest), window, strides, dilations).max(tuple(range(-len(window), 0)))


def argmax_pool(x, window, strides, padding, dilations):
    space, area = x.shape[-len(window) :], np.prod(window)
    need(min(space))
    values, places = (
        (patches := windows(_padded(of, padding, fill), window, strides, dilations)).reshape(
            *patches.shape[: x.ndim], area
        )
        for of, fill in (
            (x, -np.inf),
            (np.broadcast_to(np.arange(np.prod(space)).reshape(space), x.shape), -1),
        )
    )
    found = np.take_along_axis(places, values.argmax(-1)[..., None], -1)[..., 0]
    need(np.all(found >= 0))
    return found


def sum_pool(x, window, strides, padding, dilations):
    need(min(x.shape[-len(window) :]))
    return windows(_padded(x, padding), window, strides, dilations).sum(tuple(range(-len(window), 0)))


def avg_pool(x, window, strides, padding, dilations, count_include_pad):
    def total(x, outside):
        patches = windows(_padded(x, padding, outside), window, strides, dilations)
        return patches.sum(tuple(range(-len(window), 0)))

    need(min(x.shape[-len(window) :]))
    return total(x, 0) / total(np.ones_like(x), count_include_pad)


def adaptive(combine):
    def pool(x, shape):
        for axis, count in enumerate(shape, x.ndim - len(shape)):
            need(size := x.shape[axis])
            spans = (range(k * size // count, -(-(k + 1) * size // count)) for k in range(count))
            x = np.stack([combine(x.take(span, axis), axis) for span in spans], axis)
        return x

    return pool


def resize(x, size, axis, mode, align):
    """Only for ratios that are powers of two, where no rounding decides which elements a sample reads."""
    need(source := x.shape[axis])
    at = (np.arange(size) + 0.5 * (align == "edges")) * source / size
    if mode == "nearest":
        return x.take(at.astype(int), axis)
    return interpolate(x, at - 0.5 * (align == "edges"), axis)


def interpolate(x, positions, axis):
    need(0 < (source := x.shape[axis]) ** 2 <= MAX_ELEMENTS)
    weights = np.stack([np.interp(positions, np.arange(source), row) for row in np.eye(source)])
    return np.moveaxis(np.tensordot(x, weights, (axis, 0)), -1, axis)


def pad(x, low, high, value=0, mode="constant", interior=None):
    for axis, gap in enumerate(interior or ()):
        size = x.shape[axis]
        spread = np.full(
            (*x.shape[:axis], max(size + (size - 1) * gap, 0), *x.shape[axis + 1 :]), value, x.dtype
        )
        spread[*itertools.repeat(slice(None), axis), :: gap + 1] = x
        x = spread
    need(all(max(-a, 0) + max(-b, 0) <= size for a, b, size in zip(low, high, x.shape)))
    x = x[tuple(slice(max(-a, 0), size + min(b, 0)) for a, b, size in zip(low, high, x.shape))]
    need(mode == "constant" or x.size)
    options = {"constant_values": value} if mode == "constant" else {}
    return np.pad(x, [(max(a, 0), max(b, 0)) for a, b in zip(low, high)], mode, **options)
