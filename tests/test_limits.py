"""The limits of docs/limits.md. Each refusal runs in a process with little memory and time."""

import multiprocessing
import resource
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import opc
import opc.array_api as xp
from tests.stages import emit_stage

SECONDS, BYTES = 10, 1 << 30
DEEP = 5000

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it caps a process as Linux does"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


def capped(work):
    """What `work` gives, or its exception as text."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def child():
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + BYTES, mapped + BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
        try:
            sender.send(work())
        except Exception as error:
            sender.send(f"{'refused' if isinstance(error, opc.OpcError) else repr(type(error))}: {error}")

    (process := context.Process(target=child)).start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return "it ran out of time or memory"
    finally:
        process.join()


def function(body, inputs="%x: f32[n]", name="main"):
    return f"opc.func @{name}({inputs}) {{\n{body}\nopc.return %y\n}}\n"


def calls(depth, width):
    """`width ** depth` ops once the calls are inlined."""
    text = function("%y = opc.sin(%x)", name="f0")
    for level in range(1, depth + 1):
        names = ["x", *(f"t{k}" for k in range(width - 1)), "y"]
        lines = (f"%{b} = opc.call @f{level - 1}(%{a})" for a, b in pairwise(names))
        text += function("\n".join(lines), name="main" if level == depth else f"f{level}")
    return text


def stablehlo_calls(depth, width):
    head, type = "(%v0: tensor<3xf32>) -> tensor<3xf32> {\n", "tensor<3xf32>"
    text = f"func.func private @f0{head}%y = stablehlo.sine %v0 : {type}\nreturn %y : {type}\n}}\n"
    for level in range(1, depth + 1):
        lines = "".join(f"%v{k + 1} = call @f{level - 1}(%v{k}) : ({type}) -> {type}\n" for k in range(width))
        name = "@main" if level == depth else f"private @f{level}"
        text += f"func.func {name}{head}{lines}return %v{width} : {type}\n}}\n"
    return text


def chain(line, count, inputs):
    lines = [line.replace("%a", f"%v{k}").replace("%b", f"%v{k + 1}") for k in range(count)]
    return function("\n".join([*lines, f"%y = opc.abs(%v{count})"]), inputs)


def typed(size):
    return function("%y = opc.abs(%x)", f"%x: f32[{size}]")


def nested_dims(depth):
    return function(f"%y = opc.iota([{'(' * depth}n{'*3+m)//2' * depth}])", "%x: f32[n,m]")


REFUSED = {
    "rank of an input": (typed(",".join("1" * 33)), "input 'x': rank 33 is above the limit of 32"),
    "rank of a result": (function(f"%y = opc.unsqueeze(%x, axes={[*range(32)]})"), "limit of 32"),
    "long list of axes": (function(f"%y = opc.unsqueeze(%x, axes={[*range(2000)]})"), "limit of 32"),
    "elements of an input": (typed(f"{2**32},{2**32}"), "2^56"),
    "elements of an unused input": (function("%y = opc.iota([2])", f"%x: f32[{2**32},{2**32}]"), "2^56"),
    "elements of a result": (function(f"%y = opc.full([{2**28},{2**28},2], 0)"), "2^56"),
    "elements beside a zero": (function(f"%y = opc.full([0,{2**40},{2**40}], 0)"), "2^56"),
    "doubling": (chain("%b = opc.concat(%a, %a)", 70, "%v0: u8[1]"), "2^56"),
    "digits": (typed("9" * DEEP), "cannot read the type"),
    "nested modules": ("module {" * DEEP + "}" * DEEP, "nested too deeply"),
    "nested lists": (function(f"%y = opc.constant({'[' * DEEP}1{']' * DEEP})"), "nested too deeply"),
    "nested sizes": (function(f"%y = opc.reshape(%x, {'[' * DEEP}1{']' * DEEP})"), "nested too deeply"),
    "nested dims": (nested_dims(900), "nested too deeply"),
    "nested calls": (calls(70, 1), "nested too deeply"),
    "nested calls of StableHLO": (stablehlo_calls(70, 1), "nested"),
    "recursion": (function("%y = opc.call @main(%x)"), "recursive"),
    "ops of inlined calls": (calls(40, 2), "1,000,000 ops"),
    "ops of inlined calls of StableHLO": (stablehlo_calls(40, 2), "1,000,000 ops"),
    "product of sums": (typed("*".join(f"(a{k}+b{k})" for k in range(40))), "20000 characters"),
    "repeated squares": (
        chain("%s%b = opc.contract(%a, %a, inner=0)\n%b = opc.reshape(%s%b, [-1])", 40, "%v0: u8[n]").replace(
            "%s%", "%s"
        ),
        "20000 characters",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_is_quick_and_names_the_limit(name):
    text, cause = REFUSED[name]
    told = capped(lambda: repr(opc.compile(opc.parse(text), "interp")))
    assert told.startswith("refused") and cause in told and len(told) < 1000, told[:1000]


@pytest.mark.parametrize(
    "text", [typed(",".join("1" * 32)), calls(60, 1), stablehlo_calls(60, 1), calls(6, 2)], ids=len
)
def test_what_is_within_the_limits_runs(text):
    module = opc.parse(text)
    (type,) = module.inputs.values()
    x = np.zeros([size if isinstance(size, int) else 3 for size in type.shape], np.float32)
    np.testing.assert_array_equal(opc.compile(module, "interp")(x), x)


@pytest.mark.parametrize(
    "line",
    [
        "%b = opc.slice(%a, [1], [-1], [2])",
        "%b = opc.slice(%a, [1], [-1], [1])",
    ],
)
def test_a_long_chain_of_sizes_compiles_or_is_refused(line):
    text = chain(line, 100, "%v0: f32[n]")
    told = capped(lambda: repr(opc.compile(opc.parse(text), "interp")))
    assert told.startswith("<opc.Executable") or (told.startswith("refused") and "dim expression" in told), (
        told[:1000]
    )


def test_folding_leaves_large_tensors_to_the_call():
    text = function(f"%i = opc.iota([{2**40}])\n%s = opc.sin(%i)\n%y = opc.sum(%s)", "")
    assert capped(lambda: "opc.sin" in emit_stage(opc.parse(text), "fused")) is True


@pytest.mark.parametrize("size", [2**22, 2**31, 2**32, 2**62])
def test_sizes_of_a_call_cannot_overflow(size, target):
    """The cube of the size is a multiple of 2^64, which would wrap around to an empty tensor."""
    g = opc.Graph()
    n = g.parameter("n", 2)
    g.output("y", g.sum(g.cumsum(g.broadcast_to(g.input("x", "u8[]"), [n, n, n]), axis=1)))
    run = opc.compile(g.build(), target)
    assert run(np.uint8(1)) == 12
    told = capped(lambda: repr(run(np.uint8(1), n=size)))
    assert told.startswith("refused") and ("2^56" in told or "memory" in told), told


def test_more_than_2_to_the_31_elements():
    rows, columns = 2**16 + 1, 2**15
    left, right = (np.arange(rows) % 251).astype(np.uint8), (np.arange(columns) % 241).astype(np.uint8)

    def table(a, b):
        flat = xp.reshape(a[:, None] + b, (-1,))
        return flat, flat[2**31 + 5 :: 1000]

    flat, tail = opc.compile(opc.trace(table, "u8[m]", "u8[n]"), "cpp")(left, right)
    assert flat.size == rows * columns > 2**31
    for row in (0, 2**15, rows - 2, rows - 1):
        np.testing.assert_array_equal(flat[row * columns :][:columns], left[row] + right)
    np.testing.assert_array_equal(tail, (left[-1] + right)[5::1000])
    del flat

    # Pages of zeros that are only read cost no memory.
    x, places = np.zeros(2**31 + 2**20, np.uint8), np.array([7, 2**31 - 1, 2**31 + 3, -1])
    x[places] = [1, 2, 9, 4]
    read = opc.compile(opc.trace(lambda x, i: (xp.sum(x), xp.take(x, i)), "u8[n]", "i64[4]"), "cpp")
    assert [result.tolist() for result in read(x, places)] == [16, [1, 2, 9, 4]]


def test_the_sizes_of_a_deep_network_do_not_nest():
    module = opc.parse(chain("%b = opc.max_pool(%a, [3], [1])", 100, "%v0: f32[n]"))
    assert [str(type) for type in module.outputs.values()] == ["f32[max(n-200,0)]"]


def test_a_long_chain_of_views_is_cut_before_its_index_is_too_long():
    text = chain("%t%b = opc.transpose(%a)\n%b = opc.reshape(%t%b, [6,35])", 30, "%v0: f32[6,35]")
    expected = x = np.arange(210, dtype=np.float32).reshape(6, 35)
    for _ in range(30):
        expected = expected.T.reshape(6, 35)
    np.testing.assert_array_equal(opc.compile(opc.parse(text.replace("%t%", "%t")), "interp")(x), expected)
