"""The IR below the graph refuses what makes no sense. Each case is one edit of a valid stage."""

import re

import pytest
from click.testing import CliRunner

import opc
from opc.cli.main import main
from tests.stages import emit_stage

MODEL = """opc.func @main(%x: f32[n,100], %w: f32[100,100]) {
  %e = opc.exp(%x)
  %p = opc.matmul(%e, %w)
  %y = opc.softmax(%p)
  opc.return %y
}"""

EDITS = [
    ("loops", "function=exp", "function=nonsense", "no elementwise primitive nonsense"),
    ("loops", r"(function=exp\)) : f32\[\]", r"\1 : i8[3,3]", "needs a scalar"),
    ("loops", r"(function=exp\)) : f32", r"\1 : f64", "gives f32"),
    ("loops", r"at=\$0\)", "at=$7)", r"no loop binds the index \$7"),
    ("loops", r"opc.store\(%out0", "opc.store(%in0", "cannot write to an operand"),
    ("loops", r"opc.compute\(%\d+, function=exp", "opc.compute(%in0, function=exp", "needs a scalar"),
    ("loops", "combiner=max", "combiner=median", "no combiner median"),
    ("loops", r" *opc.yield.*\n", "", "must end in opc.yield"),
    ("loops", r"opc.for\(index=\$0, extent=100\*n", "opc.for(index=$0, extent=100*m", "size m"),
    ("loops", r"opc.for\(", "opc.for(lanes=8, ", "takes operands, then the arguments"),
    ("loops", "kernel=kernel0", "kernel=absent", "no kernel absent"),
    ("loops", r"host.launch\(%x,", "host.launch(%w,", "types are not"),
    ("loops", r"host.launch\(%x, %e,", "host.launch(%x, %x,", "only what host.alloc or host.reuse gives"),
    ("loops", r"( *host.free.*\n)", r"\1\1", "used or freed again"),
    ("loops", r"host.alloc\(", "host.alloc(space=moon, ", "spaces are"),
    ("scheduled", "lanes=8", "lanes=6", r"2\^k lanes"),
    ("scheduled", "lanes=8", "lanes=wide", "cpu.for"),
    ("scheduled", r"parts=\[whole", "parts=[rest", "unknown part"),
    ("scheduled", "kind=contiguous", "kind=sideways", "a kind of"),
    ("scheduled", "combiner=max", "combiner=max, chunk=4", "only a sum"),
]


@pytest.fixture(scope="module")
def stages():
    module = opc.parse(MODEL)
    return {stage: emit_stage(module, stage, cpu="x86-64-v3") for stage in ("loops", "scheduled")}


def opt(text):
    return CliRunner().invoke(main, ["opt", "-", "-p", ""], input=text, catch_exceptions=False)


def test_the_stages_verify_and_print_as_they_were_read(stages):
    for text in stages.values():
        assert opt(text).stdout == text


@pytest.mark.parametrize(("stage", "pattern", "replacement", "problem"), EDITS)
def test_an_edit_is_refused(stages, stage, pattern, replacement, problem):
    edited, count = re.subn(pattern, replacement, stages[stage], count=1)
    result = opt(edited)
    assert count == 1 and result.exit_code == 1
    assert re.search(rf"(?m)^<stdin>:\d+:\d+: error: .*{problem}", result.stderr), result.stderr


@pytest.mark.parametrize(
    ("inner", "returned"),
    [("opc.add(%x, %v)", "%a"), ("opc.softmax(%x)", "%a"), ("opc.negative(%x)", "%x")],
    ids=["broadcast", "composite", "outer value"],
)
def test_a_fusion_holds_strict_primitives(inner, returned):
    result = opt(f"""opc.func @main(%x: f32[4,3], %v: f32[1,3]) -> (y: f32[4,3]) {{
      %y = opc.fusion() : f32[4,3] {{
        %a = {inner} : f32[4,3]
        opc.return {returned}
      }}
      opc.return %y
    }}""")
    assert result.exit_code == 1 and re.search("fusion.*(strict primitives|its own ops)", result.stderr)
