"""Each family of ATen ops, exported once with dynamic dims, against eager PyTorch at two sizes."""

import math

import numpy as np
import pytest

import opc

torch = pytest.importorskip("torch")
F = torch.nn.functional


def arithmetic(x, i):
    y, k = x.flip(0) + 0.1, i.abs() + 1
    return [
        *(
            x + y,
            torch.sub(x, y, alpha=2),
            2 - x,
            x / y,
            x % y,
            x // 0.3,
            x**2,
            2**x,
            x.abs() ** 0.5,
            x.fmod(y),
        ),
        *(i // k, i % -k, torch.div(i, k, rounding_mode="trunc"), i / k, i & k, i << 2, ~i, i.sign(), i**2),
        *(x.clamp(-0.5, 0.5), i.clamp(max=1.5), torch.where(x > 0, x, 1), x.masked_fill(i > 0, -math.inf)),
        *(torch.fmax(x.log(), y), x.log().sign(), x.round(decimals=1), x.erf(), i.sin(), torch.atan2(x, i)),
        *(
            x * x.shape[0],
            x / x.shape[0] ** 0.5,
            i + x.shape[0] / 2,
            x * x.shape[0] ** -0.5,
            x + i[0, 0, 0].item(),
        ),
    ]


def promotion(x, i):
    half, byte, scalar = x.half(), i.to(torch.uint8), x.sum().double()
    return [
        *(half * i, half + scalar, i.int() + scalar, i.int() + i.sum(), byte + i.to(torch.int8), byte - 300),
        *(
            half / 1e5,
            (i > 0) + (x > 0),
            (i > 0) * 2,
            (i > 0) * 0.5,
            i == 1.0,
            byte.sum(),
            torch.cat([half, i]),
        ),
        *(x.bfloat16().mul(0.1).float(), x.view(torch.int32), i.type_as(x), torch.stack([x, i]), x.bool()),
    ]


def numbers(x, i):
    n, byte, k = x.shape[0], i.to(torch.uint8), i[0, 0, 0].abs().item()
    torch._check(k < 6)
    return [
        *(
            x * (n & 6),
            x * (n | 2),
            torch.full((2,), n > 4),
            x[: round(n / 2)],
            x * round(n * 0.7),
            x[..., k],
        ),
        *(byte == -1, byte < 300, (x.half() * 100).fmod(0.3), (i > 0).square()),
        *(torch.einsum("bii->b", i[..., :4].int()), torch.einsum("bij,bik->bijk", x, i)),
    ]


def activations(x, i):
    names = (
        "relu relu6 gelu silu mish elu selu celu leaky_relu hardtanh hardswish hardsigmoid softplus softsign"
    )
    names += " logsigmoid hardshrink softshrink tanhshrink glu"
    return [
        *(getattr(F, name)(x * 3) for name in names.split()),
        *(
            F.gelu(x, approximate="tanh"),
            F.softplus(x, 2, 1),
            F.prelu(x, x[0, :, 0]),
            F.dropout(x, 0.5, False),
        ),
    ]


def creation(x, i):
    n = x.shape[0]
    return [
        *(
            torch.arange(n),
            torch.arange(1, 3 * n, 2),
            torch.arange(0.5, 2, 0.25),
            torch.arange(n, dtype=x.dtype),
        ),
        *(torch.full((n, 2), 3), torch.full((2,), n), torch.ones(n), x.new_zeros(n + 1), torch.ones_like(i)),
        torch.linspace(x.sum() * 0 + 4.3, 0, 8, dtype=torch.int64),
        *(torch.linspace(0, 1, 5), torch.logspace(0, 2, 3), torch.eye(n), torch.tensor([1.5, 2.0]) * 2),
        torch.arange(-0.9, 2.1, 2.0, dtype=torch.int32),
    ]


def movement(x, i):
    n = x.shape[0]
    return [
        *(
            x.view(n, -1),
            x.permute(2, 0, 1),
            x.mT,
            x.flatten(1),
            x.unflatten(2, (-1, 2)),
            x[:, None].squeeze(1),
        ),
        *(
            x[:1].expand(n, -1, -1),
            x.repeat(2, 1, 1),
            x[1:],
            x[-1],
            x[:, ::2, -4:],
            x.narrow(1, -2, 2),
            x[:-1],
        ),
        *(
            *x.split(4, 2),
            *x.chunk(2, 1),
            *x.unbind(1),
            torch.cat([x, x[:1]]),
            x.roll((1, -2), (0, 2)),
            x.roll(5),
        ),
        *(
            x.transpose(0, 2).as_strided((n, 3), (5, 2), 1),
            x.tril(),
            x.triu(1),
            x.diagonal(1, 1, 2),
            x.unfold(2, 3, 2),
            x.repeat_interleave(2, 0),
            x.diff(dim=0),
        ),
        *(
            F.pad(x, (1, -2, 0, 1), value=2),
            F.pad(x, (-1, 2), "circular"),
            *(F.pad(x, (2, 1), mode) for mode in ("reflect", "replicate", "circular")),
        ),
    ]


def indexing(x, i):
    k = i.abs() % 4
    rows, columns = k[0, 0], k[0, 1]
    return [
        *(x[:, rows], x[:, rows, columns - 4], x[:, :, rows[:, None]], x[None][rows * 0, :, columns]),
        *(x.gather(1, k[:, :2]), x.index_select(2, rows), F.embedding(k, x[0]), F.one_hot(k, 5)),
        *(x.scatter(2, k[:, :, :1], 5.0), x.scatter_add(1, k, x), x.masked_scatter(i > 0, x * 2)),
        *(
            x.scatter_reduce(1, k, x, name, include_self=own)
            for name in ("amax", "mean")
            for own in (True, False)
        ),
        x[0].index_put((rows, columns), x[0, 0], accumulate=True),
    ]


def mutation(x, i):
    fresh, sliced, masked, aliased = x * 2, x.clone(), x.clone(), x + 1
    fresh.relu_().add_(i)
    sliced[:, 1:3, ::2] = 7
    sliced[0] += x[1]
    sliced[:, :, torch.tensor([0, 5])] = x[:, :, :2]
    masked[x > 0] = 0
    view = aliased.view(-1)
    aliased.mul_(3)
    return [fresh, sliced, masked, view]


def writes_through_hidden_views(x, i):
    dropped, diagonal, chunked = x * 2, x[0, :, :4] * 2, x * 3
    F.dropout(dropped, 0.5, training=False).add_(1)
    torch.einsum("ii->i", diagonal).zero_()
    chunked.unsafe_chunk(2, 1)[0].neg_()
    return [dropped, diagonal, chunked]


def reductions(x, i):
    return [
        *(
            x.sum(),
            x.sum((0, 2), True),
            i.int().sum(1),
            x.mean(0),
            x.prod(1),
            x.amax((1, 2)),
            x.min(),
            x.var(1),
        ),
        *(
            *x.max(0),
            *x.min(-1, True),
            x.argmax(),
            i.argmin(1),
            (i > 0).any(0),
            (i > 0).all(),
            x.std(correction=0),
        ),
        *(
            x.cumsum(0),
            i.cumprod(2),
            x.logsumexp(1),
            x.softmax(0),
            x.log_softmax(-1),
            x.norm(dim=1),
            F.normalize(x),
        ),
        *(*x.topk(2), *x.sort(0, descending=True), *torch.var_mean(x, 0), x.sum().sum(0), x.sum().softmax(0)),
    ]


def layers(x, i):
    w, b, scale = x[0] * 0.5, x[1, 0], x[1, :, 0]
    return [
        *(x @ w.T, x @ b, F.linear(x, w, scale), torch.addmm(scale, x[:, 0], w.T, beta=2, alpha=3)),
        torch._int_mm((x[0] * 40).char(), (w.T * 40).char()),
        *(torch.einsum("bij,kj->bki", x, w), torch.baddbmm(x[:, :, :4], x, x.mT, beta=0)),
        *(
            F.layer_norm(x, (6,), b, b),
            F.layer_norm(x, (4, 6)),
            F.rms_norm(x, (6,), b),
            F.group_norm(x, 2, scale),
        ),
        *(F.batch_norm(x, scale, scale.abs(), scale, scale), F.batch_norm(x, None, None, training=True)),
        F.instance_norm(x, weight=scale),
    ]


def attention(x, i):
    query = x.permute(1, 0, 2)[None]
    key, mask = query.flip(2), (i[:, 0, :1] + i[:, 1, 0]) > 0
    mask = mask & (torch.arange(x.shape[0])[:, None] > 0)
    attend = F.scaled_dot_product_attention
    return [
        *(attend(query, key, key), attend(query, key, key, is_causal=True), attend(query, key, key, mask)),
        attend(query, key, key, torch.where(mask, 0.5, -math.inf), scale=0.3),
        attend(query, key[:, :2], key[:, 2:], enable_gqa=True),
    ]


def windows(x, i):
    image, weight = x.repeat(3, 1, 1).permute(1, 0, 2)[None], x[:2].reshape(4, 2, 3, 2)
    return [
        *(
            F.conv2d(image, weight, x[0, :, 0], 2, 1, groups=2),
            F.conv2d(image[0, :2], weight, padding="same"),
        ),
        *(
            F.conv1d(x[:, :2], weight[..., 0], dilation=2),
            F.conv_transpose2d(image, weight, None, 2, 1, 1, 2),
        ),
        *(
            F.max_pool2d(image, 3, 2, 1),
            *F.max_pool2d(image, 2, return_indices=True),
            F.max_pool1d(x, 4, ceil_mode=True),
            *F.max_pool1d(x.log(), 3, return_indices=True),
        ),
        *(F.avg_pool2d(image, 3, 2, 1), F.avg_pool2d(image, 3, 1, 1, count_include_pad=False)),
        *(F.avg_pool2d(image, 2, divisor_override=3), F.adaptive_avg_pool2d(image, (4, 4))),
        *(F.adaptive_avg_pool2d(image, 1), F.adaptive_max_pool2d(image, (2, 3)), F.pixel_shuffle(image, 2)),
        *(F.interpolate(x[:, None], scale_factor=2.15), F.interpolate(x, scale_factor=1.15)),
        *(F.interpolate(image, scale_factor=2), F.interpolate(image, (5, 7), mode="nearest-exact")),
        *(
            F.interpolate(image, (5, 7), mode=m, align_corners=c)
            for m in ("bilinear", "bicubic")
            for c in (True, False)
        ),
    ]


def open_sizes(x, i):
    y = F.interpolate(x.transpose(0, 2), scale_factor=1.7)
    return [y, x[: int(x.shape[0] * 0.5)], (y + y).relu_(), y.int() * (x.shape[0] * 0.1), y.amax().item() * i]


def rewritten_by_pytorch(x, i):
    with torch.no_grad():
        chosen = torch.cond(x[0, 0, 0] > x[-1, 0, 0], lambda v: v.sin(), lambda v: v * 2, (x,))
    return [chosen, F.grid_sample(x[:, None], x.view(-1, 4, 3, 2).tanh(), align_corners=False)]


class Wrapper(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, i):
        return self.function(x, i)


def inputs(count):
    generator = torch.Generator().manual_seed(count)
    return torch.randn(count, 4, 6, generator=generator), torch.randint(
        -4, 5, (count, 4, 6), generator=generator
    )


@pytest.mark.filterwarnings("ignore:Using padding")
@pytest.mark.parametrize(
    "function",
    [
        *(arithmetic, promotion, activations, creation, movement, indexing, mutation, reductions),
        *(layers, attention, windows, open_sizes, rewritten_by_pytorch, numbers, writes_through_hidden_views),
    ],
)
def test_results_are_pytorchs(function):
    dynamic = {0: torch.export.Dim.DYNAMIC}
    program = torch.export.export(Wrapper(function), inputs(5), dynamic_shapes=(dynamic, dynamic))
    run = opc.compile(program, "interp")
    for count in (5, 4):
        results = run(*inputs(count))
        pairs = zip(
            results if isinstance(results, tuple) else [results], function(*inputs(count)), strict=True
        )
        for k, (result, expected) in enumerate(pairs):
            tolerance = 2e-3 if expected.dtype == torch.float16 else 2e-5
            np.testing.assert_allclose(
                result, expected, tolerance, tolerance / 10, err_msg=f"result {k}", strict=True
            )


def test_every_rule_takes_the_arguments_of_its_schema():
    from opc.frontends.mapping import Call, Table
    from opc.frontends.torch.nodes import STORAGE_ARGUMENTS

    misfits = []
    for name, rules in Table.of("torch").rules.items():
        namespace, packet, overload, *_ = [*name.split("."), "default"]
        if namespace == "aten":
            schema = getattr(getattr(torch.ops.aten, packet), overload)._schema
            arguments = [each for each in schema.arguments if each.name not in STORAGE_ARGUMENTS]
            keywords = {each.name: None for each in arguments if each.kwarg_only}
            try:
                rules[0].bind(Call(name, [None] * (len(arguments) - len(keywords)), keywords))
            except opc.VerifyError:
                misfits.append(str(schema))
    assert misfits == []
