"""PyTorch: programs from `torch.export`, their `.pt2` files, and the graphs of `torch.compile`."""

from opc.frontends.torch import (
    attention,
    creation,
    elementwise,
    indexing,
    layers,
    movement,
    reduction,
    windowed,
)
from opc.frontends.torch.archive import read
from opc.frontends.torch.program import convert

__all__ = [
    "attention",
    "convert",
    "creation",
    "elementwise",
    "indexing",
    "layers",
    "movement",
    "read",
    "reduction",
    "windowed",
]
