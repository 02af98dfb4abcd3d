"""Random products that are large enough for the CPU's microkernels, against NumPy in int64 or float64."""

import random
import warnings

import numpy as np

import opc.array_api as xp
from tests.batch import BF16, Batch

WIDTHS = (4, 7, 8, 16, 19, 32, 33, 64, 70, 130)


def correlate(x, w, stride=1, padding=0, groups=1, dilation=1):
    """For one or two spatial axes."""
    if x.ndim == 3:
        x = np.pad(x, [(0, 0), (0, 0), (padding, padding)])
        return correlate(x[:, :, None], w[:, :, None], stride, 0, groups, dilation)[:, :, 0]
    x, span = (
        np.pad(x, [(0, 0), (0, 0), *[(padding,) * 2] * 2]),
        [(k - 1) * dilation + 1 for k in w.shape[2:]],
    )
    patches = np.lib.stride_tricks.sliding_window_view(x, span, (2, 3))
    patches = patches[:, :, ::stride, ::stride, ::dilation, ::dilation]
    parts = zip(np.split(patches, groups, 1), np.split(w, groups))
    return np.concatenate(
        [np.tensordot(p, f, ((1, 4, 5), (1, 2, 3))).transpose(0, 3, 1, 2) for p, f in parts], 1
    )


