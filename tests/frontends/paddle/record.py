"""Saves small programs with Paddle itself, with Paddle's results, for the tests to read without it.

Run `python tests/frontends/paddle/record.py` where paddlepaddle 3.3.1 is installed.
"""

import inspect
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F

ARCHIVE = Path(__file__).parents[2] / "data" / "paddle" / "programs.zip"
# A function annotated with these is a program. Named dims are saved as dynamic; `ids` are int64 from 0 to 2.
X = "float32", ["n", 6]
MATRIX = "float32", [6, 5]
ONE_ROW = "float32", [1, 6]
SMALL_INTS = "int32", [6]
ROW = "float32", [6]
CUBE = "float32", ["n", 4, 6]
IMAGE = "float32", ["n", 4, 9, 8]
INTS = "int64", ["n", 6]
INDEX = "ids", []
IDS = "ids", ["n", 3]


def arithmetic(x: X, y: ROW):
    return [
        *(x + y, x - y, x * y, x / y, x.abs() ** y, x % y, x**2, x**-1.5, 2 - x, x * 3 + 1, 2 / x, -x),
        *(paddle.maximum(x, y), paddle.minimum(x, y), paddle.atan2(x, x + y), paddle.add_n([x, x, x * y])),
        *(paddle.fmax(x.log(), y), paddle.fmin(x.log(), y), paddle.heaviside(x.round(), y)),
        *(paddle.scale(x, 2.0, 3.0), paddle.scale(x, 2.0, 3.0, bias_after_scale=False)),
        *(
            paddle.clip(x, -0.5, 0.25),
            paddle.clip(x, min=0.1),
            paddle.lerp(x, y, 0.3),
            paddle.copysign(x, x + y),
        ),
        paddle.floor_divide(x * 4, y),
    ]


