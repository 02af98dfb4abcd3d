"""Random bits, laid out as XLA lays them out on the CPU."""

from __future__ import annotations

from opc.dialect.builder import Builder
from opc.dialect.ops.slicing import narrow, with_size
from opc.dialect.value import Value
from opc.frontends.mapping import idioms, sampling
from opc.frontends.stablehlo.elementwise import integer_type
from opc.frontends.stablehlo.table import rule
from opc.frontends.stablehlo.walker import HloNode
from opc.shapes import dims
from opc.shapes.dims import Shape
from opc.shapes.dtypes import DType

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_THREEFRY_PARITY = 0x1BD11BDA
_PHILOX_FACTORS = 0xD2511F53, 0xCD9E8D57
_PHILOX_STEPS = 0x9E3779B9, 0xBB67AE85


def _halves(g: Builder, x: Value) -> list[Value]:
    return [g.cast(x, DType.u32), g.cast(x >> 32, DType.u32)]


def _whole(g: Builder, low: Value, high: Value) -> Value:
    return g.bitwise_or(g.cast(low, DType.u64), g.cast(high, DType.u64) << 32)


def _threefry(g: Builder, key: Value, counter: Value, shape: Shape, is_wide: bool) -> list[Value]:
    """Threefry 2x32 of 20 rounds. For narrow elements, its two words are neighbours along one axis."""
    sizes = [int(size) for size in shape or (1,)]
    axis = next((k for k, size in enumerate(sizes) if size % 2 == 0), sizes.index(max(sizes)))
    half = shape if is_wide else with_size(tuple(sizes), axis, (sizes[axis] + 1) // 2)
    count = dims.product(half)
    keys = _halves(g, key)
    keys.append(keys[0] ^ keys[1] ^ _THREEFRY_PARITY)
    a, b = (x + k for x, k in zip(_halves(g, counter + g.reshape(g.iota([count], 0, DType.u64), half)), keys))
    for turn in range(5):
        for distance in _ROTATIONS[turn % 2]:
            a += b
            b = a ^ ((b << distance) | (b >> 32 - distance))
        a, b = a + keys[(turn + 1) % 3], b + keys[(turn + 2) % 3] + (turn + 1)
    if is_wide:
        return [_whole(g, a, b), counter + count]
    both = g.reshape(g.stack([a, b], axis + 1), with_size(half, axis, 2 * half[axis]))
    return [g.reshape(narrow(g, both, axis, 0, sizes[axis]), shape), counter + count]


def _philox(g: Builder, key: Value, low: Value, high: Value, shape: Shape, is_wide: bool) -> list[Value]:
    """Philox 4x32 of 10 rounds, on a counter of 128 bits."""

    def counter(amount: Value) -> list[Value]:
        return [total := low + amount, high + g.cast(total < low, DType.u64)]

    size = dims.product(shape)
    count, keys = dims.ceildiv(size, 2 if is_wide else 4), _halves(g, key)
    words = [half for part in counter(g.iota([count], 0, DType.u64)) for half in _halves(g, part)]
    for _ in range(10):
        first, second = (_halves(g, g.cast(x, DType.u64) * f) for x, f in zip(words[::2], _PHILOX_FACTORS))
        words = [second[1] ^ words[1] ^ keys[0], second[0], first[1] ^ words[3] ^ keys[1], first[0]]
        keys = [k + step for k, step in zip(keys, _PHILOX_STEPS)]
    words = [_whole(g, *words[:2]), _whole(g, *words[2:])] if is_wide else words
    bits = narrow(g, g.reshape(g.stack(words, 1), [count * len(words)]), 0, 0, size)
    return [g.reshape(bits, shape), *counter(g.full((), count, DType.u64))]


def _generate(node: HloNode, state: Value, shape: Shape) -> list[Value]:
    g, algorithm = node.g, str(node.attributes.get("algorithm", node.attributes.get("rng_algorithm")))
    is_state = state.dtype is DType.u64 and state.shape in ((2,), (3,))
    node.require(is_state, "dtype", f"the state must be 2 or 3 u64, not {state}")
    dtype = node.declared[1].dtype
    assert dtype is not None
    if not (dtype.is_integer or dtype.is_float) or dtype.bits < 8:
        node.refuse(f"it cannot give {dtype}")
    key, *counter = idioms.unstack(node, state, 0, int(state.size))
    if "THREE_FRY" in algorithm:
        node.constants(shape, "the shape")
        bits, *after = _threefry(g, key, counter[0], shape, dtype.bits == 64)
    else:
        bits, *after = _philox(g, key, counter[0], [*counter, key][1], shape, dtype.bits == 64)
    bits = g.coerce(bits, integer_type(dtype.bits, signed=False))
    return [
        g.stack([key, *after][: int(state.size)]),
        bits if bits.dtype is dtype else g.bitcast(bits, dtype),
    ]


@rule("stablehlo.rng_bit_generator")
def generate_bits(node: HloNode, state: Value) -> list[Value]:
    node.require(len(node.declared) == 2, "declared-type", "it has 2 results")
    return _generate(node, state, tuple(node.constants(Value(node.declared[1]).shape, "the shape")))


@rule("@stablehlo.dynamic_rng_bit_generator")
def generate_bits_in_shape(node: HloNode, state: Value, shape: Value) -> list[Value]:
    node.require(len(node.declared) == 2, "declared-type", "it has 2 results")
    return _generate(node, state, node.elements(shape, "the shape"))


@rule("stablehlo.rng")
def draw(node: HloNode, a: Value, b: Value, shape: Value) -> Value:
    """Its numbers are not specified."""
    g, sizes = node.g, node.elements(shape, "the shape")
    if "NORMAL" in str(node.attributes.get("distribution", node.attributes.get("rng_distribution"))):
        return sampling.normal(g, sizes, a.dtype, a, b)
    if a.dtype.is_float:
        return sampling.uniform(g, sizes, a.dtype, a, b)
    low, high = (g.cast(x, DType.u64) for x in (a, b))
    return g.cast(g.random_bits(sizes) % (high - low) + low, a.dtype)
