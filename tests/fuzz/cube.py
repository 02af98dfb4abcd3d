"""Random products and attention for the Cube, on the checker against NumPy."""

import random

import ml_dtypes
import numpy as np

import opc
import opc.array_api as xp
from tests.fuzz.products import correlate

DTYPES = ("float16", "int8", "float32", "bfloat16")
SIZES = (0, 1, 2, 15, 16, 33, 70, 300)


def _typed(array, dtype):
    return np.asarray(array).astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


class ProductCase:
    """`shapes` are those of its inputs, whose open sizes are letters. Values are small whole numbers, so
    NumPy's results are exact."""

    tolerance = 0

    def __init__(self, seed):
        self.seed, self.rng, self.numbers = seed, random.Random(seed), np.random.default_rng(seed)
        self.dtype, self.shapes, self.notes = DTYPES[seed % 4], [], []
        self.is_integer = self.dtype == "int8"
        self.product = self._convolution() if seed // 4 % 3 == 2 else self._matrices()
        self.epilogue = self.pick("none", "none", "relu", "transpose", "rows")

    def __str__(self):
        return f"seed {self.seed}: {self.dtype} {self.shapes} {self.notes}"

    def pick(self, *options):
        self.notes.append(self.rng.choice(options))
        return self.notes[-1]

    def _draw(self, shape):
        # Sums must stay exact in the 8 bits of a bf16.
        if self.is_integer:
            return self.numbers.integers(-128, 128, shape)
        return self.numbers.choice([-1, 0, 0, 1], shape)

    def _operand(self, shape, may_be_constant=False):
        """A function from the namespace and the inputs to it."""
        if (
            may_be_constant
            and all(isinstance(size, int) for size in shape)
            and self.pick("constant", "input") == "constant"
        ):
            array = self._draw(shape)
            return lambda ns, _: array if ns is np else self._wide(xp.asarray(_typed(array, self.dtype)))
        self.shapes.append(shape)
        place = len(self.shapes) - 1
        return lambda ns, inputs: inputs[place] if ns is np else self._wide(inputs[place])

    def _wide(self, x):
        return xp.astype(x, xp.int32) if self.is_integer else x

    def _factor(self, shape):
        """It is stored with its axes in any order."""
        order = self.pick(list(range(len(shape))), self.rng.sample(range(len(shape)), len(shape)))
        stored = self._operand([shape[axis] for axis in order], may_be_constant=bool(self.shapes))
        return lambda ns, inputs: ns.permute_dims(stored(ns, inputs), tuple(np.argsort(order).tolist()))

    def _matrices(self):
        m, n, k = (self.rng.choice([name, self.rng.choice([17, 32, 40, 150, 272])]) for name in "mnk")
        batch = self.pick([], [], ["b"], [3], [2, "b"])
        x, y = self._factor([*batch, m, k]), self._factor([*self.pick(batch, []), k, n])
        bias = self._operand([n], True) if self.pick("bias", "plain") == "bias" else lambda *_: 0
        return lambda ns, inputs: x(ns, inputs) @ y(ns, inputs) + bias(ns, inputs)

    def _convolution(self):
        groups, width = self.pick(1, 1, 2), self.pick(1, 2, 3)
        stride, padding, dilation = self.pick(1, 2), self.pick(0, 1), self.pick(1, 1, 2)
        space = self.pick(["h", "w"], [9, 14], ["w"])
        depth, outputs = self.pick(3, 16, 20, 32), self.pick(16, 24)
        x = self._operand(["b", groups * depth, *space])
        w = self._operand([groups * outputs, depth, *[width] * len(space)], True)

        def convolved(ns, inputs):
            if ns is np:
                return correlate(x(ns, inputs), w(ns, inputs), stride, padding, groups, dilation)
            steps = {"strides": [stride] * len(space), "dilations": [dilation] * len(space)}
            return xp.conv(x(ns, inputs), w(ns, inputs), padding=[padding], groups=groups, **steps)

        return convolved

    def function(self, ns, *inputs):
        y = self.product(ns, inputs)
        if self.epilogue == "rows":
            return y - y[..., :1]
        return (
            ns.maximum(y, 0) * 2 if self.epilogue == "relu" else y.mT if self.epilogue == "transpose" else y
        )

    def traced(self):
        types = [f"{self.dtype}[{','.join(map(str, shape))}]" for shape in self.shapes]
        return opc.trace(lambda *inputs: self.function(xp, *inputs), *types)

    def calls(self, count=5):
        """Inputs at awkward sizes, each with NumPy's result."""
        for call in range(count):
            sizes = {name: self.rng.choice(SIZES[3 * (call == 0) :]) for name in "mnk"}
            sizes |= {
                "b": self.rng.randint(call == 0, 2),
                "h": self.rng.randint(5, 12),
                "w": self.rng.randint(5, 21),
            }
            inputs = [self._draw([sizes.get(size, size) for size in shape]) for shape in self.shapes]
            expected = self.function(np, *inputs)
            yield (
                [_typed(x, self.dtype) for x in inputs],
                _typed(expected, "int32" if self.is_integer else self.dtype),
            )