def integers(i: INTS, j: SMALL_INTS):
    k = j.astype("int64")
    k = paddle.where(k == 0, paddle.full_like(k, 3), k)
    return [
        *(i + k, i * k, i // k, i % k, i / k, i * 2 + 1, i**2, i.abs(), i.sign(), paddle.clip(i, -1, 2)),
        *(
            i & k,
            i | k,
            i ^ k,
            ~i,
            paddle.bitwise_left_shift(i, k.abs()),
            paddle.bitwise_right_shift(i, k.abs()),
        ),
        *(j.sum(), j.prod(), j.cumsum(), (i > 0).sum(1), i.max(0), i.astype("float32"), i.astype("bool")),
        *(paddle.scale(i, 2.5, 0.5), paddle.full_like(i, 2**40), i.astype("int8"), j.astype("float64")),
    ]


def functions(x: X):
    names = "abs acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor log log10 log1p log2"
    names += " reciprocal round rsqrt sign sin sinh sqrt square tan tanh trunc isnan isinf isfinite"
    ties = paddle.floor(x * 4) / 2
    return [*(getattr(paddle, name)(x) for name in names.split()), ties.round(), paddle.logit(x, 0.1)]


def logic(x: X, y: ROW):
    a, b, r = x > 0, y <= 0, x.round()
    return [
        *(
            x < y,
            x >= y,
            r == y.round(),
            r != y.round(),
            paddle.where(a, x, y),
            a.all(1),
            a.any(),
            a.any([0, 1], True),
        ),
        *(paddle.logical_and(a, b), paddle.logical_or(a, b), paddle.logical_xor(a, b), paddle.logical_not(r)),
        paddle.masked_fill(x, a, -3.0),
    ]


def activations(x: CUBE):
    x = x * 3
    names = (
        "relu relu6 sigmoid log_sigmoid silu swish mish gelu elu celu selu leaky_relu hardswish hardsigmoid"
    )
    names += (
        " hardtanh hardshrink softshrink tanhshrink softplus softsign thresholded_relu softmax log_softmax"
    )
    return [
        *(getattr(F, name)(x) for name in names.split()),
        *(F.gelu(x, True), F.elu(x, 0.3), F.celu(x, 0.4), F.leaky_relu(x, 0.2), F.hardsigmoid(x, 0.3, 0.4)),
        *(
            F.softplus(x, 2, 3),
            F.softmax(x, 1),
            F.log_softmax(x, 0),
            F.thresholded_relu(x, 0.5, 2.0),
            F.glu(x),
        ),
        *(F.prelu(x, paddle.full([1], 0.25)), F.prelu(x, paddle.arange(4.0)), paddle.stanh(x)),
        F.prelu(x, paddle.arange(6.0), data_format="NLC"),
        *(F.dropout(x, 0.3, training=False), F.dropout(x, 0.3, training=False, mode="downscale_in_infer")),
    ]


def reductions(x: CUBE):
    return [
        *(x.sum(), x.sum(1), x.sum([0, -1], keepdim=True), x.sum(1, "float64"), x.mean(), x.mean([1, 2])),
        *(
            x.max(),
            x.max(1, True),
            x.min([0, 2]),
            x.amax(-1),
            x.amin(0),
            x.prod(1),
            x.prod([1, 2], keepdim=True),
        ),
        *(
            x.argmax(),
            x.argmax(1),
            x.argmin(-1, True, "int32"),
            x.argmax(keepdim=True),
            paddle.logsumexp(x, 1),
        ),
        *(x.cumsum(), x.cumsum(1), x.cumprod(-1), x.var(1), x.std(), paddle.logsumexp(x), x.sum().sum(0)),
        *(
            paddle.norm(x, 2, 1),
            paddle.norm(x, 1, -1, True),
            paddle.norm(x, float("inf"), 0),
            paddle.norm(x, 0, 1),
        ),
        *(paddle.norm(x, 3.0, 2), paddle.norm(x), paddle.norm(x, "fro", [1, 2]), F.normalize(x)),
    ]


def sorting(x: CUBE):
    return [*paddle.topk(x, 2), *paddle.topk(x, 3, 1, largest=False), x.argsort(1), x.sort(descending=True)]


def products(x: CUBE, w: MATRIX, v: ROW):
    return [
        *(x @ w, x @ v, v @ w, paddle.matmul(x, x, transpose_y=True), paddle.matmul(w, x, True, True)),
        *(paddle.matmul(v, w, transpose_x=True), paddle.bmm(x, x.transpose([0, 2, 1])), paddle.dot(v, v)),
        *(paddle.dot(w, w), paddle.mv(x[0], v), paddle.addmm(w[:1], x[0], w, 0.5, 2.0), paddle.outer(v, v)),
        *(F.linear(x, w, w[0]), paddle.einsum("bij,jk->bki", x, w)),
    ]


def shapes(x: CUBE, y: ONE_ROW):
    n = paddle.shape(x)[0]
    return [
        *(x.reshape([0, -1]), x.reshape([n, 2, -1]), x.reshape([-1, 0, 3, 2]), x.flatten(), x.flatten(0, 1)),
        *(x.unsqueeze([0, 2]), y.squeeze(), y.squeeze([0, 1]), x.transpose([2, 0, 1]), x.sum().flatten()),
        *(
            y.expand([n, -1]),
            y.expand([2, 3, 6]),
            y.expand_as(x),
            y.broadcast_to(paddle.shape(x)),
            y.tile([n, 2]),
        ),
        *(*paddle.broadcast_tensors([x, y]), paddle.shape(x), paddle.numel(x), paddle.assign(x), x.clone()),
        *(paddle.concat([x, x * 2], -1), paddle.stack([x, -x], 1), *x.split(2, 1), *x.split([1, -1, 2], 2)),
        *(
            *x.unbind(1),
            *paddle.unstack(y),
            *x.chunk(3, -1),
            x.flip([0, 2]),
            x.roll([1, -2], [0, 2]),
            x.roll(7),
        ),
        *(paddle.tril(x), paddle.triu(x, 1), x.repeat_interleave(2, 1), *paddle.meshgrid(y[0], x[:, 0, 0])),
    ]


def indexing(x: CUBE, ids: IDS):
    flat = ids.flatten()
    written = x.clone()
    written[:, 1:3, ::2] = 5.0
    copied = x.clone()
    copied[:, 0] = x[:, 1] * 2
    return [
        *(
            x[0],
            x[-1, 1:],
            x[:, :, -4:100],
            x[:, ::2],
            x[..., ::-1],
            x[:, 3:0:-2],
            x[:, None, 1],
            x[0, 0, 0],
            x[1:],
        ),
        *(
            paddle.gather(x, flat, 1),
            paddle.index_select(x, flat, 2),
            paddle.gather_nd(x[0], ids[:, :2]),
            x[0][flat],
        ),
        *(paddle.take_along_axis(x[:, 0], ids, 1), paddle.index_sample(x[:, 0], ids), F.one_hot(ids, 4)),
        *(F.embedding(ids, x[0]), F.embedding(ids, x[0], padding_idx=1), written, copied),
        *(paddle.strided_slice(x, [1, 2], [-1, 1], [-5, 6], [-1, 2]), paddle.slice(x, [1], [-9], [-1])),
        paddle.put_along_axis(x[:, 0], ids, x[:, 1, :3], 1, "add", broadcast=False),
    ]


def creation(x: X):
    n = paddle.shape(x)[0]
    return [
        *(
            paddle.full([2, 3], 1.5),
            paddle.full([n, 2], 7, "int32"),
            paddle.zeros([n]),
            paddle.ones([2], "bool"),
        ),
        *(paddle.full([2], float("-inf")), paddle.full([1], float("nan")), paddle.full([2, n], x.sum())),
        *(paddle.zeros_like(x), paddle.ones_like(x, "int64"), paddle.arange(n), paddle.arange(5, 0, -2)),
        *(paddle.arange(0.5, 3.0, 0.75), paddle.arange(n, dtype="float32"), paddle.linspace(-1, 2, 7)),
        *(
            paddle.logspace(0, 2, 5, 3.0),
            paddle.linspace(-5, 5, 5, "int32"),
            paddle.eye(3),
            paddle.eye(2, 4, "int64"),
        ),
        *(
            paddle.to_tensor([[1.5, 2.0], [3.0, -4.0]]),
            paddle.assign(np.array([2**40 + 1, -3])),
            paddle.to_tensor(3),
        ),
    ]


def pooling(x: IMAGE):
    last = x.transpose([0, 2, 3, 1])
    return [
        *(F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x, 2, ceil_mode=True), F.max_pool2d(x, 3, 2, "SAME")),
        *(
            F.avg_pool2d(x, 3, 2, 1),
            F.avg_pool2d(x, 3, 2, 1, exclusive=False),
            F.avg_pool2d(x, 2, 2, "VALID"),
        ),
        *(
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, exclusive=False),
        ),
        *(
            F.max_pool2d(last, [2, 3], 1, [0, 1, 1, 0], data_format="NHWC"),
            F.avg_pool2d(x, 2, 2, 1, ceil_mode=True)[..., :5, :],
        ),
        *(F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, [4, 3]), F.adaptive_max_pool2d(x, [2, 4])),
        *(F.max_pool1d(x[:, :, 0], 2), F.avg_pool1d(x[:, :, 0], 3, 1), F.max_pool3d(x[:, None], 2)),
    ]


