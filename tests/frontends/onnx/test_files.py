"""ONNX files as people have them."""

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import opc
from opc.cli.main import main
from tests.frontends.onnx.models import model, model_text

WEIGHT = np.arange(2048, dtype=np.float32).reshape(2, 1024)
X = np.float32([[1, -2]])


@pytest.fixture
def proto():
    made = model("float[n,2] x", "y = MatMul(x, w)", "float[n,1024] y")
    made.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHT, "w"))
    return made


def assert_runs(source):
    np.testing.assert_array_equal(opc.compile(source, "interp")(X), X @ WEIGHT)


def only_error(source):
    (error,) = opc.verify(source).diagnostics
    return str(error)


def save_external(proto, folder, location="权重.bin"):
    """The model in `folder`, and its weights there under their usual name, whatever `location` says."""
    folder.mkdir(exist_ok=True)
    (folder / "权重.bin").write_bytes(b"\0" * 3 + WEIGHT.tobytes())
    tensor = proto.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in (("location", str(location)), ("offset", "3")):
        tensor.external_data.add(key=key, value=value)
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    return folder / "m.onnx"


@pytest.mark.parametrize("encoding", ["protobuf", "textproto", "json", "onnxtxt"])
@pytest.mark.parametrize("name", ["模型 1.ONNX", "model", "model.mlir"])
def test_the_content_tells_the_format(tmp_path, proto, encoding, name):
    onnx.save(proto, tmp_path / name, format=encoding)
    assert_runs(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_as_windows_saves_it(tmp_path, encoding):
    text = "\n# 说明\n" + model_text("float[n] x", "y = Neg(x)")
    (tmp_path / "m.txt").write_text(text, encoding, newline="\r\n")
    assert str(opc.load(tmp_path / "m.txt").outputs["y"]) == "f32[n]"


def test_bytes_text_and_standard_input(proto):
    assert_runs(proto.SerializeToString())
    assert_runs(opc.parse(onnx.printer.to_text(proto)))
    result = CliRunner().invoke(main, ["verify", "-", "--shapes"], input=proto.SerializeToString())
    assert "y: f32[n,1024]" in result.stdout


def test_a_file_cut_anywhere_is_an_error():
    data = model("float[n] x", "y = Neg(x)").SerializeToString()
    whole = len(data) - len(b"B\t\n\x05local\x10\x01B\x0c\n\x08com.acme\x10\x02")
    assert opc.verify(data[:whole]).ok
    assert not any(opc.verify(data[:length]).ok for length in range(whole))
    assert "cut short" in only_error(data[: whole // 2])


def test_a_name_in_another_encoding():
    data = model("float[n] abcd", "y = Neg(abcd)").SerializeToString()
    assert "not UTF-8" in only_error(data.replace(b"abcd", "输入".encode("gbk")))


def test_functions_that_would_inline_without_end():
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    levels = [
        f"{header} F{k} (a) => (c) {{ b = local.F{k + 1}(a)  c = local.F{k + 1}(b) }}" for k in range(40)
    ]
    functions = "\n".join([*levels, f"{header} F40 (a) => (b) {{ b = Neg(a) }}"])
    assert "[limit]" in only_error(model("float[n] x", "y = local.F0(x)", functions=functions))


def test_a_syntax_error_has_its_line():
    (error,) = opc.verify(model_text("float[n] x", "y = Neg(x").encode()).diagnostics
    assert (error.code, error.location.line) == ("syntax", 4)


def test_weights_that_do_not_fill_their_shape(proto):
    proto.graph.initializer[0].raw_data = bytes(12)
    assert 'node "w"' in only_error(proto) and "[2, 1024]" in only_error(proto)


def test_sparse_weights_and_weights_listed_as_inputs(proto):
    places = np.flatnonzero(WEIGHT)
    parts = onnx.numpy_helper.from_array(WEIGHT.flat[places], "w"), onnx.numpy_helper.from_array(places)
    proto.graph.ClearField("initializer")
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, WEIGHT.shape))
    proto.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, WEIGHT.shape))
    assert_runs(proto)


def test_large_initializers_are_read_past_protobuf(tmp_path):
    arrays = {name: np.arange(size, dtype=np.float32) for name, size in zip("abc", (20_000, 1, 20_000))}
    large = model("float[20000] x", "s = Mul(x, a)  t = Add(s, b)  y = Sub(t, c)")
    large.graph.initializer.extend(onnx.numpy_helper.from_array(a + 1, name) for name, a in arrays.items())
    (path := tmp_path / "m.onnx").write_bytes(data := large.SerializeToString())
    x = np.full(20_000, 3, np.float32)
    np.testing.assert_array_equal(opc.compile(path, "interp")(x), 2 * arrays["a"] + 3)
    for length in (len(data) // 4, len(data) - 1000):
        path.write_bytes(data[:length])
        with pytest.raises(opc.ParseError, match="not a valid ONNX model"):
            opc.load(path)


def test_external_data(tmp_path, proto):
    path = save_external(proto, tmp_path / "目录")
    assert_runs(path)
    assert "has no folder" in only_error(proto)
    result = CliRunner().invoke(main, ["verify", str(path), "--annotate", str(tmp_path / "moved.onnx")])
    assert "model's folder" in result.stderr and not (tmp_path / "moved.onnx").exists()
    data = path.with_name("权重.bin")
    data.write_bytes(bytes(100))
    assert "too short" in only_error(path)
    data.write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in only_error(path)
    data.unlink()
    assert "is missing" in only_error(path)
    assert str(opc.verify(path).types["y"]) == "f32[n,1024]"


@pytest.mark.parametrize("location", ["../权重.bin", "..\\权重.bin", "{}/权重.bin", "link.bin"])
def test_external_data_stays_in_the_folder(tmp_path, proto, location):
    path = save_external(proto, tmp_path / "model", location.format(tmp_path))
    path.with_name("权重.bin").rename(tmp_path / "权重.bin")
    path.with_name("link.bin").symlink_to(tmp_path / "权重.bin")
    assert "outside the model's folder" in only_error(path)


def test_a_download_cache_links_both_files_into_one_store(tmp_path, proto):
    save_external(proto, tmp_path / "blobs", "m.data")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/m.onnx").symlink_to(tmp_path / "blobs/m.onnx")
    (tmp_path / "snapshot/m.data").symlink_to(tmp_path / "blobs/权重.bin")
    assert_runs(tmp_path / "snapshot/m.onnx")
