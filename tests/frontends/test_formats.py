import pickle
import subprocess
import sys

import numpy as np
import onnx

import opc
from opc.frontends import formats


def test_an_import_lists_the_weights_beside_opc_text(tmp_path):
    opc.trace(lambda x: x + np.arange(2000, dtype=np.float32), "f32[2000]").save(tmp_path / "m.mlir")
    assert formats.read(tmp_path / "m.mlir").files == [tmp_path / "m.weights.safetensors"]


def test_an_import_lists_external_data(tmp_path, monkeypatch):
    header = '<ir_version: 10, opset_import: ["": 18]>'
    model = onnx.parser.parse_model(header + "g (float[4] x) => (y) { y = Sum(x, a, b) }")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.ones(4, "f"), name) for name in "ab")
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "whole.onnx")
    onnx.save(model, "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    assert formats.read("whole.onnx").files == []
    assert formats.read("m.onnx").files == [tmp_path / "a", tmp_path / "b"]


def test_a_new_process_loads_the_front_end_that_stored_text_calls(tmp_path):
    header = '<ir_version: 10, opset_import: ["": 18]>'
    module = opc.parse(header + "g (float[] x) => (y) { y = Flatten(x) }")
    assert "opc.deferred" in str(module)
    module.save(tmp_path / "m.mlir")
    (tmp_path / "m.pickle").write_bytes(pickle.dumps(module))
    for model in ("'m.mlir'", "pickle.load(open('m.pickle', 'rb'))"):
        program = f"import numpy, opc, pickle; run = opc.compile({model}, 'interp')\n"
        program += "print(run(numpy.ones((2, 3, 4), 'f')).shape)"
        assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path).strip() == b"(2, 12)"
