"""Five layers of a transformer as Ascend operators: their results against PyTorch's, and the bytes that they
move on the checker over the least possible. These are counts, not device times.

python benchmarks/ascend_layers.py [SOC] [LAYER...]
"""

import sys
from functools import cache

import numpy as np
import torch
from torch.export import Dim

import opc
from opc.api.module import model_of
from opc.runtime.arrays import as_array
from opc.targets.ascendc import build as ascendc
from opc.targets.ascendc.steps import Steps
from opc.targets.ascendc.target import SOCS, AscendC

TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
ROWS, WIDTHS = (1, 7, 480), (2048, 4096, 5120, 8192)
OTHER_SIZES = ((5, 38), (131, 1002), (0, 64), (3, 0), (2, 70002))
"""Ragged, empty, and too wide for the Unified Buffer."""


def add_rms_norm(x1, x2, gamma):
    x = x1 + x2
    rstd = torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6)
    return (x.float() * rstd * gamma.float()).to(x.dtype), rstd, x


def swiglu(x):
    half = x.shape[-1] // 2
    return (torch.nn.functional.silu(x[..., :half].float()) * x[..., half:].float()).to(x.dtype)


def swiglu_quant(x):
    y = swiglu(x.float())
    scale = y.abs().amax(-1, keepdim=True) / 127
    return torch.round(y / scale).clamp(-128, 127).to(torch.int8), scale.squeeze(-1)


def rotary(q, k, cos, sin):
    def rotated(x):
        wide, half = x.float(), x.shape[-1] // 2
        turned = torch.cat([-wide[..., half:], wide[..., :half]], -1)
        return (wide * cos[:, None].float() + turned * sin[:, None].float()).to(x.dtype)

    return rotated(q), rotated(k)


def rms_norm(x, gamma):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6) * gamma.float()).to(x.dtype)


def backward_of(function):
    def backward(*inputs):
        leaves = [x.clone().requires_grad_() for x in inputs[:-1]]
        return torch.autograd.grad(function(*leaves), leaves, inputs[-1])

    return backward


def heads(n, width):
    """Four heads of q for each of k. Those have 128 elements, if they can."""
    size = 128 if width % 512 == 0 and width else width
    count = width // 128 if size != width else 4
    return (n, count, size), (n, count // 4, size), (n, size), (n, size)


n, d, h, q_heads, k_heads = map(Dim, ("n", "d", "h", "q_heads", "k_heads"))
ROW, HALVES, HEAD = {0: n, 1: d}, {0: n, 1: 2 * h}, {0: n, 2: 2 * h}
LAYERS = {
    "add_rms_norm": (add_rms_norm, [ROW, ROW, {0: d}], lambda n, w: [(n, w), (n, w), (w,)]),
    "swiglu_quant": (swiglu_quant, [HALVES], lambda n, w: [(n, 2 * w)]),
    "rotary": (rotary, [HEAD | {1: q_heads}, HEAD | {1: k_heads}, HALVES, HALVES], heads),
    "rms_norm_backward": (rms_norm, [ROW, {0: d}], lambda n, w: [(n, w), (w,), (n, w)]),
    "swiglu_backward": (swiglu, [HALVES], lambda n, w: [(n, 2 * w), (n, w)]),
}
"""The function, the dims of its inputs, and the shapes of the operator's for some rows and width."""


@cache
def module_of(name):
    function, dims, shapes = LAYERS[name]
    layer = type("Layer", (torch.nn.Module,), {"forward": staticmethod(function)})()
    examples = tuple(torch.ones(shape, dtype=torch.float16) for shape in shapes(3, 1024)[: len(dims)])
    # Otherwise PyTorch guards a slice against sizes of 0 and 1.
    with torch.fx.experimental._config.patch(backed_size_oblivious=True):
        module = opc.load(torch.export.export(layer, examples, dynamic_shapes=dims))
    return opc.backward(module) if name.endswith("backward") else module


class Layer:
    """One build for all the types of a SoC."""

    def __init__(self, name, soc):
        self.types = [type for type in TYPES if type != "bf16" or soc == "ascend910b"]
        self.name, self.launches = name, []
        self.steps = Steps(AscendC(soc=soc, dtypes=self.types), model_of(module_of(name)))
        self.launch = ascendc.Launcher(
            ascendc.core_files(self.steps, self.steps.steps, soc), soc, self.launches
        )

    def traffic(self, type, rows, width):
        """Checks the results against PyTorch's, and gives the bytes moved over those of the tensors."""
        function, _, shapes = LAYERS[self.name]
        generator = torch.Generator().manual_seed(0)
        tensors = [torch.randn(shape, generator=generator).to(TYPES[type]) for shape in shapes(rows, width)]
        arrays = dict(zip(self.steps.signature.inputs, (as_array(x, "input") for x in tensors)))
        results = self.steps.select(arrays, self.launch)(list(arrays.values()))
        expected = (backward_of(function) if self.name.endswith("backward") else function)(*tensors)
        for result, wanted in zip(results, expected, strict=True):
            tolerance = 1e-5 + 2 * torch.finfo(TYPES[type]).eps
            # A value on the border between two integers may round either way.
            absolute = 1 if wanted.dtype == torch.int8 else tolerance * max(rows, 1) ** 0.5
            assert result.shape == wanted.shape
            np.testing.assert_allclose(result.astype(np.float32), wanted.float(), tolerance, absolute)
            assert wanted.dtype != torch.int8 or np.sum(result != wanted.numpy()) <= result.size / 1000
        moved = sum(core.bytes_moved for core in self.launches[-1].cores)
        return moved / max(sum(array.nbytes for array in (*arrays.values(), *results)), 1)


def main(arguments):
    for soc in [name for name in arguments if name in SOCS] or SOCS:
        print(f"\n{soc}\n\n| Layer | Operators | Most traffic at {ROWS} rows |\n|---|---:|---|")
        for name in [name for name in arguments if name in LAYERS] or LAYERS:
            layer = Layer(name, soc)
            for type in layer.types:
                # No maximum of no elements is defined.
                for rows, width in (size for size in OTHER_SIZES if size[1] or name != "swiglu_quant"):
                    layer.traffic(type, rows, width)
            worst = [
                max(layer.traffic(type, rows, width) for type in layer.types for width in WIDTHS)
                for rows in ROWS
            ]
            print(
                f"| `{name}` | {len(layer.steps.steps)} | {', '.join(f'{ratio:.3f}' for ratio in worst)} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
