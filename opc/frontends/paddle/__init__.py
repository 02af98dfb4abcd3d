"""Paddle: the `.json` or `.pdmodel` and the `.pdiparams` of `paddle.jit.save`, read without Paddle."""

from opc.frontends.paddle import (  # noqa: F401  (defining a rule registers it)
    creation,
    elementwise,
    indexing,
    interpolation,
    layers,
    legacy,
    movement,
    reduction,
    signal,
    slicing,
    vision,
    windowed,
)
from opc.frontends.paddle.model import read

__all__ = ["legacy", "read"]
