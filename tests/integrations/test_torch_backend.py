"""`torch.compile(model, backend="opc")`."""

import multiprocessing
import sys
import warnings

import pytest

import opc

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("error:opc leaves")
INTERP = {"backend": "opc", "options": {"target": "interp"}}


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    """Every executable that the back end makes."""
    from opc.integrations import torch_backend

    made = []
    monkeypatch.setattr(
        torch_backend, "compile", lambda *a, **k: made.append(opc.compile(*a, **k)) or made[-1]
    )
    torch.manual_seed(0)
    torch.compiler.reset()
    return made


@pytest.fixture
def may_leave_ops():
    warnings.filterwarnings("ignore", "opc leaves")


def test_one_native_build_serves_every_size_and_sees_new_weights(compiled):
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16)).eval()
    fast = torch.compile(model, backend="opc", dynamic=True)
    with torch.no_grad():
        for x in torch.randn(2, 5, 8), torch.randn(3, 7, 8):
            torch.testing.assert_close(fast(x), model(x), atol=1e-4, rtol=1e-4)
            model[0].weight += 0.5
    assert [run.target for run in compiled] == ["cpp"]


def test_repeated_native_calls_read_each_layout_rightly():
    def function(x):
        return x.tanh() * 2, x.sum(0), x.T + 1

    fast, base = torch.compile(function, backend="opc", dynamic=True), torch.randn(6, 8)
    for x in base, base[1:], base[:, ::2], base[:1].expand(6, 8), base[:0], torch._neg_view(base):
        for _ in range(3):
            base += 1
            torch.testing.assert_close(fast(x), function(x), check_stride=len(x) > 0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_pytorchs_threads():
    fast, x = torch.compile(lambda x: x.exp(), backend="opc"), torch.zeros(1 << 20)
    fast(x), fast(x)
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(int(fast(x)[-1]) + 6))
    child.start(), child.join(60), child.kill()
    assert child.exitcode == 7


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.enable_grad])
def test_a_transformer_and_a_cnn(compiled, mode):
    convolutional = (
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Flatten(2),
    )
    model = nn.Sequential(*convolutional, nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)).eval()
    x = torch.randn(2, 3, 6, 6)
    with mode():
        result, expected = torch.compile(model, **INTERP)(x), model(x)
    torch.testing.assert_close(result, expected, atol=1e-4, rtol=1e-4)
    assert len(compiled) == 1
    if mode is torch.enable_grad:
        gradients = [torch.autograd.grad((y * y[0]).sum(), model[0].weight) for y in (result, expected)]
        torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_mutation_strides_numbers_and_graph_breaks(compiled):
    def function(x, state, factor):
        state += x.sum()
        y = (x.t() * factor).bfloat16()
        torch._dynamo.graph_break()
        return y.t().view(-1) + 1, x.shape[0] * 2, y

    fast = torch.compile(function, **INTERP)
    for rows, factor in [(2, 0.5), (4, 1.5), (5, 2.5)]:
        x, states = torch.randn(rows, 3), (torch.zeros(()), torch.zeros(()))
        results, expected = fast(x, states[0], factor), function(x, states[1], factor)
        torch.testing.assert_close((results, states[0]), (expected, states[1]))
        assert results[2].stride() == expected[2].stride()
    assert len(compiled) >= 2


def test_constants_aliases_and_sizes_from_floats():
    def function(x):
        y = x * torch.tensor([1.0, 2.0])[:, None]
        nn.functional.dropout(y, training=False)[:, 0] = 7
        return nn.functional.interpolate(y, scale_factor=1.7)

    fast = torch.compile(function, dynamic=True, **INTERP)
    for x in torch.randn(3, 2, 5), torch.randn(3, 2, 8):
        torch.testing.assert_close(fast(x), function(x))


def test_unsupported_ops_stay_with_pytorch_and_a_warning_names_them(compiled):
    def function(x):
        y = torch.special.bessel_j0(x.exp() + 1).sin() * 2
        return y[y > 0].sum() + y

    x = torch.linspace(-1, 2, 6)
    with pytest.warns(UserWarning, match="aten.special_bessel_j0 is not supported"):
        torch.testing.assert_close(torch.compile(function, **INTERP)(x), function(x))
    assert len(compiled) >= 2


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match="did you mean 'target'"):
        torch.compile(lambda x: x + 1, backend="opc", options={"targt": "cpp"})(torch.ones(2))


def layout(tensors):
    """Strides, offsets, and for each tensor the first one whose memory it shares."""
    storages = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return [(t.stride(), t.storage_offset(), storages.index(at)) for t, at in zip(tensors, storages)]


@pytest.mark.parametrize("dynamic", [False, True])
def test_results_lie_in_memory_as_in_eager_pytorch(compiled, dynamic):
    def function(x):
        y, z = x * 2, x.exp()
        views = y[0], y.transpose(1, 2), y[:, 1:, ::2], y[:1].expand(3, -1, -1, -1), *z.split(2, 1), x[1]
        copies = y.clone(), y.clone(), x + 0, y.contiguous(memory_format=torch.channels_last), views[1] + 1
        return y, *views, *copies, y[:, 1:].sum()

    x = torch.randn(2, 4, 3, 5)
    results, expected = torch.compile(function, dynamic=dynamic, **INTERP)(x), function(x)
    torch.testing.assert_close(results, expected)
    assert layout([x, *results]) == layout([x, *expected])
    assert len(compiled) == 1
    assert all(tensor.untyped_storage().resizable() for tensor in (x, *results))


