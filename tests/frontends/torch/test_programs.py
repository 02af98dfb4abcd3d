"""Whole exported programs: their files, their guards, and what is refused."""

import math
import re
import zipfile
from collections import namedtuple

import numpy as np
import pytest

import opc

torch = pytest.importorskip("torch")
from torch.export._patches import register_lstm_while_loop_decomposition  # noqa: E402
from torch.utils import _pytree as pytree  # noqa: E402

nn, Dim, export = torch.nn, torch.export.Dim, torch.export.export


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(50, 32), nn.Parameter(torch.randn(12, 32))
        self.norm, self.mix, self.head = nn.LayerNorm(32), nn.Linear(32, 96), nn.Linear(32, 50, bias=False)
        self.head.weight = self.words.weight

    def forward(self, ids):
        x = self.words(ids) + self.places[: ids.shape[1]]
        heads = (part.unflatten(2, (4, 8)).transpose(1, 2) for part in self.mix(self.norm(x)).split(32, 2))
        x += nn.functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)
        return self.head(nn.functional.gelu(x))


@pytest.fixture(scope="module")
def decoder():
    torch.manual_seed(0)
    model, sizes = Decoder().eval(), {0: Dim("batch"), 1: Dim("length", max=12)}
    return model, export(model, (torch.randint(50, (2, 5)),), dynamic_shapes=(sizes,))


@pytest.fixture(scope="module")
def saved(decoder, tmp_path_factory):
    path = tmp_path_factory.mktemp("torch") / "模型 1.pt2"
    torch.export.save(decoder[1], path)
    return path.rename(path.with_suffix(".PT2"))


def test_a_file_gives_pytorchs_results_at_every_size(decoder, saved, target):
    run = opc.compile(saved, target)
    for shape in [(2, 5), (1, 1), (3, 12)]:
        ids = torch.randint(50, shape)
        np.testing.assert_allclose(run(ids), decoder[0](ids).detach(), atol=1e-4)
    with pytest.raises(opc.VerifyError, match="at most 12"):
        run(torch.zeros(1, 13, dtype=torch.int64))
    for bad in (-1, 50):
        with pytest.raises(opc.VerifyError, match="index"):
            run(torch.full((1, 2), bad))


def test_types_have_the_users_dim_names_and_ops_stay_whole(decoder):
    report = opc.verify(decoder[1])
    assert report.diagnostics == []
    assert str(report.types["scaled_dot_product_attention"]) == "f32[batch,4,length,8]"
    assert str(report.types["add"]) == "f32[batch,length,32]"
    text = str(opc.load(decoder[1]))
    assert [text.count(f"opc.{op}") for op in ("matmul", "attention", "layer_norm", "gelu")] == [2, 1, 1, 1]
    assert text.count("f32[50,32]") == 1, "tied weights are one constant"


