"""The functions that are an op of the same name and the same arguments."""

from collections.abc import Callable
from typing import Any

from opc.api.graph import call_op
from opc.dialect.definition import definition

_NAMES = """
    abs acos acosh add asin asinh atan atan2 atanh avg_pool bitwise_and bitwise_invert
    bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor cbrt ceil clip conv copysign cos cosh
    divide equal erf erfc exp expm1 floor floor_divide fmod gelu greater greater_equal hypot isfinite
    isinf isnan layer_norm less less_equal log log10 log1p log2 log_softmax logaddexp logical_and
    logical_not logical_or logical_xor matmul max_pool maximum minimum multiply negative not_equal
    positive pow reciprocal relu remainder round rsqrt sigmoid sign signbit sin sinh softmax sqrt square
    subtract take_along_axis tan tanh trunc where
"""


def _function(name: str) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        return call_op(name, *args, **kwargs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = definition(name).__doc__
    return function


__all__ = _NAMES.split()
globals().update({name: _function(name) for name in __all__})
