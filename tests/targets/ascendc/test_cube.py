"""Products on the Cube, on the checker against NumPy. The fuzzer's `cube` check has random ones."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import opc
import opc.array_api as xp
from opc.api.module import model_of
from opc.targets import pipeline
from opc.targets.ascendc.target import AscendC
from tests.fuzz import cube

counting = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "ascend_cube.py"))
launches_of, draw, wide = counting["launches_of"], counting["draw"], counting["wide"]


def tiles(module, **options):
    return pipeline.emit(AscendC(**options), model_of(module), "tiles")


def test_a_convolution_matches_numpy():
    assert "opc.conv" in str(cube.ProductCase(10).traced())
    assert not cube.failure(10)


def test_a_linear_layer_is_one_phase_with_a_packed_weight():
    x, weight, bias = draw(300, 72), draw(72, 50), draw(50)
    module = opc.trace(lambda x: x @ xp.asarray(weight) + xp.asarray(bias), "f16[m,72]")
    assert "packed" in tiles(module)
    for rows in (300, 1):
        (y,), (launch,) = launches_of(module, x[:rows])
        np.testing.assert_allclose(y, wide(x[:rows]) @ wide(weight) + bias, rtol=1e-3, atol=1e-3)
        assert all(core.cube and not core.bytes_written["workspace"] for core in launch.cores)


def test_a_large_product_wastes_little_and_is_bound_by_the_cube():
    useful, bounds = counting["measure"](*counting["product"](1536, 512, 120))
    assert useful == 120 / 128 and bounds["Cube"] >= bounds["L1"]


def test_attention_keeps_no_matrix_of_scores():
    g = opc.Graph()
    q, k, v = (
        g.input(name, type) for name, type in zip("qkv", ["f16[4,s,24]", "f16[2,t,24]", "f16[2,t,40]"])
    )
    g.output("y", g.attention(q, k, v, mask=g.input("shown", "bool[s,t]")))
    module = g.build()
    assert tiles(module).count("cube.attend") == 1 and "cube.multiply" not in tiles(module)
    run = opc.compile(module, "ascendc")
    for queries, keys in ((70, 300), (1, 129), (3, 0)):
        q, k, v = draw(4, queries, 24), draw(2, keys, 24), draw(2, keys, 40)
        shown = draw(queries, keys) > 0
        # One query sees no key, and none sees the first block of them, whatever those hold.
        shown[1:2], shown[:, :128], k[:, :128] = False, False, np.nan
        weights = np.where(shown, np.exp(wide(q) @ wide(k).repeat(2, 0).mT / 24**0.5), 0)
        expected = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30) @ wide(v).repeat(2, 0)
        np.testing.assert_allclose(run(q, k, v, shown), expected, atol=3e-3, equal_nan=False)


@pytest.mark.parametrize(
    ("types", "soc", "is_on_cube"),
    [
        (("f16[1,4096]", "f16[4096,4096]"), "ascend910b", True),
        (("f32[1,4096]", "f32[4096,4096]"), "ascend910b", False),
        (("f32[n,3,3]", "f32[n,3,3]"), "ascend910b", False),
        (("i32[64,64]", "i32[64,64]"), "ascend910b", False),
        (("f16[64,64]", "f16[64,64]"), "ascend310p", False),
    ],
)
def test_a_product_takes_the_unit_that_its_counts_favour(types, soc, is_on_cube):
    assert ("cube.multiply" in tiles(opc.trace(xp.matmul, *types), soc=soc)) == is_on_cube
