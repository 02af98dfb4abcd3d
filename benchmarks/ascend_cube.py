"""What products issue and move on the checker's Cube. These are counts, not device times.

python benchmarks/ascend_cube.py [CASE...]
"""

import sys

import numpy as np

import opc
import opc.array_api as xp
from opc.api.module import model_of
from opc.targets.ascendc import build as ascendc
from opc.targets.ascendc.steps import Steps
from opc.targets.ascendc.target import AscendC


def launches_of(module, *arrays, **options):
    """The results of a call on ascend910b, and the checker's record of each launch."""
    steps, launches = Steps(AscendC(**options), model_of(module)), []
    launch = ascendc.Launcher(ascendc.core_files(steps, steps.steps, "ascend910b"), "ascend910b", launches)
    return steps.select(dict(zip(module.inputs, arrays)), launch)(arrays), launches


def draw(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32).astype(np.float16)


def wide(x):
    return x.astype(np.float32)


def product(m, n, k):
    """The module, its inputs, NumPy's result and the multiply-adds that it takes."""
    x, y = draw(m, k), draw(n, k).T.copy()
    return opc.trace(xp.matmul, "f16[m,k]", "f16[k,n]"), (x, y), wide(x) @ wide(y), m * n * k


def linear(m, n, k):
    x, weight, bias = draw(m, k), draw(k, n), draw(n)
    module = opc.trace(lambda x: xp.relu(x @ xp.asarray(weight) + xp.asarray(bias)), f"f16[m,{k}]")
    return module, (x,), np.maximum(wide(x) @ wide(weight) + bias, 0), m * n * k


def convolution(batch, channels, side):
    x, weight = draw(batch, channels, side, side), draw(channels, channels, 3, 3)
    module = opc.trace(
        lambda x: xp.conv(x, xp.asarray(weight), padding=[1]), f"f16[b,{channels},{side},{side}]"
    )
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(wide(x), [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3)
    )
    expected = np.tensordot(windows, wide(weight), ((1, 4, 5), (1, 2, 3))).transpose(0, 3, 1, 2)
    return module, (x,), expected, x.size * channels * 9


def attention(heads, length, depth):
    g, (q, k, v) = opc.Graph(), draw(3, heads, length, depth)
    g.output(
        "y",
        g.attention(**{name: g.input(name, f"f16[{heads},s,{depth}]") for name in ("query", "key", "value")}),
    )
    weights = np.exp(wide(q) @ wide(k).mT / np.sqrt(depth))
    return g.build(), (q, k, v), weights / weights.sum(-1, keepdims=True) @ wide(v), 2 * q.size * length


CASES = {
    "4096_cubed": lambda: product(4096, 4096, 4096),
    "1000_cubed": lambda: product(1000, 1000, 1000),
    "one_row": lambda: linear(1, 4096, 1024),
    "linear_relu": lambda: linear(1024, 3072, 768),
    "conv_3x3": lambda: convolution(8, 128, 28),
    "attention": lambda: attention(12, 512, 64),
}


def measure(module, arrays, expected, needed):
    """Checks the result. Gives the share of issued multiply-adds that are needed, and the bounds."""
    (result,), (launch,) = launches_of(module, *arrays)
    np.testing.assert_allclose(result, expected, rtol=2e-3, atol=2e-3 * np.abs(expected).max())
    return needed / sum(core.cube.issued_multiply_adds for core in launch.cores if core.cube), launch.bounds


def main(names):
    print("| Case | Useful | Cube | L1 | L2 | HBM |\n|---|---:|---:|---:|---:|---:|")
    for name in names or CASES:
        useful, bounds = measure(*CASES[name]())
        print(
            f"| `{name}` | {useful:.1%} | {' | '.join(f'{cycles:,}' for cycles in bounds.values())} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
