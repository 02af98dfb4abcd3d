"""The examples in the README and the manual run as they are shown, and all links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import opc

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.fixture
def run(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return lambda *command: subprocess.run(command, cwd=tmp_path, env=environment, check=True)


def programs(page):
    """The examples that stand alone, which are those that import what they need."""
    return [text for text in blocks(page, "python") if text.startswith("import")]


@pytest.mark.parametrize("page", list(filter(programs, PAGES)), ids=lambda page: page.name)
def test_python_examples(page, run):
    run(sys.executable, "-c", "\n".join(programs(page)))


@pytest.mark.parametrize("page", ["usage.md", "ascend.md", "aicpu.md"])
def test_command_examples(page, run):
    run("sh", "-ec", blocks(ROOT / "docs" / page, "sh")[0])


def test_the_example_of_the_text_format():
    (text,) = blocks(ROOT / "docs" / "formats.md", "mlir")
    assert str(opc.parse(text).outputs["y"]) == "f32[batch,steps]"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([\w./-]+)(?:#[\w-]+)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
