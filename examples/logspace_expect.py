"""The expected results of logspace.cases.json. Each tensor comes as a dict, and each attribute by name."""

import numpy as np


def log_space(start, end, y, steps=100, base=10.0, dtype=0):
    points = np.logspace(start["value"].item(), end["value"].item(), steps, base=base)
    return [points.astype(np.float16 if dtype == 1 else np.float32)]
