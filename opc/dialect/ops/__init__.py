"""The op definitions, by family. Importing a family registers its ops."""

from opc.dialect.ops import (  # noqa: F401
    arithmetic,
    broadcast,
    contraction,
    creation,
    elementwise,
    indexing,
    joining,
    reduction,
    reshape,
    slicing,
    windowed,
)
