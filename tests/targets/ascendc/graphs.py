"""Seeded random graphs that the AI Core can run. One text runs on NumPy, the oracle, and on opc."""

import random

import numpy as np

SIZES = (0, 1, 7, 33, 4099)
FIXED_SIZES = (1, 2, 3, 5, 7, 8, 16, 33)
DTYPES = ("float32", "float32", "float16", "int32", "int8", "uint8", "bool")
MAX_ELEMENTS = 300_000


def _step(rng, name, x, pool):
    """An expression in the variable `name`, which holds `x`. It may turn out to be invalid."""
    other = rng.choice(pool)[0]
    # NumPy leaves a negative float as an unsigned integer undefined.
    source = f"xp.astype({other}, xp.int32)" if x.dtype == np.uint8 else other
    like, real = f"xp.astype({source}, {name}.dtype)", f"xp.astype({name}, xp.float32)"
    if not x.ndim:
        return rng.choice([f"{name} + {like}", f"{name}[None]"])
    axis, keep = rng.randrange(x.ndim), rng.random() < 0.5
    axes = tuple(sorted(rng.sample(range(x.ndim), rng.randint(1, min(x.ndim, 3)))))
    before, total = ":, " * axis, rng.choice(["float32", "int32"])
    bounds = ":".join(str(rng.choice(["", "", 1, 2, -1, -3])) for _ in range(2))
    merged = f"*{name}.shape[:{axis}], {name}.shape[{axis}] * {name}.shape[{axis + 1}]"
    column = f"xp.arange({name}.shape[{axis}], dtype=xp.int32)[(..., *[None] * {x.ndim - 1 - axis})]"
    return rng.choice(
        [
            f"{name} + {like}",
            f"{name} * {like}",
            f"xp.maximum({name}, {like})",
            f"{name} > {like}",
            f"xp.where({other} > 0, {name}, {like})",
            f"xp.floor(xp.tanh({real}) * 3.5 + 0.26)",
            f"xp.astype(xp.astype({name}, xp.int32) % 5, xp.{rng.choice(DTYPES)})",
            f"xp.sum({name}, axis={axes}, keepdims={keep}, dtype=xp.{total})",
            f"{real} - xp.sum({real}, axis={axis}, keepdims=True)",
            f"{name} + xp.max({name}, axis={axes}, keepdims=True)",
            f"xp.min({name}, axis={axis})",
            f"xp.{rng.choice(['any', 'all'])}({name}, axis={axes})",
            f"xp.astype(xp.argmax({name}, axis={axis}, keepdims={keep}), xp.int32)",
            f"xp.permute_dims({name}, {rng.sample(range(x.ndim), x.ndim)})",
            f"xp.permute_dims({name}, {rng.sample(range(x.ndim), x.ndim)})",
            f"xp.flip({name}, axis={axes})",
            f"{name}[{before}{bounds}:{rng.choice([1, 1, 2, 3, -1, -2])}]",
            f"{name}[{before}{rng.choice([0, -1])}]",
            f"{name}[{before}None]",
            f"xp.reshape({name}, ({merged}, *{name}.shape[{axis + 2}:]))",
            f"xp.reshape({name}, {name}.shape[::-1])",
            f"xp.broadcast_to({name}[..., None], (*{name}.shape, {rng.choice(FIXED_SIZES)}))",
            f"xp.tile({name}, {tuple(rng.choice([1, 1, 1, 2]) for _ in range(x.ndim))})",
            f"xp.concat([{name}, {like}, {name}], axis={axis})",
            f"xp.concat([{name}[{before}1:], {name}], axis={axis})",
            f"{name} + xp.roll({name}, {rng.randint(-5, 5)}, axis={axis})",
            f"xp.pad({name}, {[(rng.randrange(3) // 2, rng.randrange(3)) for _ in range(x.ndim)]})",
            f"xp.astype({name}, xp.int32) + {column}",
        ]
    )


