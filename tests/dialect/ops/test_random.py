"""Random numbers are fresh, follow their seed, and are the same on every target."""

import numpy as np
import pytest
import scipy.stats

import opc


@pytest.fixture(scope="module")
def runs():
    g = opc.Graph()
    g.output("first", g.random_uniform([50_000]))
    g.output("second", g.random_uniform([50_000]))
    g.output("normal", g.random_normal([50_000], "f64"))
    g.output("steps", opc.scan(lambda c, _: (c, g.random_normal([2])), g.full((), 0), length=500)[1])
    g.output("own", g.random_bits([3], seed=7))
    return [opc.compile(g.build(), target) for target in ("interp", "cpp")]


def test_each_op_each_step_and_each_call_draws_anew(runs):
    opc.seed(1)
    for run in runs:
        (first, second, normal, steps, _), again = run(), run()
        assert max(abs(np.corrcoef([first, second, again[0]]) - np.eye(3)).flat) < 0.02
        assert first.min() >= 0 and first.max() < 1 and scipy.stats.kstest(first, "uniform").pvalue > 0.001
        assert all(scipy.stats.kstest(x.reshape(-1), "norm").pvalue > 0.001 for x in (normal, steps))


def test_a_seed_gives_the_same_numbers_on_every_target(runs):
    results = []
    for seed, run in zip((5, 5, 6), (*runs, runs[0])):
        opc.seed(seed)
        results.append(run()[0])
    assert (results[0] == results[1]).all() and (results[0] != results[2]).any()


def test_an_op_with_a_seed_gives_splitmix64_of_its_key():
    def splitmix(state, count):
        z = (state + count * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    assert splitmix(1234567, 1) == 6457827717110365317  # The first number of its author's own program.
    run = opc.compile(
        opc.parse("opc.func @main() { %y = opc.random_bits([3], seed=7) opc.return %y }"), "interp"
    )
    for call in (1, 2):
        assert run().tolist() == [splitmix(splitmix(splitmix(7, 0), call) >> 1, k) for k in (1, 2, 3)]
