"""ONNX models.

`files` and `protos` read the format. `graph` walks the nodes, checks each against its schema, and hands it
to a rule in `rules`, or else expands its function body.
"""

from __future__ import annotations

from onnx import ModelProto

from opc.frontends import Imported, Rejected
from opc.frontends.onnx.files import parse_model
from opc.frontends.onnx.graph import import_model
from opc.frontends.source import Source

__all__ = ["convert", "read"]


def read(source: Source) -> Imported | Rejected:
    return import_model(parse_model(source), source.name, source.path)


def convert(model: ModelProto) -> Imported | Rejected:
    return import_model(model, None, None)
