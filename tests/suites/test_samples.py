"""A seeded sample of the cases that passed still passes. `python -m tests.suites --record` draws it."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.filterwarnings("ignore")


def sample(suite):
    return Path(__file__).with_name(f"{suite}_sample.txt").read_text().split()


def check(names, cases):
    verdicts = {name: judge("interp") for name, judge in cases if name in names}
    assert verdicts == dict.fromkeys(names, ("right", ""))


def test_onnx():
    from tests.suites.onnx_cases import cases

    check(sample("onnx"), cases())


def test_torch():
    from tests.suites.torch_cases import cases

    names = sample("torch")
    check(names, cases({name.split("/")[0] for name in names}.__contains__))
