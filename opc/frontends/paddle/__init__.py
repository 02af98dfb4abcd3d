"""Paddle: the `.json` and `.pdiparams` that `paddle.jit.save` writes, read without Paddle."""

from opc.frontends.paddle import (  # noqa: F401  (defining a rule registers it)
    creation,
    elementwise,
    indexing,
    interpolation,
    layers,
    legacy,
    movement,
    reduction,
    slicing,
    windowed,
)
from opc.frontends.paddle.model import read

__all__ = ["legacy", "read"]
