"""Indices that are data, scans, sorts and updates in place on the AI Core. `benchmarks/ascend_models.py` has
them from PyTorch."""

import json
import re
from functools import partial

import numpy as np
import pytest

import opc
import opc.array_api as xp
from opc.api.module import model_of
from opc.targets.ascendc import build as ascendc
from opc.targets.ascendc.steps import Steps
from opc.targets.ascendc.target import AscendC
from opc.tracing.eager import call_op

RNG = np.random.default_rng(0)


def assert_equal(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


def test_lookups_check_or_clamp_all_64_bits_of_an_index():
    g = opc.Graph()
    table, ids, far = g.input("table", "f16[v,d]"), g.input("ids", "i64[n]"), g.input("far", "i64[n]")
    g.output("rows", rows := g.gather(table, ids))
    g.output("clamped", g.gather(table, far, 1, "clamp"))
    g.output("best", g.take_along_axis(rows, g.argmax(rows, 1, keepdims=True), 1))
    g.check(g.not_equal(ids, 3), "no id may be 3")
    run = opc.compile(g.build(), "ascendc")
    assert run.notes == []
    table, ids = RNG.standard_normal((50, 37)).astype(np.float16), RNG.integers(-50, 3, 131)
    far = np.resize([-(2**40), 2**32 + 1, 36, -1, 5, 2**63 - 1], 131)
    assert_equal(
        run(table, ids, far), [table[ids], table[:, far.clip(0, 36)], table[ids].max(1, keepdims=True)]
    )
    for bad, code, words in [
        (50, "index", "out of range"),
        (-51, "index", "out of range"),
        (3, "assertion", "be 3"),
    ]:
        with pytest.raises(opc.VerifyError, match=words) as caught:
            run(table, np.append(ids[1:], bad), far)
        assert caught.value.diagnostics[0].code == code
    with pytest.raises(opc.VerifyError, match="out of range|does not fit"):
        run(table, np.append(ids[1:], 2**32), far)


def test_an_offset_added_to_an_i32_index_does_not_wrap_around():
    g = opc.Graph()
    table, ids = g.input("table", "f32[v]"), g.input("ids", "i32[n]")
    g.output("clamped", g.gather(table, g.cast(ids, "i64") + 2, 0, "clamp"))
    table, ids = np.arange(9, dtype=np.float32), np.int32([2**31 - 1, -(2**31), -2, -1, 5, 6, 7])
    assert_equal([opc.compile(g.build(), "ascendc")(table, ids)], [table[(ids.astype(int) + 2).clip(0, 8)]])


def test_small_i64_values_may_meet_extremes_and_i32_values():
    def model(xp, ids, offsets):
        return ids + offsets, ids - xp.max(ids, axis=1, keepdims=True), ids * xp.min(offsets)

    run = opc.compile(opc.trace(partial(model, xp), "i64[n,m]", "i32[m]"), "ascendc")
    ids, offsets = RNG.integers(-999, 999, (5, 37)), RNG.integers(-999, 999, 37, np.int32)
    assert_equal(run(ids, offsets), model(np, ids, offsets))
    with pytest.raises(opc.VerifyError, match="does not fit"):
        run(ids, np.full(37, 2**31 - 1, np.int32))


def test_an_i64_that_could_never_fit_is_refused_when_compiling():
    with pytest.raises(opc.UnsupportedError, match="32 bits"):
        opc.compile(opc.trace(lambda ids: ids + 2**40, "i64[n]"), "ascendc")


def test_scans_and_sorts_of_short_ragged_and_long_rows():
    def model(x, counts):
        return xp.argsort(x, axis=1), xp.cumulative_sum(counts, axis=1), xp.cumulative_sum(counts > 0, axis=0)

    run = opc.compile(opc.trace(model, "f32[n,m]", "i64[n,m]"), "ascendc")
    assert run.notes == []
    special = np.float32(
        [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, np.finfo("f4").max, 1, 1 + 2**-23]
    )
    for shape in ((131, 10), (70, 165), (2, 9001), (0, 3)):
        x = np.where(RNG.random(shape) < 0.3, RNG.choice(special, shape), RNG.standard_normal(shape, "f4"))
        counts = RNG.integers(-99, 99, shape)
        assert_equal(run(x, counts), [x.argsort(1, kind="stable"), counts.cumsum(1), (counts > 0).cumsum(0)])
    with pytest.raises(opc.VerifyError, match="does not fit"):
        run(np.zeros((1, 3), np.float32), np.full((1, 3), 2**30))


def test_updates_in_place_write_what_changes_in_the_order_given(tmp_path):
    def step(cache, sums, mean, turned, at, rows):
        for k, x in enumerate((cache, sums, mean, turned)):
            call_op("write_back", x, f"out{k}")
        written = call_op(
            "scatter", xp.permute_dims(cache, (1, 0, 2)), xp.permute_dims(rows, (1, 0, 2)), [at]
        )
        added = call_op("scatter", sums, rows[0], [at], "sum")
        return xp.permute_dims(written, (1, 0, 2)), added, 0.5 * mean + 1, xp.flip(turned)

    module = opc.trace(step, "f32[2,s,d]", "f32[s,d]", "f32[n]", "f32[m]", "i64[k]", "f32[2,k,d]")
    steps, launches = Steps(AscendC(), model_of(module)), []
    files = ascendc.core_files(steps, steps.steps, "ascend910b")
    (prototype,) = json.loads(files["step.json"])
    assert [output["name"] for output in prototype["output_desc"]] == ["cache", "sums", "mean", "turned"]
    assert re.search(rb"Tensor\(cache!\) cache, .* -> \(\)", files["torch_extension/csrc/schemas.cpp"])

    at = RNG.integers(-9, 9, 40)
    shapes = (2, 300, 131), (300, 131), 10007, 10007, (2, 40, 131)
    cache, sums, mean, turned, rows = (RNG.standard_normal(shape, np.float32) for shape in shapes)
    arrays = [cache, sums, mean, turned, at, rows]
    launch = ascendc.Launcher(files, "ascend910b", launches)
    results = steps.select(dict(zip(module.inputs, arrays)), launch)(arrays)
    for k, row in enumerate(at):
        cache[:, row], sums[row] = rows[:, k], sums[row] + rows[0, k]
    assert_equal(results, [cache, sums, 0.5 * mean + 1, turned[::-1]])
    moved = {
        name: [
            sum(side[name] for side in sides)
            for sides in zip(*((c.bytes_read, c.bytes_written) for c in launches[0].cores))
        ]
        for name in ("cache", "mean")
    }
    assert moved == {"cache": [0, rows.nbytes], "mean": [mean.nbytes] * 2}
