"""`opc.array_api` against NumPy, at once and under jit. The standard's own suite is run apart."""

import numpy as np
import pytest

import opc
import opc.array_api as xp
from opc.targets.execute import HostInterpreter
from opc.tracing import eager
from tests.batch import BF16, assert_same, counting, sample

X, MASK = sample((3, 4)), sample((3, 4), np.dtype(bool), 1)
CALLS = {
    "arithmetic": lambda xp, x: (x + 1, 2.5 * x, x // 2, 7 % (x + 0.5), x**2, -x, x @ x.mT, x > x[0], x == 1),
    "promotion": lambda xp, x: (
        x + xp.astype(x, xp.int8),
        xp.astype(x, xp.int8) + 1,
        xp.astype(x, xp.int8) / 2,
    ),
    "broadcast": lambda xp, x: xp.broadcast_arrays(x[:, :1], x[0] > 0, xp.zeros((0, 1, 1), dtype=xp.uint8)),
    "joining": lambda xp, x: (
        xp.concat([x, x], axis=None),
        xp.stack([x, x], axis=-1),
        *xp.unstack(x, axis=1),
    ),
    "complex": lambda xp, x: (z := x * (1 - 2j), xp.real(z * z), xp.imag(xp.conj(z)), z @ z.mT),
    "fft": lambda xp, x: (xp.fft.fftshift(x), xp.fft.fft(x), xp.fft.irfft(xp.fft.rfft(x))),
    "roll": lambda xp, x: (xp.roll(x, 5), xp.roll(x, (1, -1), axis=(0, 1)), xp.roll(x, (1, 2), axis=1)),
    "roll by an array": lambda xp, x: [xp.roll(x, xp.argsort(x[:, 0]), axis=0)],
    "no axis": lambda xp, x: (
        xp.sort(x, axis=None),
        xp.argsort(x, axis=None, stable=True),
        xp.take_along_axis(x, np.array([7, 0]), axis=None),
    ),
    "nonzero": lambda xp, x: (
        *xp.nonzero(x > 0),
        xp.repeat(x, xp.astype(xp.sum(x, axis=1) > 0, xp.int64), axis=0),
    ),
    "unique": lambda xp, x: (*xp.unique_all(xp.round(x)), *xp.unique_counts(x > 0), *xp.unique_inverse(x)),
    "repeat": lambda xp, x: (xp.repeat(x, 2), xp.repeat(x, np.array([2, 0, 1]), axis=0), xp.tile(x, (2,))),
    "axes": lambda xp, x: (xp.moveaxis(x[None], 0, -1), xp.flip(x, axis=0), xp.expand_dims(x, axis=1)),
    "grids": lambda xp, x: (*xp.meshgrid(x[0], x[1, :2], x[:, 0]), xp.eye(2, 3, k=1), xp.triu(x, k=-1)),
    "ranges": lambda xp, x: (xp.arange(5), xp.arange(1, 2, 0.25), xp.linspace(0, 1, 4, endpoint=False)),
    "filled": lambda xp, x: (xp.full((2,), True), xp.ones_like(x), xp.full_like(x, 2, dtype=xp.int16)),
    "totals": lambda xp, x: (xp.sum(x > 0), xp.var(x, axis=1, correction=2), xp.count_nonzero(x, axis=0)),
    "running": lambda xp, x: (xp.cumulative_prod(x, axis=1, include_initial=True), xp.diff(x, n=2, append=x)),
    "sorting": lambda xp, x: (
        xp.sort(x, axis=0),
        xp.argsort(x, stable=True),
        xp.searchsorted(xp.sort(x[0]), x),
    ),
    "products": lambda xp, x: (xp.vecdot(x, x[0]), xp.tensordot(x, x, axes=((0,), (0,)))),
    "choosing": lambda xp, x: (
        xp.clip(x, -1, x[0]),
        xp.where(x > 0, x, 0),
        xp.take(x, xp.asarray([2]), axis=1),
    ),
    "nesting": lambda xp, x: (xp.asarray([[x[0, 0], x[1, 1]]]), xp.asarray(x, dtype=xp.int64), xp.real(x)),
}
KEYS = [
    1, (-1, 2), (..., 0), (slice(None, None, -2), None, 1), (None, ..., slice(1, 9)), slice(5, 2), (),
    np.int8(1), [], [1, 0], ([[0], [1]], slice(None), [1, 3]), (0, slice(1, None), np.array([2, 0])),
    (slice(None), [2], -1),
]  # fmt: skip


@pytest.fixture(params=["eager", "jit"])
def run(request):
    if request.param == "jit":
        return lambda function, *arrays: opc.jit(function, target="interp")(*arrays)
    return lambda function, *arrays: function(*(xp.asarray(array, copy=True) for array in arrays))


def assert_all_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert_same(np.asarray(result), wanted, ulps=2, zero_signs=False)


@pytest.mark.parametrize("name", CALLS)
def test_functions(name, run):
    assert_all_same(run(lambda x: CALLS[name](xp, x), X), CALLS[name](np, X))


def test_reading_at_a_key(run):
    x = counting((2, 3, 4))
    assert_all_same(run(lambda x: [x[key] for key in KEYS], x), [x[key] for key in KEYS])


def test_writing_at_a_key(run):
    def assignments(xp, x):
        results = [xp.asarray(x, copy=True) for _ in range(len(KEYS) + 3)]
        for result, key in zip(results, KEYS):
            result[key] = -x[key]
        results[-1][..., MASK] = 0
        results[-2][x[:, 0, 0] > 1] = x[0]
        results[-3][1, 2, 3] = 0.5
        return results

    x = counting((2, 3, 4))
    assert_all_same(run(lambda x: assignments(xp, x), x), assignments(np, x))


def test_in_place_operators_change_the_array(run):
    def update(x, wide):
        alias = x = x * 1
        x += wide
        x[1:] //= 2
        return [alias]

    assert_all_same(run(update, X, np.ones(4)), update(X.copy(), np.ones(4)))


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        (lambda x: xp.expand_dims(x, axis=3), IndexError),
        (lambda x: x[3], IndexError),
        (lambda x: x[0, 0, 0], IndexError),
        (lambda x: x[0.5], IndexError),
        (lambda x: x[xp.argmax(x, axis=1) + 3], IndexError),
        (lambda x: xp.moveaxis(x, 2, 0), IndexError),
        (lambda x: xp.squeeze(x, axis=0), ValueError),
        (lambda x: xp.reshape(x, (5, -1)), ValueError),
        (lambda x: x + x.T, ValueError),
        (lambda x: x[0].__iadd__(x), ValueError),
        (lambda x: bool(x), ValueError),
        (lambda x: xp.zeros(2, device="npu"), ValueError),
        (lambda x: xp.asarray([1], copy=False), ValueError),
        (lambda x: xp.asarray([[1], [2, 3]]), ValueError),
        (lambda x: xp.asarray(300, dtype=xp.int8), OverflowError),
        (lambda x: xp.asarray(1j) < 1, TypeError),
        (lambda x: x & x, TypeError),
        (lambda x: xp.eye(2, k="a"), TypeError),
        (lambda x: xp.tril(x, k=0.5), TypeError),
        (lambda x: xp.roll(x, None), TypeError),
        (lambda x: xp.diff(x, n=1.5), TypeError),
        (lambda x: xp.unstack(x, axis=(0, 1)), TypeError),
        (lambda x: xp.linspace(0, 1, None), TypeError),
        (lambda x: xp.tensordot(x, x, axes=None), ValueError),
        (lambda x: xp.repeat(x, [[1], [2, 3]]), ValueError),
        (lambda x: (x > 0).__iadd__(x), TypeError),
        (lambda x: x[0, 0].__index__(), TypeError),
        (lambda x: xp.from_dlpack([1]), AttributeError),
        (lambda x: xp.nonzero(xp.sum(x)), ValueError),
    ],
)
def test_errors_are_opcs_and_the_standards(call, kind, run):
    with pytest.raises(kind) as caught:
        run(call, X)
    assert isinstance(caught.value, opc.OpcError)