def resampling(x: IMAGE):
    return [
        *(
            F.pad(x, [1, 2, 0, 1], value=3.0),
            F.pad(x, [1, 2, 2, 1], "reflect"),
            F.pad(x, [1, 0, 0, 2], "replicate"),
        ),
        *(F.pad(x, [1, 1, 2, 0], "circular", data_format="NHWC"), F.pad(x, [0, 0, 1, 0, 0, 0, 0, 2])),
        *(
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, [5, 11]),
            F.interpolate(x, [5, 11], mode="bilinear"),
        ),
        F.interpolate(x, scale_factor=1.5, mode="bilinear"),
        F.interpolate(x, [12, 5], mode="bilinear", align_corners=True),
        F.interpolate(x, [12, 5], mode="bilinear", align_mode=1, data_format="NHWC"),
        F.pixel_shuffle(x, 2),
    ]


def updates(x: CUBE, ids: IDS):
    rows, index = x[0], ids[0]
    masked, reversed_ = x.clone(), x.clone()
    masked[x > 0] = 0.5
    reversed_[:, -1, ::-2] = x[:, 0, :3]
    return [
        *(
            masked,
            reversed_,
            rows[index[0]],
            rows[index, index],
            x[:, index],
            x[-1],
            x[:, : paddle.shape(x)[0]],
        ),
        *(paddle.scatter(rows, index, x[1, :3]), paddle.scatter(rows, index, x[1, :3], overwrite=False)),
        *(paddle.scatter_nd_add(rows, index[:, None], x[1, :3]), paddle.index_put(rows, [index], x[1, 0])),
    ]


