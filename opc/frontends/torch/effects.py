"""In-place ops. Most of them only overwrite a temporary, and mean the same as their plain twin."""

from __future__ import annotations

import re
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload

from opc.frontends.torch.nodes import op_name

_FRESH_COMPOSITES = {
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv3d",
    "group_norm",
    "layer_norm",
    "linear",
    "matmul",
}
"""Other composite ops, such as `dropout`, may return their operand although their schema does not say so."""

_DROPOUTS = re.compile(r"(aten|python)\.(feature_)?(alpha_)?dropout([123]d)?_?")


def is_idle_dropout(node: fx.Node) -> bool:
    """Outside training a dropout gives its very operand. Tracing makes a copy, which no write reaches."""
    owner = getattr(node.target, "__module__", None) or ""
    if not owner.startswith("torch") or not _DROPOUTS.fullmatch(op_name(node.target)):
        return False
    given: dict[str, Any] = dict(zip(("input", "p", "train"), node.args)) | dict(node.kwargs)
    return given.get("train", given.get("training")) is False or given.get("p") == 0


def out_of_place(op: str) -> str:
    return re.sub(r"^(aten\.\w*[^_])_(?=\.|$)", r"\1", op)


def _is_fresh(node: fx.Node) -> bool:
    """Whether the result is a tensor that shares memory with no other."""
    op = node.target
    if not isinstance(op, OpOverload) or any(result.alias_info for result in op._schema.returns):
        return False
    is_composite = op.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd)
    return not is_composite or op._opname in _FRESH_COMPOSITES


def is_writing(node: fx.Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target._schema.is_mutable


def is_local_update(node: fx.Node) -> bool:
    """Whether the node overwrites its first operand, and that shows only through its own result."""
    while True:
        op = node.target
        if not isinstance(op, OpOverload) or out_of_place(op_name(op)) == op_name(op):
            return False
        written = node.args[0]
        if torch.Tag.inplace_view in op.tags or not isinstance(written, fx.Node):
            return False
        if not all(user is node or (user < node and _is_fresh(user)) for user in written.users):
            return False
        if _is_fresh(written):
            return True
        node = written
