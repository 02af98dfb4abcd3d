"""The Python interface. The `opc` package exports its public names."""
