#!/usr/bin/env python3
"""Whole models and matrix products on opc and on its peers, side by side in one run.

    python models.py [--only NAME,...] [--peers NAME,...] [--rounds N] [--json OUT]

Each contender runs in a process of its own. opc compiles each model once, with symbolic sizes. Every result
must be within 1e-3 of the first contender's. The models come from the Hugging Face hub.
"""

import argparse
import io
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from race import median_seconds


def minilm_path():
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def onnxruntime_call(model):
    import onnxruntime

    session = onnxruntime.InferenceSession(model)
    names = [i.name for i in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays)))[0]


def minilm(peer):
    rng = np.random.default_rng(0)
    cases = {
        f"{b}x{n}": [rng.integers(1000, 30000, (b, n)), np.ones((b, n), np.int64), np.zeros((b, n), np.int64)]
        for b, n in [(1, 16), (1, 128), (8, 128)]
    }
    if peer == "opc":
        import opc

        return opc.compile(minilm_path()), cases
    return onnxruntime_call(minilm_path()), cases


def torch_call(peer, model, example, dynamic, **options):
    import torch

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, x):
            return self.model(x, **options).logits

    torch.set_grad_enabled(False)
    net, examples = Logits().eval(), (torch.from_numpy(example),)
    if peer == "opc":
        import opc

        twice = (torch.cat(examples * 2),)
        return opc.compile(torch.export.export(net, twice, dynamic_shapes=(dynamic(torch.export.Dim),)))
    if peer == "onnxruntime":
        data = io.BytesIO()
        torch.onnx.export(net, examples, dynamo=True, verbose=False).save(data)
        return onnxruntime_call(data.getvalue())
    call = torch.compile(net, dynamic=False) if peer == "inductor" else net
    return lambda array: call(torch.from_numpy(array)).numpy()


def distilgpt2(peer):
    from transformers import AutoModelForCausalLM

    tokens = np.random.default_rng(0).integers(0, 50000, (1, 128))
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

    def dynamic(dim):
        return {0: dim("batch"), 1: dim("length", max=1024)}

    return torch_call(peer, model, tokens, dynamic, use_cache=False), {"1x128": [tokens]}


def resnet50(peer):
    from transformers import AutoModelForImageClassification

    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return torch_call(peer, model, image, lambda dim: {0: dim("batch")}), {"1x3x224x224": [image]}


def matmul(peer):
    rng = np.random.default_rng(0)
    sizes = {"256": (256,) * 3, "1024": (1024,) * 3, "1000x777x333": (1000, 777, 333)}
    cases = {
        title: [rng.standard_normal(shape, np.float32) for shape in ((m, k), (k, n))]
        for title, (m, k, n) in sizes.items()
    }
    if peer == "opc":
        import opc

        return opc.jit(lambda a, b: a @ b), cases
    return np.matmul, cases


MODELS = {
    minilm: ["onnxruntime", "opc"],
    distilgpt2: ["torch", "inductor", "onnxruntime", "opc"],
    resnet50: ["torch", "inductor", "onnxruntime", "opc"],
    matmul: ["numpy", "opc"],
}


def measure(model, peer, folder):
    call, cases = model(peer)
    seconds = {}
    for title, arrays in cases.items():
        result, first = call(*arrays), Path(folder, f"{model.__name__}-{title}.npy")
        if not first.exists():
            np.save(first, result)
        np.testing.assert_allclose(result, np.load(first), rtol=1e-3, atol=1e-3)
        del result
        seconds[f"{model.__name__} {title}"] = median_seconds(lambda arrays=arrays: call(*arrays), budget=1.5)
    return seconds


def report(results):
    for title, row in results.items():
        own = row.get("opc")
        cells = (
            f"{peer} {s * 1e3:.2f} ms" + (f" ({s / own:.2f}x)" if own and peer != "opc" else "")
            for peer, s in row.items()
        )
        print(f"{title:24}{', '.join(cells)}")
    if ratios := [
        row["onnxruntime"] / row["opc"] for t, row in results.items() if "minilm" in t and len(row) == 2
    ]:
        print(f"minilm, onnxruntime/opc: geomean {statistics.geometric_mean(ratios):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="")
    parser.add_argument("--peers", default="")
    parser.add_argument("--rounds", type=int, default=1, help="keep each contender's best round")
    parser.add_argument("--json")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        name, peer, folder = args.child
        return print(json.dumps(measure(next(m for m in MODELS if m.__name__ == name), peer, folder)))
    runs = [
        (model.__name__, peer)
        for model, peers in MODELS.items()
        for peer in peers * args.rounds
        if (not args.only or model.__name__ in args.only.split(","))
        and (not args.peers or peer in args.peers.split(","))
    ]
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, peer in runs:
            command = [sys.executable, "-W", "ignore", __file__, "--child", name, peer, folder]
            child = subprocess.run(command, capture_output=True, text=True)
            if child.returncode:
                print(f"{peer}/{name} failed:\n{child.stderr[-600:]}", file=sys.stderr)
                continue
            for title, seconds in json.loads(child.stdout.splitlines()[-1]).items():
                row = results.setdefault(title, {})
                row[peer] = min(seconds, row.get(peer, seconds))
    report(results)
    if args.json:
        Path(args.json).write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