def rearranging(x: IMAGE):
    return [
        *(F.pixel_unshuffle(x[:, :, :4], 2), F.channel_shuffle(x, 2), F.channel_shuffle(x, 4, "NHWC")),
        *(paddle.crop(x, [1, 2, -1, 3], [1, 1, 2, 0]), x.diagonal(-1, 1, 3), paddle.diag(x[0, 0], 2)),
        *(paddle.diag(x[0, 0, 0], -1, 3), F.unfold(x, [2, 3], 2, [1, 0, 2, 1], [2, 1]), F.maxout(x, 2)),
        paddle.isclose(x.log(), x.flip(0).log(), 0.5, 0.3, equal_nan=True),
    ]


def given_at_the_call(x: CUBE, k: INDEX):
    return [
        x.sum(k),
        paddle.concat([x, x], k),
        x.argmax(k),
        x[:, k:],
        x.tile([1, k + 1, 1]),
        x.topk(k + 1)[0],
    ]


def other_types(x: X, i: INTS):
    wide, half, k = x.astype("float64"), x.astype("float16"), i.abs() + 1
    return [
        *(
            wide * 0.1 + 1 / 3,
            wide.clip(-0.1, 0.3),
            wide**0.3,
            F.gelu(wide),
            paddle.full_like(wide, 0.1),
            half,
        ),
        *(
            paddle.divide(i, k),
            i.astype("int32").mean(),
            k.sqrt(),
            k**0.5,
            i + 0.5,
            x + i[0, 0],
            x.round(1),
            x > 0.1,
        ),
        *(
            i.astype("uint8").sum(),
            paddle.bitwise_right_shift(i, k, False),
            paddle.nan_to_num(x.log()),
            x.mean(0),
        ),
    ]


def corners(x: CUBE, ids: IDS):
    rows, index, positive, doubled = x[0], ids[0], x > 0, x * 2
    chosen = paddle._C_ops.where_(positive, doubled, x)
    return [
        *(positive, doubled + 1, chosen, paddle.arange(0, 2.1, 0.3), paddle.arange(0, 5, 1.5, "int64")),
        paddle.arange(0, paddle.shape(x)[0] * 0.7, 0.7, "float32"),
        paddle.addmm(rows[:, :4].log(), rows, rows.T, beta=0.0),
        *(paddle.scatter(rows, index[:2], x[1]), paddle.scatter_nd_add(rows, index[:0], x[1])),
        paddle.index_put(x, [x[:, :, 0] > 0], rows[0]),
        F.interpolate(x[:, None], scale_factor=paddle.to_tensor([1.7, 0.6]), mode="bilinear"),
    ]


class Buffers(nn.Layer):
    """Tensors that a layer holds in each way, a layer that is used twice, and one that is not used."""

    def __init__(self):
        super().__init__()
        self.unused, self.linear = nn.Linear(2, 2), nn.Linear(6, 6)
        self.plain, self.scalar = paddle.arange(6.0), self.create_parameter([])
        self.register_buffer("kept", paddle.arange(6.0) * 2)
        self.register_buffer("passing", paddle.arange(6.0) * 3, persistable=False)

    def forward(self, x):
        return self.linear(self.linear(x)) + self.plain * self.kept - self.passing + self.scalar


class Layers(nn.Layer):
    """Applies each layer to the same input."""

    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.LayerList(layers)

    def forward(self, x):
        return [layer(x) for layer in self.layers]


