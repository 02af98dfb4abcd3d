"""PyTorch: programs from `torch.export`, their `.pt2` files, and the graphs of `torch.compile`."""

from opc.frontends.torch import creation, elementwise, indexing, layers, movement, reduction, windowed
from opc.frontends.torch.archive import read
from opc.frontends.torch.program import convert

__all__ = [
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
