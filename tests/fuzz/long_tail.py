"""Makers and oracles for transforms, solves, sampling, and the ops on ranks and on ragged rows."""

import numpy as np
import scipy.linalg
import scipy.ndimage

from tests.batch import FLOATS, INTEGERS
from tests.fuzz import windows
from tests.fuzz.bounds import Oracle, need

INDEX = INTEGERS[3]


def fourier(d, x):
    need(x.ndim)
    x, y = (d.given(FLOATS[3], x.dims, "normal") for _ in range(2))
    manner = f"axis={d.rng.randrange(x.ndim)}, length={d.pick(1, 2, 6, 15, 67, 70, 128)}"
    manner += f", norm={d.pick('backward', 'ortho', 'forward')!r}"
    z = f"g.complex({x}, {y})"
    if d.flip(0.3):
        return f"g.irfft({z}, {manner})"
    spectrum = d.pick(f"g.fft({z}, {manner}, inverse={d.flip()})", f"g.rfft({x}, {manner})")
    # A complex value has no bounds, so its error is rounded away.
    return f"g.cast(g.add(g.as_real({spectrum}), 1000.1), dtype='float32')"


def solving(d, x):
    dtype, size, batch = d.pick(*FLOATS[2:]), d.dim((1, 2, 3, 5), (1, 2, 4)), d.pick([], [2])
    noise, b = d.given(dtype, [*batch, size, size], "normal"), d.given(dtype, [size, d.dim()], "normal")
    rows, columns = (f"g.iota(shape={noise}.shape, axis={axis}, dtype='int32')" for axis in (-2, -1))
    # A heavy diagonal keeps the matrix well conditioned, and its lower triangle positive definite.
    a = d.add(f"g.where(g.equal({rows}, {columns}), g.add({noise}, 16), {noise})")
    shuffled = f"g.reverse({a}, axes=[-2])"
    return d.pick(
        f"g.triangular_solve({a}, {b}, lower={d.flip()})",
        f"g.solve({shuffled}, {b})",
        f"g.cholesky({a})",
        f"g.det({shuffled})",
        f"g.lu({shuffled})[0]",
    )


def ranks(d, x):
    need(x.ndim)
    axis = f"axis={d.rng.randrange(x.ndim)}"
    if d.flip(0.25):
        edges = d.add(f"g.sort({d.given(x.dtype, [d.pick(2, 3, 9)], 'whole')}, axis=0, descending=False)")
        return f"g.histogram({x}, {edges})"
    if d.flip(0.3):
        return f"g.logcumsumexp({d.floating(x)}, {axis})"
    return d.pick(
        f"g.arg_accumulate({x}, kind={d.pick('max', 'min')!r}, {axis})", f"g.argmedian({x}, {axis})"
    )


def _indices(d, dims, end):
    return d.add(f"g.remainder({d.given(INDEX, dims, 'whole')}, {end})")


def ragged(d, x):
    need(x.ndim == 2 and x.is_float and not x.is_ever_empty)
    count = d.pick(1, 2, 4)
    if d.flip():
        ends = d.add(f"g.sort({_indices(d, [count], f'{x}.shape[0] + 1')}, axis=0, descending=False)")
        return f"g.grouped_matmul({x}, {d.given(x.dtype, [count, x.dims[1], 3], 'whole')}, {ends})"
    starts = d.add(f"g.sort({_indices(d, [count], 7)}, axis=0, descending=False)")
    indices = _indices(d, [6], f"{x}.shape[0]")
    return f"g.embedding_bag({x}, {indices}, {starts}, mode={d.pick('sum', 'mean', 'max')!r})"


def sampling(d, x):
    dtype, space = d.pick(*FLOATS[2:]), [d.dim((2, 3, 5, 8), (2, 4, 6)) for _ in range(2)]
    need(all(np.min(size) for size in space))
    x, kind = d.given(dtype, [2, 3, *space], "normal"), d.rng.randrange(6)

    def eighths(*dims):
        return d.add(f"g.multiply({d.given(dtype, dims, 'whole')}, 0.125)")

    if kind == 0:
        return f"g.grid_sample({x}, {eighths(2, 3, 2, 2)}, padding={d.pick('zeros', 'border')!r})"
    if kind == 1:
        corners = d.add(f"g.add(g.abs({eighths(3, 4)}), 0.5)")
        return f"g.roi_align({x}, {corners}, {_indices(d, [3], 2)}, shape=[2, 3], samples={d.pick(1, 2)})"
    if kind == 2:
        return f"g.deform_conv({x}, {d.given(dtype, [2, 3, 1, 1], 'whole')}, {eighths(2, 2, *space)})"
    if kind == 3:
        return (
            f"g.antialias({x}, g.abs({eighths(4)}), axis={d.pick(2, 3)}, stretch={d.pick(1.5, 2.0)}, reach=2)"
        )
    if kind == 4:
        return f"g.adaptive_argmax_pool({x}, shape=[{d.pick(1, 2, 3)}, {d.pick(2, 5)}])"
    return f"g.col2im({d.given(dtype, [2, 8, 6], 'whole')}, shape=[3, 4], window=[2, 2])"


MAKERS = fourier, solving, ranks, ragged, sampling


