"""Dropout under `torch.compile`: PyTorch's generator gives one key for each mask, and opc makes the mask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from opc.dialect.builder import Builder
from opc.dialect.ops.random import uniform_from
from opc.dialect.value import Value
from opc.frontends.mapping import OpNode
from opc.frontends.torch.table import TABLE
from opc.passes.reference import run_reference
from opc.shapes.dims import Size
from opc.shapes.dtypes import DType
from opc.shapes.types import TensorType

_ATEN = torch.ops.aten
_KEYS = -(2**63), 2**63 - 1


@torch.library.custom_op("opc::uniform", mutates_args=())
def uniform(key: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """For a part that falls back to PyTorch. A mask that the backward pass makes again must be the same."""
    g = Builder()
    numbers = uniform_from(g, g.input("key", TensorType(DType.i64, ())), shape)
    return torch.tensor(run_reference(g.finish("uniform", {"y": numbers}), {"key": key.numpy()})[0])


uniform.register_fake(lambda key, shape: key.new_empty(shape, dtype=torch.float32))


@TABLE.rule("opc.uniform")
def _uniform_rule(node: OpNode, key: Value, shape: list[Size]) -> Value:
    return uniform_from(node.g, key, shape)


def _mask(x: torch.Tensor, chance: float) -> torch.Tensor:
    return torch.lt(uniform(torch.randint(*_KEYS, (), device="cpu"), x.shape), chance)


def draws_key(node: fx.Node) -> bool:
    return node.target is _ATEN.randint.low and node.args[:2] == _KEYS


def _dropout(x: torch.Tensor, chance: float, trains: bool | None) -> Any:
    if x.device.type != "cpu" or trains is False:
        return NotImplemented
    mask = _mask(x, 1 - chance)
    return x * mask * (0 if chance == 1 else 1 / (1 - chance)), mask


def _bernoulli(x: torch.Tensor, chance: float = 0.5, *, generator: Any = None) -> Any:
    is_ours = x.device.type == "cpu" and generator is None and 0 <= chance <= 1
    return _ATEN.copy(x, _mask(x, chance)) if is_ours else NotImplemented


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    _ATEN.native_dropout.default: _dropout,
    _ATEN.bernoulli.p: _bernoulli,
}
