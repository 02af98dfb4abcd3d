"""Where the device, or the vendor's code for it, departs from plain arithmetic."""

import numpy as np
import pytest

import opc
from tests.targets.ascendc.checker.probe import RAMP, Probe

UNEQUAL = """
    auto a = loaded(x), b = loaded(w), ones = fresh(), r = fresh(); auto mask = fresh<uint8_t>();
    Compare(mask, a, b, CMPMODE::NE, 64); Duplicate(ones, 1.f, 64); settle();
    Select(r, mask, ones, 0.f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64); save(y, r);
"""
COUNTING = "auto r = fresh<int32_t>(); CreateVecIndex(r, (1 << 24) + 1, 64); save(y, r);"
COUNTING_LATE = """
    auto r = fresh(); Duplicate(r, 1.f, 64); PipeBarrier<PIPE_V>(); CreateVecIndex(r, 0.f, 64); save(y, r);
"""
HALF_QUOTIENT = "auto r = fresh<half>(); Div(r, loaded<half>(x), loaded<half>(w), 64); save(y, r);"
TANH, ATAN = (f"auto a = loaded(x), r = fresh(); {f}(r, a, 64); save(y, r);" for f in ("Tanh", "Atan"))
POWER = "auto a = loaded(x), b = loaded(w), r = fresh(); Power(r, a, b, 64); save(y, r);"
GATHERS = {
    count: f"""
        auto a = loaded(x), r = fresh({count}); auto at = fresh<uint32_t>({count});
        Duplicate(at, 0u, {count}); settle(); Gather(r, a, at, 0, {count}); save(y, r);
    """
    for count in (16383, 16384)
}
MANY_TENSORS = "LocalTensor<float> named[400]; save(y, loaded(x));"
PROBE = Probe(
    [UNEQUAL, COUNTING, COUNTING_LATE, HALF_QUOTIENT, TANH, ATAN, POWER, *GATHERS.values(), MANY_TENSORS]
)


def codes(launch):
    return [warning.code for warning in launch.warnings]


def test_not_equal_is_false_for_nan():
    launch = PROBE.run(UNEQUAL, np.tile(np.float32([1, np.nan, 3, 0]), 16), np.ones(64, np.float32))
    assert (launch.outputs[0][:4].tolist(), codes(launch)) == ([0, 0, 1, 1], ["nan"])


def test_indices_start_by_way_of_float():
    launch = PROBE.run(COUNTING, like=RAMP.astype(np.int32))
    first = (np.float32(2**24 + 1) + np.arange(8, dtype=np.float32)).astype(np.int32)
    np.testing.assert_array_equal(launch.outputs[0], (first + 8 * np.arange(8)[:, None]).ravel())
    assert codes(launch) == ["range"]


def test_indices_are_written_by_the_scalar_pipe():
    with pytest.raises(opc.VerifyError, match=r"(?s)CreateVecIndex.*\[sync\].*V_S"):
        PROBE.run(COUNTING_LATE)
    np.testing.assert_array_equal(PROBE.run(COUNTING_LATE, sync="pipes").outputs[0], RAMP)


def test_halves_saturate_on_310p():
    x, w = np.tile(np.float16([[6e4, -1, 0, 1], [0.5, 0, 0, 2]]), 16)
    launch = PROBE.run(HALF_QUOTIENT, x, w, like=x, soc="ascend310p")
    assert (launch.outputs[0][:4].tolist(), codes(launch)) == ([65504, -65504, 0, 0.5], ["saturation"])
    launch = PROBE.run(HALF_QUOTIENT, x, w, like=x)
    np.testing.assert_array_equal(launch.outputs[0][:4], [np.inf, -np.inf, np.nan, 0.5])


def test_the_vendors_functions_are_coarse():
    x = np.tile(np.float32([1e-8, 7, 1e6, 0.5]), 16)
    tanh, atan, power = (PROBE.run(body, x, RAMP * 0 + 2).outputs[0] for body in (TANH, ATAN, POWER))
    assert tanh[0] == 0 and power[1] == np.float32(48.999996)
    assert atan[2] == pytest.approx(np.arctan(1e4), abs=1e-6)
    for result, exact in ((tanh, np.tanh(x)), (atan, np.arctan(x)), (power, x * x)):
        np.testing.assert_allclose(result, exact, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("soc", ["ascend910b", "ascend310p"])
def test_gather_has_at_most_255_repeats(soc):
    np.testing.assert_array_equal(PROBE.run(GATHERS[16383], RAMP + 1, soc=soc).outputs[0], 1)
    with pytest.raises(opc.VerifyError, match=r"Gather.*16384.*\[count\]"):
        PROBE.run(GATHERS[16384], soc=soc)


def test_tensors_take_room_on_the_stack():
    assert codes(PROBE.run(MANY_TENSORS)) == ["stack"]
