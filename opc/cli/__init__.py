"""The `opc` command: arguments in, text out."""
