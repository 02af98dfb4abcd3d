"""Damaged text is read or refused with an `OpcError`; what is read prints and reads back.

OPC_FUZZ_SEEDS=FIRST:LAST runs other seeds.
"""

import contextlib
import json
import random
import re
from functools import cache

import numpy as np
import pytest

import opc
from tests.fuzz.graphs import Model, generate
from tests.fuzz.test_programs import seeds
from tests.stages import emit_stage

_TOKEN = re.compile(r"-?\d+|[%@$]?[A-Za-z_][\w.]*|\s+|.", re.S)
_ODD = [*'[](){}<>,:=?*-%@"\\', "", "-1", "0", "1", "33", "2.5", "1e999", "nan", "none", "true", "[]", "[[]]"]
_ODD += [
    str(2**63),
    str(-(2**64)),
    "//0",
    "bool",
    "f64",
    "u8",
    "[*]",
    "$i",
    "int(n)",
    "\0",
    "é",
    '""',
    "min()",
]

TYPES = [
    "f32[batch,2*n,?]",
    "float16[N, (n+1)//2, n%3, min(a,b), max(a-1,0)]",
    "1x3xf32",
    "tensor<1x?xui8>",
    '?["a b",where(n>=1 and m!=2,n,0),broadcast(a,b)]',
    "bool[*]",
]
STABLEHLO = """
module @jit_f {
  func.func public @main(%x: tensor<?x4xf32>, %w: tensor<4x6xf32>, %i: tensor<2x1xi32>) -> (tensor<?x6xf32>, tensor<2xf32>) {
    %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<?x4xf32>, tensor<4x6xf32>) -> tensor<?x6xf32>
    %z = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.slice %w [0:4:2, 1:4] : (tensor<4x6xf32>) -> tensor<2x3xf32>
    %2 = stablehlo.transpose %1, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
    %3 = stablehlo.pad %2, %z, low = [1, 0], high = [0, 1], interior = [0, 1] : (tensor<3x2xf32>, tensor<f32>) -> tensor<4x4xf32>
    %4 = "stablehlo.gather"(%3, %i) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 4>}> : (tensor<4x4xf32>, tensor<2x1xi32>) -> tensor<2x4xf32>
    %5 = stablehlo.reduce(%4 init: %z) applies stablehlo.add across dimensions = [1] : (tensor<2x4xf32>, tensor<f32>) -> tensor<2xf32>
    %6 = call @clip(%5) : (tensor<2xf32>) -> tensor<2xf32>
    return %0, %6 : tensor<?x6xf32>, tensor<2xf32>
  }
  func.func private @clip(%a: tensor<2xf32>) -> tensor<2xf32> {
    %c = stablehlo.constant dense<[1.5, 2.0]> : tensor<2xf32>
    %p = stablehlo.compare GT, %a, %c, FLOAT : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
    %r = stablehlo.select %p, %c, %a : tensor<2xi1>, tensor<2xf32>
    return %r : tensor<2xf32>
  }
}
"""  # noqa: E501


def damaged(text, seed):
    rng, tokens = random.Random(seed), _TOKEN.findall(text)
    places = [k for k, token in enumerate(tokens) if token.strip()]
    for place in rng.sample(places, rng.choice([1, 1, 2])):
        # One of the same kind gets past the syntax, to the rules behind it.
        alike = [t for t in tokens + _ODD if re.sub(r"\w+", "", t) == re.sub(r"\w+", "", tokens[place])]
        alike = [t for t in alike if t.isdigit() == tokens[place].isdigit()]
        other = rng.choice(rng.choice([alike, alike, _ODD]))
        tokens[place] = rng.choice([other, other, other, tokens[place] + other])
    return "".join(tokens)


@contextlib.contextmanager
def only_opc_errors(text):
    try:
        yield
    except opc.OpcError as error:
        assert error.diagnostics[0].message
    except Exception as error:
        error.add_note(text)
        raise


def read_all(texts, read):
    accepted = 0
    for text in texts:
        with only_opc_errors(text):
            read(text)
            accepted += 1
    assert 0 < accepted < len(texts)


def reads_back(parse, text):
    printed = str(value := parse(text))
    try:
        assert str(parse(printed)) == printed
    except opc.OpcError as error:
        raise AssertionError(f"what was printed cannot be read: {error}\n{printed}") from None
    return value


def test_types():
    texts = [damaged(text, seed) for seed in seeds(300) for text in TYPES]
    read_all(texts, lambda text: reads_back(opc.TensorType.parse, text))


@cache
def graph_text(number, stage):
    return emit_stage(Model([generate(number, steps=3)]).module, stage)


def read_model(text):
    emit_stage(reads_back(opc.parse, text), "primitive")


@pytest.mark.parametrize("stage", ["source", "fused"])
def test_opc_text(stage):
    read_all([damaged(graph_text(seed // 6, stage), seed) for seed in seeds(120)], read_model)


def test_loop_text():
    read_all([damaged(graph_text(seed // 25, "scheduled"), seed) for seed in seeds(50)], opc.parse)


def test_stablehlo_text():
    read_model(STABLEHLO)
    read_all([damaged(STABLEHLO, seed) for seed in seeds(100)], read_model)


def test_manifests(tmp_path):
    opc.compile(opc.trace(lambda x: x + 1, "f32[n]"), "cpp").save(tmp_path)
    path = tmp_path / "manifest.json"
    manifest = json.loads(clean := path.read_text())
    values = [None, 1, -1.5, True, "", "a\0", "../x", "interp", [], [None], {}, {"a": 1}, {"\0": []}]
    texts = [json.dumps(manifest | {field: value}) for field in [*manifest, "soc"] for value in values]
    texts += [json.dumps(manifest | {"files": dict.fromkeys(manifest["files"], value)}) for value in values]
    texts += [damaged(clean, seed) for seed in seeds(20)] + ["[" * 100_000, "9" * 5000]

    def read(text):
        path.write_text(text)
        assert opc.load_compiled(tmp_path)(np.float32([1, 2])).tolist() == [2, 3]

    read_all(texts, read)
