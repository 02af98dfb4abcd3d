"""That the programs with branches and loops can find a fault, and reach what they claim."""

from opc.dialect.builder import Builder
from tests.fuzz import control


def test_a_wrong_branch_is_found(monkeypatch):
    monkeypatch.setattr(control._IN_PYTHON, "cond", lambda test, a, b, *xs: (b if test else a)(*xs))
    assert any(control.failures(range(4), "interp"))


def test_the_programs_hold_their_ops(monkeypatch):
    seen, emit = set(), Builder.emit
    monkeypatch.setattr(Builder, "emit", lambda g, op: seen.add(op.name) or emit(g, op))
    control.module_of(range(12))
    assert not any(control.session_failures(0, "interp"))
    assert seen >= control.OPS
