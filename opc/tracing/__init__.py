"""Python functions as models: the traced and the eager array, `Graph`, `trace`, `jit` and `grad`."""
