"""The ops of the domain com.microsoft, against onnxruntime."""

import numpy as np
import onnx
import pytest

import opc
from tests.frontends.onnx.models import assert_same, feeds, model, oracle


def fused(inputs, node, outputs):
    op = node if node.startswith("Simplified") else f"com.microsoft.{node}"
    names = ", ".join(name for name in outputs.split(", ") if name != '""')
    proto = model(inputs, f"{outputs} = {op}", names)
    proto.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return proto


def check(proto, given, target="interp", **sizes):
    arrays = feeds(proto, **sizes) | given
    assert_same(opc.compile(proto, target)(**arrays), oracle(proto, arrays), 1e-4)


X, ROW = "float[2,n,8] x", "float[8] a, float[8] b, float[8] c"
TABLES = "float[20,2] cos, float[20,2] sin"
IDS = {"ids": np.int32([[0, 2, 1], [1, 1, 0]]), "mask": np.int32([[1, 1, 0], [1, 1, 1]])}
PASTS = "float[2,2,4,4] pk, float[2,2,4,4] pv"
NODES = [
    (X, "Gelu(x)", "y", {}),
    (f"{X}, float[8] a", "FastGelu(x, a)", "y", {}),
    (f"{X}, float[8] a", "BiasGelu(x, a)", "y", {}),
    (X, "QuickGelu <alpha = 1.5> (x)", "y", {}),
    (f"{X}, float[8] a", "SimplifiedLayerNormalization <axis = -1, epsilon = 0.01> (x, a)", "y", {}),
    (f"{X}, float[n,8] s, {ROW}", "SkipLayerNormalization(x, s, a, b, c)", 'y, "", "", t', {}),
    (f"{X}, {ROW}", "SkipSimplifiedLayerNormalization <epsilon = 0.1> (x, x, a, b)", 'y, "", "", t', {}),
    (
        f"int32[2,n] ids, int32[2,n] mask, float[3,8] w, float[5,8] p, float[2,8] s, {ROW}",
        "EmbedLayerNormalization(ids, mask, w, p, s, a, b, mask)",
        "y, m, t",
        IDS,
    ),
    (
        f"{X}, float[5,2,8] w",
        "FusedMatMul <alpha = 0.5, transB = 1, transBatchB = 1> (x, w)",
        "y",
        {},
    ),
    (
        "float[1,2,n,4] x, float[2,2,3,3] w, float[2] b",
        'FusedConv <activation = "Clip", activation_params = [0.0, 2.0], pads = [1, 1, 1, 1]> (x, w, b, x)',
        "y",
        {},
    ),
    (
        f"{X}, int64[1] p, {TABLES}",
        "RotaryEmbedding <interleaved = 1> (x, p, cos, sin)",
        "y",
        {"p": np.int64([4])},
    ),
    (
        f"float[2,2,n,8] x, int64[2,n] p, {TABLES}",
        "RotaryEmbedding <rotary_embedding_dim = 4, num_heads = 2> (x, p, cos, sin)",
        "y",
        {"p": np.int64([[3, 1, 4], [1, 5, 9]])},
    ),
    (
        f"{X}, float[2,n,8] v, float[24] b, int32[2,7] m, float[1,2,n,7] bias, {PASTS}",
        "MultiHeadAttention <num_heads = 2, unidirectional = 1> (x, x, v, b, m, bias, pk, pv)",
        "y, k, w",
        {},
    ),
    (f"{X}, {PASTS}", "MultiHeadAttention <num_heads = 2, scale = 0.3> (x, pk, pv)", "y", {}),
    (
        f"{X}, float[8,20] w, float[20] b, int32[2] m",
        "Attention <num_heads = 2, qkv_hidden_sizes = [8, 8, 4]> (x, w, b, m)",
        "y",
        {"m": np.int32([2, 3])},
    ),
    (
        f"{X}, float[8,24] w, float[24] b, int32[4] m, float[2,2,2,4,4] past",
        "Attention <num_heads = 2, unidirectional = 1> (x, w, b, m, past)",
        "y, present",
        {"m": np.int32([7, 6, 0, 2])},
    ),
]


@pytest.mark.parametrize(("inputs", "node", "outputs", "given"), NODES, ids=[row[1][:18] for row in NODES])
def test_layers(inputs, node, outputs, given):
    check(fused(inputs, node, outputs), given, n=3)


def grouped(attributes, batch="b", past="p", is_packed=False, sink=""):
    new = "float[B,s,128] q" if is_packed else "float[B,s,64] q, float[B,s,32] k, float[B,s,32] v"
    inputs = f"{new}, float[B,2,P,16] pk, float[B,2,P,16] pv, int32[B] last, int32 total"
    inputs += ", float[20,8] cos, float[20,8] sin, float[4] sink"
    operands = ('q, "", ""' if is_packed else "q, k, v") + ", pk, pv, last, total, cos, sin" + sink
    node = f"GroupQueryAttention <num_heads = 4, kv_num_heads = 2{attributes}> ({operands})"
    return fused(inputs.replace("B", batch).replace("P", past), node, "y, nk, nv")


def lengths(total, *each):
    return {"last": np.int32(each) - 1, "total": np.array(total, np.int32)}


@pytest.mark.parametrize(
    "proto",
    [
        grouped(", do_rotary = 1, local_window_size = 3, softcap = 2.0"),
        grouped(", do_rotary = 1, rotary_interleaved = 1, smooth_softmax = 1", is_packed=True),
        grouped(", scale = 0.1", sink=', "", "", sink'),
    ],
)
def test_a_cache_that_grows(proto):
    check(proto, lengths(5, 5, 5), b=2, s=5, p=0)
    check(proto, lengths(7, 7, 7), b=2, s=1, p=6)
    check(proto, lengths(7, 7), b=1, s=3, p=4)


def test_a_cache_of_fixed_size_may_be_filled_unevenly():
    check(grouped(", do_rotary = 1", past="8"), lengths(6, 6, 3), b=2, s=1)
    check(grouped(", do_rotary = 1", batch="2"), lengths(6, 4, 6), p=5, s=1)
    with pytest.raises(opc.VerifyError, match="equally many"):
        check(grouped(""), lengths(6, 4, 6), b=2, p=5, s=1)


def test_a_session_keeps_the_cache():
    proto = grouped(", do_rotary = 1")
    run = opc.compile(proto, state={"pk": "nk", "pv": "nv"})
    past = {name: np.zeros((1, 2, 0, 16), np.float32) for name in ("pk", "pv")}
    session, total = run.session(**past), 0
    for count in (4, 1, 1):
        total += count
        arrays = {k: x for k, x in feeds(proto, b=1, s=count, p=0).items() if k not in past} | lengths(
            total, total
        )
        y, past["pk"], past["pv"] = oracle(proto, arrays | past)
        assert_same(session(**arrays), [y], 1e-4)