def test_a_residual_network_runs_natively():
    class Block(nn.Sequential):
        def forward(self, x):
            y = super().forward(x)
            y += x
            return y.relu_()

    stem = nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    model = nn.Sequential(*stem, Block(nn.Conv2d(4, 4, 3, padding=1)), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    model(torch.randn(4, 3, 16, 16))
    sizes = dict.fromkeys((0, 2, 3), Dim.DYNAMIC)
    run = opc.compile(export(model.eval(), (torch.randn(2, 3, 16, 20),), dynamic_shapes=(sizes,)))
    for x in torch.randn(1, 3, 13, 17), torch.randn(3, 3, 24, 12):
        np.testing.assert_allclose(run(x), model(x).detach(), atol=1e-5)


def test_the_fused_ops_of_transformer_layers():
    class Fused(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.TransformerEncoderLayer(4, 2, 8, 0, "gelu", batch_first=True, norm_first=True)

        def forward(self, x, padding):
            own = self.layer.self_attn
            weights = own.in_proj_weight, own.in_proj_bias, own.out_proj.weight, own.out_proj.bias
            parts = self.layer.norm1, self.layer.norm2, self.layer.linear1, self.layer.linear2
            rest = [tensor for part in parts for tensor in (part.weight, part.bias)]
            return (
                *torch._native_multi_head_attention(x, x, x, 4, 2, *weights, padding, True, True, 1),
                torch._transformer_encoder_layer_fwd(x, 4, 2, *weights, True, True, 1e-5, *rest, padding, 1),
            )

    model, inputs = Fused().eval(), (torch.randn(2, 3, 4), torch.tensor([[0, 0, 1], [0, 1, 0]]).bool())
    with torch.no_grad():
        results = opc.compile(export(model, inputs), "interp")(*inputs)
        for result, expected in zip(results, model(*inputs), strict=True):
            np.testing.assert_allclose(result, expected, atol=1e-5)


def test_a_branch_that_tracing_took_is_guarded(tmp_path):
    class Branching(nn.Module):
        def forward(self, batch, *, count):
            x = batch["x"][0]
            return x * count if x.shape[0] % 2 == 0 and count > 3 else -x

    sizes = {"batch": {"x": [{0: Dim.AUTO}]}, "count": Dim.AUTO}
    program = export(Branching(), ({"x": [torch.ones(4)]},), {"count": 5}, dynamic_shapes=sizes)
    torch.export.save(program, tmp_path / "model.pt2")
    for model in (program, tmp_path / "model.pt2"):
        run = opc.compile(model, "interp")
        assert run(np.ones(6, np.float32), 7).tolist() == [7] * 6
        for length, count in [(5, 7), (6, 2)]:
            with pytest.raises(opc.VerifyError, match="traced for|exported for"):
                run(np.ones(length, np.float32), count)


def test_a_float_that_tracing_fixed_holds_only_for_its_size():
    model = Function(lambda x: nn.functional.scaled_dot_product_attention(x, x, x, scale=x.shape[1] ** -0.5))
    x = torch.randn(2, 5, 3)
    run = opc.compile(export(model, (x,), dynamic_shapes=({1: Dim.AUTO},)), "interp")
    np.testing.assert_allclose(run(x), model(x), atol=1e-5)
    with pytest.raises(opc.VerifyError, match="traced for"):
        run(x[:, :4])


def test_a_size_that_an_input_holds():
    model = Function(lambda x: x[: x[0].abs().item()])
    run = opc.compile(export(model, (torch.arange(6),)), "interp")
    for x in torch.arange(6) + 2, torch.arange(6) - 4:
        np.testing.assert_array_equal(run(x), model(x))


def test_a_weight_that_is_negated_lazily():
    weight = torch.tensor([2 + 1j]).conj().imag
    run = opc.compile(export(Function(lambda x: x * weight), (torch.ones(1),)), "interp")
    assert run(torch.ones(1)).tolist() == [-1]


def test_the_default_float_is_pytorchs():
    model, x = Function(lambda x: (x / 3, x.sin(), torch.linspace(0, 1, 7))), torch.arange(3)
    torch.set_default_dtype(torch.float64)
    try:
        results, expected = opc.compile(export(model, (x,)), "interp")(x), model(x)
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(tuple(map(torch.from_numpy, results)), expected)


def test_branches_on_a_size_may_differ_in_size():
    model = Function(lambda x: torch.cond(x.shape[0] > 3, lambda v: v[:1] * 2, lambda v: v * 3, (x,)))
    run = opc.compile(export(model, (torch.ones(5),), dynamic_shapes=({0: Dim.AUTO},)), "interp")
    assert [run(torch.ones(n)).tolist() for n in (4, 2)] == [[2], [3, 3]]


def test_derived_dims_and_results_that_are_not_tensors():
    model = Function(lambda x: (x.view(-1, 2), None, x.shape[0] // 2, x, x, x.shape[0] > 5))
    run = opc.compile(export(model, (torch.ones(8),), dynamic_shapes=({0: 2 * Dim("pairs")},)), "interp")
    assert str(run.inputs["x"]) == "f32[2*pairs]"
    *results, is_long = run(torch.arange(4.0))
    assert [y.tolist() for y in results] == [[[0, 1], [2, 3]], 2, [0, 1, 2, 3], [0, 1, 2, 3]]
    assert is_long.item() is False


def test_unsupported_ops_are_listed_at_once_with_their_lines():
    j0, y0 = torch.special.bessel_j0, torch.special.bessel_y0
    report = opc.verify(export(Function(lambda x: j0(y0(j0(x))) + 1), (torch.ones(3),)))
    assert [(d.op, d.code, d.location.file) for d in report.diagnostics] == [
        ("aten.special_bessel_j0", "unknown-op", __file__),
        ("aten.special_bessel_y0", "unknown-op", __file__),
    ]
    assert str(report.types["add"]) == "f32[3]"


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_a_result_of_a_type_that_opc_lacks_is_refused():
    (error,) = opc.verify(
        export(Function(lambda x: torch.complex(x, x)), (torch.ones(3).half(),))
    ).diagnostics
    assert error.code == "dtype" and "complex32" in error.message


def test_a_similar_op_is_no_remedy_for_an_unsupported_one():
    bessel = Function(torch.special.modified_bessel_k0)
    (error,) = opc.verify(export(bessel, (torch.ones(3),))).diagnostics
    assert error.code == "unknown-op" and "did you mean" not in error.hint


def test_a_batch_norm_that_trains_keeps_its_statistics():
    class Running(nn.BatchNorm1d):
        def forward(self, x):
            return super().forward(x) + self.running_mean * self.running_var

    model, x = Running(3), torch.arange(6.0).view(2, 3)
    run = opc.compile(export(Running(3), (x,)), "interp")
    for _ in range(2):
        np.testing.assert_allclose(run(x), model(x).detach(), rtol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        nn.ReLU(inplace=True),
        Function(lambda x: x[0].zero_() + 1),
        Function(lambda x: torch.add(x, 1, out=x) * 2),
        Function(lambda x: nn.functional.dropout(x, training=False).add_(1) * 2),
        Function(lambda x: nn.functional.dropout(x, training=False, inplace=True).add_(1) * 2),
        Function(lambda x: nn.functional.dropout1d(x, training=False).add_(1) * 2),
        Function(lambda x: nn.functional.alpha_dropout(x).add_(1) * 2),
        Function(lambda x: x.type_as(x).add_(1) * 2),
        Function(lambda x: torch.broadcast_tensors(x, x[0])[0].add_(1) * 2),
        Function(lambda x: torch.atleast_1d(x.detach().contiguous().float()).add_(1) * 2),
    ],
)
def test_a_write_to_an_input_reaches_the_caller(model):
    ours, theirs = np.float32([[1, -2, 3], [-4, 5, 6]]), torch.tensor([[1.0, -2, 3], [-4, 5, 6]])
    np.testing.assert_array_equal(
        opc.compile(export(model, (torch.ones(2, 3),)), "interp")(ours), model(theirs)
    )
    np.testing.assert_array_equal(ours, theirs)


def test_a_users_op_cannot_hide_a_write():
    @torch.library.custom_op("opc_test::fill", mutates_args=("x",))
    def fill(x: torch.Tensor) -> None:
        x.fill_(1)

    opc.register_op("torch", "opc_test.fill")(lambda x: x)
    with pytest.raises(opc.UnsupportedError, match="writes to an operand"):
        opc.load(export(Function(lambda x: (fill(x), x * 2)[1]), (torch.ones(2),)))


@pytest.mark.parametrize(
    "condition",
    [
        lambda n: n & 1 == 0,
        lambda n: n**0.5 > 3,
        lambda n: 2**n > 1000,
        lambda n: (n >> 1) | 2 != 3,
        lambda n: n * 0.1 > 1 and math.floor(n * 0.7) > 7,
        lambda n: n * (32 / n) >= 32,
    ],
)
def test_each_call_computes_a_guard_that_no_dim_can_say(condition):
    model = Function(lambda x: x + 1 if condition(x.shape[0]) else x - 1)
    run = opc.compile(export(model, (torch.zeros(16),), dynamic_shapes=({0: Dim.AUTO},)), "interp")
    for n in (3, 9, 10, 11, 12, 16, 18, 49):
        if condition(n):
            assert run(torch.zeros(n)).tolist() == [1] * n
        else:
            with pytest.raises(opc.VerifyError, match="traced for|exported for"):
                run(torch.zeros(n))


@pytest.mark.parametrize(
    "length",
    [
        lambda n: math.floor(n * (32 / n)),
        lambda n: math.ceil(n / 7 * 7) - 20,
        lambda n: math.floor(n * 0.58),
        lambda n: round(n / 3 + n / 6),
    ],
)
def test_sizes_from_floats_round_as_in_python(length):
    model = Function(lambda x: x.new_ones(length(x.shape[0])) * length(x.shape[0]))
    run = opc.compile(export(model, (torch.ones(40),), dynamic_shapes=({0: Dim.AUTO},)), "interp")
    for x in map(torch.ones, (29, 33, 49, 50, 58)):
        np.testing.assert_array_equal(run(x), model(x), strict=True)


@pytest.mark.parametrize(
    "assertion",
    [
        lambda x: torch._assert_async(x.min() > 0),
        lambda x: torch._assert_async((x > 0).all(), "it must be positive"),
        lambda x: torch._assert_async(nn.functional.interpolate(x[None, None] * 1.0, None, 1.7).min() > 0),
        lambda x: torch._check(x.min().item() > 0),
        lambda x: torch._check((x * 0.5).min().item() > 0),
        lambda x: torch.sym_constrain_range(x.min().item(), min=1, max=9),
    ],
)
def test_assertions_on_elements_fail_the_call(assertion):
    model, good = Function(lambda x: (assertion(x), x * 2)[1]), torch.tensor([1, 2, 3])
    run = opc.compile(export(model, (good,), dynamic_shapes=({0: Dim.AUTO},)), "interp")
    assert run(good).tolist() == [2, 4, 6]
    with pytest.raises(opc.VerifyError):
        run(-good)


def test_the_branch_that_is_not_taken_has_no_effect(target):
    def taken(x):
        torch._assert_async(x.min() > 0)
        return x.sqrt() + x[x.long() // x.long().clamp(min=0) * x.long()]

    model = Function(lambda x: torch.cond(x.min() > 0, taken, lambda x: x * 2, (x,)).sum())
    module = opc.load(export(model, (torch.ones(3),)))
    run, backward = opc.compile(module, target), opc.compile(opc.backward(module), target)
    for x in torch.tensor([1.0, 1.5, 2.0]), torch.tensor([-9.0, 0.0, 50.0]):
        x.requires_grad_()
        expected = (taken(x) if x.min() > 0 else x * 2).sum()
        np.testing.assert_allclose(run(x), expected.item(), rtol=1e-6)
        np.testing.assert_allclose(backward(x, np.float32(1)), torch.autograd.grad(expected, x)[0], rtol=1e-6)


def test_results_are_named_by_their_keys(tmp_path):
    pair = namedtuple("Pair", ["first", "second"])
    pytree._register_namedtuple(pair, serialized_type_name="opc_test.Pair")

    def results(x):
        y = x.relu()
        return {"x": y, "none": None, "same": y, "past": [x, pair(-x, y)], 7: x + 1}

    program, x = export(Function(results), (torch.ones(2),)), torch.tensor([-1.0, 2.0])
    torch.export.save(program, tmp_path / "model.pt2")
    names = "x same past_0 past_1_first past_1_second 7"
    for model in program, tmp_path / "model.pt2":
        assert list(opc.load(model).outputs) == names.split()
    expected = [each.tolist() for each in pytree.tree_leaves(results(x)) if each is not None]
    assert [each.tolist() for each in opc.compile(opc.parse(str(opc.load(program))))(x)] == expected


def test_the_callers_program_stays_as_it_was():
    model = nn.LSTM(2, 2, batch_first=True).eval()
    with register_lstm_while_loop_decomposition():
        program = export(model, (torch.randn(2, 3, 2),), dynamic_shapes=({1: Dim("t")},))
    before = str(program)
    assert not opc.verify(program).diagnostics
    assert str(program) == before
    model.weight_ih_l0.data.resize_(100)  # PyTorch forbids that once NumPy has shared the memory.


def test_damage_and_later_versions_are_refused(decoder, saved, tmp_path):
    path, data = tmp_path / "model.pt2", bytearray(saved.read_bytes())
    data[data.index(decoder[0].places.detach().numpy().tobytes())] ^= 1
    path.write_bytes(data)
    with pytest.raises(opc.ParseError, match="fails its checksum"):
        opc.load(path)
    for suffix, old, new, message in [
        ("archive_version", rb"\d+", b"99", "99 of the archive format"),
        ("models/model.json", rb'"major": \d+', b'"major": 99', "99 of the export schema"),
        ("models/model.json", rb'"aten": \d+', b'"aten": 99', "99 of the ATen opset"),
    ]:
        with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as changed:
            for name in source.namelist():
                data = source.read(name)
                changed.writestr(name, re.sub(old, new, data) if name.endswith(suffix) else data)
        with pytest.raises(opc.ParseError, match=message):
            opc.load(path)


def test_other_archives_are_named(saved, tmp_path):
    path = tmp_path / "model.pt"

    def rewritten(change):
        with zipfile.ZipFile(saved) as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                if (data := change(name, old.read(name))) is not None:
                    new.writestr(name, data)

    for write, message in [
        (lambda: torch.save({"w": torch.ones(2)}, path), "checkpoint from torch.save"),
        (lambda: path.write_bytes(saved.read_bytes()[:4000]), "cut short"),
        (lambda: rewritten(lambda name, data: None if "weight_0" in name else data), "has no data"),
        (lambda: rewritten(lambda name, data: data[:99] if "model.json" in name else data), "cannot read"),
        (lambda: rewritten(lambda name, data: b"" if "weight_0" in name else data), "has no data"),
        (lambda: rewritten(lambda name, data: data[:8] if "weight_0" in name else data), "cannot read"),
        (lambda: rewritten(lambda name, data: None if "archive_format" in name else data), "no .pt2"),
    ]:
        write()
        with pytest.raises(opc.ParseError, match=message):
            opc.load(path)


def test_a_users_op_takes_the_arguments_of_its_schema():
    @torch.library.custom_op("opc_test::shift", mutates_args=())
    def shift(x: torch.Tensor, by: float = 2.0, *, twice: bool = True) -> torch.Tensor:
        return x + by * (1 + twice)

    shift.register_fake(lambda x, by=2.0, *, twice=True: torch.empty_like(x))
    program = export(Function(shift), (torch.ones(2),))
    assert [d.op for d in opc.verify(program).diagnostics] == ["opc_test.shift"]
    opc.register_op("torch", "opc_test.shift")(lambda x, by, *, twice: x + by * (1 + twice))
    np.testing.assert_array_equal(opc.compile(program, "interp")(torch.ones(2)), shift(torch.ones(2)))


def test_casts_to_8_bit_floats_overflow_as_pytorchs_do():
    dtypes = torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz
    model = Function(lambda x: torch.stack([x.to(dtype).float() for dtype in dtypes]))
    x = torch.tensor([1.3, -500, 465, 7e4, torch.inf, torch.nan])
    np.testing.assert_array_equal(opc.compile(export(model, (x,)), "interp")(x), model(x))


def test_as_strided_addresses_the_storage_of_a_view():
    def function(x):
        y = x * 2
        y.diagonal().as_strided((3,), (1,), 1).add_(100)
        return y[1:].as_strided((2, 2), (1, 2)) + y[2].as_strided((2,), (2,), 1) + x.as_strided((2,), (3,), 5)

    x = torch.arange(16.0).view(4, 4)[1:]
    np.testing.assert_array_equal(opc.compile(export(Function(function), (x,)), "interp")(x), function(x))


def test_a_solve_checks_its_matrix_at_each_call():
    a, model = torch.tensor([[0.0, 2], [1, 3]]), Function(lambda a: torch.linalg.solve(a, torch.ones(2)))
    run = opc.compile(export(model, (a,)), "interp")
    np.testing.assert_allclose(run(a), model(a))
    with pytest.raises(opc.VerifyError, match="singular"):
        run(a * 0)


def test_the_indices_of_a_triangle_have_the_schemas_default_type():
    model, x = Function(lambda x: x[*torch.tril_indices(3, 4, -1)]), torch.randn(3, 4)
    np.testing.assert_array_equal(opc.compile(export(model, (x,)), "interp")(x), model(x))
