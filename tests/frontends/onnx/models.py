"""Small ONNX models from text, and onnxruntime as their oracle."""

import numpy as np
import onnx
import onnxruntime

onnxruntime.set_default_logger_severity(4)


def model_text(inputs, body, outputs="y", opset=18, functions=""):
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1, "com.acme" : 2]>'
    return f"{header}\nmain ({inputs}) => ({outputs}) {{\n{body}\n}}\n{functions}"


def model(*args, **kwargs):
    return onnx.parser.parse_model(model_text(*args, **kwargs))


def ints(name, *numbers):
    return f"{name} = Constant <value = int64[{len(numbers)}] {{{', '.join(map(str, numbers))}}}> ()\n"


def floats(name, *numbers):
    return f"{name} = Constant <value = float[{len(numbers)}] {{{', '.join(map(str, numbers))}}}> ()\n"


def feeds(proto, **sizes):
    """Seeded inputs. Floats are distinct; integers are small, and not 0."""
    random, arrays = np.random.default_rng(0), {}
    for info in proto.graph.input:
        type = info.type.tensor_type
        shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in type.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(type.elem_type)
        numbers = random.normal(size=shape) if dtype.kind == "f" else random.choice([-2, -1, 1], shape)
        arrays[info.name] = np.asarray(numbers > 0 if dtype.kind == "b" else numbers).astype(dtype)
    return arrays


def oracle(proto, arrays):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, arrays)


def assert_same(results, expected, tolerance=1e-5):
    for result, wanted in zip(results if isinstance(results, tuple) else [results], expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=tolerance, atol=tolerance, strict=True)
