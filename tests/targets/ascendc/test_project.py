"""The emitted project: its files, its host code, its caller, and what it refuses."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from xdsl.parser import Parser

import opc
import opc.array_api as xp
from opc.api.module import model_of
from opc.dialect.context import new_context
from opc.shapes.dtypes import DType
from opc.targets.ascendc import build as ascendc
from opc.targets.ascendc import dialect
from opc.targets.ascendc.checker import Project, Spec
from opc.targets.ascendc.steps import Steps
from opc.targets.ascendc.target import AscendC

SCALED = """
    opc.func @main(%x: f32[n,1], %y: f32[m,8], %scale: f32 = 2.0) {
      %sum = opc.add(%x, %y)
      %scaled = opc.multiply(%sum, %scale)
      opc.return %scaled
    }"""


def saved(module, folder, name, **options):
    module.name = name
    opc.compile(module, "ascendc", **options).save(folder)
    return folder


@pytest.fixture(scope="module")
def scaled(tmp_path_factory):
    return saved(opc.parse(SCALED), tmp_path_factory.mktemp("scaled"), "scaled_sum", dtypes="f32,f16")


def test_layout_and_prototype(scaled):
    expected = """
        scaled_sum.json CMakeLists.txt CMakePresets.json README.md op_host/CMakeLists.txt
        op_host/scaled_sum.cpp op_kernel/CMakeLists.txt op_kernel/scaled_sum.cpp
        op_kernel/scaled_sum_tiling.h aclnn_invocation/main.cpp
    """
    assert [name for name in expected.split() if not (scaled / name).is_file()] == []
    assert (scaled / "build.sh").stat().st_mode & 0o100
    (prototype,) = json.loads((scaled / "scaled_sum.json").read_text())
    assert prototype["op"] == "OpcScaledSum"
    assert [(x["name"], x["type"]) for x in prototype["input_desc"]] == [
        (name, ["float", "float16"]) for name in "xy"
    ]
    assert [(a["name"], a["type"], a["default_value"]) for a in prototype["attr"]] == [
        ("scale", "float", 2.0)
    ]
    (preset,) = json.loads((scaled / "CMakePresets.json").read_text())["configurePresets"]
    assert preset["cacheVariables"]["ASCEND_COMPUTE_UNIT"]["value"] == "ascend910b"


def test_infer_shape_passes_unknown_dims_on(scaled):
    operator = Project.open(scaled).operators["OpcScaledSum"]
    for rows, other, expected in [(-1, -1, -1), (5, 1, 5), (0, 1, 0)]:
        inputs = [Spec(DType.f16, (rows, 1)), Spec(DType.f16, (other, 8))]
        assert operator.infer(inputs) == [Spec(DType.f16, (expected, 8))]


def test_tiling_refuses_shapes_that_break_a_guard(scaled):
    operator = Project.open(scaled).operators["OpcScaledSum"]
    (output,), x = operator.outputs, np.ones((3, 1), np.float32)
    with pytest.raises(opc.VerifyError, match="do not broadcast") as caught:
        operator.run([x, np.ones((4, 8), np.float32)], outputs={output.name: Spec(DType.f32, (4, 8))})
    assert caught.value.diagnostics[0].code == "tiling"
    with pytest.raises(opc.VerifyError, match="an output has the wrong shape"):
        operator.run([x, np.ones((3, 8), np.float32)], outputs={output.name: Spec(DType.f32, (2, 8))})


def test_a_folder_runs_its_own_edited_kernel(scaled, tmp_path):
    x, y = np.float32([[1], [2]]), np.arange(16, dtype=np.float32).reshape(2, 8)
    np.testing.assert_array_equal(opc.load_compiled(scaled)(x, y, scale=3.0), (x + y) * 3)
    kernel = shutil.copytree(scaled, tmp_path / "edited") / "op_kernel" / "scaled_sum.cpp"
    kernel.write_text(kernel.read_text().replace("Binary::Add>(", "Binary::Sub>("))
    np.testing.assert_array_equal(opc.load_compiled(tmp_path / "edited")(x, y), (x - y) * 2)
    kernel.write_text(kernel.read_text().replace("barrier();", ""))
    with pytest.raises(opc.VerifyError, match="scaled_sum.cpp"):
        opc.load_compiled(tmp_path / "edited")(x, y)


def test_writing_a_project_needs_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    first, second = (saved(opc.parse(SCALED), tmp_path / name, "model") for name in "ab")
    assert (first / "manifest.json").read_bytes() == (second / "manifest.json").read_bytes()


def test_names_from_the_model_stay_text(tmp_path):
    g = opc.Graph("model")
    names = ["int", "plan", '*/ "\n#error $(id)', "../../x", "v0", "tiling_data", "rule"]
    inputs = [g.input(name, 'f32["*/\\n\\\\"]') for name in names]
    total = sum(inputs[1:], inputs[0]) * g.parameter("name", 2.0, "f32")
    g.output("in0", g.abs(total, name="*/\n#error \\"))
    folder = saved(g.build(), tmp_path / "inner" / "project", '../$(rm) "class"\n')
    assert [path.name for path in folder.parent.iterdir()] == ["project"]
    x = np.float32([1, -2, 3])
    np.testing.assert_array_equal(opc.load_compiled(folder)(*[x] * 7), np.abs(x) * 14)


@pytest.mark.parametrize(
    ("function", "type", "op", "reason"),
    [
        (xp.exp, "f64[n]", "exp", "cannot read a tensor of f64"),
        (xp.negative, "u64[n]", "negative", "cannot read a tensor of u64"),
        (xp.cumulative_sum, "f32[n]", "cum", "only ascend910b can scan"),
        (xp.sort, "f32[n]", "sort", "only ascend910b can sort"),
        (xp.argsort, "i64[n]", "argsort", "keys of up to 32 bits"),
        (lambda x: xp.sum(x, axis=1), "i32[n,9]", "sum", "may need more"),
        (lambda x: xp.astype(xp.astype(x, xp.float64) / 3, xp.float32), "f32[n]", "cast", "no f64"),
        (xp.negative, "bf16[n]", "negative", "ascend310p.*no bf16"),
    ],
)
def test_what_the_core_cannot_do_is_refused(function, type, op, reason):
    with pytest.raises(opc.UnsupportedError, match=reason) as caught:
        opc.compile(opc.trace(function, type), "ascendc", soc="ascend310p")
    assert op in caught.value.diagnostics[0].op


def test_all_refused_kernels_are_listed():
    with pytest.raises(opc.UnsupportedError) as caught:
        opc.compile(
            opc.trace(lambda x: (xp.sort(x), x + 1, xp.cumulative_sum(x)), "f32[n]"),
            "ascendc",
            soc="ascend310p",
        )
    assert {diagnostic.op for diagnostic in caught.value.diagnostics} == {"sort", "cumsum"}


def test_indices_beyond_32_bits_are_refused_by_the_tiling_function():
    def model(x):
        return xp.astype(xp.arange(x.shape[0]) * 2**20, xp.float32) + x

    run = opc.compile(opc.trace(model, "f32[n]"), "ascendc")
    np.testing.assert_array_equal(run(np.zeros(2000, np.float32)), np.arange(2000) * 2.0**20)
    with pytest.raises(opc.VerifyError, match="more than 32 bits"):
        run(np.zeros(3000, np.float32))


def schedules(function, *types):
    steps = Steps(AscendC(), model_of(opc.trace(function, *types)))
    return ascendc.implementations(steps.steps, "ascend910b")[-1].ir()


def test_schedules_print_parse_and_verify():
    def model(x, mask):
        return xp.softmax(xp.where(mask, xp.concat([x, xp.tile(x, (1, 2))], axis=1), -np.inf), axis=1)

    def with_sums(x, counts):
        scaled = x / xp.max(x * xp.astype(counts, x.dtype), axis=1, keepdims=True)
        return scaled, xp.sum(scaled, axis=0)

    def with_indices(x, at):
        return xp.cumulative_sum(xp.take(x, at))

    context, names = new_context(), set()
    context.load_dialect(dialect.TILE)
    for text in (
        schedules(model, "f16[n,m]", "bool[n,1]"),
        schedules(with_sums, "?[n,m]", "i64[m]"),
        schedules(with_indices, "f32[n]", "i32[m]"),
    ):
        parsed = Parser(context, str(text)).parse_module()
        parsed.verify()
        assert str(parsed) == str(text)
        names |= {op.name for op in parsed.walk()}
    assert names >= {op.name for op in dialect.TILE.operations}


def test_a_long_chain_reuses_its_buffers():
    def chain(x):
        for _ in range(20):
            x = xp.exp(x) * 0.5
        return x

    # One for the chain, and one that is empty where the input needs no rearranging.
    assert sum(isinstance(op, dialect.SlotOp) for op in schedules(chain, "f32[n]").walk()) == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"(AscendC::Mul\(.*), tile_n\)", r"\1, tile_n - 64)"),
        (r"(AscendC::Exp\()", r"if (walk.is_first) \1"),
    ],
    ids=["a short count", "a call for the first tile only"],
)
def test_a_slot_that_holds_an_earlier_value_is_stale(old, new, tmp_path):
    module = opc.trace(lambda x: xp.exp(x) * x + 1, "f32[n]")
    kernel = saved(module, tmp_path, "grown", tiles="n=256,cores=2") / "op_kernel" / "grown.cpp"
    kernel.write_text(re.sub(old, new, kernel.read_text()))
    with pytest.raises(opc.VerifyError, match="comes from a stale slot"):
        opc.load_compiled(tmp_path)(np.ones(1024, np.float32))
