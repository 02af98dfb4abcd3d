"""How far a result may lie from the reference."""

from __future__ import annotations

import numpy as np

from opc.shapes.dtypes import Array, DType, as_dtype

_RELATIVE = {DType.f16: 4e-3, DType.bf16: 3e-2, DType.f32: 1e-4, DType.f64: 1e-9}
_RELATIVE |= {dtype: _RELATIVE[dtype.real] for dtype in DType if dtype.is_complex}
_ROUNDED_ACTIVATIONS = 0.1
"""Where a product may round its left operand to 8 bits."""


def tolerance_for(expected: Array, may_round: bool = False) -> tuple[float, float]:
    """Relative and absolute. A sum that cancels is only as exact as its terms, of a typical size."""
    if not (relative := _RELATIVE.get(as_dtype(expected.dtype))):
        return 0, 0
    relative = max(relative, _ROUNDED_ACTIVATIONS * may_round)
    magnitudes = np.abs(expected).astype(np.float64)
    ordinary = magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)]
    return relative, relative * max(float(np.median(ordinary)) if ordinary.size else 0.0, 1e-2)
