"""Ops on edge arguments, against eager PyTorch: the same result, or an error where it raises one."""

import math
import random

import numpy as np
import pytest

import opc

torch = pytest.importorskip("torch")
F = torch.nn.functional


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def compiled(function, *inputs, target="interp", dynamic=()):
    sizes = (tuple(dict.fromkeys(dynamic, torch.export.Dim.AUTO) for _ in inputs),)
    return opc.compile(torch.export.export(Function(function), inputs, dynamic_shapes=sizes), target)


def assert_same(run, function, *inputs, rtol=0.0, atol=0.0):
    for k, (result, expected) in enumerate(zip(run(*inputs), function(*inputs), strict=True)):
        assert result.dtype.name == str(expected.dtype).removeprefix("torch."), f"result {k}"
        if not expected.is_floating_point():
            np.testing.assert_array_equal(result, expected, f"result {k}", strict=True)
            continue
        result, expected = result.astype(np.float64), expected.double().numpy()
        np.testing.assert_allclose(result, expected, rtol, atol, err_msg=f"result {k}", strict=True)
        is_zero = (expected == 0) & (atol == 0)
        np.testing.assert_array_equal(
            np.signbit(result[is_zero]), np.signbit(expected[is_zero]), f"result {k}"
        )


def pairs(numbers, dtype):
    return tuple(torch.cartesian_prod(*[torch.tensor(numbers).to(dtype)] * 2).T.contiguous())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_special_floats(dtype, target):
    def function(x, y):
        return [
            *(
                x + y,
                x - y,
                x * y,
                x / y,
                x // y,
                x % y,
                x.fmod(y),
                x.copysign(y),
                x.sign(),
                x.round(),
                x < y,
            ),
            *(
                x.clamp(0, 1),
                x.clamp(max=0),
                x.clamp(2, -1),
                x.clamp(math.nan, 1),
                F.relu6(x),
                x.nan_to_num(),
            ),
            *(x.nan_to_num(0, 0, 0).to(torch.uint8), x.nan_to_num(0, 0, 0).cumsum(0, dtype=torch.uint8)),
        ]

    inputs = pairs([0.0, -0.0, 1, -1, 0.5, -2.5, 3, 300, math.inf, -math.inf, math.nan], dtype)
    assert_same(compiled(function, *inputs, target=target), function, *inputs, rtol=torch.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32])
def test_integers_at_their_limits(dtype, target):
    def function(x, y):
        square = x.view(7, 7)
        return [
            *(
                x + 2**40,
                x * 300,
                x // (y | 2),
                x % (y | 2),
                x << y,
                x >> y,
                x < -1,
                x == 2**40,
                x.clamp(min=-1),
            ),
            *(
                x[:0] // y[:1],
                x.masked_fill(y > 0, -1),
                torch.einsum("ii", square),
                torch.einsum("ii->i", square),
            ),
            torch.einsum("ii,ij->j", square, square),
        ]

    inputs = pairs([0, 1, -1, 7, -100, torch.iinfo(dtype).max, torch.iinfo(dtype).min + 1], dtype)
    assert_same(compiled(function, *inputs, target=target), function, *inputs)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_products_round_once(dtype):
    def function(x, y):
        return [
            *(torch.addmm(x, x, y, alpha=0.01, beta=0.3), torch.addmv(x[0], x, y[0], alpha=0.01)),
            *(
                torch.baddbmm(x, x[None], y[None], alpha=0.01),
                F.linear(x[:1, :1], x[:1, :1], -x[0, :1] * 200),
            ),
            torch.addmm(x / 0, x, y / 64, beta=0),
            *(torch.addcmul(x, x, y, value=0.01), torch.lerp(x, y, 0.3)),
        ]

    x, y = (torch.randn(2, 6, 6, generator=torch.Generator().manual_seed(0)) * 200).to(dtype)
    x[0, 0] = 300
    assert_same(compiled(function, x, y), function, x, y, rtol=torch.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x: x.clamp(max=2**40), torch.int32),
        (lambda x: x.masked_fill(x > 0, -1e9), torch.float16),
        (lambda x: x.masked_fill(x > 0, x.long().sum() * 300), torch.int8),
        (lambda x: torch.where(x > 0, x, 300), torch.uint8),
        (lambda x: torch.full_like(x, math.nan), torch.int32),
        (lambda x: F.pad(x, (1, 1), value=1e9), torch.float16),
        (lambda x: F.pad(x, (-4, 3)), torch.float32),
        (lambda x: torch.add(x, x, alpha=300), torch.int8),
        (lambda x: x**-1, torch.int32),
        (lambda x: 7 // x, torch.int32),
        (lambda x: x % x, torch.int64),
        (lambda x: x.fmod(256), torch.uint8),
        (lambda x: torch.div(x, x, rounding_mode="trunc"), torch.int16),
        (lambda x: x.index_add(0, x - 1, x), torch.int64),
        (lambda x: x.index_copy(0, x - 1, x), torch.int64),
        (lambda x: x.masked_scatter(x > 0, x[:0]), torch.float32),
        (lambda x: F.binary_cross_entropy(x, x / 2), torch.float32),
    ],
)
def test_what_pytorch_refuses_is_refused(function, dtype):
    x = torch.arange(3).to(dtype)
    with pytest.raises((RuntimeError, IndexError)):
        function(x)
    with pytest.raises(opc.VerifyError):
        compiled(function, x)(x)


