"""PyTorch: programs from `torch.export`, their `.pt2` files, and the graphs of `torch.compile`."""

from opc.frontends.torch import (  # noqa: F401  (defining a rule registers it)
    attention,
    backward,
    creation,
    elementwise,
    indexing,
    layers,
    linalg,
    movement,
    random,
    recurrent,
    reduction,
    scalars,
    selecting,
    special,
    statistics,
    storage,
    windowed,
)
from opc.frontends.torch.archive import read
from opc.frontends.torch.program import convert

__all__ = ["convert", "read"]