class Maker:
    def __init__(self, batch, seed):
        self.batch, self.g, self.seed = batch, batch.g, seed
        self.rng, self.choices = np.random.default_rng(seed), random.Random(seed)

    def pick(self, *options):
        return self.choices.choice(options)

    def given(self, array, symbolic=()):
        """Some of the axes `symbolic` become symbols."""
        names = [
            f"n{size}s{self.seed}" if k in symbolic and self.pick(0, 1) else size
            for k, size in enumerate(array.shape)
        ]
        self.batch.arrays.append(array)
        type = f"{array.dtype.name}[{','.join(map(str, names))}]"
        return self.g.input(f"x{len(self.batch.arrays)}", type)

    def weight(self, array):
        return self.given(array) if self.pick(0, 0, 0, 1) else self.g.constant(array)

    def bytes(self, shape):
        """At the ends of their range, or near the magnitudes from which 16 bits would saturate."""
        spread = self.pick("ends", "any", 16, 17, 32, 33, 64, 65)
        if isinstance(spread, int):
            numbers = self.rng.choice(
                [-spread, spread, spread - 1], shape, p=self.pick([0.1, 0.8, 0.1], [0.9, 0.1, 0])
            )
        else:
            numbers = (
                self.rng.choice([-128, 127], shape)
                if spread == "ends"
                else self.rng.integers(-128, 128, shape)
            )
        return self.pick(numbers.astype(np.int8), (numbers + 128).astype(np.uint8))

    def activations(self, shape):
        numbers = self.rng.choice([0, 255, 255, 255, 254, 77], shape)
        return self.pick(numbers.astype(np.uint8), (numbers - 128).astype(np.int8))

    def centred(self, value, array, shape, is_scaled):
        """Minus a zero point of `shape` or none, and perhaps times a scale."""
        g, limits, shape = self.g, np.iinfo(array.dtype), self.pick((), shape)
        zero = np.asarray(self.rng.choice([limits.min, limits.max, 0, 3], shape), array.dtype)
        value, array = g.cast(value, "i32"), array.astype(np.int64)
        if self.pick(0, 1, 1):
            value, array = value - g.cast(self.weight(zero), "i32"), array - zero
        scale = np.asarray(2.0 ** self.rng.integers(-7, 0, shape), np.float32)
        return (
            (g.cast(value, "f32") * self.weight(scale), array * scale.astype(float))
            if is_scaled
            else (value, array)
        )

    def expect(self, result, expected, dtype=np.float32, error=1e-5):
        tolerance = {"atol": error * abs(expected).max() + 1e-30} if np.dtype(dtype).kind != "i" else {}
        self.batch.expect(f"seed {self.seed}", result, expected.astype(dtype), **tolerance)

    def integer_product(self):
        rows, depth, columns = self.pick(1, 2, 5, 33, 150), self.pick(3, 6, 64, 131, 400), self.pick(*WIDTHS)
        lead, is_scaled = self.pick((), (), (2,)), self.pick(0, 1)
        a, w = self.activations((*lead, rows, depth)), self.bytes((*self.pick((), lead), depth, columns))
        if self.pick(0, 0, 1):
            x, y = self.given(a, range(a.ndim)), self.given(w, range(w.ndim))
        else:
            x, y = self.given(a, [0]), xp.matrix_transpose(self.weight(np.swapaxes(w, -1, -2).copy()))
        (x, a), (y, w) = self.centred(x, a, (rows, 1), is_scaled), self.centred(y, w, (columns,), is_scaled)
        self.expect(x @ y, a @ w, np.float32 if is_scaled else np.int32)

    def sliding(self, channels, outputs, rank=2):
        groups = self.pick(1, 1, 1, *[2] * (channels % 2 == outputs % 2 == 0))
        size, dilation = self.pick(1, 2, 3, 3, 5), self.pick(1, 1, 1, 2)
        settings = {"stride": self.pick(1, 1, 2), "padding": self.pick(0, 1, 2), "dilation": dilation}
        return (outputs, channels // groups, *[size] * rank), settings | {"groups": groups}

    def convolved(self, x, weight, groups=1, stride=1, padding=0, dilation=1):
        return self.g.conv(
            x, weight, strides=[stride], padding=[padding], dilations=[dilation], groups=groups
        )

    def integer_convolution(self):
        channels, rank, is_scaled = self.pick(1, 3, 6, 16), self.pick(1, 2, 2), self.pick(0, 1)
        shape, settings = self.sliding(channels, self.pick(*WIDTHS), rank)
        a, w = self.activations((2, channels, *[13, 11][:rank])), self.bytes(shape)
        x, a = self.centred(self.given(a, [0, 2]), a, (), is_scaled)
        y, w = self.centred(self.weight(w), w, (len(w), *[1] * (rank + 1)), is_scaled)
        dtype = np.float32 if is_scaled else np.int32
        self.expect(self.convolved(x, y, **settings), correlate(a, w, **settings), dtype)

    def narrow_weights(self):
        g, rows, columns = self.g, self.pick(1, 3, 9, 150), self.pick(33, 64, 130)
        block, bits = self.pick(16, 32, 32, 128, 24), self.pick(4, 4, 8, "f16", "bf16")
        blocks, ragged = -(-self.pick(160, 600) // block), self.pick(0, 0, 5)
        depth, may_round = blocks * block - ragged, self.pick(False, True)
        if isinstance(bits, str):
            w = self.rng.standard_normal((columns, depth)).astype(BF16 if bits == "bf16" else np.float16)
            y = g.cast(g.constant(w), "f32")
        else:
            codes = self.rng.integers(0, 2**bits, (columns, blocks, block), np.uint8)
            scale = self.rng.standard_normal((columns, self.pick(blocks, blocks, 1), 1)).astype(np.float32)
            zero = self.rng.integers(0, 2**bits, self.pick((), scale.shape)).astype(np.float32)
            y = g.constant(codes)
            if bits == 4:
                pairs = g.constant((codes[..., ::2] | codes[..., 1::2] << 4)[..., None])
                y = g.reshape((pairs >> g.constant(np.uint8([0, 4]))) & 15, codes.shape)
            y = g.reshape((g.cast(y, "f32") - g.constant(zero)) * g.constant(scale), (columns, -1))[:, :depth]
            w = ((codes - zero) * scale).reshape(columns, -1)[:, :depth]
        # Each chunk has 127 as its largest, so rounding changes nothing.
        a = self.rng.integers(-127, 128, (rows, depth)).astype(np.float32)
        a[:, ::32] = 127
        a *= 2.0 ** self.rng.integers(-3, 3, (rows, -(-depth // 32))).repeat(32, 1)[:, :depth]
        result = g.contract(self.given(a, [0]), g.transpose(y), may_round=may_round)
        self.expect(result, a.astype(float) @ w.astype(float).T)

    def quantised(self):
        """At every tie between two codes, and at the floats around it."""
        g, dtype = self.g, self.pick(np.uint8, np.int8)
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        scale = np.float32(
            self.pick(self.rng.uniform(1, 2), 1, 2 - 2**-23) * 2.0 ** self.rng.integers(-70, 70)
        )
        zero = self.pick(0, low, high, int(self.rng.integers(low, high)))
        ties = (np.arange(-260.5, 260) * scale).astype(np.float32).view(np.int32)
        near = (ties + np.arange(-2, 3, dtype=np.int32)[:, None]).view(np.float32)
        a = np.append(near, np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 0, -0.0, 1e-45]))
        with np.errstate(over="ignore"):
            codes = np.nan_to_num(np.round(a / scale) + zero).clip(low, high)
        steps = g.round(self.given(a, [0]) / float(scale))
        result = g.cast(steps + zero if zero else steps, np.dtype(dtype).name)
        self.batch.expect(f"seed {self.seed}", result, codes.astype(dtype))
        self.batch.expect(f"seed {self.seed}", g.cast(result, "i32") - zero, codes.astype(np.int32) - zero)

    def layer(self, x, a):
        g, channels, kind = self.g, a.shape[1], self.pick(*["conv"] * 3, "3x3", "3x3", "depthwise", *range(6))
        if isinstance(kind, str):
            shape, settings = self.sliding(channels, self.pick(3, 8, 36, 70))
            if kind == "3x3":
                shape, settings = (self.pick(32, 72), channels, 3, 3), {"padding": self.pick(0, 1)}
            elif kind == "depthwise":
                shape, settings = (channels, 1, *shape[2:]), settings | {"groups": channels}
            if min(a.shape[2:]) < 10:
                settings["padding"] = 4
            w = (self.rng.standard_normal(shape) / np.prod(shape[1:]) ** 0.5).astype(np.float32)
            y, b = self.convolved(x, self.weight(w), **settings), correlate(a, w, **settings)
            return (y + x, b + a) if a.shape == b.shape else (g.relu(y), np.maximum(b, 0))
        if kind == 0 and min(a.shape[2:]) > 1:
            windows = np.lib.stride_tricks.sliding_window_view(a, (2, 2), (2, 3))
            return g.max_pool(x, [2, 2], strides=[1]), windows.max((4, 5))
        if kind == 1:
            return g.concat([x, g.tanh(x)], 1), np.concatenate([a, np.tanh(a)], 1)
        if kind == 2:
            axis = self.pick(1, 3)
            return g.cumulative_sum(x, axis), a.cumsum(axis)
        axes = self.pick((1,), (2, 3))
        return x - g.mean(x, axes, keepdims=True) / 2, a - a.mean(axes, keepdims=True) / 2

    def network(self):
        a = self.rng.standard_normal((self.pick(1, 2), self.pick(3, 33, 40), 17, 14)).astype(np.float32)
        x, a = self.given(a, [0, self.pick(0, 2)]), a.astype(float)
        for _ in range(4):
            x, a = self.layer(x, a)
            if self.pick(0, 0, 0, 1):
                self.expect(x * 2, a * 2)
        self.expect(x, a)

    def gradient(self):
        """That of a weight: few results, each a long sum over an operand that lies the other way."""
        if self.pick(0, 1):
            depth, rows, columns = self.pick(5, 400, 2100), self.pick(3, 13, 27, 150), self.pick(*WIDTHS)
            a, b = (self.rng.standard_normal((depth, n)).astype(np.float32) for n in (rows, columns))
            factors = self.rng.standard_normal((self.pick(1, 3), 1, 1)).astype(np.float32)
            result = self.given(a, [0, 1]).T @ self.weight(b) * self.given(factors, [0])
            return self.expect(result, a.T.astype(float) @ b * factors)
        size, depth = self.pick(7, 12, 17), self.pick(2, 32)
        a, w = (
            self.rng.standard_normal((n, depth, size, size)).astype(np.float32) for n in (3, self.pick(8, 33))
        )
        result = self.convolved(self.given(a, [0]) + 1, self.given(w), padding=1)
        return self.expect(result, correlate(a.astype(float) + 1, w, padding=1))


KINDS = (
    *(Maker.integer_product, Maker.integer_convolution, Maker.narrow_weights),
    *(Maker.network, Maker.quantised, Maker.gradient),
)


def batch_of(seeds):
    batch = Batch()
    for seed in seeds:
        KINDS[seed % len(KINDS)](Maker(batch, seed))
    return batch


def run_seeds(seeds):
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="(?s).*pinned-dim")
            batch_of(seeds).check("cpp")
    except AssertionError as error:
        return [f"products, seeds {seeds[0]} to {seeds[-1]}: {error}"]
    return []
