"""Paddle: the `.json` or `.pdmodel` and the `.pdiparams` of `paddle.jit.save`, read without Paddle."""

from opc.frontends.paddle import (  # noqa: F401  (defining a rule registers it)
    arrays,
    creation,
    elementwise,
    indexing,
    interpolation,
    layers,
    legacy,
    movement,
    random,
    recurrent,
    reduction,
    selecting,
    signal,
    slicing,
    suppression,
    vision,
    windowed,
)
from opc.frontends.paddle.model import read

__all__ = ["legacy", "read"]
