"""The models of models.py. Each gives an ONNX file, its inputs by case, and the relative error allowed."""

from pathlib import Path

import numpy as np

FOLDER = Path.home() / ".cache/opc-zoo"
FLOAT, QUANTISED = 1e-3, 0.15
MODELS = {}


def model(entry):
    MODELS[entry.__name__] = entry
    return entry


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def tokens(*shape):
    return np.random.default_rng(0).integers(1000, 20000, shape)


def hub(repo, file):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repo, file)


def kept(name, write):
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        write(path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


def exported(name, make, feeds, dynamic=None):
    """The ONNX file of the module that `make()` gives, with its first result alone if it has named ones."""

    def write(path):
        import torch

        class Plain(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.inner = make()

            def forward(self, *inputs):
                result = self.inner(*inputs)
                return result[0] if isinstance(result, dict) else result

        torch.manual_seed(0)
        inputs = tuple(torch.from_numpy(a) for a in feeds.values())
        shapes = dynamic and (dynamic(torch.export.Dim),)
        with torch.no_grad():
            program = torch.onnx.export(
                Plain().eval(), inputs, input_names=list(feeds), dynamic_shapes=shapes, verbose=False
            )
        path.write_bytes(program.model_proto.SerializeToString())

    return kept(name, write)


def untrained(name, size, **config):
    """A transformers model with random weights, whose batch norms have seen one batch."""
    import torch
    import transformers

    net = getattr(transformers, f"{name}Model")(getattr(transformers, f"{name}Config")(**config))
    for layer in net.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.ones_(layer.weight)
    net.train()(torch.randn(4, 3, size, size))
    return net


def pretrained(repo):
    from transformers import AutoModel

    return AutoModel.from_pretrained(repo, dtype="float32")


def calibrated(name, source, feeds):
    """`source` in int8 with QuantizeLinear and DequantizeLinear nodes, by onnxruntime's quantiser."""

    def write(path):
        from onnxruntime import quantization as q

        batches = iter([feeds])
        reader = type("Reader", (q.CalibrationDataReader,), {"get_next": lambda self: next(batches, None)})
        options = {"per_channel": True, "reduce_range": True, "activation_type": q.QuantType.QUInt8}
        q.quantize_static(source, path, reader(), **options)

    return kept(name, write)


def four_bit(name, source):
    """`source` with MatMulNBits weights in blocks of 32, whose activations may be rounded to int8."""

    def write(path):
        import onnx
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(
            onnx.load(source), block_size=32, is_symmetric=True, accuracy_level=4
        )
        quantizer.process()
        path.write_bytes(quantizer.model.model.SerializeToString())

    return kept(name, write)


def decoder(name, load, layers, heads, width, past):
    """A step of a language model that takes its earlier keys and values, and returns them longer."""

    def make():
        import torch
        from transformers import DynamicCache

        class Step(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.net = load()

            def forward(self, ids, *earlier):
                cache = DynamicCache()
                for layer in range(layers):
                    cache.update(earlier[2 * layer], earlier[2 * layer + 1], layer)
                logits = self.net(ids, past_key_values=cache, use_cache=True, logits_to_keep=1).logits
                return logits, *(t for layer in cache.layers for t in (layer.keys, layer.values))

        return Step()

    def feeds(new, old):
        return {"ids": tokens(1, new)} | {f"past{i}": noise(1, heads, old, width) for i in range(2 * layers)}

    def dynamic(dim):
        return ({1: dim("new", max=2048)}, *[{2: dim("old", max=2048)}] * (2 * layers))

    path = exported(name, make, feeds(3, 5), dynamic)
    # A cache of noise makes a trained model chaotic, so the step starts from the model's own.
    if not (saved := path.with_suffix(".npz")).exists():
        import onnxruntime

        _, *cache = onnxruntime.InferenceSession(path).run(None, feeds(past, 0))
        np.savez(saved, **{f"past{i}": part for i, part in enumerate(cache)})
    return path, {"prompt": feeds(64, 0), "step": {"ids": tokens(1, 1) + 7, **np.load(saved)}}


def sentences(*sizes):
    return {
        f"{b}x{n}": {
            "input_ids": tokens(b, n),
            "attention_mask": np.ones((b, n), np.int64),
            "token_type_ids": np.zeros((b, n), np.int64),
        }
        for b, n in sizes
    }


def minilm_path():
    return hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@model
def minilm():
    return minilm_path(), sentences((1, 16), (8, 128)), FLOAT


@model
def minilm_int8():
    path = hub("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    return path, sentences((1, 16), (8, 128)), QUANTISED


@model
def resnet50():
    feeds = {"image": noise(1, 3, 224, 224)}
    return exported("resnet50", lambda: pretrained("microsoft/resnet-50"), feeds), {"224": feeds}, FLOAT


@model
def resnet50_int8():
    path, cases, _ = resnet50()
    return calibrated("resnet50_int8", path, cases["224"]), cases, 0.3  # the peers differ by 0.23


@model
def mobilenet_v2():
    feeds = {"image": noise(1, 3, 224, 224)}
    return exported("mobilenet_v2", lambda: untrained("MobileNetV2", 224), feeds), {"224": feeds}, FLOAT


@model
def smollm2():
    def load():
        from transformers import AutoModelForCausalLM

        return AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32")

    return *decoder("smollm2", load, layers=30, heads=3, width=64, past=256), FLOAT


@model
def smollm2_int4():
    path, cases, _ = smollm2()
    return four_bit("smollm2_int4", path), cases, QUANTISED
