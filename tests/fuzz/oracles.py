"""Every op in NumPy and SciPy, under the argument names of opc. Nothing here imports opc's own rules."""

from functools import partial

import numpy as np
import scipy.special

from tests.batch import BF16, FLOATS
from tests.dialect.ops.test_elementwise import (
    EXACT_BINARY,
    EXACT_UNARY,
    ROUNDED_BINARY,
    ROUNDED_UNARY,
    nextafter,
)
from tests.fuzz import long_tail, windows
from tests.fuzz.bounds import Oracle, need

FIRST = slice(1)
_COMBINERS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def dtype_named(name):
    return BF16 if name == "bfloat16" else np.dtype(name)


def cast(x, dtype):
    dtype = dtype_named(dtype)
    if x.dtype not in FLOATS or dtype.kind not in "iu":
        return x.astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    inside = np.where((x > low) & (x < high), x, 0).astype(dtype)
    return np.where(x <= low, dtype.type(low), np.where(x >= high, dtype.type(high), inside))


def _in_type(function):
    """For an op on bits: the step names the operand's own type, which widening would lose."""
    return lambda *xs, source, **rest: function(*(x.astype(dtype_named(source)) for x in xs), **rest)


def _expand(x, shape, convention="torch"):
    if convention == "onnx":
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape)))
    kept = (None,) * (len(shape) - x.ndim) + x.shape
    return np.broadcast_to(x, [own if size == -1 else size for size, own in zip(shape, kept, strict=True)])


def _reshape(x, shape, convention):
    copies = convention == "onnx" or (convention == "paddle" and x.size)
    return x.reshape([x.shape[k] if copies and size == 0 else size for k, size in enumerate(shape)])


def _squeeze(x, axes, convention):
    if axes is not None and convention in ("torch", "paddle"):
        axes = [axis for axis in axes if x.shape[axis] == 1]
    return np.squeeze(x, axes if axes is None else tuple(axes))


def _unsqueeze(x, axes, convention):
    for step in axes if convention in ("torch", "paddle") else [tuple(axes)]:
        x = np.expand_dims(x, step)
    return x


def _key(x, starts, stops, steps, axes):
    chosen = dict(zip(axes, map(slice, starts, stops, steps)))
    return tuple(chosen.get(axis, slice(None)) for axis in range(x.ndim))


def _update_slice(x, updates, **bounds):
    result = x.copy()
    result[_key(x, **bounds)] = updates
    return result


def _strided(x, starts, shape, steps):
    need(min(shape) >= 0)
    places = [start + step * np.arange(size) for start, size, step in zip(starts, shape, steps)]
    need(all(0 <= start < size and np.all(p >= 0) for start, size, p in zip(starts, x.shape, places)))
    return x[np.ix_(*places)]


def _index(index, size, mode):
    need(size and (mode != "error" or np.all((index >= -size) & (index < size))))
    return (
        np.clip(index.astype(object), -size * (mode == "error"), size - 1).astype(np.int64)
        if index.ndim
        else (np.int64(min(max(int(index), -size * (mode == "error")), size - 1)))
    )


def _scatter(x, updates, index, combiner, mode):
    if mode == "drop" and not len(x):
        return x
    result, places = x.copy(), _index(index, len(x), mode)
    for asked, place, row in zip(index.tolist(), places, updates, strict=True):
        if mode != "drop" or 0 <= asked < len(x):
            result[place] = row if combiner == "set" else _COMBINERS[combiner](result[place], row)
    return result


def _argsort(x, axis=-1, descending=False):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


def _logsumexp(x, *args, **options):
    """SciPy gets the shape wrong for an empty input."""
    return scipy.special.logsumexp(x, *args, **options) if x.size else np.log(np.sum(x, *args, **options))


def _over(function, **fixed):
    return lambda x, axes, **rest: function(x, axis=axes if axes is None else tuple(axes), **fixed, **rest)


def _spread(function):
    def spread(x, axes, keepdims, correction):
        need(x.size)
        return _over(function, ddof=correction)(x, axes, keepdims=keepdims)

    return spread


def _tame(function):
    """A product in any order overflows or underflows only where NumPy's does."""

    def product(x, *args, **kwargs):
        if x.dtype in FLOATS and kwargs.get("kind", kwargs.get("combiner", "prod")) == "prod":
            need(abs(np.log2(abs(x[np.isfinite(x) & (x != 0)]))).sum() < 100)
        return function(x, *args, **kwargs)

    return product


def _running(function):
    return lambda x, axis, reverse: (
        np.flip(function(np.flip(x, axis), axis), axis) if reverse else function(x, axis)
    )


