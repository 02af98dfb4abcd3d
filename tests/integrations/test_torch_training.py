"""Training through `torch.compile`, with nothing left to PyTorch."""

import copy
from functools import partial

import pytest

torch = pytest.importorskip("torch")
nn, F, checkpoint = torch.nn, torch.nn.functional, pytest.importorskip("torch.utils.checkpoint").checkpoint
pytestmark = pytest.mark.filterwarnings("error:opc leaves")
INTERP = {"backend": "opc", "options": {"target": "interp"}}


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def transformer():
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, "gelu", batch_first=True, norm_first=True)
    model = nn.Sequential(nn.Embedding(11, 8), layer, nn.Flatten(), nn.Linear(40, 3))
    return model, torch.randint(11, (6, 5)), torch.optim.SGD(model.parameters(), 0.1)


def cnn():
    first = nn.Conv2d(3, 4, 3, padding=1, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(4, 6, 3, stride=2, groups=2), nn.SiLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    model = nn.Sequential(*first, *second, nn.Linear(6, 3))
    return model, torch.randn(6, 3, 12, 12), torch.optim.SGD(model.parameters(), 0.05, 0.9, foreach=True)


def train(model, x, optimiser, labels, compiled):
    loss_of, update = compiled(lambda: F.cross_entropy(model(x), labels)), compiled(optimiser.step)
    losses = []
    for _ in range(5):
        optimiser.zero_grad()
        (loss := loss_of()).backward()
        update()
        losses.append(loss.item())
    return losses, model.state_dict()


@pytest.mark.parametrize("make", [transformer, cnn])
def test_steps_have_eager_pytorchs_losses(make):
    setup = *make(), torch.randint(3, (6,))
    expected = train(*copy.deepcopy(setup), lambda function: function)
    result = train(*setup, lambda function: torch.compile(function, **INTERP))
    torch.testing.assert_close(result, expected, atol=1e-4, rtol=1e-4)


def test_the_backward_pass_of_each_layer():
    def function(x, w):
        grid = x.permute(0, 2, 3, 1)[..., :2].tanh()
        ys = (
            F.conv2d(x, w, None, (2, 1), (1, 2), (1, 2), 2),
            F.conv2d(x, w, None, 1, 3, 1, 2),
            F.conv1d(x[:, :2, 0], w[:, :, 0], w[:, 0, 0, 0], 3),
            F.conv_transpose2d(x, w, None, 2, 1, 1, 2),
            F.avg_pool2d(x, 3, 2, 1, True, False),
            F.adaptive_avg_pool2d(x, (3, 2)),
            F.adaptive_max_pool2d(x, (3, 2)),
            F.max_pool3d(x[None], 2, 1),
            F.interpolate(x, scale_factor=1.5),
            F.interpolate(x, size=(4, 9), mode="bilinear", antialias=True),
            F.interpolate(x, size=(4, 9), mode="bicubic"),
            F.grid_sample(x, grid, align_corners=False),
            F.pad(x, (1, 2, 0, 1), "replicate"),
            F.pad(x, (1, 2, 0, 1), "reflect"),
            F.group_norm(x, 2, w[:, 0, 0, 0]),
            F.rms_norm(x, [6]),
            F.scaled_dot_product_attention(x, x, x, is_causal=True),
            F.unfold(x, 2),
            x.cumsum(1)[:, [0, 0, 2]].topk(2).values,
        )
        return sum(y.sin().sum() for y in ys)

    inputs = torch.randn(2, 4, 7, 6, requires_grad=True), torch.randn(4, 2, 3, 3, requires_grad=True)
    results = torch.compile(function, **INTERP)(*inputs), function(*inputs)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs) for y in results), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    "dropout", [nn.Dropout1d(0.25), partial(checkpoint, nn.Dropout(0.25), use_reentrant=False)]
)
def test_dropout_follows_the_seed_and_its_gradient_has_the_same_mask(dropout):
    fast, x = (
        torch.compile(lambda x: (dropout(x), dropout(x)), **INTERP),
        torch.ones(4000, 2).requires_grad_(),
    )
    torch.manual_seed(1)
    (first, second), (third, _) = fast(x), fast(x)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    for other in second, third:
        assert ((first == 0) & (other == 0)).float().mean().item() == pytest.approx(1 / 16, abs=0.015)
    torch.testing.assert_close(torch.autograd.grad(first.sum(), x)[0], first)
    torch.manual_seed(1)
    assert torch.equal(fast(x)[0], first)


def test_a_mask_is_the_same_if_its_part_falls_back_to_pytorch():
    from opc.integrations.torch_dropout import uniform

    key = torch.tensor(-5)
    assert torch.equal(torch.compile(lambda key: uniform(key, [3, 4]), **INTERP)(key), uniform(key, [3, 4]))


def test_clipping_and_an_optimiser_on_lists_of_tensors():
    def stepped(compiled):
        torch.manual_seed(0)
        weights = [torch.randn(size, requires_grad=True) for size in (3, 4)]
        optimiser = torch.optim.Adam(weights, 0.1, amsgrad=True, weight_decay=0.1, foreach=True)
        clip, update = compiled(nn.utils.clip_grad_norm_), compiled(optimiser.step)
        for _ in range(3):
            for weight in weights:
                weight.grad = torch.randn_like(weight)
            clip(weights, 0.5, foreach=True)
            update()
        return weights

    torch.testing.assert_close(stepped(lambda f: torch.compile(f, **INTERP)), stepped(lambda f: f))


@pytest.mark.parametrize("kind", [torch.optim.AdamW, partial(torch.optim.SGD, momentum=0.9)])
def test_an_optimiser_updates_its_tensors_where_they_lie(kind):
    """One parameter is stored by columns. Later steps pass addresses, and allocate nothing."""
    ours = [nn.Parameter(torch.randn(300, 70)), nn.Parameter(torch.randn(5, 3).T)]
    theirs = copy.deepcopy(ours)
    update, eager = torch.compile(kind(ours, 0.1).step, backend="opc"), kind(theirs, 0.1).step
    for _ in range(5):
        for x, y in zip(ours, theirs):
            x.grad = y.grad = torch.randn_like(x)
        version = ours[0]._version
        with torch.profiler.profile(profile_memory=True) as profile:
            update()
        eager()
        torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-5)
        assert ours[0]._version > version
    assert max(event.cpu_memory_usage for event in profile.events()) < ours[0].nbytes


def test_updates_that_read_each_other_and_arguments_in_other_layouts():
    def swap(a, b, scale):
        old = a.clone()
        a.copy_(b * scale), b.copy_(old + b)
        return old

    fast = torch.compile(swap, backend="opc", dynamic=True)
    for rows, scale, is_transposed in [(4, 2, 0)] * 3 + [
        (4, 3, 0),
        (6, 3, 0),
        (6, 3, 0),
        (4, 2, 1),
        (4, 2, 1),
    ]:
        pair = [torch.randn(5, rows).T if is_transposed else torch.randn(rows, 5) for _ in range(2)]
        expected = copy.deepcopy(pair)
        torch.testing.assert_close((fast(*pair, scale), pair), (swap(*expected, scale), expected))
