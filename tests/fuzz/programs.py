"""Seeded random programs. One text runs on NumPy, which is the oracle, and on opc."""

import random

import numpy as np

SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 17, 33, 64, 70)
DTYPES = ("float32", "float32", "float32", "float64", "int32", "int64", "int16", "uint8", "float16", "bool")
MAX_ELEMENTS = 60_000


def _step(rng, name, x, pool):
    """An expression in the variable `name`, which holds `x`. It may turn out to be invalid."""
    other, y = rng.choice(pool)
    if not x.ndim:
        return rng.choice([f"{name} + {other}", f"{name}[None]", f"xp.sum({name}, axis=())"])
    axis = rng.randrange(x.ndim)
    axes = tuple(sorted(rng.sample(range(x.ndim), rng.randint(0, x.ndim))))
    order, keep = rng.sample(range(x.ndim), x.ndim), rng.random() < 0.5
    before = ":, " * axis
    bounds = ":".join(str(rng.choice(["", "", 1, 2, -1, -3, 5])) for _ in range(2))
    size, merged = f"{name}.shape[{axis}]", f"{name}.shape[{axis}] * {name}.shape[{axis + 1}]"
    head, wide = f"*{name}.shape[:{axis}]", f"xp.astype({name}, xp.int64)"
    costly = f"xp.floor(xp.sqrt(xp.abs(xp.astype({name}, xp.float32))))"
    return rng.choice(
        [
            f"{name} + {other}",
            f"{name} - {other}",
            f"xp.maximum({name}, {other})",
            f"{name} * 2",
            f"{name} > {other}",
            f"xp.where({name} > 0, {name}, {other})",
            f"xp.floor(xp.tanh(xp.astype({name}, xp.float32)) * 3.5 + 0.26)",
            costly,
            f"xp.astype({wide} % 5, xp.{rng.choice(DTYPES)})",
            f"xp.sum({name}, axis={axes}, keepdims={keep})",
            f"{name} - xp.sum({name}, axis={axis}, keepdims=True)",
            f"{name} + xp.max({name}, axis={axes}, keepdims=True)",
            f"(lambda e: e - xp.sum(e, axis={axis}, keepdims=True))({costly})",
            f"(lambda e: e + xp.max(e, axis=-1, keepdims=True))({costly})",
            f"xp.min({name}, axis={axis})",
            f"xp.any({name}, axis={axes})",
            f"xp.argmax({name}, axis={axis}, keepdims={keep})",
            f"xp.cumulative_sum({name}, axis={axis})",
            f"xp.permute_dims({name}, {order})",
            f"xp.permute_dims({name}, {order})",
            f"xp.flip({name}, axis={axes})",
            f"{name}[{before}{bounds}:{rng.choice([1, 1, 2, 3, -1, -2])}]",
            f"{name}[{before}{rng.choice([0, -1])}]",
            f"{name}[{before}None]",
            f"xp.reshape({name}, ({head}, {merged}, *{name}.shape[{axis + 2}:]))",
            f"xp.reshape({name}, ({head}, {size} // 2, 2, *{name}.shape[{axis + 1}:]))",
            f"xp.reshape({name}, {name}.shape[::-1])",
            f"xp.broadcast_to({name}, ({rng.choice(SIZES)}, *{name}.shape))",
            f"xp.tile({name}, {tuple(rng.choice([1, 1, 2, 3]) for _ in range(x.ndim))})",
            f"xp.concat([{name}, {other}, {name}], axis={axis})",
            f"xp.concat([{name}, {name} + {name}], axis={axis})",
            f"xp.roll({name}, {rng.randint(-5, 5)}, axis={axis})",
            f"xp.pad({name}, {[(rng.randrange(3), rng.randrange(2)) for _ in range(x.ndim)]})",
            f"{name} @ {other}",
            f"{name} @ xp.matrix_transpose({name})",
            f"xp.take({name}, xp.astype({other}, xp.int64) % {size}, axis={axis})" if y.ndim < 3 else name,
            f"{name} + xp.arange({name}.shape[-1], dtype=xp.int32)",
        ]
    )


class Program:
    """Values stay small whole numbers, so that any order of summation gives the same result."""

    def __init__(self, seed, symbolic=False):
        rng = random.Random(seed)
        self.seed, self.sizes = seed, {name: rng.choice(SIZES) for name in "abc"}
        self.symbols = set(rng.sample("abc", rng.randint(1, 3))) if symbolic else set()
        dims = [rng.choice("abc") for _ in range(rng.randint(1, 4))]
        while np.prod([self.sizes[dim] for dim in dims]) > MAX_ELEMENTS / 4:
            dims.pop()
        self.inputs = [(rng.choice(DTYPES), dims)]
        for _ in range(rng.randint(0, 2)):
            shape = [rng.choice([dim, dim, 1]) for dim in dims[rng.randrange(len(dims)) :]]
            self.inputs.append((rng.choice(DTYPES), shape))
        pool = [(f"v{k}", array) for k, array in enumerate(self.arrays(self.sizes))]
        lines = [f"def program(xp, {', '.join(name for name, _ in pool)}):"]
        for _ in range(rng.randint(2, 24)):
            expression = _step(rng, *rng.choice(pool[-3:]), pool)
            if (value := _evaluate(expression, dict(pool))) is not None:
                pool.append((f"v{len(pool)}", value))
                lines.append(f"    {pool[-1][0]} = {expression}")
        results = [pool[-1], *(rng.choice(pool) for _ in range(rng.randrange(3)))]
        self.source = "\n".join([*lines, f"    return {', '.join(name for name, _ in results)},"])
        scope = {}
        exec(self.source, scope)
        self.function = scope["program"]

    def __str__(self):
        return f"seed {self.seed}: {self.types}\n{self.source}"

    @property
    def types(self):
        sizes = {name: size for name, size in self.sizes.items() if name not in self.symbols}
        return [f"{dtype}[{','.join(str(sizes.get(d, d)) for d in dims)}]" for dtype, dims in self.inputs]

    def arrays(self, sizes):
        rng = np.random.default_rng(self.seed)
        shapes = ((dtype, [sizes.get(dim, dim) for dim in dims]) for dtype, dims in self.inputs)
        return [rng.integers(-2 * ("u" not in dtype), 3, shape).astype(dtype) for dtype, shape in shapes]

    def calls(self):
        """Inputs at several sizes, each with NumPy's results."""
        rng = random.Random(self.seed)
        others = [{name: rng.choice((0, 1, 2, 6, 19)) for name in sorted(self.symbols)} for _ in range(4)]
        for changed in [{}, *filter(None, others)]:
            arrays = self.arrays(self.sizes | changed)
            try:
                with np.errstate(all="raise"):
                    scope = {"xp": np} | {f"v{k}": array for k, array in enumerate(arrays)}
                    for line in self.source.splitlines()[1:-1]:
                        name, expression = line.strip().split(" = ", 1)
                        scope[name] = _checked(eval(expression, scope))
                    yield arrays, [np.asarray(result) for result in self.function(np, *arrays)]
            except (ValueError, IndexError, FloatingPointError):
                continue


def _checked(value):
    value = np.asarray(value)
    limit = 2000 if value.dtype == np.float16 else 10**6
    if value.size > MAX_ELEMENTS or value.ndim > 6 or np.abs(value.astype(float)).max(initial=0) > limit:
        raise ValueError("too large to stay exact")
    return value


def _evaluate(expression, scope):
    try:
        with np.errstate(all="raise"):
            return _checked(eval(expression, {"xp": np, **scope}))
    except (ValueError, TypeError, IndexError, FloatingPointError, MemoryError):
        return None