def _normal(x, axes):
    need(x.size)
    return (x - x.mean(tuple(axes), keepdims=True)) / np.sqrt(x.var(tuple(axes), keepdims=True) + _EPSILON)


_EPSILON = 0.125
"""The steps pass it, so that a constant row does not magnify rounding."""


def _group_norm(x, groups, epsilon):
    need(x.shape[1] % groups == 0)
    return _normal(x.reshape(len(x), groups, -1), (2,)).reshape(x.shape)


def _channels(vector, x):
    return vector.reshape(x.shape[1], *[1] * (x.ndim - 2))


def _softmax(x, axis):
    exponentials = np.exp(x - x.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)


def _log_softmax(x, axis):
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _contract(x, y, batch):
    need(x.shape[:batch] == y.shape[:batch] and x.shape[-1] == y.shape[batch])
    left, right = [*range(x.ndim)], [*range(batch), x.ndim - 1, *range(10, 9 + y.ndim - batch)]
    return np.einsum(x, left, y, right, left[:-1] + right[batch + 1 :])


def _linspace(start, end, steps, dtype, convention):
    points = np.linspace(start, end, steps)
    return (
        points if dtype_named(dtype) in FLOATS else (np.floor if convention == "numpy" else np.trunc)(points)
    )


def _logspace(start, end, steps, base, dtype, convention):
    need(steps or convention != "paddle")
    return np.logspace(start, end, steps, base=base)


def _floored_quotient(x, y):
    whole = x // y
    return np.where(np.isinf(x) | np.isinf(y), x / y, whole) if whole.dtype in FLOATS else whole


def _hard_sigmoid(x):
    return np.clip(x / 6 + 0.5, 0, 1)


ORACLES = {name: Oracle(function) for name, function in (EXACT_UNARY | EXACT_BINARY).items()}
ORACLES |= {name: Oracle(function, "function") for name, function in (ROUNDED_UNARY | ROUNDED_BINARY).items()}


def _amend(names, **properties):
    for name in names.split():
        ORACLES[name] = Oracle(**vars(ORACLES[name]) | properties)


def _add(functions, **properties):
    ORACLES.update({name: Oracle(function, **properties) for name, function in functions.items()})


