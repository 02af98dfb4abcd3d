import re
from pathlib import Path

from opc.frontends.onnx.control import CONTROL
from opc.frontends.onnx.rules import TABLE

DOCS = Path(__file__).parents[3] / "docs"


def test_the_page_lists_every_op():
    section = (DOCS / "onnx.md").read_text().split("## Ops")[1].split("##")[0]
    rows = re.findall(r"^\|[^|]*\| (.*) \|$", section, re.MULTILINE)[1:]
    assert set(" ".join(rows).split()) == {op for op in TABLE.rules if op.isidentifier()} | set(CONTROL)
