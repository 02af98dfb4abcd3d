"""The `interp` target: the loop IR, run on NumPy. It needs no C++ compiler."""
