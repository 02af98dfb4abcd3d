"""Saves programs on edge arguments, with what Paddle's executor makes of them.

Run `python tests/frontends/paddle/record_edges.py` where paddlepaddle 3.3.1 is installed.
"""

import itertools
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import paddle
from paddle import _C_ops as ops
from paddle import nn
from paddle.nn import functional as F

ARCHIVE = Path(__file__).parents[2] / "data" / "paddle" / "edges.zip"
f32, inf, nan = np.float32, np.inf, np.nan
EDGES = f32([0, -0.0, 0.5, -0.5, 1, -1, 2.5, -3, 6, 100, -100, 1e30, inf, -inf, nan])
TABLE = np.arange(1, 13, dtype=f32).reshape(3, 4)


def exact_cases():
    """Each gives a name, a function and its inputs. Zeros must have Paddle's sign."""
    yield (
        "exact_unary",
        lambda x: [
            F.relu(x),
            F.relu6(x),
            F.hardshrink(x),
            x.clip(0.0),
            x.clip(max=0.0),
            -x,
            x * 2,
            x.round(),
        ],
        EDGES,
    )
    binary = paddle.maximum, paddle.minimum, paddle.remainder, paddle.isclose, paddle.copysign
    yield "exact_binary", lambda x, y: [f(x, y) for f in binary], *map(np.ravel, np.meshgrid(EDGES, EDGES))
    yield "exact_threshold", lambda x: [F.thresholded_relu(x, 1.0, 3.0)], f32([1, 2, nan, inf])
    yield (
        "exact_casts",
        lambda x: [*(x.astype(t) for t in ("uint8", "int8", "int16", "bool")), paddle.full([1], -1, "uint8")],
        f32([2.7, -0.4, -1.5, 255.9, 256, 300, -130, 70000]),
    )
    yield "exact_copysign", lambda x, y: [paddle.copysign(x, y)], np.int32([3, -3, 3]), np.int32([-1, 1, 0])
    yield (
        "exact_search",
        lambda x: [x.argmax(1), x.argmin(1)],
        f32(list(itertools.product([1, 2, nan], repeat=3))),
    )
    yield "exact_lowest", lambda x: [F.max_pool1d(x, 2), F.adaptive_max_pool1d(x, 1)], f32([[[-inf, -inf]]])
    yield "exact_range", lambda x: [x + paddle.arange(2**24, 2**24 + 3, 1, "float32").size], f32([0])
    yield "exact_no_product", lambda x: [paddle.addmm(x[:, :3], x * inf, x.T, 1.0, 0.0)], TABLE

    def overwritten(x):
        first = x.abs()
        ops.sqrt_(ops.sqrt_(first))
        return [first]

    def through(view):
        def function(x):
            base = x.abs()
            scaled = ops.scale_(view(base), 2.0, 1.0, True)
            # Paddle's executor orders ops by their operands alone, so the read must depend on the write.
            return [base + scaled.sum()]

        return function

    def assigned(x):
        target, filled = x.abs(), x.exp()
        paddle.assign(x * 3, target)
        ops.full_(filled, [3, 4], 2.0, paddle.float32, paddle.CPUPlace())
        return [target, filled]

    yield "exact_chain", overwritten, f32([16, -81])
    yield "exact_assigned", assigned, TABLE
    yield "exact_through_reshape", through(lambda x: ops.reshape_(x, [-1])), TABLE
    yield "exact_through_copy", through(lambda x: x.reshape([-1])), TABLE


