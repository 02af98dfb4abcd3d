"""Recognising an op that an exporter wrote as several, where the op itself is more accurate."""

from __future__ import annotations

from typing import Any

from opc.dialect.builder import Builder
from opc.dialect.value import Value


def _chain(g: Builder, value: Value, *names: str) -> list[Any]:
    """The ops that made `value`, outermost first and each through its first operand, if so named."""
    ops = []
    for name in names:
        op = g.producer(value)
        if op is None or op.name != name or not op.is_known:
            return []
        ops.append(op)
        value = op.tensors[0]
    return ops


def spelled_out_log_softmax(g: Builder, shifted: Value, subtrahend: Value) -> Value | None:
    """`shifted - log(sum(exp(shifted)))`, where `shifted` is `x - max(x)`, as one op.

    Step by step, the sum rounds to 1 and the logarithm of a probability near 1 comes out as 0.
    """
    normaliser, shift = _chain(g, subtrahend, "log", "sum", "exp"), _chain(g, shifted, "subtract")
    if not normaliser or not shift:
        return None
    (_, total, exp), (x, greatest) = normaliser, shift[0].tensors
    if not (search := _chain(g, greatest, "unsqueeze", "reduce")):
        return None
    restored, reduced = search
    if exp.tensors[0] is not shifted or reduced.tensors[0] is not x or reduced.kind != "max":
        return None
    if not total.keepdims or greatest.rank != x.rank:
        return None
    first, *others = (list(op.axes_in(op.axes, x.rank)) for op in (total, restored, reduced))
    return g.log_softmax(x, first[0]) if len(first) == 1 and others == [first, first] else None
