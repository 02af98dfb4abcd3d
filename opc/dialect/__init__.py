"""The opc dialect: op definitions, their xDSL form, the builder and the parser."""