def _exact(value):
    value = np.asarray(value)
    limit = 2000 if value.dtype == np.float16 else 10**6
    if value.size > MAX_ELEMENTS or value.ndim > 8 or np.abs(value.astype(float)).max(initial=0) > limit:
        raise ValueError("too large to stay exact")
    return value


class Graph:
    """Values stay small whole numbers, so that any order of summation gives the same result."""

    def __init__(self, seed):
        rng = self.rng = random.Random(seed)
        self.seed, rank = seed, rng.choice([1, 2, 2, 3, 3, 4, 6, 8])
        dims = [rng.choice(FIXED_SIZES[: 8 if rank < 5 else 3]) for _ in range(rank)]
        self.symbols = "abc"[: rng.randint(0, min(rank, 3))]
        for symbol, axis in zip(self.symbols or [rng.choice(SIZES)], rng.sample(range(rank), rank)):
            dims[axis] = symbol
        while np.prod([dim for dim in dims if dim not in list(self.symbols)]) > MAX_ELEMENTS / 8:
            dims[rng.randrange(rank)] = 1 if not self.symbols else self.symbols[0]
        self.inputs = [(rng.choice(DTYPES), dims)]
        for _ in range(rng.randint(0, 2)):
            shape = [rng.choice([dim, dim, 1]) for dim in dims[rng.randrange(rank) :]]
            self.inputs.append((rng.choice(DTYPES), shape))
        self.typical = dict(zip(self.symbols, (5, 6, 4)))
        pool = [(f"v{k}", array) for k, array in enumerate(self._arrays(self.typical))]
        self.lines = []
        for _ in range(rng.randint(2, 8)):
            expression = _step(rng, *rng.choice(pool[-2:]), pool)
            if values := self._evaluate([expression], [array for _, array in pool]):
                pool.append((f"v{len(pool)}", values[-1]))
                self.lines.append(expression)
        self.returned = [len(pool) - 1, *(rng.randrange(len(pool)) for _ in range(rng.randrange(3) // 2))]

    def __str__(self):
        lines = (f"v{k} = {line}" for k, line in enumerate(self.lines, len(self.inputs)))
        return "\n".join([f"seed {self.seed}: {self.types} -> {self.returned}", *lines])

    @property
    def types(self):
        return [f"{dtype}[{','.join(map(str, dims))}]" for dtype, dims in self.inputs]

    def function(self, xp, *values):
        values = self._run(xp, self.lines, values, lambda value: value)
        return tuple(values[number] for number in self.returned)

    def _run(self, xp, lines, values, check):
        values = list(values)
        for line in lines:
            values.append(check(eval(line, {"xp": xp} | {f"v{k}": v for k, v in enumerate(values)})))
        return values

    def _evaluate(self, lines, arrays):
        try:
            with np.errstate(all="raise"):
                return self._run(np, lines, arrays, _exact)
        except (ValueError, TypeError, IndexError, FloatingPointError, MemoryError):
            return None

    def _arrays(self, sizes):
        rng = np.random.default_rng(self.seed)
        shapes = ((dtype, [sizes.get(dim, dim) for dim in dims]) for dtype, dims in self.inputs)
        return [rng.integers(-2 * ("u" not in dtype), 3, shape).astype(dtype) for dtype, shape in shapes]

    def calls(self, count=6):
        """Inputs at awkward sizes, each with NumPy's results."""
        drawn = [{name: self.rng.choice(SIZES) for name in self.symbols} for _ in range(8 * count)]
        for sizes in {str(sizes): sizes for sizes in [self.typical, *drawn]}.values():
            if count and np.prod([float(sizes.get(d, d) or 1) for d in self.inputs[0][1]]) <= MAX_ELEMENTS:
                arrays = self._arrays(sizes)
                if values := self._evaluate(self.lines, arrays):
                    count -= 1
                    yield arrays, [values[number] for number in self.returned]
