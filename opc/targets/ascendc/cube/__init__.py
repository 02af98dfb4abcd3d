"""Matrix products on the Cube unit. See `docs/ascend-cube.md`."""
