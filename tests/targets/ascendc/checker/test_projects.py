"""Whole projects, from Python and from `opc run`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opc
from opc.cli.main import main
from opc.targets.ascendc.checker import Project

EXAMPLE = Path(__file__).parents[4] / "examples" / "ascendc_row_scale"
X = np.random.default_rng(0).standard_normal((100, 64)).astype(np.float32)

# The older style: tiling macros, DTYPE_X, no InferShape, and std::vector with no include.
SPREAD = {
    "op_host/spread_tiling.h": """
        #include "register/tilingdata_base.h"
        namespace optiling {
        BEGIN_TILING_DATA_DEF(Inner) TILING_DATA_FIELD_DEF(uint8_t, mark); END_TILING_DATA_DEF;
        BEGIN_TILING_DATA_DEF(SpreadTiling)
        TILING_DATA_FIELD_DEF(uint8_t, small);
        TILING_DATA_FIELD_DEF_ARR(uint32_t, 2, shape);
        TILING_DATA_FIELD_DEF_STRUCT(Inner, inner);
        TILING_DATA_FIELD_DEF(uint64_t, scratch);
        END_TILING_DATA_DEF;
        REGISTER_TILING_DATA_CLASS(SpreadColumn, SpreadTiling)
        }""",
    "op_host/spread_column.cpp": """
        #include "spread_tiling.h"
        #include "register/op_def_registry.h"
        #include "tiling/tiling_api.h"
        static ge::graphStatus Tile(gert::TilingContext* context) {
          auto* attributes = context->GetAttrs();
          auto* list = attributes->GetListInt(2);
          printf("%s %zu %ld %g %d\\n", attributes->GetStr(1), list->GetSize(), list->GetData()[0],
                 *attributes->GetFloat(3), *attributes->GetBool(4));
          uint32_t shape[] = {uint32_t(context->GetInputShape(0)->GetOriginShape().GetShapeSize()),
                              *attributes->GetAttrPointer<uint32_t>(0)};
          std::vector<int64_t> from = {shape[0], 1}, to = {shape[0], shape[1]};
          uint32_t most = 0, least = 0, size = ge::GetSizeByDataType(context->GetInputDesc(0)->GetDataType());
          platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
          AscendC::GetBroadCastMaxMinTmpSize(platform, ge::Shape(from), ge::Shape(to), size, false,
                                             most, least);
          optiling::SpreadTiling tiling;
          tiling.set_small(1), tiling.set_shape(shape), tiling.inner.set_mark(2), tiling.set_scratch(least);
          auto* raw = context->GetRawTilingData();
          tiling.SaveToBuffer(raw->GetData(), raw->GetCapacity());
          raw->SetDataSize(tiling.GetDataSize());
          context->SetBlockDim(1), context->SetTilingKey(1);
          return ge::GRAPH_SUCCESS;
        }
        struct SpreadColumn : ops::OpDef {
          SpreadColumn(const char* name) : OpDef(name) {
            Input("x").DataType({ge::DT_FLOAT16, ge::DT_INT8}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
            Output("y").DataType({ge::DT_FLOAT16, ge::DT_INT8}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
            Attr("num").Int(), Attr("label").String("none"), Attr("list").ListInt({4, 5});
            Attr("real").Float(0.5), Attr("flag").Bool(false);
            AICore().SetTiling(Tile).AddConfig("ascend310p");
          }
        };
        OP_ADD(SpreadColumn);""",
    "op_kernel/spread_column.cpp": """
        #include "kernel_operator.h"
        using namespace AscendC;
        extern "C" __global__ __aicore__ void spread_column(GM_ADDR x, GM_ADDR y, GM_ADDR, GM_ADDR tiling) {
          GET_TILING_DATA(data, tiling);
          if (!TILING_KEY_IS(1) || data.small != 1 || data.inner.mark != 2) return;
          uint32_t from[] = {data.shape[0], 1}, count = data.shape[0] * data.shape[1];
          GlobalTensor<DTYPE_X> xGm, yGm;
          xGm.SetGlobalBuffer((DTYPE_X*)x), yGm.SetGlobalBuffer((DTYPE_Y*)y);
          TPipe pipe;
          TQue<QuePosition::VECIN, 1> in;
          TQue<QuePosition::VECOUT, 1> out;
          TBuf<> scratch;
          pipe.InitBuffer(in, 1, 64), pipe.InitBuffer(out, 1, 2 * count);
          pipe.InitBuffer(scratch, data.scratch);
          auto column = in.AllocTensor<DTYPE_X>(), rows = out.AllocTensor<DTYPE_Y>();
          DataCopy(column, xGm, from[0]), in.EnQue(column);
          auto tmp = scratch.Get<uint8_t>();
          BroadCast<DTYPE_X, 2, 1>(rows, in.DeQue<DTYPE_X>(), data.shape, from, tmp);
          scratch.FreeTensor(tmp), in.FreeTensor(column), out.EnQue(rows);
          DataCopy(yGm, out.DeQue<DTYPE_Y>(), count), out.FreeTensor(rows);
        }""",
}

# The newest style: the tiling key holds the kernel's template arguments.
FILL = {
    "op_kernel/key.h": """
        #include "ascendc/host_api/tiling/template_argument.h"
        ASCENDC_TPL_ARGS_DECL(Fill, ASCENDC_TPL_DATATYPE_DECL(T, C_DT_FLOAT, C_DT_INT32),
                              ASCENDC_TPL_UINT_DECL(N, 4, ASCENDC_TPL_UI_MIX, 1, 3, 5, 9));
        ASCENDC_TPL_SEL(ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_DATATYPE_SEL(T, C_DT_INT32),
                                             ASCENDC_TPL_UINT_SEL(N, ASCENDC_TPL_UI_LIST, 4, 9)));""",
    "op_host/fill.cpp": """
        #include "register/op_def_registry.h"
        #include "../op_kernel/key.h"
        static ge::graphStatus Tile(gert::TilingContext* context) {
          ASCENDC_TPL_SEL_PARAM(context, C_DT_INT32, *context->GetInputTensor(0)->GetData<uint32_t>());
          return context->SetBlockDim(1);
        }
        struct Fill : ops::OpDef {
          Fill(const char* name) : OpDef(name) {
            Input("n").DataType({ge::DT_INT32}).ValueDepend(ops::REQUIRED);
            Input("unused").ParamType(ops::OPTIONAL), Output("y").Follow("n");
            AICore().SetTiling(Tile).AddConfig("ascend910b");
          }
        };
        OP_ADD(Fill);""",
    "op_kernel/fill.cpp": """
        #include "kernel_operator.h"
        #include "key.h"
        template <class T, int N>
        __global__ __aicore__ void fill(GM_ADDR, GM_ADDR unused, GM_ADDR y, GM_ADDR, GM_ADDR) {
          if (!unused) *(__gm__ T*)y = 10 * N;
        }""",
}


def scaled(x, epsilon=1e-6):
    return x / (np.abs(x).max(1, keepdims=True) + np.float32(epsilon))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run(line, status=0):
    result = CliRunner().invoke(main, ["run", *line.split()], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))
    return text[: text.index(old)].count("\n") + 1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLE, "scale")
    write(tmp_path / "spread", SPREAD)
    np.save("x.npy", X)


@pytest.mark.parametrize(("soc", "blocks", "rows"), [("ascend910b", 34, 3), ("ascend310p", 8, 13)])
def test_the_example_and_its_counts(soc, blocks, rows):
    launch = Project.open(EXAMPLE, soc).operators["RowScale"].run([np.asfortranarray(X).astype(">f4")])
    np.testing.assert_allclose(launch.outputs[0], scaled(X), rtol=1e-6)
    first = launch.cores[0]
    assert len(launch.cores) == blocks
    assert first.bytes_read == {"x": 256 * rows, "y": 0, "workspace": 0}
    assert sum(core.bytes_written["y"] for core in launch.cores) == X.nbytes
    assert (first.vector_instructions, first.copies, first.scalar_accesses) == (3 * rows, 2 * rows, rows)
    assert (first.ub_bytes, first.buffers[1], first.buffers[-1]) == (1312, (256, 512, 0), (1280, 1312, -1))


def test_inference_and_empty_results():
    operator = Project.open(EXAMPLE).operators["RowScale"]
    assert operator.infer([("f32", (-1, 8))]) == [(opc.DType.f32, (-1, 8))]
    launch = operator.run([X[:0]])
    assert (launch.outputs[0].shape, launch.cores) == ((0, 64), [])
    with pytest.raises(opc.VerifyError, match="x must have two axes"):
        operator.run([X[0]])


def test_run_saves_the_results():
    result = run("scale x.npy --attr epsilon=2 -o out.npz")
    np.testing.assert_allclose(np.load("out.npz")["y"], scaled(X, 2), rtol=1e-6)
    assert result.stdout == "y: f32[100,64]\n"
    assert "0-32" in result.stderr
    assert run("scale --input x=f32[2,8] -t ascendc").stdout.startswith("y: f32[2,8]")


@pytest.mark.parametrize(("dtype", "name"), [(np.float16, "f16"), (np.int8, "i8")])
def test_the_older_macros(dtype, name):
    column = np.arange(32, dtype=dtype).reshape(32, 1)
    np.save("column.npy", column)
    attributes = "--attr num=3 --attr label=7 --attr list=8,9,1 --attr flag=true"
    result = run(f"spread column.npy {attributes} --output y={name}[32,3] -o out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["y"], column.repeat(3, 1), strict=True)
    assert "7 3 8 0.5 1\n" in result.stderr
    assert "ascend310p" in result.stderr


def test_template_keys_among_several_operators(tmp_path):
    operator = Project(FILL).operators["Fill"]
    assert operator.run([np.int32([9]), None]).outputs[0].tolist() == [90]
    for value, words in ((3, "no ASCENDC_TPL_ARGS_SEL"), (6, "not a declared value")):
        with pytest.raises(opc.VerifyError, match=words):
            operator.run([np.int32([value]), None])
    write(tmp_path / "scale", FILL)
    assert "--op" in run("scale x.npy", status=2).stderr
    np.save("n.npy", np.int32([4]))
    assert run("scale --op Fill n.npy").stdout == "y: i32[1]\n[40]\n"


def test_in_place_under_a_name_of_the_c_library():
    host = """
        #include "register/op_def_registry.h"
        struct Select : ops::OpDef {
          Select(const char* name) : OpDef(name) {
            Input("x"), Output("x").Follow("x");
            AICore().SetTiling([](gert::TilingContext* c) { return c->SetBlockDim(1); });
            AICore().AddConfig("ascend910b");
          }
        };
        OP_ADD(Select);"""
    kernel = """
        #include "kernel_operator.h"
        extern "C" void select(GM_ADDR x, GM_ADDR same, GM_ADDR, GM_ADDR) { same[1] = x[0] + 5; }"""
    x = np.uint8([1, 2, 3])
    launch = Project({"op_host/a.cpp": host, "op_kernel/b.cpp": kernel}).operators["Select"].run([x])
    assert (launch.outputs[0].tolist(), x.tolist()) == ([1, 6, 3], [1, 2, 3])
    assert (launch.cores[0].bytes_moved, launch.warnings) == (2, ())


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("scale", 1, "input 'x' is missing"),
        ("scale x.npy x.npy", 1, "takes 1 inputs"),
        ("scale --input x=f16[2,8]", 1, "not registered for (x: f16)"),
        ("scale --input x=f32[n,8]", 2, "needs an element type and sizes"),
        ("scale --input x=f32[2,7]", 1, "row_scale.cpp:38:5: error: RowScale: DataCopy: 7 elements"),
        ("scale x.npy --attr epsilom=1", 1, "did you mean 'epsilon'"),
        ("scale x.npy --output z=f32[1]", 1, "no output 'z'"),
        ("scale x.npy --op Other", 1, "no operator 'Other'"),
        ("scale x.npy --check", 2, "--check is for a model"),
        ("x.npy --op Other", 2, "op_host and op_kernel"),
        ("spread --input x=f16[16,1] --attr num=3", 1, "--output y=TYPE"),
        ("spread --input x=f16[16,1] --output y=f16[16,3]", 1, "attribute 'num'"),
        ("spread --input x=f16[16,1] --output y=f16[16,3] --attr num=1.5", 1, "cannot be 1.5"),
        ("spread --input x=f16[16,1] --output y=i8[16,3] --attr num=3", 1, "not registered for"),
        ("spread --input x=f16[16,1] --soc ascend910b", 1, "only for ascend310p"),
    ],
)
def test_bad_requests(line, status, words):
    assert words in run(line, status).stderr


def test_a_call_outside_the_subset_is_named():
    line = edit("scale/op_kernel/row_scale.cpp", "Abs(y, x", "AscendC::RpSort16(y, x")
    errors = run("scale x.npy", status=1).stderr
    assert f"scale/op_kernel/row_scale.cpp:{line}:" in errors
    assert "ascend-checker.md" in errors


def test_a_crash_on_the_host():
    line = edit("scale/op_host/row_scale.cpp", "GetFloat(0)", "GetFloat(1)")
    errors = run("scale x.npy", status=1).stderr
    assert "[crash]" in errors
    assert f"row_scale.cpp:{line}:" in errors or not shutil.which("addr2line")


def test_files_as_editors_save_them():
    for path, encoding in zip(sorted(Path("scale").glob("op_*/*")), ("utf-16", "gbk", "utf-8-sig")):
        path.write_text(f"// 广播\n{path.read_text()}", encoding=encoding, newline="\r\n")
    Path("scale/op_host/._row_scale.cpp").write_bytes(b"\0\5\x16")
    Path("scale").rename('my "op" $x')
    (y,) = Project.open('my "op" $x').operators["RowScale"].run([X]).outputs
    np.testing.assert_allclose(y, scaled(X), rtol=1e-6)


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")
def test_with_clang(monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    operator = Project.open(EXAMPLE).operators["RowScale"]
    np.testing.assert_allclose(operator.run([X]).outputs[0], scaled(X), rtol=1e-6)
    with pytest.raises(opc.VerifyError, match=r"row_scale.cpp:38:"):
        operator.run([X[:, :7]])
    assert Project(FILL).operators["Fill"].run([np.int32([4]), None]).outputs[0].tolist() == [40]
