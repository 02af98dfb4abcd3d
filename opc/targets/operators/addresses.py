"""Reading strides off addresses."""

from __future__ import annotations

from opc.passes.indices import indices_in
from opc.shapes import dims
from opc.shapes.dims import Index, Size

_TYPICAL_SIZE = 64


def typical(size: Size) -> int:
    """A value for choices that are made before the sizes are known, and affect speed alone."""
    return int(dims.substitute(size, dict.fromkeys(dims.variables(size), _TYPICAL_SIZE)))


def stride_of(at: Size, index: dims.Variable) -> Size | None:
    """By how much `at` grows with each step of a loop, if that depends on no loop."""
    parts = dims.linear(at, index)
    return parts[0] if parts and not indices_in(parts[:1]) else None


def by_stride(at: Size) -> list[Index]:
    """The indices of an address, outermost first. One with no stride counts as innermost."""
    strides = {index: stride_of(at, index) for index in indices_in([at])}
    return sorted(strides, key=lambda i: (-abs(typical(s)) if (s := strides[i]) is not None else 0, i.key))


def start_of(at: Size) -> Size:
    """The address at which all indices are 0."""
    return dims.substitute(at, dict.fromkeys(indices_in([at]), 0))
