"""The functions that are one op: the elementwise ones, and the layers of a network."""

from collections.abc import Callable
from typing import Any

from opc.array_api._arguments import ArrayLike, Operand, named, reading_arguments, staged
from opc.array_api._dtypes import astype
from opc.dialect.definition import definition
from opc.tracing.eager import call_op

_UNARY = """
    abs acos acosh asin asinh atan atanh bitwise_invert cbrt ceil conj cos cosh erf erfc exp expm1 floor imag
    isfinite isinf isnan log log10 log1p log2 logical_not negative positive real reciprocal relu round rsqrt
    sigmoid sign signbit sin sinh sqrt square stop_gradient tan tanh trunc
"""
_BINARY = """
    add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign divide equal
    floor_divide fmod greater greater_equal hypot less less_equal logaddexp logical_and logical_or logical_xor
    matmul maximum minimum multiply nextafter not_equal pow remainder subtract
"""
_LAYERS = """
    avg_pool batch_norm conv elu gelu group_norm layer_norm leaky_relu log_softmax max_pool rms_norm silu
    softmax softplus
"""
_OPS = {"floor_divide": "floored_quotient"}


def _unary(op: str) -> Callable[..., Any]:
    def function(x: Operand, /) -> Any:
        return call_op(op, x)

    return function


def _binary(op: str) -> Callable[..., Any]:
    def function(x1: Operand, x2: Operand, /) -> Any:
        return call_op(op, x1, x2)

    return function


def _layer(op: str) -> Callable[..., Any]:
    """Its arguments are the op's own, and the op reads them."""
    return lambda *args, **kwargs: call_op(op, *args, **kwargs)


def _define(name: str, form: Callable[[str], Callable[..., Any]]) -> Callable[..., Any]:
    op = _OPS.get(name, name)
    return named(name, definition(op).__doc__)(form(op))


_FUNCTIONS = {
    **{name: reading_arguments(_define(name, _unary)) for name in _UNARY.split()},
    **{name: reading_arguments(_define(name, _binary)) for name in _BINARY.split()},
    **{name: _define(name, _layer) for name in _LAYERS.split()},
}
globals().update(_FUNCTIONS)
__all__ = ["clip", "where"]
__all__ += list(_FUNCTIONS)


@reading_arguments
def where(condition: Operand, x1: Operand, x2: Operand, /) -> Any:
    return call_op("where", condition, x1, x2)


@staged
def clip(x: ArrayLike, /, min: Operand = None, max: Operand = None) -> Any:
    """`x` limited to `[min, max]`. It keeps its type, unless it holds integers and a bound is a float."""
    result = call_op("clip", x, min, max)
    bounds = (bound for bound in (min, max) if bound is not None)
    has_float = any(isinstance(b, float) or (hasattr(b, "dtype") and b.dtype.is_float) for b in bounds)
    keeps_type = x.dtype and (x.dtype.is_float or not has_float)
    return astype(result, x.dtype, copy=False) if keeps_type else result
