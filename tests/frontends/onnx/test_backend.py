"""ONNX's own node cases, through the Backend API.

`cpp` runs a fixed sample of them. With `OPC_ALL_ONNX_CASES=1` it runs them all.
"""

import os
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.runner import Runner

import opc
from opc import onnx_backend

CORE = set(re.findall(r"\b[A-Z]\w+", (Path(__file__).parents[2] / "data/onnx_ops.txt").read_text()))
FURTHER = {
    "AffineGrid", "BitCast", "CenterCropPad", "ConvInteger", "ConvTranspose", "CumProd", "DequantizeLinear",
    "DynamicQuantizeLinear", "GlobalLpPool", "HannWindow", "Hardmax", "If", "LRN", "LpPool", "MatMulInteger",
    "NegativeLogLikelihoodLoss", "OneHot", "QuantizeLinear", "Resize", "RotaryEmbedding", "ScatterElements",
    "ScatterND", "TopK", "Upsample",
}  # fmt: skip
TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13}
"""ONNX's codes for bool, the integers, f16, f32 and f64."""
KNOWN_MISSES = {
    r"test_attention_4d_causal_fp16_expanded": "two of 192 f16 elements are two steps off",
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "counts elements beyond the padding, which onnxruntime and PyTorch do not"
    ),
}
BATCH = 40


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sorted(collect_testcases(None), key=lambda case: case.name)


def using(cases, ops):
    def fits(graph):
        types = {each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)}
        return types <= TYPES and all(node.op_type in ops and not node.domain for node in graph.node)

    return [case for case in cases if fits(case.model.graph)]


def passing(cases):
    return [case for case in cases if not any(re.fullmatch(pattern, case.name) for pattern in KNOWN_MISSES)]


def arrays(entries):
    return [
        onnx.numpy_helper.to_array(e) if isinstance(e, onnx.TensorProto) else np.asarray(e) for e in entries
    ]


def matches(case, results):
    try:
        Runner.assert_similar_outputs(arrays(case.data_sets[0][1]), results, case.rtol, case.atol)
    except AssertionError:
        return False
    return True


def misses_alone(cases):
    def run(case):
        return onnx_backend.run_model(case.model, arrays(case.data_sets[0][0]), target="interp")

    return [case.name for case in cases if not matches(case, run(case))]


def misses_together(cases, target):
    """One compile serves all: each case becomes a local function, which keeps its own opset."""
    helper, whole = onnx.helper, onnx.helper.make_model(onnx.GraphProto(name="cases"))
    for number, case in enumerate(cases):
        graph = onnx.compose.add_prefix_graph(case.model.graph, f"c{number}_")
        inputs, outputs = ([each.name for each in side] for side in (graph.input, graph.output))
        function = helper.make_function(
            "cases", case.name, inputs, outputs, graph.node, case.model.opset_import
        )
        whole.functions.append(function)
        whole.graph.node.append(helper.make_node(case.name, inputs, outputs, case.name, domain="cases"))
        whole.graph.input.extend(graph.input)
        whole.graph.output.extend(graph.output)
    feeds = [array for case in cases for array in arrays(case.data_sets[0][0])]
    results = iter(onnx_backend.run_model(whole, feeds, target=target))
    return [c.name for c in cases if not matches(c, [next(results) for _ in c.model.graph.output])]


def test_core_ops_on_interp(cases):
    selected = passing(using(cases, CORE))
    assert len(CORE) == 123 and len(selected) >= 1209
    assert misses_alone(selected) == []


def test_core_ops_on_cpp(cases):
    selected = passing(using(cases, CORE))
    if not os.environ.get("OPC_ALL_ONNX_CASES"):
        selected = [case for case in selected if "expanded" not in case.name][::20]
    batches = (selected[start : start + BATCH] for start in range(0, len(selected), BATCH))
    assert [name for batch in batches for name in misses_together(batch, "cpp")] == []


def test_further_ops_on_interp(cases):
    selected = [case for case in using(cases, FURTHER) if not re.search("antialias|tf_crop", case.name)]
    assert len(selected) > 100 and misses_alone(selected[::3]) == []


def test_loops_recurrent_layers_and_sizes_from_data(cases):
    ops = {"Compress", "GRU", "LSTM", "Loop", "NonMaxSuppression", "NonZero", "RNN", "Scan", "Unique"}
    selected = using(cases, ops)
    assert len(selected) > 30 and misses_alone(selected) == []


def test_the_backend_api():
    node = onnx.helper.make_node("Split", ["x"], ["a", "b"], axis=0)
    results = onnx_backend.run_node(node, [np.arange(4)], opset_version=13, target="interp")
    assert (results["a"].tolist(), results[1].tolist()) == ([0, 1], [2, 3])
    twice = onnx.parser.parse_model('<opset_import: ["" : 18]> m (float[n] x) => (y, x, y) { y = Neg(x) }')
    prepared = onnx_backend.prepare(twice, target="interp")
    for inputs in (np.float32([2]), [np.float32([2])], {"x": np.float32([2])}):
        assert [result.item() for result in prepared.run(inputs)] == [-2, 2, -2]
    assert onnx_backend.is_compatible(twice) and not onnx_backend.is_compatible(twice, "CUDA")
    with pytest.raises(opc.UnsupportedError, match="CUDA"):
        onnx_backend.prepare(twice, "CUDA:0")
    twice.graph.node[0].op_type = "ImageDecoder"
    assert not onnx_backend.is_compatible(twice)


def test_a_run_may_replace_an_initializer_that_is_an_input():
    text = "m (float[n] x, float[1] a = {2}, float[1] b = {3}) => (y) { p = Mul(x, a)  y = Add(p, b) }"
    model = onnx.parser.parse_model(f'<opset_import: ["" : 18]> {text}')
    prepared, x, ten = onnx_backend.prepare(model, target="interp"), np.float32([1]), np.float32([10])
    runs = [{"x": x, "a": ten}, {"x": x}, {"x": x, "b": ten}, [x]]
    assert [prepared.run(inputs)[0].item() for inputs in runs] == [13, 5, 12, 5]


def test_a_node_takes_any_array_of_a_type_that_onnx_has():
    node = onnx.helper.make_node("Neg", ["x"], ["y"])
    assert onnx_backend.run_node(node, np.array([[1, 2]], ">f4"), target="interp")[0].tolist() == [[-1, -2]]
    with pytest.raises(opc.VerifyError, match="'x' is datetime64"):
        onnx_backend.run_node(node, [np.zeros(2, "M8[s]")], target="interp")
