"""The `cpp` target: explicit SIMD on all cores, as a library that needs no Python."""
