"""The routines, on flat buffers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opc.dialect.primitives import COMBINERS
from opc.shapes.dtypes import Array


def _order(x: Array, result: Array, rows: int, length: int, combiner: str) -> None:
    result[...] = np.argsort(x.reshape(rows, length), -1, kind="stable").reshape(-1)


def _start_as(x: Array, result: Array) -> None:
    if not np.may_share_memory(x, result):
        result[...] = x


def _overwrite(
    x: Array, part: Array, result: Array, rows: int, length: int, start: int, count: int, combiner: str
) -> None:
    _start_as(x, result)
    result.reshape(rows, length)[:, start : start + count] = part.reshape(rows, count)


def _append(x: Array, part: Array, result: Array, length: int, count: int, combiner: str) -> None:
    _start_as(x[:length], result[:length])
    result[length:] = part


def _scatter_rows(
    x: Array,
    positions: Array,
    updates: Array,
    result: Array,
    rows: int,
    width: int,
    count: int,
    combiner: str,
) -> None:
    _start_as(x, result)
    matrix, taken = result.reshape(rows, width), np.flatnonzero((positions >= 0) & (positions < rows))
    if combiner == "set":
        # NumPy leaves open which of several updates of one place stays.
        taken = taken[::-1][np.unique(positions[taken[::-1]], return_index=True)[1]]
        matrix[positions[taken]] = updates.reshape(count, width)[taken]
    else:
        COMBINERS[combiner].numpy.at(matrix, positions[taken], updates.reshape(count, width)[taken])


ROUTINES: dict[str, Callable[..., None]] = {
    "append": _append,
    "order": _order,
    "overwrite": _overwrite,
    "scatter_rows": _scatter_rows,
}
