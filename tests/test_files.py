"""Files as people have them, through the command line."""

import contextlib
import gc
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opc
from opc.cli.arrays import read_arrays
from opc.cli.main import main

OPC = """module {
  opc.func @main(%x: f32[n,3], %b: f32[3]) -> (y: f32[n,3]) {
    %s = opc.subtract(%x, %b)
    %y = opc.multiply(%s, %x)
    opc.return %y
  }
}
"""
STABLEHLO = """module @jit_f {
  func.func public @main(%x: tensor<2x3xf32>, %b: tensor<3xf32>) -> tensor<2x3xf32> {
    %w = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<3xf32>) -> tensor<2x3xf32>
    %s = stablehlo.subtract %x, %w : tensor<2x3xf32>
    %y = stablehlo.multiply %s, %x : tensor<2x3xf32>
    return %y : tensor<2x3xf32>
  }
}
"""
X, B = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([7, 0, -1])
Y = (X - B) * X

dialects = pytest.mark.parametrize("text", [OPC, STABLEHLO], ids=["opc", "stablehlo"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("b.npy", B)
    Path("m.mlir").write_text(OPC)


def run(*words, status=0, **options):
    arguments = ["run", *words, "-t", "interp", "-o", "out.npz"]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    if status:
        assert not Path("out.npz").exists()
        return result.stderr
    with np.load("out.npz") as results:
        (y,) = results.values()
    np.testing.assert_array_equal(y, Y, strict=True)
    return result.stdout


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "powershell": lambda text: f"\ufeff{text}".replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "comments": lambda text: f'// func.func opc.func "\n{text}'.replace("\n", ' // 注释 "{ %z\n').encode(),
    "blank lines": lambda text: f"\n\n{text}".replace("\n", "  \n\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "no module": lambda text: "\n".join(text.splitlines()[1:-1]).encode(),
    "another entry": lambda text: text.replace("@main", "@forward").encode(),
}


@dialects
@pytest.mark.parametrize("way", SAVED)
def test_a_model_as_it_was_saved(text, way):
    Path("m.mlir").write_bytes(SAVED[way](text))
    run("m.mlir", "x.npy", "b.npy")


@dialects
@pytest.mark.parametrize("way", ["bom", "powershell"])
def test_standard_input(text, way):
    run("-", "x.npy", "b.npy", input=SAVED[way](text))


@dialects
@pytest.mark.parametrize("name", ["M.MLIR", "model", "model.txt", "model.onnx", "我的 模型/a b=c.mlir"])
def test_any_file_name(text, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    run(name, "x.npy", "b.npy")


@pytest.mark.parametrize("name", ["X.NPY", "data", "输 入.npy", "lr=0.1.npy"])
def test_any_name_of_an_input_file(name):
    Path("x.npy").rename(name)
    run("m.mlir", name, "b.npy")
    run("m.mlir", "b=b.npy", f"x={name}")


def test_spaces_and_chinese_in_tensor_names():
    g = opc.Graph()
    x, b = g.input("输 入", "f32[n,3]"), g.input("偏置 1", "f32[3]")
    g.output("结 果", (x - b) * x)
    g.build().save("m.mlir")
    assert "结 果" in run("m.mlir", "偏置 1=b.npy", "输 入=x.npy")
    np.savez("both.npz", **{"偏置 1": B, "输 入": X})
    run("m.mlir", "both.npz")


@pytest.mark.parametrize("x", [np.asfortranarray(X), X.astype(">f4"), np.asfortranarray(X.astype(">f4"))])
def test_any_layout_of_an_input(x):
    np.save("x.npy", x)
    run("m.mlir", "x.npy", "b.npy")


@pytest.mark.parametrize(
    ("dtype", "named"), [("f8", "float64"), ("i8", "int64"), ("c8", "complex64"), ("U3", "U3|str")]
)
def test_a_wrong_dtype_is_named(dtype, named):
    np.save("x.npy", X.astype(dtype))
    assert re.search(named, run("m.mlir", "x.npy", "b.npy", status=1))


class Marker:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(("save", "name"), [(np.save, "p.npy"), (np.savez, "p.npz")])
def test_pickles_are_not_loaded(save, name):
    save(name, np.array([Marker()]))
    assert "not a .npy or .npz file of numbers" in run("m.mlir", name, "b.npy", status=1)
    assert not Path("unpickled").exists()


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"ML\xefR\x0dMLIR19\0", "MLIR bytecode"),
        (LFS, "Git LFS pointer"),
        (b"", "no model"),
        (OPC[:110].encode(), "ends too soon"),
        (STABLEHLO[:200].encode(), "truncated"),
        (OPC.replace("opc.subtract(%x, %b)", "tosa.sub %x, %b : f32").encode(), "tosa.sub"),
        (STABLEHLO.replace("stablehlo.subtract", "tosa.sub").encode(), "tosa.sub"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_bad_model_has_its_cause_named(data, cause):
    Path("m.mlir").write_bytes(data)
    told = run("m.mlir", "x.npy", "b.npy", status=1)
    assert cause in told and "m.mlir" in told


def test_an_input_that_is_a_git_lfs_pointer():
    Path("x.npy").write_bytes(LFS)
    assert "Git LFS pointer" in run("m.mlir", "x.npy", "b.npy", status=1)


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_damaged_input_file_is_named(save):
    with open("whole", "wb") as file:
        save(file, X)
    data = Path("whole").read_bytes()
    for place in range(0, len(data), 25):
        Path("bad").write_bytes(data[:place])
        assert "bad" in run("m.mlir", "bad", "b.npy", status=1)
    for place in range(len(data)):
        Path("bad").write_bytes(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        with contextlib.suppress(opc.ParseError):
            read_arrays(Path("bad"))


def test_an_archive_may_hold_other_files():

    np.savez("all.npz", X, B)
    with zipfile.ZipFile("all.npz", "a") as archive:
        archive.writestr("README.txt", "the inputs")
        archive.writestr("__MACOSX/._arr_0.npy", b"\0\5\26\7")
    run("m.mlir", "all.npz")


@pytest.mark.parametrize(("damage", "cause"), [(None, "missing"), (LFS, "Git LFS"), (b"\x10\0\0", "weights")])
def test_bad_weights_are_named(damage, cause):
    opc.trace(lambda x: x * np.arange(2000, dtype=np.float32), "f32[]").save("m.mlir")
    gc.collect()  # A weight is found by its digest for as long as the process holds it.
    weights = Path("m.weights.safetensors")
    weights.write_bytes(damage) if damage else weights.unlink()
    assert cause in run("m.mlir", status=1)
