"""One package for each target, and the layers that they share. `target.py` is the interface."""
