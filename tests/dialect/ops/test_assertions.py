import numpy as np
import pytest

import opc
from opc.api.module import graph_of
from opc.passes.reference import run_reference

OPS = ["check"]


def checked(type="f32[n,3]"):
    g = opc.Graph()
    x = g.input("x", type)
    g.check(x > 0, 'x must be "positive"')
    g.output("y", x * 2)
    return g.build()


@pytest.mark.parametrize("target", ["interp", "cpp", "aicpu"])
def test_an_unused_check_fails_the_call(target):
    run, x = opc.compile(opc.parse(str(checked())), target), np.ones((70, 3), np.float32)
    assert run(x).tolist() == (x * 2).tolist() and run(x[:0]).shape == (0, 3)
    x[41, 1] = -1
    with pytest.raises(opc.VerifyError, match='check: an assertion failed: x must be "positive"'):
        run(x)


def test_the_reference_and_the_backward_model_check_too(target):
    x = np.float32(-1)
    with pytest.raises(opc.VerifyError, match=r"\[assertion\]"):
        run_reference(graph_of(checked("f32[]")), {"x": np.asarray(x)})
    with pytest.raises(opc.VerifyError, match=r"\[assertion\]"):
        opc.compile(opc.backward(checked("f32[]")), target)(x, x)


def test_a_check_of_sizes(target):
    g = opc.Graph()
    x = g.input("x", "f32[n]")
    g.check(g.less(x.shape[0], 3))
    g.output("y", -x)
    run = opc.compile(g.build(), target)
    assert run(np.float32([1])).tolist() == [-1]
    with pytest.raises(opc.VerifyError, match="assertion"):
        run(np.zeros(3, np.float32))


def test_it_takes_bool():
    with pytest.raises(opc.VerifyError, match="it takes bool"):
        opc.infer("check", "f32[2]")
