"""Branches, loops, sizes from data, draws and state on the two Ascend targets."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opc
import opc.array_api as xp
from opc.cli.main import main

LOOP = Path(__file__).parents[2] / "examples" / "loop.mlir"


def noisy():
    g = opc.Graph()
    x = g.input("x", "f32[n]")
    g.output("y", x + g.random_uniform(x.shape))
    return g.build()


def traced(function):
    return lambda: opc.trace(function, "f32[n]")


REFUSED_BY_BOTH = [
    (noisy, "random_uniform", "cannot draw"),
    (traced(lambda x: x[x > 0]), "compress|nonzero", "a result's size depends on data"),
    (
        traced(lambda x: opc.cond(xp.sum(x) > 0, lambda: x, lambda: xp.concat([x, x]))),
        "cond",
        "result's size",
    ),
]
REFUSED_ON_THE_CORE = [
    (traced(lambda x: opc.scan(lambda a, b: (a + b, a), 0.0, x)[1]), "scan", "a loop"),
    (traced(lambda x: xp.sum(x[x > 0])), "compress|nonzero", "a size that depends on data"),
]


@pytest.mark.parametrize(
    ("options", "model", "op", "reason"),
    [({"target": "aicpu"}, *case) for case in REFUSED_BY_BOTH]
    + [({"target": "ascendc", "fallback": "aicpu"}, *case) for case in REFUSED_BY_BOTH + REFUSED_ON_THE_CORE],
)
def test_what_cannot_run_is_refused_by_name(options, model, op, reason):
    with pytest.raises(opc.UnsupportedError, match=reason) as caught:
        opc.compile(model(), **options)
    assert caught.value.diagnostics[0].op in op.split("|")


def test_a_refusal_has_its_place_and_leaves_the_folder(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    result = CliRunner().invoke(main, ["compile", str(LOOP), "-t", "ascendc", "-o", str(tmp_path)])
    assert result.exit_code == 1
    assert "loop.mlir:3:" in result.output and "while_loop: an Ascend C project cannot" in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_ai_cpu_runs_loops_branches_and_inner_sizes():
    def model(x, total):
        kept = x[x > 0]
        last, sums = opc.scan(lambda a, b: (opc.cond(b > 1, lambda: a + b, lambda: a), a), 0.0, x)
        steps = opc.while_loop(lambda count: count * count < last, lambda count: count + 1, 0.0)
        return sums + xp.sum(kept) + steps, total + x

    run = opc.compile(opc.trace(model, "f32[n]", "f32[n]"), "aicpu", state={"total": "out1"})
    session, x = run.session(total=np.zeros(4, np.float32)), np.float32([2, -3, 1, 8])
    session(x)
    assert session(x).tolist() == [15, 17, 17, 17]
    assert session.state["total"].tolist() == (2 * x).tolist()


def test_the_core_runs_both_sides_of_a_plain_branch():
    def model(x):
        def small():
            return opc.cond(x[0] > 0, lambda: x * 2, lambda: xp.log(x + 9))

        # The index is in range only where its branch is taken.
        at = xp.astype(xp.sum(x) - 20, xp.int32)
        return opc.cond(xp.sum(x) > 10, lambda: x[at] * 0 - x, small)

    run = opc.compile(opc.trace(model, "f32[3]"), "ascendc")
    assert run.notes == []
    for x, expected in (([-20, 40, 1], [20, -40, -1]), ([1, -20, 3], [2, -40, 6]), ([-8] * 3, [0] * 3)):
        assert run(np.float32(x)).tolist() == expected
