"""Indexing layers, updates in place and whole models on the Ascend checker, against PyTorch. These are
counts, not device times.

python benchmarks/ascend_models.py [NAME...]
"""

import sys

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from torch.export import Dim

import opc
from opc.api.module import model_of
from opc.runtime.arrays import as_array
from opc.targets.ascendc import build as ascendc
from opc.targets.ascendc.simulation import SimulatedCaller
from opc.targets.ascendc.steps import Steps
from opc.targets.ascendc.target import AscendC

SOC = "ascend910b"
BATCH, LENGTH = Dim("batch", max=1024), Dim("length", max=64)


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        result = self.function(*inputs)
        return result[0] if isinstance(result, dict) else result


def cross_entropy():
    def inputs(rows, classes):
        labels = torch.randint(classes, (rows,))
        return torch.randn(rows, classes), labels.where(torch.arange(rows) != 1, -100)

    return F.cross_entropy, inputs, ({0: BATCH, 1: Dim("classes")}, {0: BATCH}), [(7, 33), (100, 1000)]


def top2_routing():
    def route(logits):
        weights, experts = logits.softmax(-1).topk(2)
        return weights / weights.sum(-1, keepdim=True), experts

    return route, lambda rows: (torch.randn(rows, 60),), ({0: BATCH},), [(7,), (500,)]


def cache_update():
    def update(cache, positions, keys):
        cache.index_copy_(2, positions, keys)

    def inputs(new):
        return (
            torch.randn(2, 8, 512, 128).half(),
            torch.randperm(512)[:new],
            torch.randn(2, 8, new, 128).half(),
        )

    return update, inputs, (None, {0: LENGTH}, {2: LENGTH}), [(5,), (1,), (64,)]


def adam_step():
    def step(weights, gradient, mean, square):
        mean.mul_(0.9).add_(gradient, alpha=0.1)
        square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        weights.sub_(0.01 * mean / (square.sqrt() + 1e-8))

    return (
        step,
        lambda n: tuple(torch.rand(4, n).clone().unbind()),
        ({0: Dim("n")},) * 4,
        [(1009,), (300_007,)],
    )


def _on_tokens(model):
    return (
        model.eval(),
        lambda *shape: (torch.randint(100, shape),),
        ({0: BATCH, 1: LENGTH},),
        [(2, 5), (3, 18)],
    )


_SMALL = {"vocab_size": 100, "hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}


def llama(layers=2):
    config = transformers.LlamaConfig(
        **_SMALL, num_hidden_layers=layers, num_key_value_heads=2, use_cache=False
    )
    return _on_tokens(transformers.LlamaForCausalLM(config))


def bert():
    config = transformers.BertConfig(**_SMALL, num_hidden_layers=2, max_position_embeddings=128)
    return _on_tokens(transformers.BertModel(config, add_pooling_layer=False))


def resnet():
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [2, 2], "num_labels": 10}
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(**sizes, layer_type="basic"))
    dims = {0: BATCH, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
    return model.eval(), lambda *shape: (torch.randn(shape),), (dims,), [(2, 3, 32, 40), (3, 3, 48, 36)]


CASES = {
    case.__name__: case
    for case in (cross_entropy, top2_routing, cache_update, adam_step, llama, bert, resnet)
}


def exported(function, inputs, dims, sizes):
    example = tuple(x.clone() for x in inputs(*sizes[0]))
    with torch.no_grad():
        return opc.load(torch.export.export(Wrapped(function), example, dynamic_shapes=(dims,)))


def measure(name):
    """A row for each size. With no fallback, whatever the AI Core cannot run is an error."""
    torch.manual_seed(0)
    function, inputs, _, sizes = case = CASES[name]()
    module, launches = exported(*case), []
    steps = Steps(AscendC(), model_of(module))
    files = ascendc.core_files(steps, steps.steps, SOC)
    caller, launch = SimulatedCaller(steps, files), ascendc.Launcher(files, SOC, launches)
    for size in sizes:
        tensors = [x.clone() for x in inputs(*size)]
        arrays = [as_array(x.clone(), "input") for x in tensors]
        launches.clear()
        results = caller.run(launch, arrays)
        with torch.no_grad():
            expected = Wrapped(function)(*tensors)
        if expected is None:
            ports = steps.steps[0].operator
            expected = [tensors[[x.name for x in ports.inputs].index(port.updates)] for port in ports.outputs]
        error = 0.0
        for result, wanted in zip(
            results, [expected] if torch.is_tensor(expected) else expected, strict=True
        ):
            wanted = as_array(wanted, "result")
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5, strict=True)
            error = max(error, np.abs(result - wanted).max())
        cores = [core for done in launches for core in done.cores]
        read, written = (
            sum(sum(getattr(core, side).values()) for core in cores)
            for side in ("bytes_read", "bytes_written")
        )
        counts = " | ".join(f"{count:,}" for count in (len(steps.steps), len(launches), read, written))
        yield f"| `{name}` | {list(tensors[-1].shape)} | {counts} | {error:.0e} |"


def main(names):
    print("| Case | Last input | Operators | Launches | Bytes read | Bytes written | Largest error |")
    print("|---|---|---:|---:|---:|---:|---:|")
    for name in [name for name in names if name in CASES] or CASES:
        print(*measure(name), sep="\n", flush=True)
    if not names or "depth" in names:
        for layers in (2, 8):
            steps = Steps(AscendC(), model_of(exported(*llama(layers))))
            print(f"Llama, {layers} layers: {len(steps.steps)} operators, {len(steps.of_launch)} launches.")


if __name__ == "__main__":
    main(sys.argv[1:])
