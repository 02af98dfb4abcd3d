"""Edge arguments and ops in place, against what `record_edges.py` recorded from Paddle itself."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import opc

ARCHIVE = Path(__file__).parents[2] / "data" / "paddle" / "edges.zip"
NAMES = [name.removesuffix(".npz") for name in zipfile.ZipFile(ARCHIVE).namelist() if name.endswith(".npz")]
NATIVE = ["exact_unary", "exact_binary", "dynamic_pool_1"]


@pytest.fixture(scope="module")
def edges(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edges")
    zipfile.ZipFile(ARCHIVE).extractall(folder)
    return folder


@pytest.mark.parametrize(("name", "target"), [*((n, "interp") for n in NAMES), *((n, "cpp") for n in NATIVE)])
def test_results_are_paddles(edges, name, target):
    run, recorded = opc.compile(edges / f"{name}.json", target), np.load(edges / f"{name}.npz")
    results = run(*(recorded[key] for key in run.inputs))
    for key, result in zip(run.outputs, results if isinstance(results, tuple) else [results], strict=True):
        expected = recorded[key]
        if name.startswith("exact"):
            np.testing.assert_array_equal(result, expected, key, strict=True)
            np.testing.assert_array_equal(*(np.signbit(y[expected == 0]) for y in (result, expected)), key)
        else:
            np.testing.assert_allclose(result, expected, 1e-4, 1e-5, err_msg=key, strict=True)


def test_an_assert_is_checked_at_each_call(edges):
    run, x = opc.compile(edges / "asserts.json", "interp"), np.ones((3, 4), np.float32)
    assert (run(x) == 2).all()
    with pytest.raises(opc.VerifyError, match="assert"):
        run(-x)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("writes_input", "the input 'x0'"), ("counter", "the parameter"), ("reads_relaid", "transpose_")],
)
def test_writes_that_opc_cannot_keep_are_refused(edges, name, cause):
    with pytest.raises(opc.UnsupportedError, match=cause):
        opc.load(edges / f"{name}.json")


def test_an_empty_tensor_is_no_target_for_expand(edges):
    assert [d.code for d in opc.verify(edges / "expands_to_nothing.json").diagnostics] == ["rank"]


def test_an_intact_gru_verifies(edges):
    assert not opc.verify(edges / "gru.json").diagnostics


def test_a_later_program_format_is_refused_whatever_it_holds(tmp_path):
    (tmp_path / "m.json").write_text(json.dumps({"base_code": {"magic": "pir", "version": 5}, "graphs": []}))
    with pytest.raises(opc.UnsupportedError, match="version 5"):
        opc.load(tmp_path / "m.json")


def test_a_later_parameter_format_is_refused(saved, tmp_path):
    (tmp_path / "m.json").write_bytes((saved / "cnn.json").read_bytes())
    (tmp_path / "m.pdiparams").write_bytes(b"\1" + (saved / "cnn.pdiparams").read_bytes()[1:])
    with pytest.raises(opc.UnsupportedError, match="version 1"):
        opc.load(tmp_path / "m.json")
