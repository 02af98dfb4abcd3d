"""`opc test`, and the case files that it reads."""

import copy
import json
import random
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opc
from opc.cli.main import main
from opc.tools.cases.data import DISTRIBUTIONS
from opc.tools.cases.parse import read_cases
from opc.tools.cases.run import run_case
from opc.tools.cases.subjects import Subjects

EXAMPLE = Path(__file__).parents[2] / "examples" / "logspace.cases.json"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tensor(type="float", shape=(2, 3), **fields):
    return {"format": ["ND"], "type": type, "shape": list(shape), **fields}


def case(op="Add", inputs=None, outputs=None, attr=(), **fields):
    return {
        "case_name": fields.pop("name", "one"),
        "op": op,
        "input_desc": [tensor(name="x"), tensor(name="y")] if inputs is None else inputs,
        "output_desc": outputs or [tensor()],
        "attr": [dict(zip(("name", "type", "value"), entry)) for entry in attr],
        **fields,
    }


def write(*cases):
    Path("cases.json").write_text(json.dumps(cases, indent=1))
    return Path("cases.json")


def run(path, *arguments, status=0):
    result = CliRunner().invoke(main, ["test", str(path), "-t", "interp", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def statuses():
    return [entry["status"] for entry in json.loads(Path("st_report.json").read_text())["report_list"]]


def test_the_example_finds_its_model_and_writes_a_report():
    assert "7 cases: 7 passed, 0 failed, 0 errors" in run(EXAMPLE)
    assert statuses() == ["success"] * 5 + ["failed"] * 2
    assert json.loads(Path("st_report.json").read_text())["summary"]["success count"] == 7
    assert "4 cases" in run(EXAMPLE, "-c", "random_ends_to_half")
    assert "did you mean 'negative_steps'" in run(EXAMPLE, "-c", "negative_step", status=1)


def test_lists_are_zipped_across_tensors_and_crossed_within_one():
    x = tensor(["int32", "float16"], [[2], [3, 1]], value_range=[[1, 2], [5, 6]])
    y = tensor(["int64", "double"], [[4], []])
    cases = read_cases(write(case("Cast", [x], [y])))
    found = [
        (c.inputs[0].shape, c.outputs[0].shape, c.inputs[0].dtype, c.outputs[0].dtype, c.inputs[0].range)
        for c in cases
    ]
    assert found == [
        (*shapes, *types, span)
        for shapes in (((2,), (4,)), ((3, 1), ()))
        for types in (("i32", "i64"), ("f16", "f64"))
        for span in ((1, 2), (5, 6))
    ]


def test_vendor_ops_need_no_model():
    values = tensor(["int32"], value=[[2, 3, 5], [6, 80, 20]])
    output = run(
        write(
            case(
                "Cast",
                [values],
                [tensor("int64")],
                [("dst_type", "int", 9)],
                name="a",
                calc_expect_func_file="",
            ),
            case("Cast", [values], [tensor("bool")], [("dst_type", "data_type", "bool")], name="b"),
            case(
                "ReduceSumD",
                [values],
                [tensor("int32", [2, 1])],
                [("axes", "list_int", [1]), ("keep_dims", "bool", True)],
                name="c",
            ),
            case("ReduceMax", [values, tensor("int32", [1], value=[0])], [tensor("int32", [3])], name="d"),
            case(
                "SoftmaxV2",
                [tensor(shape=[-1, 3], typical_shape=[5, 3])],
                [tensor(shape=[-1, 3])],
                [("axes", "list_int", [-1])],
                name="e",
            ),
            case("LayerNorm", [tensor(), tensor("UNDEFINED", []), tensor(shape=[3])], name="f"),
            case("AddCustom", name="g"),
            {"compile_flag": {}},
        )
    )
    assert "7 cases: 7 passed" in output


def test_a_function_gives_the_expected_results_within_the_threshold():
    Path("want.py").write_text(
        "def add(x, y):\n"
        "    total = x['value'] + y['value']\n"
        "    total[0, 0] *= 1.05\n"
        "    return total\n"
        "def nan(x, **rest):\n"
        "    return [x['value'] * float('nan')]\n"
    )
    np.arange(1, 7, dtype="f4").tofile("x.bin")
    inputs = [tensor(name="x", value=".\\x.bin"), tensor(name="y", value=[10] * 6)]
    thresholds = ([0.01, 0.1], [0.01, 0.2], [0.06, 0], [0.04, 0])
    cases = [
        case("Add", inputs, name=str(t), error_threshold=t, calc_expect_func_file="want.py")
        for t in thresholds
    ]
    output = run(write(*cases, case(calc_expect_func_file="want.py:nan")), status=1)
    assert statuses() == ["failed", "success", "success", "failed", "failed"]
    assert "in 1 of 6 elements; at [0, 0] it is 11.0, not 11.5" in output


@pytest.mark.parametrize(
    ("entry", "verdict", "message"),
    [
        (case(outputs=[tensor("float16")]), "failed", "is f32[2,3], and the case lists f16[2,3]"),
        (case(outputs=[tensor(shape=[3, 2])]), "failed", "the case lists f32[3,2]"),
        (case(expect="failed"), "failed", "should fail, but matches"),
        (case("Nothing", expect="failed"), "error", "no model or op is named 'Nothing'"),
        (case("Broken", expect="failed"), "error", "add: "),
        (case(attr=[("alpha", "int", 1)], expect="failed"), "error", "no attribute 'alpha'"),
        (case(calc_expect_func_file="none.py:f", expect="failed"), "error", "none.py: there is no such file"),
        (case(calc_expect_func_file="bad.py:f"), "error", "f raised ZeroDivisionError"),
        (case(calc_expect_func_file="bad.py:g"), "error", "it has no function g"),
        (case("Abs", [tensor(value="bad.py")]), "error", "6 elements of f32 need 24"),
        (case("Abs", [tensor("complex64")]), "error", "complex64 is not supported"),
        (case("Abs", [tensor(format="FRACTAL_NZ")]), "error", "FRACTAL_NZ is not supported"),
        (case("Abs", [tensor(shape=[2**40, 0, 2**40])]), "error", "above the limit"),
        (case(fuzz_impl="f.py:g"), "error", "fuzz_impl"),
    ],
)
def test_a_case_that_goes_wrong_does_not_stop_the_others(entry, verdict, message):
    Path("bad.py").write_text("def f(**_): return 1 / 0\n")
    Path("broken.mlir").write_text(
        "opc.func @main(%a: f32[2], %b: f32[3]) {\n%c = opc.add(%a, %b)\nopc.return %c }"
    )
    first, second, *_ = run(write(entry, case(name="next")), status=1).splitlines()
    assert first.startswith(verdict) and message in first
    assert second.startswith("passed")


def test_random_data_follows_its_distribution():
    entry = case("Abs", [tensor(shape=[20_000], value_range=[2, 3], data_distribute=list(DISTRIBUTIONS))])
    drawn = {
        c.inputs[0].distribution: c.inputs[0].elements(np.random.default_rng(0))
        for c in read_cases(write(entry))
    }
    for name, low, high in (
        ("uniform", 2, 3),
        ("relu", 2, 3),
        ("triangular", 2, 3),
        ("sigmoid", 0.88, 0.953),
        ("tanh", 0.964, 0.996),
    ):
        assert low <= drawn[name].min() < drawn[name].max() <= high
    moments = [
        drawn["normal"].mean(),
        drawn["normal"].std(),
        drawn["laplace"].std(),
        drawn["beta"].mean(),
        drawn["softmax"].sum(),
    ]
    np.testing.assert_allclose(moments, [2, 3, 3 * 2**0.5, 2 / 5, 1], rtol=0.03)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(encoding):
    clean = read_cases(path := write(case(name="größe")))
    path.write_bytes(path.read_text().replace(" 2,", " 2.0,").replace("\n", "\r\n").encode(encoding))
    assert read_cases(path) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('\ufeff[\r\n {"op": "Add",}\r\n]', "cases.json:2:15: error: it is not valid JSON"),
        ('[\n\n  {"op": 1, "op": 2}]', "cases.json:3:3: error: the field 'op' is given twice"),
        ("", "cases.json:1:1: error: it is not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "there is no case"),
        ("[3]", "a list of objects"),
        (json.dumps([case(), case()]), "two cases named 'one'"),
        (json.dumps([case(inputs=[tensor("flaot")])]), "did you mean 'float'"),
        (
            json.dumps([case(inputs=[tensor(["float"] * 2), tensor(["float"] * 3)])]),
            "lists 2 types, and another",
        ),
        (json.dumps([case(inputs=[tensor(shape=[-1])])]), "'typical_shape' is missing"),
        (json.dumps([case(inputs=[tensor(value=[[1, 2]] * 3)])]), "its shape is [3, 2]"),
        (json.dumps([case(inputs=[tensor("int8", [], value=128)])]), "cannot hold 128"),
        (json.dumps([case(inputs=[tensor(value_range=[2, 1])])]), "'value_range' must be"),
        (json.dumps([case(attr=[("n", "int", 1.5)])]), "'value' must be of type int"),
        (json.dumps([case(error_threshold=[2, 0])]), "'error_threshold' must be"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_explained(text, message):
    Path("cases.json").write_bytes(text.encode())
    assert message in run("cases.json", status=1)
    assert not Path("st_report.json").exists()


def test_the_report_never_replaces_the_case_file():
    assert "would replace" in run(write(case()), "-o", "cases.json", status=2)


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def test_mutated_files_never_end_in_a_traceback():
    junk = [
        None,
        True,
        -3,
        -2,
        -1,
        0,
        2,
        1.5,
        10**400,
        1e308,
        -1e308,
        float("nan"),
        "",
        "\0",
        "\ud800",
        "bool",
        "uint8",
    ]
    junk += [
        "UNDEFINED",
        "list_int",
        "string",
        "data_type",
        "Where",
        "Concat",
        "x.py:",
        [],
        [[]],
        [1, [2]],
        [-1e308, 1e308],
        {},
    ]
    generator, outcomes = random.Random(0), set()
    original = [
        case(
            "Sum", [tensor(value=[[1, 2, 3]] * 2)], [tensor(shape=[2])], [("axes", "list_int", [1])], name="a"
        ),
        case(
            "LogSpace",
            [
                tensor(shape=[-1], typical_shape=[1], value_range=[0, 1], data_distribute="normal"),
                tensor(shape=[]),
            ],
            [tensor(shape=[3])],
            [("steps", "int", 3), ("base", "float", 2)],
            error_threshold=[0.1, 0.1],
            expect="success",
        ),
    ]
    for _ in range(600):
        entry = copy.deepcopy(generator.choice(original))
        for _ in range(generator.randint(1, 2)):
            node, key = generator.choice(list(places(entry)))
            node[key] = copy.deepcopy(generator.choice(junk))
        try:
            cases = read_cases(path := write(entry))
        except opc.ParseError as error:
            assert error.diagnostics[0].location.line
            outcomes.add("refused")
            continue
        subjects = Subjects(path, None, {"target": "interp"}, opc.load)
        outcomes.update(run_case(case, subjects).status for case in cases)
    assert outcomes == {"refused", "success", "failed", "error"}


def test_the_totals_count_the_wrong_elements_that_were_let_through():
    Path("expect.py").write_text(
        "def f(x, y):\n    z = x['value'] + y['value']\n    z[-2:] = 9\n    return z"
    )
    inputs = [tensor(shape=[100], name=name) for name in "xy"]
    output = run(write(case("Add", inputs, [tensor(shape=[100])], calc_expect_func_file="expect.py:f")))
    assert "let 2 wrong elements through, in 1 cases" in output
    assert json.loads(Path("st_report.json").read_text())["report_list"][0]["tolerated_elements"] == 2


def test_too_many_entries_are_refused_before_any_is_read():
    assert "10001 entries, and the limit is 10000" in run(write(*[{}] * 10_001), status=1)