def windowed_cases(rng):
    def image(*space):
        return rng.standard_normal((1, 1, *space)).astype(f32)

    for number in range(40):
        window, strides = rng.integers(1, 5, (2, 2)).tolist()
        padding = [0, rng.integers(0, 3, 2).tolist(), rng.integers(0, 3, 4).tolist(), "SAME"][rng.integers(4)]
        ceil, exclusive = map(bool, rng.integers(0, 2, 2))

        def pools(x, args=(window, strides, padding), ceil=ceil, exclusive=exclusive):
            return [F.max_pool2d(x, *args, ceil_mode=ceil), F.avg_pool2d(x, *args, ceil, exclusive)]

        # The least size at which there is a window, or a little more.
        space = [max(width - step + 1, 1) + rng.integers(4) for width, step in zip(window, strides)]
        yield f"{('fixed', 'dynamic')[number % 2]}_pool_{number}", pools, image(*space)

    modes = [("nearest", 2), ("linear", 1), ("bilinear", 2), ("trilinear", 3), ("bicubic", 2)]
    for (mode, count), kind in itertools.product(modes, ("fixed", "dynamic")):

        def resizes(x, sizes, mode=mode, count=count):
            targets = [
                {"size": [1] * count},
                {"size": sizes},
                *({"scale_factor": s} for s in (0.25, 1.125, 1.7)),
            ]
            aligns = [{}] if mode == "nearest" else [{}, {"align_mode": 1}, {"align_corners": True}]
            layout = "NC" + "DHW"[-count:]
            return [
                F.interpolate(x, mode=mode, data_format=layout, **t, **a) for t in targets for a in aligns
            ]

        yield f"{kind}_{mode}", resizes, image(*[5] * count), np.int32([1, 3, 2][:count])
    yield (
        "dynamic_sizes_in_f64",
        lambda x: [F.interpolate(x, scale_factor=s) for s in (2.3, 0.7)],
        image(50, 90),
    )
    yield (
        "fixed_overhangs",
        lambda x: [F.conv2d(x, paddle.ones([1, 1, 4, 5]), stride=3), F.unfold(x, 4, 3)],
        image(3, 4),
    )
    for kind, height in itertools.product(("fixed", "dynamic"), (2, 4, 6, 9)):

        def short(x, has_window=height > 3):
            pools = [F.max_pool2d(x, [6, 2], 3), F.avg_pool2d(x, [6, 2], 3, exclusive=False)]
            return pools + (
                [F.conv2d(x, paddle.ones([1, 1, 6, 2]), stride=3), F.unfold(x, [6, 2], 3)]
                if has_window
                else []
            )

        yield f"{kind}_short_{height}", short, image(height, 4)


def unrun_cases():
    """Programs that the tests give inputs of their own, or expect to be refused."""

    def asserts(x):
        paddle.static.nn.control_flow.Assert(x.min() > 0, [x])
        return [x + 1]

    def relaid(x):
        base = x.abs()
        ops.transpose_(base, [1, 0])
        return [base + 1]

    yield "asserts", asserts, TABLE
    yield "writes_input", lambda x: [ops.scale_(x, 2.0, 1.0, True)], TABLE
    yield "reads_relaid", relaid, TABLE
    yield "expands_to_nothing", lambda x, y: [ops.expand(x, y)], TABLE, np.int32([])


class Counter(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", paddle.zeros([2]))

    def forward(self, x):
        self.count[0] = self.count[0] + 1
        return x + self.count


def build(name, function, arrays):
    program = paddle.static.Program()
    with paddle.static.program_guard(program, paddle.static.Program()):
        shapes = [[-1 if "dynamic" in name and k > 1 else n for k, n in enumerate(a.shape)] for a in arrays]
        inputs = [paddle.static.data(f"x{k}", shapes[k], a.dtype) for k, a in enumerate(arrays)]
        return program, function(*inputs)


def save(folder, name, function, *arrays):
    program, results = build(name, function, arrays)
    with paddle.static.program_guard(program):
        for k, result in enumerate(results):
            paddle._pir_ops.fetch(result, f"y{k}", k)
    paddle.core.serialize_pir_program(program, str(folder / f"{name}.json"))


def record(folder, name, function, *arrays):
    save(folder, name, function, *arrays)
    program, results = build(name, function, arrays)
    feeds = {f"x{k}": array for k, array in enumerate(arrays)}
    found = paddle.static.Executor(paddle.CPUPlace()).run(program, feeds, results)
    np.savez(folder / f"{name}.npz", **feeds, **{f"y{k}": y for k, y in enumerate(found)})


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        paddle.seed(0)
        for name, layer, shape in (("counter", Counter(), [2]), ("gru", nn.GRU(2, 2), [1, 3, 2])):
            layer.eval()
            paddle.jit.save(layer, str(folder / name), [paddle.static.InputSpec(shape, name="x")])
        paddle.enable_static()
        for case in (*exact_cases(), *windowed_cases(np.random.default_rng(0))):
            record(folder, *case)
        for case in unrun_cases():
            save(folder, *case)
        with zipfile.ZipFile(ARCHIVE, "w") as archive:
            for path in sorted(folder.iterdir()):
                if path.suffix in (".json", ".pdiparams", ".npz"):
                    archive.writestr(zipfile.ZipInfo(path.name), path.read_bytes(), zipfile.ZIP_DEFLATED, 9)


if __name__ == "__main__":
    main()
