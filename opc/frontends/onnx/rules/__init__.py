"""The rules for ONNX's ops, one module for each family.

A rule takes the node's inputs by position and its attributes by name. Both were checked against the op's
schema, which also gives the defaults.
"""

from opc.frontends.onnx.rules import (  # noqa: F401  (defining a rule registers it)
    attention,
    elementwise,
    fused,
    fused_attention,
    indexing,
    layers,
    quantization,
    quantized_layers,
    random,
    recurrent,
    reductions,
    resize,
    selecting,
    sequences,
    shapes,
    signal,
    training,
    vision,
    windows,
)
from opc.frontends.onnx.rules.table import TABLE

__all__ = ["TABLE"]