def _each_matrix(function):
    return np.vectorize(function, signature="(n,n)->(n,n)")


def _triangular_solve(a, b, lower):
    return np.linalg.solve(np.tril(a) if lower else np.triu(a), b)


def _arg_accumulate(x, kind, axis):
    def line(row):
        backwards = (row[k::-1] for k in range(len(row)))
        return [len(part) - 1 - getattr(np, f"arg{kind}")(part) for part in backwards]

    need(x.size)
    return np.apply_along_axis(line, axis, x).astype(np.int64)


def _argmedian(x, axis):
    need(x.shape[axis] and not np.isnan(x).any())
    return np.take(np.argsort(x, axis, kind="stable"), (x.shape[axis] - 1) // 2, axis)


def _embedding_bag(table, indices, starts, mode):
    bags = (table[bag] for bag in np.split(indices, starts)[1:])
    return np.stack([getattr(np, mode)(bag, 0) if len(bag) else np.zeros(table.shape[1]) for bag in bags])


def _grouped_matmul(x, weights, ends):
    parts = zip(np.split(x, ends), [*weights, np.zeros_like(weights[0])])
    return np.concatenate([rows @ matrix for rows, matrix in parts])


def _read(image, rows, columns, mode):
    """Each channel at the points, by bilinear interpolation."""
    points = np.broadcast_arrays(rows, columns)
    return np.stack([scipy.ndimage.map_coordinates(plane, points, order=1, mode=mode) for plane in image])


def _grid_sample(x, grid, padding):
    rows, columns = (((grid[..., k] + 1) * x.shape[3 - k] - 1) / 2 for k in (1, 0))
    mode = {"zeros": "grid-constant", "border": "nearest"}[padding]
    return np.stack([_read(*item, mode) for item in zip(x, rows, columns)])


def _roi_align(x, boxes, items, shape, samples):
    need(boxes.max() < min(x.shape[2:]) and np.all(boxes[:, 2:] >= boxes[:, :2] - 1))

    def pooled(box, item):
        steps = ((np.arange(bins * samples) + 0.5) / (bins * samples) for bins in shape)
        rows, columns = (box[k] - 0.5 + (box[k + 2] - box[k]) * step for k, step in zip((1, 0), steps))
        points = _read(x[item], rows[:, None], columns, "nearest")
        return points.reshape(-1, shape[0], samples, shape[1], samples).mean((2, 4))

    return np.stack(list(map(pooled, boxes, items)))


def _deform_conv(x, weight, offsets):
    moved = [_read(image, *(np.indices(x.shape[2:]) + by), "grid-constant") for image, by in zip(x, offsets)]
    return np.einsum("nchw,oc->nohw", moved, weight[:, :, 0, 0])


def _antialias(x, positions, axis, stretch, reach):
    taps = np.arange(-8, 40)
    weights = np.maximum(1 - abs(taps - positions[:, None]) / stretch, 0)
    padded = np.take(x, taps, axis, mode="clip")
    return np.moveaxis(np.tensordot(weights / weights.sum(1, keepdims=True), padded, (1, axis)), 0, axis)


def _adaptive_argmax_pool(x, shape):
    need(all(len(np.unique(plane)) == plane.size for item in x for plane in item))
    greatest = windows.adaptive(np.max)(x, shape)
    return np.argmax(x.reshape(*x.shape[:2], 1, 1, -1) == greatest[..., None], -1)


def _col2im(x, shape, window):
    result, places = np.zeros((len(x), x.shape[1] // np.prod(window), *shape)), np.subtract(shape, window) + 1
    patches = x.reshape(*result.shape[:2], *window, *places)
    for i, j in np.ndindex(*window):
        result[..., i : i + places[0], j : j + places[1]] += patches[:, :, i, j]
    return result


def _fft(x, axis, length, norm, inverse):
    return (np.fft.ifft if inverse else np.fft.fft)(x, length, axis, norm)


_ROUNDED = {
    "fft": _fft,
    "rfft": lambda x, axis, length, norm: np.fft.rfft(x, length, axis, norm),
    "irfft": lambda x, axis, length, norm: np.fft.irfft(x, length, axis, norm),
    "triangular_solve": _triangular_solve,
    "solve": np.linalg.solve,
    "cholesky": np.linalg.cholesky,
    "det": np.linalg.det,
    "lu": _each_matrix(lambda a: scipy.linalg.lu_factor(a)[0]),
    "logcumsumexp": np.logaddexp.accumulate,
    "embedding_bag": _embedding_bag,
    "grouped_matmul": _grouped_matmul,
    "grid_sample": _grid_sample,
    "roi_align": _roi_align,
    "deform_conv": _deform_conv,
    "antialias": _antialias,
    "col2im": _col2im,
}
_EXACT = {
    "arg_accumulate": _arg_accumulate,
    "argmedian": _argmedian,
    "adaptive_argmax_pool": _adaptive_argmax_pool,
    "histogram": lambda x, edges: np.histogram(x[~np.isnan(x)], edges)[0],
}
ORACLES = {name: Oracle(function, jumps=True) for name, function in _EXACT.items()} | {
    name: Oracle(function, "statistic", floor=1, typed=slice(1), either_zero=True, finite_only=True)
    for name, function in _ROUNDED.items()
}
