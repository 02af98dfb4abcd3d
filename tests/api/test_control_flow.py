"""Branches, loops and sizes that depend on data: their rules and errors, and what a call may not do."""

import signal
import subprocess
import sys

import jax
import numpy as np
import pytest

import opc
import opc.array_api as xp
from tests.batch import normal


def test_the_three_are_those_of_jax(target):
    def program(lax, xp, x, w):
        def step(carry, row):
            h = lax.cond(xp.sum(row["a"]) > 0, lambda h: xp.tanh(h @ w), lambda h: -h, carry[0] + row["a"])
            return (h, carry[1] + row["b"], None), {"h": h, "none": None}

        carry, ys = lax.scan(step, (x[0], 0.0, None), {"a": x, "b": x[:, 0]}, reverse=True)
        count, total = lax.while_loop(
            lambda c: c[1] < 40, lambda c: (c[0] + 1, c[1] * 2 + 1), (0, abs(carry[1]))
        )
        powers = lax.scan(lambda c, _: (c * 2, c), x[0, 0], None, length=3)[1]
        return carry[0], ys["h"], total + count, powers, lax.cond(total > 0, lambda: 0.0, lambda: total)

    x, w = normal((5, 4)), normal((4, 4), seed=1)
    found = opc.jit(lambda x, w: program(opc, xp, x, w), target=target)(x, w)
    for result, expected in zip(found, program(jax.lax, jax.numpy, jax.numpy.array(x), w), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6, strict=True)


def test_they_run_outside_a_trace_too():
    assert opc.while_loop(lambda x: xp.sum(x) < 9, lambda x: x * 2, np.float32([1, 2])).tolist() == [4, 8]
    assert opc.cond(False, xp.sqrt, xp.negative, np.float32(4)) == -4
    assert opc.scan(lambda c, x: (c + x, c), 0, np.arange(4))[1].tolist() == [0, 0, 1, 3]


def test_a_branch_that_is_not_taken_cannot_fail(target):
    def program(x, y, index):
        summed = opc.cond(index > 0, lambda: xp.sum(x + y), lambda: xp.sum(x))
        return summed, opc.cond(index < 3, lambda: x[index] + x[5:][0], lambda: 0.0)

    module = opc.trace(program, "f32[n]", "f32[m]", "i64[]")
    assert not opc.verify(module).guards
    run, x = opc.compile(module, target), np.arange(6, dtype="f")
    assert run(x, x[:2], 0) == (15, 5) and run(x[:2], x[:2], 9) == (2, 0)
    with pytest.raises(opc.VerifyError, match="do not broadcast"):
        run(x, x[:2], 1)


def test_a_guard_in_a_branch_does_not_stand_for_one_outside(target):
    module = opc.trace(
        lambda x, y, p: (opc.cond(p, lambda: x @ y, lambda: x[0]), x @ y), "f32[n]", "f32[m]", "bool[]"
    )
    with pytest.raises(opc.VerifyError, match="inner size"):
        opc.compile(module, target)(normal(3), normal(2), False)


def test_a_branch_that_is_not_taken_adds_nothing_to_the_gradient():
    safe_root = opc.grad(lambda x: opc.cond(x > 0, xp.sqrt, xp.zeros_like, x))
    assert [float(safe_root(x)) for x in (4.0, 0.0, -1.0)] == [0.25, 0, 0]


def leaks(x):
    inner = []
    opc.cond(x[0] > 0, lambda: inner.append(x + 1) or x, lambda: x)
    return inner[0]


def writes_outside(x):
    outer = x + 1
    return opc.cond(x[0] > 0, lambda: outer.__setitem__(0, 1.0) or x, lambda: x)


