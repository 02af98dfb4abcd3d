"""ONNX models.

`files`, `protos` and `nodes` read the format. `model` declares the inputs and outputs. `graph` walks the
nodes, checks each against its schema, and hands it to a rule in `rules`, or else expands its function body.
`control` has the nodes that hold graphs.
"""

from __future__ import annotations

from onnx import ModelProto

from opc.frontends import Imported, Rejected
from opc.frontends.onnx.files import ExternalData, parse_model
from opc.frontends.onnx.model import import_model
from opc.frontends.source import Source

__all__ = ["convert", "read"]


def read(source: Source) -> Imported | Rejected:
    external = ExternalData(source.path)
    return import_model(parse_model(source, external.held), source.name, external)


def convert(model: ModelProto) -> Imported | Rejected:
    return import_model(model, None, ExternalData())
