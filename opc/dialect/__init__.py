"""The opc dialect: op definitions, their xDSL form, the builder and the parser."""

from opc.dialect import ops  # noqa: F401  (defining an op registers it)