def growing(c, row):
    return xp.concat([c, c]), c


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: opc.cond(x[0] > 0, lambda: x, lambda: x > 0), r"result 0 is f32\[4\] in the true branch"),
        (lambda x: opc.cond(x[0] > 0, lambda: x, lambda: x[0]), r"and f32\[\] in the false branch"),
        (lambda x: opc.cond(x[0] > 0, lambda: x, lambda: (x, x)), "false branch as"),
        (lambda x: opc.cond(x > 0, lambda: x, lambda: x), "the predicate must have one element"),
        (lambda x: opc.cond(x[0] > 0, lambda: x, lambda: x + x[1:]), "in the false branch of cond"),
        (lambda x: opc.while_loop(lambda c: c[0] > 0, lambda c: c > 0, x), "carry 0 starts as f32"),
        (lambda x: opc.while_loop(lambda c: c[0] > 0, lambda c: c[None], x), r"the body makes it f32\[1,4\]"),
        (lambda x: opc.while_loop(lambda c: c > 0, lambda c: -c, x), "the condition must have one element"),
        (lambda x: opc.while_loop(lambda c: True, lambda c: [c], x), "the first carry is nested as"),
        (lambda x: opc.scan(lambda c, r: c, x, x), "must return a pair"),
        (lambda x: opc.scan(lambda c, r: (c, c), x, (x, x[1:])), "the length of xs must agree"),
        (lambda x: opc.scan(lambda c, r: (c, c), x), "needs xs or a length"),
        (lambda x: opc.scan(growing, x, x), "stacked result 0"),
        (opc.grad(lambda x: opc.while_loop(lambda c: c < 9, lambda c: c * 2, x[0])), "has no gradient"),
        (leaks, "is used outside it"),
        (writes_outside, "cannot write to an array from outside"),
    ],
)
def test_errors_name_the_branch_or_the_carry(function, message):
    with pytest.raises(opc.OpcError, match=message) as raised:
        opc.trace(function, "f32[4]")
    assert raised.value.diagnostics[0].location.file == __file__


def test_text_needs_no_types(target):
    module = opc.parse("""opc.func @main(%x: f32[n], %most: i64 = 3) {
      %y = opc.while_loop(%x, limit=%most, counter=t) condition(%a) {
        %sum = opc.sum(%a)
        %goes_on = opc.less(%sum, 100)
        opc.return %goes_on
      } body(%a) {
        %more = opc.full(shape=[t], value=t, dtype=f32)
        %b = opc.concat(%a, %more)
        opc.return %b
      }
      opc.return %y
    }""")
    run = opc.compile(module, target)
    assert run(np.float32([7])).tolist() == [7, 1, 2, 2] and run(np.float32([98]), most=9).tolist() == [
        98,
        1,
        2,
        2,
    ]


def test_the_verifier_names_and_bounds_the_sizes():
    def program(x):
        positive = x[x > 0]
        return positive, opc.cond(x[0, 0] > 0, lambda: positive, lambda: x[0])

    report = opc.verify(module := opc.trace(program, "f32[n,4]"))
    first, second = (str(type.shape[0]) for type in module.outputs.values())
    assert {name: str(bound) for name, bound in report.bounds.items()} == {first: "4*n", second: "max(4*n,4)"}


def test_one_saved_build_serves_all_data(tmp_path, monkeypatch):
    def program(x):
        return xp.arange(xp.sum(x)), x[x > 1], xp.reshape(x, (x[0] + xp.sum(xp.astype(x > 99, xp.int64)), -1))

    opc.compile(opc.trace(program, "i64[n]")).save(tmp_path)
    monkeypatch.setenv("CXX", "no-compiler")
    run = opc.load_compiled(tmp_path)
    assert run.target == "cpp"
    for x in map(np.array, ([2, 0, 5, 1], [1], [3, -3, 0])):
        for result, expected in zip(run(x), (np.arange(x.sum()), x[x > 1], x.reshape(x[0], -1))):
            np.testing.assert_array_equal(result, expected, strict=True)
    with pytest.raises(opc.VerifyError, match="do not fill"):
        run(np.array([3, 1]))
    for huge in (2**45, 2**62):
        with pytest.raises(opc.VerifyError, match="memory"):
            run(np.array([1, huge]))


def test_ctrl_c_ends_a_loop_that_never_would(target):
    script = f"""if True:
        import numpy as np, opc, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        module = opc.trace(lambda x: opc.while_loop(lambda c: c != 0, lambda c: -c, x), "f32[]")
        run = opc.compile(module, "{target}")
        run(np.float32(0))
        try:
            print(flush=True), run(np.float32(1))
        except KeyboardInterrupt:
            print("stopped")
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(0.2)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[0] == "stopped\n"