class AttentionCase:
    """Grouped heads, with or without masks, and with the heads before or after the length."""

    def __init__(self, seed):
        self.seed, self.numbers, pick = seed, np.random.default_rng(seed), random.Random(seed).choice
        self.dtype, self.mask = pick(["float16", "bfloat16", "float32"]), pick([None, "bool", "added"])
        self.tolerance = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5}[self.dtype]
        self.order, self.group, heads = pick([(0, 1, 2, 3), (0, 2, 1, 3)]), pick([1, 1, 3]), pick([1, 2])
        self.options = {"right": pick([None, 0]), "left": pick([None, None, 40]), "scale": pick([None, 0.25])}
        batch, queries, keys = pick(["b", 1]), pick(["m", 20]), pick(["n", "n", 130])
        depth, width = pick([16, 24, 64]), pick([8, 40, 128, 136])
        shapes = (
            (batch, heads * self.group, queries, depth),
            *((batch, heads, keys, k) for k in (depth, width)),
        )
        self.shapes = [[shape[axis] for axis in self.order] for shape in shapes]
        self.shapes += [[pick([queries, 1]), keys]] * bool(self.mask)
        self.dtypes = [*[self.dtype] * 3, "bool" if self.mask == "bool" else self.dtype]

    def __str__(self):
        return f"seed {self.seed}: attention of {self.dtype} {self.shapes}, mask {self.mask}, {self.options}"

    def traced(self):
        g = opc.Graph()
        types = (f"{dtype}[{','.join(map(str, shape))}]" for dtype, shape in zip(self.dtypes, self.shapes))
        inputs = [g.input(f"x{k}", type) for k, type in enumerate(types)]
        g.output(
            "y", g.attention(*(g.transpose(x, self.order) for x in inputs[:3]), *inputs[3:], **self.options)
        )
        return g.build()

    def _attended(self, q, k, v, mask=None):
        q, k, v = (x.astype(float).transpose(self.order) for x in (q, k, v))
        k, v = k.repeat(self.group, 1), v.repeat(self.group, 1)
        scores = q @ k.mT * (self.options["scale"] or q.shape[-1] ** -0.5)
        ahead = np.arange(k.shape[2]) - np.arange(q.shape[2])[:, None]
        shown = (self.options["right"] is None) | (ahead <= 0)
        shown &= ahead >= -(self.options["left"] or np.inf)
        if self.mask == "added":
            scores += mask.astype(float)
        weights = np.exp(scores) * shown * (mask if self.mask == "bool" else 1)
        return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v

    def calls(self, count=3):
        for call in range(count):
            sizes = {name: int(self.numbers.choice(SIZES[3 * (call == 0) :])) for name in "mn"} | {
                "b": 2 - call % 2
            }
            drawn = (
                self.numbers.standard_normal([sizes.get(size, size) for size in shape])
                for shape in self.shapes
            )
            inputs = [x > -1 if dtype == "bool" else _typed(x, dtype) for x, dtype in zip(drawn, self.dtypes)]
            yield inputs, _typed(self._attended(*inputs), self.dtype)


def failure(seed):
    case = AttentionCase(seed) if seed % 3 == 2 else ProductCase(seed)
    try:
        run = opc.compile(case.traced(), "ascendc")
        for arrays, expected in case.calls():
            result, sizes = run(*arrays), f"at {[x.shape for x in arrays]}"
            assert result.dtype == expected.dtype, result.dtype
            results = result.astype(float), expected.astype(float)
            np.testing.assert_allclose(*results, case.tolerance, case.tolerance, False, sizes, strict=True)
    except (AssertionError, opc.OpcError) as error:
        return f"cube, {case}: {error}"


def run_seeds(seeds):
    return list(filter(None, map(failure, seeds)))
