"""What the front ends share.

A `Table` maps a source's ops to rules. An `Importer` runs the rules over a model's nodes, and gathers
every error on the way. A rule sees its `OpNode`.
"""

from opc.frontends.mapping.importer import Importer
from opc.frontends.mapping.node import Call, OpNode
from opc.frontends.mapping.table import Rule, Table

__all__ = ["Call", "Importer", "OpNode", "Rule", "Table"]