def test_empty_tensors_and_blind_queries():
    def function(x):
        none, attend = x[:0], F.scaled_dot_product_attention
        return [
            *(
                none.sum(0),
                none.mean(0),
                none.logsumexp(0),
                none.softmax(0),
                none.T @ none,
                x.unfold(1, 0, 2),
            ),
            *(torch.addmm(x[0], none.T, none, alpha=math.inf), *x.sum().topk(0), (x > 0).view(torch.uint8)),
            torch.addmm(x[:, :2], x / 0, x.T, alpha=0),
            *(attend(x, none, none), attend(x, x * -math.inf, x), attend(x, x, x, x[:, :2] > 9)),
        ]

    x = torch.arange(1.0, 7).view(2, 3)
    assert_same(compiled(function, x), function, x, atol=1e-6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_random_pools(dtype):
    draw, x = random.Random(0), torch.randint(-50, 50, (1, 2, 5, 4), generator=torch.manual_seed(0)).to(dtype)
    cases = []
    while len(cases) < 16:
        window, stride, ceil_mode = draw.randint(1, 6), draw.randint(1, 4), draw.random() < 0.6
        padding = draw.randint(0, window // 2)
        if 4 + 2 * padding - window + (stride - 1) * ceil_mode >= 0:
            cases.append(
                (window, stride, padding, ceil_mode, draw.random() < 0.5, draw.choice([None, None, -3]))
            )

    def function(x):
        maxima = (F.max_pool2d(x, *case[:3], ceil_mode=case[3], return_indices=True) for case in cases)
        return [*(F.avg_pool2d(x, *case) for case in cases), *(each for pair in maxima for each in pair)]

    assert_same(compiled(function, x), function, x, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(26,), (14, 26), (70, 82), (3, 14, 26)])
def test_nearest_picks_the_elements_that_each_kernel_picks(dtype, shape):
    draw = random.Random(len(shape))
    options = [{"scale_factor": factor} for factor in (1.01, 2.01, 0.7)]
    options += [{"size": size} for size in (22, *([draw.randint(1, 2 * n) for n in shape] for _ in range(3)))]

    def function(x):
        layouts = x, x.movedim(1, -1).contiguous().movedim(-1, 1)
        modes = "nearest", "nearest-exact"
        return [F.interpolate(y, mode=mode, **each) for y in layouts for mode in modes for each in options]

    x = torch.arange(4 * math.prod(shape), dtype=dtype).view(1, 4, *shape)
    assert_same(compiled(function, x), function, x)


def test_the_kernels_short_ways_at_dynamic_sizes():
    def function(x):
        return [
            *(F.interpolate(x, scale_factor=factor) for factor in (1.25, 2.25)),
            F.interpolate(x, scale_factor=1.25, mode="bilinear"),
        ]

    run = compiled(function, torch.ones(1, 2, 8, 9), dynamic=(2, 3))
    for size in (3, 3), (2, 9), (3, 150):
        assert_same(run, function, torch.randn(1, 2, *size, generator=torch.manual_seed(0)), atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_floats_wrap_around_in_u8(dtype):
    def function(x):
        return x.byte(), x.new_zeros(7, dtype=torch.uint8).copy_(x)

    x = torch.tensor([-0.9, -1.5, 256, 2**31 - 128, 2**31, 2**40 + 3, -(2**40) - 3], dtype=dtype)
    assert_same(compiled(function, x), function, x)
