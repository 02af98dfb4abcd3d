"""`torch.compile(model, backend="opc")`."""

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


def test_one_native_build_serves_every_size_and_sees_new_weights(compiled):
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16)).eval()
    fast = torch.compile(model, backend="opc", dynamic=True)
    with torch.no_grad():
        for x in torch.randn(2, 5, 8), torch.randn(3, 7, 8):
            torch.testing.assert_close(fast(x), model(x), atol=1e-4, rtol=1e-4)
            model[0].weight += 0.5
    assert [run.target for run in compiled] == ["cpp"]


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
        y = (x.exp() + 1).digamma().sin() * 2
        return y[y > 0].sum() + y.cummax(0).values

    x = torch.linspace(-1, 2, 6)
    with pytest.warns(UserWarning, match="aten.(digamma|cummax) is not supported"):
        torch.testing.assert_close(torch.compile(function, **INTERP)(x), function(x))
    assert len(compiled) >= 2


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match="did you mean 'target'"):
        torch.compile(lambda x: x + 1, backend="opc", options={"targt": "cpp"})(torch.ones(2))