@pytest.mark.parametrize(
    "dropout",
    [
        lambda x: torch.dropout(x, 0.5, False),
        lambda x: torch.ops.aten.dropout(x, 0.0, True),
        lambda x: nn.functional.dropout1d(x, training=False),
        nn.Dropout().eval(),
        nn.AlphaDropout().eval(),
    ],
)
def test_a_write_to_an_idle_dropout_reaches_its_input(dropout):
    x = torch.zeros(2, 3)
    torch.compile(lambda x: dropout(x).add_(1) * 2, **INTERP)(x)
    assert x.tolist() == [[1] * 3] * 2


@pytest.mark.usefixtures("may_leave_ops")
@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: (x * 2)[:, 1:].as_strided((2, 2), (4, 1)) + 1, torch.arange(12.0).view(3, 4)),
        (lambda x: x.as_strided((2,), (1,), 0) + 1, torch.arange(6.0)[2:]),
        (lambda x: (x + 1).as_strided((3,), (2,)) + x.as_strided((3,), (3,)), torch.arange(8.0).view(2, 4).T),
        (lambda x: [y := x * 2, y.diagonal().as_strided((3,), (1,), 1).add_(9)][0], torch.ones(3, 4)),
        (lambda x: x * 2, torch.ones(2, device="meta")),
        (lambda x: (x * 2).abs().sin() + x.conj().imag, torch.tensor([1 + 2j])),
        (lambda x: (x * 2).to(torch.float8_e4m3fn).float() + 1, torch.tensor([1.3])),
        (lambda x: (x * 2).view(torch.int16) + 1, torch.ones(2)),
        (lambda x: x.view(torch.bool).view(torch.uint8) + 1, torch.tensor([0, 2], dtype=torch.uint8)),
        (lambda x: torch.cond(x[0] < 2, lambda: x[x] + 1, lambda: x - 1), torch.tensor([5, 7])),
        (lambda x: torch.rand_like(x.sin() + 1) * torch.randn(40), torch.ones(40)),
        (lambda x: x.exp().bernoulli() + torch.empty(40).uniform_().normal_(), -torch.ones(40)),
        (lambda x: torch.einsum("ii", x) + torch.einsum("ii,ij->j", x, x), torch.ones(2, 2).int()),
    ],
)
def test_what_eager_pytorch_runs_gives_its_result(function, x):
    def seeded(function):
        torch.manual_seed(0)
        return function(x)

    torch.testing.assert_close(seeded(torch.compile(function, **INTERP)), seeded(function))


@pytest.mark.usefixtures("may_leave_ops")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[x],
        lambda x: x.gather(0, x),
        lambda x: x.index_add(0, x.clamp(max=0), x),
        lambda x: nn.functional.one_hot(x, 3),
        lambda x: 7 // (x + 1),
        lambda x: x.int().clamp(max=2**40),
    ],
)
def test_errors_are_eager_pytorchs(function):
    def writing(x, count):
        count += 1
        return function(x)

    errors = []
    for run in writing, torch.compile(writing, **INTERP):
        count = torch.zeros(())
        with pytest.raises((IndexError, RuntimeError)) as caught:
            run(torch.tensor([-1, 5]), count)
        errors.append((caught.type, str(caught.value), count.item()))
    assert errors[0] == errors[1]


@pytest.mark.parametrize("norm", [nn.LayerNorm(16), nn.GroupNorm(2, 16), nn.BatchNorm1d(16)])
def test_a_training_step_under_autocast(compiled, norm):
    model, x = nn.Sequential(nn.Linear(8, 16), norm), torch.randn(4, 8)
    with torch.autocast("cpu"):
        results = torch.compile(model, **INTERP)(x), model(x)
    torch.testing.assert_close(*results, atol=0.05, rtol=0.05)
    gradients = [torch.autograd.grad(y[:, 0].sum(), model[0].weight) for y in results]
    torch.testing.assert_close(*gradients, atol=0.2, rtol=0.1)
    assert len(compiled) == 2


def test_tangents_pass_through():
    ad, x = torch.autograd.forward_ad, torch.randn(3)
    with ad.dual_level():
        y = torch.compile(torch.sin, **INTERP)(ad.make_dual(x, torch.ones(3)))
        torch.testing.assert_close(ad.unpack_dual(y).tangent, x.cos())


def test_a_slice_assignment_stays_in_one_part(compiled):
    def function(x):
        y = x * 2
        y[:, 1] = x[:, 0].exp()
        return y

    x = torch.randn(3, 3)
    torch.testing.assert_close(torch.compile(function, **INTERP)(x), function(x))
    assert len(compiled) == 1
