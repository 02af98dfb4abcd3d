"""Operators whose ranks and axes come with the call, on both Ascend targets."""

import json
from pathlib import Path

import numpy as np
import pytest

import opc
from opc.shapes.dtypes import DType
from opc.targets.ascendc.checker import Project, Spec

TARGETS = ["ascendc", "aicpu"]
EXPAND = Path(__file__).parents[2] / "examples" / "expand.mlir"


def numbers(*shape, dtype=np.float32):
    return np.array(np.random.default_rng(len(shape)).standard_normal(shape), dtype)


def compiled(text, target, **options):
    return opc.compile(opc.parse(f"opc.func @main{text}"), target, **options)


def expand_cases():
    """The input's shape, the target, and the result's shape or `None`. The operator has one element type."""
    lines = (Path(__file__).parents[1] / "data" / "shapes.jsonl").read_text().splitlines()
    for case in map(json.loads, lines):
        if (case.get("op"), case.get("convention")) == ("expand", "paddle"):
            result = None if case["expect"] == "error" else opc.TensorType.parse(case["expect"][0]).shape
            yield opc.TensorType.parse(case["inputs"][0]).shape, case["attrs"]["shape"], result


@pytest.fixture(scope="module", params=TARGETS)
def expand(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    opc.compile(EXPAND, request.param, op_type="PaddleExpand").save(folder)
    return folder


def test_expand_passes_the_conformance_cases_from_one_folder(expand):
    run, cases = opc.load_compiled(expand), list(expand_cases())
    assert len(cases) == 36
    assert len([*expand.glob("op_kernel/*.cpp"), *expand.glob("cpukernel/impl/*.cc")]) == 1
    for shape, target, expected in cases:
        x = numbers(*shape, dtype=np.float16)
        if expected is None:
            with pytest.raises(opc.VerifyError):
                run(x, np.int64(target))
        else:
            np.testing.assert_array_equal(run(x, np.int64(target)), np.broadcast_to(x, expected), strict=True)


def test_expand_of_rank_8_with_no_axes_to_merge(expand):
    x, shape = numbers(2, 1, 3, 1, 2, 1, 5, 1, dtype=np.float16), [2, 3, -1, 2, 2, 4, 5, 17]
    expected = np.broadcast_to(x, (2, 3, 3, 2, 2, 4, 5, 17))
    np.testing.assert_array_equal(opc.load_compiled(expand)(x, np.int64(shape)), expected)
    if (expand / "op_host").is_dir():
        assert "ValueDepend(REQUIRED)" in (expand / "op_host/paddle_expand.cpp").read_text()


@pytest.mark.parametrize("target", TARGETS)
def test_elementwise_ops_and_a_softmax_broadcast_at_any_rank(target):
    run = compiled(
        """(%x: f32[*], %mask: f32[*], %axis: i64 = -1) {
          %sum = opc.add(%x, %mask)
          %y = opc.softmax(%sum, axis=%axis)
          %top = opc.max(%sum, axes=[%axis])
          opc.return %y, %top
        }""",
        target,
    )
    for shape, other, axis in [
        ((5,), (), 0),
        ((3, 40), (40,), -1),
        ((4, 1, 37, 9), (3, 1, 9), 2),
        ((2, 1, 2, 1, 3, 1, 2, 9), (3, 1, 2, 1, 2, 1, 1), 0),
        ((0, 4), (1, 4), 1),
        ((2, 20000), (1,), 1),
    ]:
        x, mask = numbers(*shape), numbers(*other)
        y, top = run(x, mask, axis=axis)
        weights = np.exp(np.float64(x + mask))
        np.testing.assert_allclose(y, weights / weights.sum(axis, keepdims=True), rtol=1e-5)
        np.testing.assert_array_equal(top, (x + mask).max(axis), strict=True)
    for other, axis, message in [
        ((3,), 0, "do not broadcast"),
        ((4,), 2, "out of range"),
        ((1,) * 9, 0, "at most 8"),
    ]:
        with pytest.raises(opc.VerifyError, match=message):
            run(numbers(2, 4), numbers(*other), axis=axis)


@pytest.mark.parametrize("target", TARGETS)
def test_a_mean_over_a_list_of_axes(target):
    run = compiled(
        "(%x: f32[*], %axes: i64[?] = [0]) { %y = opc.mean(%x, axes=%axes, keepdims=true) opc.return %y }",
        target,
    )
    x = numbers(2, 3, 2, 5, 2, 3, 2, 9)
    for axes in ([0], [], [0, 2, 4, 6], [1, 3, -3, 7], [6, 7], list(range(8))):
        np.testing.assert_allclose(
            run(x, axes=axes), x.mean(tuple(axes), keepdims=True), atol=1e-6, strict=True
        )
    with pytest.raises(opc.VerifyError, match="named twice"):
        run(x, axes=[1, -7])


@pytest.mark.parametrize("target", TARGETS)
def test_tile_at_any_rank(target):
    run = compiled(
        "(%x: i64[*], %repeats: i64[?]) { %y = opc.tile(%x, repeats=%repeats) opc.return %y }", target
    )
    for shape, repeats in [((), [3]), ((2, 3), [2]), ((3,), [2, 0, 2]), ((2,) * 6, [2] * 6), ((5, 7), [])]:
        x = np.int64(numbers(*shape) * 2**50)
        np.testing.assert_array_equal(run(x, np.int64(repeats)), np.tile(x, repeats), strict=True)


def test_unknown_dims_and_ranks_are_passed_on(tmp_path):
    compiled("(%x: f32[*], %y: f32[*]) { %z = opc.add(%x, %y) opc.return %z }", "ascendc").save(tmp_path)
    (operator,) = Project.open(tmp_path).operators.values()
    for x, y, expected in [((-1, 1), (3, 1, 4), (3, -1, 4)), ((-1,), (5,), (5,)), ((-2,), (5,), (-2,))]:
        assert operator.infer([Spec(DType.f32, x), Spec(DType.f32, y)]) == [Spec(DType.f32, expected)]


@pytest.mark.parametrize(
    ("body", "op", "cause"),
    [
        ("%y = opc.cumsum(%x)", "cumsum", "only elementwise ops"),
        ("%y = opc.transpose(%x)", "transpose", "only elementwise ops"),
        ("%s = opc.sum(%x, axes=[0]) %y = opc.add(%s, %x)", "add", "no keepdims"),
        ("%s = opc.softmax(%x, axis=0) %y = opc.softmax(%s, axis=1)", "softmax", "the same axes"),
    ],
)
def test_what_cannot_have_any_rank_is_named_and_leaves_the_folder(body, op, cause, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(opc.UnsupportedError, match=cause) as caught:
        compiled(f"(%x: f32[*]) {{ {body} opc.return %y }}", "ascendc").save(tmp_path, force=True)
    assert caught.value.diagnostics[0].op == op
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
