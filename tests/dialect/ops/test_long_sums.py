"""Long sums stay near the exact sum, however their terms lie in memory."""

import numpy as np
import pytest

import opc
import opc.array_api as xp

SUMS = {
    "transposed": (lambda xp, x: xp.sum(x.T), (1 << 17, 16)),
    "rows": (lambda xp, x: xp.sum(x, axis=1), (2, 1 << 21)),
    "columns": (lambda xp, x: xp.mean(x, axis=0), (1 << 20, 3)),
    "apart": (lambda xp, x: xp.sum(x, axis=(0, 2)), (1 << 17, 8, 3)),
    "dot": (lambda xp, x: x @ x, (1 << 22,)),
    "running": (lambda xp, x: xp.cumulative_sum(x, axis=0)[::4099], (1 << 20, 2)),
}


@pytest.mark.parametrize("name", SUMS)
def test_the_error_does_not_grow_with_the_length(name, target):
    function, shape = SUMS[name]
    x = np.full(shape, 0.1, np.float32)
    found = opc.jit(lambda x: function(xp, x), target=target)(x)
    np.testing.assert_allclose(found, function(np, x.astype(np.float64)), rtol=2e-6)


def test_a_long_sum_passes_on_infinities_and_nan(target):
    x = np.ones((4, 1 << 15), np.float32)
    x[0, 7], x[1, 9], x[2, [5, -5]] = np.inf, np.nan, (np.inf, -np.inf)
    found = opc.jit(lambda x: xp.sum(x, axis=1), target=target)(x)
    np.testing.assert_array_equal(found, [np.inf, np.nan, np.nan, 1 << 15])