def test_an_error_names_the_call_and_the_real_shapes():
    x = xp.asarray(X)
    with pytest.raises(
        opc.VerifyError, match=r"test_namespace.py:\d+.*bitwise_and\(f32\[3,4\], f32\[3,4\]\)"
    ):
        x & x
    xp.take(x, xp.asarray([0]), axis=0)
    with pytest.raises(IndexError, match=r"asarray\(\[7\]\)"):
        xp.take(x, xp.asarray([7]), axis=0)


def test_memory_is_shared_only_where_the_standard_allows():
    data = counting((2, 3))
    x = xp.asarray(data)
    for shared in (x, xp.from_dlpack(data), xp.reshape(x, (6,), copy=False), np.from_dlpack(x)):
        assert np.shares_memory(data, shared)
    copies = xp.asarray(x, copy=True), xp.astype(x, x.dtype), xp.reshape(x, 6, copy=True), x[[0]], x[0, 0], +x
    assert not any(np.shares_memory(data, copy) for copy in copies)
    with pytest.raises(ValueError, match="copy is needed"):
        xp.reshape(xp.asarray(data.T), (6,), copy=False)
    with pytest.raises(opc.VerifyError, match="read-only"):
        xp.asarray(np.broadcast_to(data, (2, 3)))[0] = 1


def test_arrays_with_data_mix_with_numpy_and_jit():
    x = xp.asarray(X)
    assert isinstance(X + x, opc.Array) and x.shape == (3, 4) and x.__array_namespace__() is xp
    assert_same(opc.jit(lambda y: y + x[0] * xp.sum(x), target="interp")(x), X + X[0] * X.sum())
    assert_same(np.asarray(xp.asarray([1, 2], dtype=xp.bfloat16) * 1.5), np.array([1.5, 3], BF16))
    assert f"{x[0, 0]:.1f} {int(x[1, 1])}" == f"{X[0, 0]:.1f} {int(X[1, 1])}"


def test_an_eager_call_runs_a_kernel_that_serves_every_shape_and_number(monkeypatch):
    built, init = [], HostInterpreter.__init__
    monkeypatch.setattr(eager, "_compiled", {})
    monkeypatch.setattr(HostInterpreter, "__init__", lambda *args: built.append(init(*args)))
    for array, number in ((X, 1), (X[0], 2.5), (X[:0], 3)):
        assert_same(np.asarray(xp.hypot(array, number)), np.hypot(array, number), ulps=2)
    assert len(built) == 1


def test_the_eager_target_can_be_cpp(monkeypatch):
    monkeypatch.setenv("OPC_EAGER_TARGET", "cpp")
    monkeypatch.delattr(HostInterpreter, "_call")
    assert_same(np.asarray(xp.flip(xp.asarray(X) * 2)), np.flip(X * 2))


def test_tanh_far_out_needs_a_finite_angle():
    z = np.array([complex(30, np.inf), complex(1e300, np.nan), complex(np.inf, np.nan), 30 + 1j])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(np.asarray(xp.tanh(z)).real, np.tanh(z).real)
