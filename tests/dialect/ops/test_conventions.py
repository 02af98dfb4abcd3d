"""The shape ops against what NumPy, PyTorch, Paddle and ONNX were measured to do."""

import json
from pathlib import Path

import numpy as np
import pytest

import opc
from tests.batch import Batch, assert_same, compiled_share, counting, thinned

CASES = [
    json.loads(line) for line in (Path(__file__).parents[2] / "data/shapes.jsonl").read_text().splitlines()
]
OPS = sorted({case["op"] for case in CASES})
LISTS = ("shape", "repeats", "axes")


def cases_of(op):
    return [case for case in CASES if case["op"] == op]


def arrays_of(case):
    types = map(opc.TensorType.parse, case["inputs"])
    return [counting(type.shape, type.dtype.dtype, start=1 + 7 * k) for k, type in enumerate(types)]


def expected_of(case):
    """NumPy's values, in the types that the framework gave."""
    arrays, types = arrays_of(case), [opc.TensorType.parse(text) for text in case["expect"]]
    x, shape, dtype = arrays[0], types[0].shape, types[0].dtype.dtype
    if case["op"] == "concat":
        parts = [a.astype(dtype) for a in arrays if a.size]
        return [np.concatenate(parts, case["attrs"]["axis"]) if parts else np.empty(shape, dtype)]
    if case["op"] == "tile":
        return [np.tile(x, case["attrs"]["repeats"])]
    if case["op"] in ("reshape", "squeeze", "unsqueeze"):
        return [x.reshape(shape)]
    return [np.broadcast_to(array, shape) for array in arrays]


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def apply(b, case, form):
    """The op of a case, with its list of sizes or axes given in one of several ways."""
    operands, attributes = [b.input(array) for array in arrays_of(case)], dict(case["attrs"])
    for name in attributes.keys() & {*LISTS, "axis"}:
        given = attributes[name]
        if given is None or form == "attribute":
            continue
        if form == "tensor" or name == "axis":
            attributes[name] = b.input(np.array(given, np.int64), symbolic=False)
        elif form == "mixed":
            attributes[name] = [t if k % 2 else b.input(np.int32(t)) for k, t in enumerate(given)]
        elif form == "marked":
            operands += [b.input(np.array([t], np.int32), symbolic=False) for t in given]
            attributes[name] = [-2] * len(given)
    return as_tuple(b.g.apply(case["op"], *operands, convention=case["convention"], **attributes))


def run_alone(case, form, symbolic):
    b = Batch(symbolic)
    for k, result in enumerate(apply(b, case, form)):
        b.g.output(f"y{k}", result)
    return as_tuple(opc.compile(b.g.build(), "interp")(*b.arrays))


def test_all_cases_are_read():
    assert len(CASES) == 663


@pytest.mark.parametrize("op", OPS)
def test_inferred_types(op):
    for case in cases_of(op):
        try:
            found = [
                str(t) for t in opc.infer(op, *case["inputs"], convention=case["convention"], **case["attrs"])
            ]
        except opc.VerifyError:
            found = "error"
        assert found == case["expect"], case


def test_values(target):
    b = Batch()
    for case in compiled_share((case for case in CASES if case["expect"] != "error"), target, 11):
        for result, expected in zip(apply(b, case, "attribute"), expected_of(case), strict=True):
            b.expect(case, result, expected)
    b.check(target)


FORMS = [("tensor", False), ("mixed", False), ("marked", False), ("attribute", True), ("tensor", True)]


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize(("form", "symbolic"), FORMS)
def test_a_call_decides_what_only_it_knows(op, form, symbolic):
    problems, cases = [], cases_of(op)
    if form == "marked":
        cases = [c for c in cases if c["convention"] == "paddle" and c["attrs"].keys() & LISTS[:2]]
    for case in thinned(cases, 15, FORMS.index((form, symbolic))):
        try:
            results = run_alone(case, form, symbolic)
        except opc.VerifyError as error:
            if case["expect"] != "error":
                problems.append(f"{case}: {error}")
            continue
        if case["expect"] == "error":
            problems.append(f"{case}: gave {[result.shape for result in results]}")
            continue
        for result, expected in zip(results, expected_of(case), strict=True):
            assert_same(result, expected)
    assert not problems, "\n".join(problems)


def test_a_computed_0_in_paddles_reshape_of_an_empty_tensor_needs_no_guard():
    """Ascend operators and the C interface have only the guards to go by."""
    g = opc.Graph()
    x = g.input("x", "f32[n,3]")
    g.output("y", g.reshape(x, x.shape[::-1], convention="paddle"))
    report = opc.verify(g.build())
    assert not report.guards
    assert str(report.types["y"]) == "f32[3,n]"
