"""The `fft` extension of the Array API."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from opc.array_api._arguments import ArrayLike, positive_axes, staged
from opc.array_api._creation import arange
from opc.array_api._dtypes import astype
from opc.array_api._manipulation import roll
from opc.errors import VerifyValueError
from opc.shapes.dtypes import DType
from opc.tracing.eager import call_op

__all__ = [
    "fft", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifftn", "ifftshift", "ihfft", "irfft", "irfftn",
    "rfft", "rfftfreq", "rfftn",
]  # fmt: skip

_Axes = Sequence[int] | None
_OPPOSITE = {"backward": "forward", "forward": "backward"}


@staged
def fft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Any:
    return call_op("fft", x, axis, n, norm)


@staged
def ifft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Any:
    return call_op("fft", x, axis, n, norm, inverse=True)


@staged
def rfft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Any:
    return call_op("rfft", x, axis, n, norm)


@staged
def irfft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Any:
    return call_op("irfft", x, axis, n, norm)


@staged
def hfft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Any:
    return irfft(call_op("conj", x), n=n, axis=axis, norm=_OPPOSITE.get(norm, norm))


@staged
def ihfft(x: ArrayLike, /, *, n: int | None = None, axis: int = -1, norm: str = "backward") -> Any:
    return call_op("conj", rfft(x, n=n, axis=axis, norm=_OPPOSITE.get(norm, norm)))


def _steps(x: Any, s: _Axes, axes: _Axes) -> list[tuple[int, int | None]]:
    """Each axis with its length. A length of -1 is that of the axis."""
    named = positive_axes(range(-len(x.shape if s is None else s), 0) if axes is None else axes, x.ndim)
    if not named or (s is not None and len(s) != len(named)):
        raise VerifyValueError("it needs at least one axis, and in `s` a length for each", code="argument")
    return [(axis, x.shape[axis] if n == -1 else n) for axis, n in zip_longest(named, s or ())]


def _along_each(x: Any, steps: list[tuple[int, int | None]], norm: str, inverse: bool) -> Any:
    for axis, length in steps:
        x = call_op("fft", x, axis, length, norm, inverse)
    return x


@staged
def fftn(x: ArrayLike, /, *, s: _Axes = None, axes: _Axes = None, norm: str = "backward") -> Any:
    return _along_each(x, _steps(x, s, axes), norm, inverse=False)


@staged
def ifftn(x: ArrayLike, /, *, s: _Axes = None, axes: _Axes = None, norm: str = "backward") -> Any:
    return _along_each(x, _steps(x, s, axes), norm, inverse=True)


@staged
def rfftn(x: ArrayLike, /, *, s: _Axes = None, axes: _Axes = None, norm: str = "backward") -> Any:
    *others, last = _steps(x, s, axes)
    return _along_each(call_op("rfft", x, *last, norm), others, norm, inverse=False)


@staged
def irfftn(x: ArrayLike, /, *, s: _Axes = None, axes: _Axes = None, norm: str = "backward") -> Any:
    *others, last = _steps(x, s, axes)
    return call_op("irfft", _along_each(x, others, norm, inverse=True), *last, norm)


def _frequencies(counts: Any, n: int, d: float, dtype: Any) -> Any:
    return astype(astype(counts, DType.f64) / (n * d), DType.f64 if dtype is None else dtype)


@staged
def fftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: str | None = None) -> Any:
    return _frequencies((arange(n, device=device) + n // 2) % n - n // 2, n, d, dtype)


@staged
def rfftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: str | None = None) -> Any:
    return _frequencies(arange(n // 2 + 1, device=device), n, d, dtype)


def _shifted(x: Any, axes: Any, sign: int) -> Any:
    for axis in positive_axes(range(x.ndim) if axes is None else axes, x.ndim):
        x = roll(x, sign * (x.shape[axis] // 2), axis=axis)
    return x


@staged
def fftshift(x: ArrayLike, /, *, axes: int | _Axes = None) -> Any:
    return _shifted(x, axes, 1)


@staged
def ifftshift(x: ArrayLike, /, *, axes: int | _Axes = None) -> Any:
    return _shifted(x, axes, -1)
