"""The `_foreach` ops of optimisers and of gradient clipping, as one plain op for each tensor."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

_PLAIN: dict[str, Callable[..., Any]] = {
    "addcdiv": lambda x, y, z, value=1: x + value * y / z,
    "addcmul": lambda x, y, z, value=1: x + value * y * z,
    "copy": torch.ops.aten.copy,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, order=2, dtype=None: torch.linalg.vector_norm(x, order, dtype=dtype),
    "zero": torch.zeros_like,
}


def _for_each(op: Any, plain: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
    count = next(len(each) for each in args if isinstance(each, list | tuple))
    if op._opname.startswith("_foreach_addc") and op._overloadname == "Tensor":
        args = (*args[:3], args[3].unbind())
    columns = [each if isinstance(each, list | tuple) else [each] * count for each in args]
    return [plain(*row, **kwargs) for row in zip(*columns, strict=True)]


def decompositions() -> dict[Any, Callable[..., Any]]:
    table: dict[Any, Callable[..., Any]] = {}
    for name in dir(torch):
        stem = name.removeprefix("_foreach_").removesuffix("_")
        if name.startswith("_foreach_") and (plain := _PLAIN.get(stem) or getattr(torch, stem, None)):
            packet = getattr(torch.ops.aten, f"_foreach_{stem}")
            overloads = (getattr(packet, overload) for overload in packet.overloads())
            table |= {op: partial(_for_each, op, plain) for op in overloads if not op._schema.is_mutable}
    return table
