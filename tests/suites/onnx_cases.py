"""Every backend case of the installed onnx package, judged by ONNX's own comparison and tolerances."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case import model as model_cases
from onnx.backend.test.case import node as node_cases
from onnx.backend.test.runner import Runner

import opc.onnx_backend
from tests.suites.verdicts import verdict


def _plain(entry):
    if isinstance(entry, onnx.TensorProto):
        return onnx.numpy_helper.to_array(entry)
    if isinstance(entry, list | tuple):
        return [_plain(each) for each in entry]
    return None if entry is None else np.asarray(entry)


def _judge(model, inputs, expected, rtol, atol, target):
    return verdict(
        lambda: opc.onnx_backend.run_model(model, _plain(inputs), target=target),
        lambda results: Runner.assert_similar_outputs(_plain(expected), list(results), rtol, atol),
    )


def cases():
    for case in (*node_cases.collect_testcases(None), *model_cases.collect_testcases()):
        if case.model is not None and case.data_sets:
            yield (
                f"{case.kind}/{case.name}",
                partial(_judge, case.model, *case.data_sets[0], case.rtol, case.atol),
            )
    for path in sorted((Path(onnx.__file__).parent / "backend/test/data").glob("pytorch-*/*/model.onnx")):
        files = (sorted(path.parent.glob(f"test_data_set_0/{side}_*.pb")) for side in ("input", "output"))
        tensors = (list(map(onnx.load_tensor, side)) for side in files)
        yield "/".join(path.parts[-3:-1]), partial(_judge, onnx.load(path), *tensors, 1e-3, 1e-7)
