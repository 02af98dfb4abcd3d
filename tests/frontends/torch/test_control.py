"""Branches, loops, recurrent layers, sizes from data, random numbers and writes, against eager PyTorch."""

import numpy as np
import pytest
import torch
from torch._higher_order_ops import associative_scan, map, scan, while_loop
from torch.export._patches import (
    register_gru_while_loop_decomposition,
    register_lstm_while_loop_decomposition,
)
from torch.utils._pytree import tree_leaves

import opc

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS = {"dynamic_shapes": ({0: torch.export.Dim.DYNAMIC},)}


class Function(torch.nn.Module):
    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, x):
        return self.function(x if self.layer is None else self.layer(x))


def sample(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(shape[0]))


def assert_same(found, expected):
    for a, b in zip(tree_leaves(found), tree_leaves(expected), strict=True):
        np.testing.assert_allclose(a, b.detach().numpy(), rtol=1e-4, atol=1e-5, strict=True)


def loops(x):
    count, grown = while_loop(
        lambda k, y: y.abs().sum() < 90, lambda k, y: (k + 1, y * 2), (torch.tensor(0), x)
    )
    chosen = torch.cond(x.sum() > 0, lambda y: y[:1].exp(), lambda y: y.sin(), (x,))
    last, rows = scan(lambda c, row: (torch.tanh(c + row), c * row), x[0].clone(), x, reverse=True)
    return count, grown, chosen, last, rows, map(lambda row: row.cumsum(0), x)


def selections(x):
    mask, whole, copy = x > 0, (x.abs() * 2).long(), x.clone()
    copy[mask] = x[mask] * 2
    return (
        (x[:, x[0] > 0], x.masked_select(mask[0]), torch.where(mask), copy),
        torch.unique(whole, return_inverse=True, return_counts=True),
        torch.unique(mask.long(), dim=0, return_inverse=True, return_counts=True),
        torch.unique_consecutive(whole[:, 0], return_counts=True),
        (x.repeat_interleave(whole[:, 0], 0), torch.bincount(whole[:, 1], minlength=2)),
    )


def items(x):
    count = (x[:, 0] > 0).sum().item()
    torch._check(count >= 0)
    torch._check(count <= x.shape[0])
    return x[:count], torch.arange(count + 1), x.topk(count, 0)[0], x.new_ones(count, 2)


@pytest.mark.parametrize("function", [loops, selections, items])
def test_exported(function):
    run = opc.compile(torch.export.export(Function(function), (sample(4, 3),), **ROWS), "interp")
    for x in (sample(5, 3), -sample(5, 3), sample(7, 3)):
        assert_same(run(x), function(x))


def test_associative_scan():
    model, x = Function(lambda x: associative_scan(torch.mul, x, 1, combine_mode="generic")), sample(2, 5)
    assert_same(opc.compile(torch.export.export(model, (x,)), "interp")(x), x.cumprod(1))


def test_torchvisions_suppression_by_name():
    if not hasattr(torch.ops.torchvision, "nms"):
        torch.library.define(
            "torchvision::nms", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
        )
        count = lambda: torch.library.get_ctx().new_dynamic_size()  # noqa: E731
        torch.library.register_fake("torchvision::nms", lambda x, *_: x.new_empty(count(), dtype=torch.long))
    model = Function(lambda x: x[torch.ops.torchvision.nms(x[:, :4], x[:, 4], 0.5), 4])
    x = torch.tensor([[0, 0, 4, 4, 0.25], [0, 1, 4, 4, 0.5], [3, 3, 5, 5, 0.75]])
    assert opc.compile(torch.export.export(model, (x,)), "interp")(x).tolist() == [0.75, 0.5]


def test_torch_compile_takes_branches(recwarn):
    def function(x):
        return torch.cond(x.sum() > 0, lambda y: y.exp(), lambda y: y.sin(), (x,)) + 1

    fast = torch.compile(function, backend="opc", options={"target": "interp"}, fullgraph=True)
    for x in (sample(3), -sample(3)):
        assert_same(fast(x).numpy(), x.exp() + 1 if x.sum() > 0 else x.sin() + 1)
    assert not [each for each in recwarn if "opc leaves" in str(each.message)]


@pytest.mark.parametrize(
    ("layer", "is_dynamic"),
    [
        (torch.nn.LSTM(3, 4, 2, bidirectional=True), True),
        (torch.nn.GRU(3, 4, bias=False), True),
        (torch.nn.LSTM(3, 4, proj_size=2, batch_first=True), False),
        (torch.nn.RNN(3, 4, 2, nonlinearity="relu"), False),
    ],
)
def test_recurrent_layers(layer, is_dynamic):
    # opc has no rule for `rot90`, so PyTorch traces the program again.
    model = Function(lambda results: (results, results[0].rot90(2, (1, 2))), layer).eval()
    with register_lstm_while_loop_decomposition(), register_gru_while_loop_decomposition():
        program = torch.export.export(model, (sample(3, 2, 3),), **ROWS if is_dynamic else {})
    x = sample(6 if is_dynamic else 3, 2, 3)
    assert_same(opc.compile(program, "interp")(x), model(x))


def test_random_numbers():
    def draw(x):
        weights, count = torch.tensor([1.0, 0.0, 3.0]), len(x)
        return (
            *(
                torch.rand_like(x),
                torch.randn(count).abs(),
                torch.randint(-1, 2, [count]),
                torch.bernoulli(x),
            ),
            *(torch.multinomial(weights, count, True), torch.multinomial(weights.expand(count, 3), 2)[:, 1]),
            *(
                torch.normal(x, 0.5),
                x.clone().uniform_(1, 2),
                x.clone().exponential_(4),
                x.clone().normal_(1, 0.5),
            ),
            *(torch.dropout(x, 0.5, True), torch.alpha_dropout(x, 0.3, True), x.clone().bernoulli_(0.7)),
            torch.randperm(count).sort()[0],
        )

    x = torch.full([8000], 0.25)
    opc.seed(0)
    torch.manual_seed(0)
    found = opc.compile(torch.export.export(Function(draw), (x,)), "interp")(x)
    for a, b in zip(found, draw(x), strict=True):
        assert a.dtype == b.numpy().dtype
        np.testing.assert_allclose([a.mean(), a.std()], [b.numpy().mean(), b.numpy().std()], atol=0.04)


class Cache(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(2, 5, 3))
        self.register_buffer("key", torch.arange(3.0))
        self.register_buffer("length", torch.tensor(0))

    def forward(self, key):
        self.keys.index_copy_(1, self.length[None], key)
        self.key += key[0, 0]
        self.length += 1
        key.mul_(2)
        return self.keys.sum(1) * self.key


@pytest.mark.parametrize("target", ["interp", "cpp"])
def test_buffers_are_state_and_inputs_are_written(target):
    run, eager = opc.compile(torch.export.export(Cache(), (sample(2, 1, 3),)), target), Cache()
    for step in range(3):
        ours, theirs = sample(2, 1, 3).numpy() + step, sample(2, 1, 3) + step
        assert_same([run(ours), ours], [eager(theirs), theirs])
    assert_same(run.session()(sample(2, 1, 3).numpy()), Cache()(sample(2, 1, 3)))