_add(
    {
        "broadcast_arrays": lambda x, y, convention: np.broadcast_arrays(x, y)[0],
        "broadcast_to": _expand,
        "expand": _expand,
        "tile": lambda x, repeats, convention: np.tile(x, repeats),
        "reshape": _reshape,
        "squeeze": _squeeze,
        "unsqueeze": _unsqueeze,
        "transpose": np.transpose,
        "reverse": _over(np.flip),
        "slice": lambda x, **bounds: x[_key(x, **bounds)],
        "update_slice": _update_slice,
        "strided": _strided,
        "pad": windows.pad,
        "border": lambda x, value, low, high: np.pad(x, [*zip(low, high)], constant_values=value),
        "windows": windows.windows,
        "gather": lambda x, i, axis, mode: np.take(x, _index(i, x.shape[axis], mode), axis),
        "take_along_axis": lambda x, i, axis, mode: np.take_along_axis(
            x, _index(i, x.shape[axis], mode), axis
        ),
        "lookup": lambda x, *indices, mode: x[*(_index(i, n, mode) for i, n in zip(indices, x.shape))],
        "stop_gradient": lambda x: x,
        "shape_of": lambda x: np.array(x.shape, np.int64),
        "cast": cast,
        "bitcast": _in_type(lambda x, dtype: x.view(dtype_named(dtype))),
        "nextafter": _in_type(nextafter),
        "full": lambda shape, value, dtype: np.full(shape, value),
        "iota": lambda shape, axis, dtype: np.indices(shape)[axis],
        "arange": lambda start, stop, step, dtype: np.arange(start, stop, step),
        "all": _over(np.all),
        "any": _over(np.any),
        "argmax": np.argmax,
        "argmin": np.argmin,
        "argsort": _argsort,
        "order": _argsort,
        "sort": lambda x, axis, descending: np.take_along_axis(x, _argsort(x, axis, descending), axis),
        "searchsorted": np.searchsorted,
    },
    typed=FIRST,
)
_add(
    {
        "concat": lambda *xs, axis, convention: np.concatenate(xs, axis),
        "stack": lambda *xs, axis: np.stack(xs, axis),
        "floored_quotient": _floored_quotient,
    }
)
_add({"argmax_pool": windows.argmax_pool}, jumps=True, finite_only=True)
_add({"where": np.where}, typed=slice(1, None))
_add(
    {
        "clip": np.clip,
        "max": _over(np.max),
        "min": _over(np.min),
        "max_pool": windows.max_pool,
        "adaptive_max_pool": windows.adaptive(np.max),
    },
    either_zero=True,
)
_add(
    {
        "sum": _over(np.sum),
        "prod": _tame(_over(np.prod)),
        "cumsum": _running(np.cumsum),
        "cumprod": _tame(_running(np.cumprod)),
        "reduce": _tame(lambda x, kind, axes: _COMBINERS[kind].reduce(x, tuple(axes), x.dtype)),
        "accumulate": _tame(lambda x, kind, axis: _COMBINERS[kind].accumulate(x, axis, x.dtype)),
        "scatter": _scatter,
        "scatter_rows": lambda x, index, updates, combiner: _scatter(x, updates, index, combiner, "drop"),
        "matmul": np.matmul,
        "contract": _contract,
        "einsum": lambda *xs, equation: np.einsum(equation, *xs),
        "conv": windows.conv,
        "conv_transpose": windows.conv_transpose,
        "mean": _over(np.mean),
        "sum_pool": windows.sum_pool,
        "avg_pool": windows.avg_pool,
        "adaptive_avg_pool": windows.adaptive(np.mean),
        "interpolate": windows.interpolate,
        "resize": windows.resize,
    },
    rounding="sum",
    ulps=0,
    typed=FIRST,
    either_zero=True,
)
_add(
    {
        "var": _spread(np.var),
        "std": _spread(np.std),
        "softmax": _softmax,
        "log_softmax": _log_softmax,
        "logsumexp": _over(_logsumexp),
        "layer_norm": lambda x, w=1, b=0, *, axis, epsilon: _normal(x, range(axis, x.ndim)) * w + b,
        "rms_norm": lambda x, w=1, *, epsilon: x / np.sqrt(np.mean(x * x, -1, keepdims=True) + epsilon) * w,
        "instance_norm": lambda x, epsilon: _normal(x, range(2, x.ndim)),
        "group_norm": _group_norm,
        "batch_norm": lambda x, m, v, epsilon: (x - _channels(m, x)) / np.sqrt(_channels(v, x) + epsilon),
        "linspace": _linspace,
    },
    rounding="statistic",
    floor=1,
)
ACTIVATIONS = {
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "hard_sigmoid": _hard_sigmoid,
    "hard_swish": lambda x: x * _hard_sigmoid(x),
    "leaky_relu": lambda x: np.where(x < 0, x * 0.01, x),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "silu": lambda x: x * scipy.special.expit(x),
    "softplus": partial(np.logaddexp, 0),
    "softsign": lambda x: x / (1 + abs(x)),
}
_add(ACTIVATIONS | {"logspace": _logspace}, rounding="function", ulps=8, floor=1)
SPECIAL = {
    "erfinv": scipy.special.erfinv,
    "erfcx": scipy.special.erfcx,
    "ndtri": scipy.special.ndtri,
    "i0e": scipy.special.i0e,
    "i1e": scipy.special.i1e,
    "igamma": scipy.special.gammainc,
    "igammac": scipy.special.gammaincc,
    "lgamma": scipy.special.gammaln,
    # At the poles, SciPy and XLA differ.
    "digamma": lambda x: need(np.all(x > 0)) or scipy.special.digamma(x),
    "zeta": lambda s, x: need(np.all(x > 0)) or scipy.special.zeta(s, x),
    "polygamma": lambda n, x: need(np.all(x > 0)) or scipy.special.polygamma(n, x),
}
_add(SPECIAL, rounding="function", ulps=64, floor=1, jumps=True, finite_only=True)

_add(
    {
        "complex": lambda a, b: a + 1j * b,
        "conj": np.conj,
        "real": np.real,
        "imag": np.imag,
        "as_real": lambda z: np.stack([z.real, z.imag], -1),
        "as_complex": lambda x: x[..., 0] + 1j * x[..., 1],
    },
    either_zero=True,
)
_add({"angle": np.angle}, rounding="function")

ORACLES |= long_tail.ORACLES

_amend("igamma igammac erfcx", ulps=1024)
_amend("multiply square", rounding="product")
_amend("divide", rounding="function")
_amend("gelu logaddexp", ulps=8, floor=1)
_amend("sigmoid", floor=2**-100)
_amend("mean avg_pool adaptive_avg_pool interpolate resize", ulps=4)
_amend("maximum minimum relu", either_zero=True)
_amend("conv einsum interpolate resize", finite_only=True)
_amend(
    "equal not_equal fmod remainder floor_divide floored_quotient logical_and logical_or "
    "logical_xor logical_not all any argmax argmin argsort order sort searchsorted bitcast nextafter "
    "sin cos tan pow power",
    jumps=True,
)
ORACLES["cast_like"] = lambda operands, attributes, slack: ORACLES["cast"](
    operands[:1], {"dtype": operands[1].dtype.name}, slack
)