class ExpandReshape(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(6, 6)

    def forward(self, x, y):
        return (F.relu(self.linear(x)) + y.expand([paddle.shape(x)[0], -1])).reshape([0, 2, -1])


def layers():
    yield "expand_reshape", [X, ONE_ROW], ExpandReshape()
    yield (
        "convolutions",
        [IMAGE],
        Layers(
            *(nn.Conv2D(4, 3, 3), nn.Conv2D(4, 6, 3, 2, 1, groups=2), nn.Conv2D(4, 4, 3, 1, 2, 2, groups=4)),
            *(
                nn.Conv2D(4, 2, 2, 2, "SAME"),
                nn.Conv2D(4, 2, 3, 1, "SAME", 2),
                nn.Conv2D(4, 2, [1, 3], padding=[0, 1, 2, 3]),
            ),
            *(nn.Conv2D(8, 2, 3, padding="VALID", data_format="NHWC"), nn.Conv2DTranspose(4, 3, 3, 2, 1, 1)),
            *(nn.Conv2DTranspose(4, 4, 2, 2, groups=4), nn.Conv2DTranspose(4, 6, 3, dilation=2, groups=2)),
            nn.Sequential(nn.Flatten(2), nn.Conv1D(4, 2, 3, 2)),
            nn.Sequential(nn.Unflatten(1, [1, 4]), nn.Conv3D(1, 2, 2, padding=1)),
        ),
    )
    yield (
        "norms",
        [IMAGE],
        Layers(
            *(
                nn.BatchNorm2D(4),
                nn.BatchNorm2D(8, data_format="NHWC"),
                nn.LayerNorm(8),
                nn.LayerNorm([9, 8], 1e-3),
            ),
            *(nn.LayerNorm(8, weight_attr=False, bias_attr=False), nn.GroupNorm(2, 4), nn.InstanceNorm2D(4)),
            *(nn.GroupNorm(4, 8, data_format="NHWC"), nn.Sequential(nn.Flatten(), nn.BatchNorm1D(288))),
        ),
    )
    yield (
        "cnn",
        [("float32", ["n", 3, "h", "h"])],
        nn.Sequential(
            *(
                nn.Conv2D(3, 4, 3, padding=1),
                nn.BatchNorm2D(4),
                nn.ReLU(),
                nn.MaxPool2D(2),
                nn.Conv2D(4, 4, 1),
            ),
            *(
                nn.Hardswish(),
                nn.AdaptiveAvgPool2D(1),
                nn.Flatten(),
                nn.Dropout(),
                nn.Linear(4, 5),
                nn.Softmax(),
            ),
        ),
    )
    yield (
        "transformer",
        [("ids", ["n", "h"])],
        nn.Sequential(
            nn.Embedding(3, 8),
            nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, activation="gelu"), 2),
        ),
    )
    yield "buffers", [X], Buffers()


def example(kind, shape, sizes, rng):
    shape = [sizes.get(size, size) for size in shape]
    if kind == "ids":
        return np.asarray(rng.integers(0, 3, shape))
    return (rng.standard_normal(shape) if kind.startswith("float") else rng.integers(-5, 6, shape)).astype(
        kind
    )


def record(folder, name, model, inputs):
    rng, arrays = np.random.default_rng(0), {}
    if isinstance(model, nn.Layer):
        model.eval()
        for key, tensor in model.state_dict().items():
            low = 0.5 if key.endswith("_variance") else -0.5
            tensor.set_value(np.asarray(rng.uniform(low, low + 1, tensor.shape), "float32"))
    for run, sizes in enumerate([{"n": 2, "h": 6}, {"n": 3, "h": 9}]):
        given = [example(kind, shape, sizes, rng) for kind, shape in inputs]
        results = model(*map(paddle.to_tensor, given))
        arrays |= {f"{run}/x{k}": array for k, array in enumerate(given)}
        arrays |= {
            f"{run}/y{k}": y.numpy()
            for k, y in enumerate(results if isinstance(results, list) else [results])
        }
    specs = [
        paddle.static.InputSpec(
            [None if isinstance(size, str) else size for size in shape], array.dtype, f"x{k}"
        )
        for k, ((_, shape), array) in enumerate(zip(inputs, given))
    ]
    paddle.jit.save(paddle.jit.to_static(model, input_spec=specs, full_graph=True), str(folder / name))
    np.savez(folder / f"{name}.npz", **arrays)


def main():
    paddle.seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, function in inspect.getmembers(sys.modules[__name__], inspect.isfunction):
            if function.__annotations__:
                record(folder, name, function, list(function.__annotations__.values()))
        for name, inputs, layer in layers():
            record(folder, name, layer, inputs)
        pack(folder, ARCHIVE)


def pack(folder, path):
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted(folder.iterdir()):
            if file.suffix in (".json", ".pdmodel", ".pdiparams", ".npz"):
                archive.writestr(zipfile.ZipInfo(file.name), file.read_bytes(), zipfile.ZIP_DEFLATED, 9)


if __name__ == "__main__":
    sys.exit(main())
