"""Paddle: the `.json` and `.pdiparams` that `paddle.jit.save` writes, read without Paddle."""

from opc.frontends.paddle import (
    creation,
    elementwise,
    indexing,
    layers,
    legacy,
    movement,
    reduction,
    windowed,
)
from opc.frontends.paddle.model import read

__all__ = [
    "creation",
    "elementwise",
    "indexing",
    "layers",
    "legacy",
    "movement",
    "read",
    "reduction",
    "windowed",
]
