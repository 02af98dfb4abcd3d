"""The examples in the README and the manual run as they are shown, and all links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opc
import opc.array_api as xp
from opc.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# How each block that is not run begins, and why it is not.
NOT_RUN = {
    "make demo": "it installs packages and runs these tests",
    "$ OPC_ALL_ONNX_CASES=1 pytest": "it runs a test",
    "export ARRAY_API_TESTS_MODULE": "it needs the standard's test suite",
    "source /usr/local/Ascend": "it needs the CANN toolkit",
    "layer.eval()": "it needs Paddle",
    "def gradient(self": "it is one method of a class",
    "RunningK0": "it is output",
    ".mlir (opc, StableHLO)": "it is a diagram",
}


def blocks(page):
    """Each block's language and text."""
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)
    return [(language, text) for language, text in found if not text.startswith(tuple(NOT_RUN))]


def programs(page):
    return [text for language, text in blocks(page) if language == "python"]


def commands(page):
    """Each command, with the output that the page shows after it."""
    found = []
    for language, text in blocks(page):
        if text.startswith("$ "):
            found += [entry.partition("\n")[::2] for entry in re.split(r"(?m)^\$ ", text)[1:]]
        elif language not in ("python", "mlir"):
            found += [(line, "") for line in text.splitlines()]
    return found


def each_page(has_examples=bool):
    return pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def save_onnx(path, text):
    import onnx.parser

    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {text}'), path)


def save_paddle(path):
    Path(path).parent.mkdir()
    with zipfile.ZipFile(ROOT / "tests" / "data" / "paddle" / "programs.zip") as saved:
        for suffix in (".json", ".pdiparams"):
            Path(path).with_suffix(suffix).write_bytes(saved.read(f"cnn{suffix}"))
        np.save("x.npy", np.load(saved.open("cnn.npz"))["0/x0"])


VALID = "g (float[batch_size, sequence_length] x) => (float[batch_size, sequence_length] y) { y = Tanh(x) }"
BROKEN = """g (float[batch,1] x, float[batch,64] h, float[32,10] w, float[seq,64] s)
    => (float[?,?] a, float[?,?] b, float[?,?] c) <int64[2] shape = {-1, 64}> {
  [grow] a = Expand(x, shape)
  [proj] b = MatMul(h, w)
  [join] c = Concat<axis = 1>(h, s)
}"""

# What the pages take the reader to have.
OWN_MODELS = {
    "model.onnx": lambda path: save_onnx(path, VALID),
    "broken.onnx": lambda path: save_onnx(path, BROKEN),
    "softmax.mlir": lambda path: opc.trace(lambda x: xp.softmax(x), "f32[n,8]").save(path),
    "out/model.json": save_paddle,
}


@each_page(programs)
def test_python_examples(page, folder):
    subprocess.run([sys.executable, "-c", "\n".join(programs(page))], check=True)


@each_page(commands)
def test_command_examples(page, folder):
    for line, shown in commands(page):
        program, *words = shlex.split(line, comments=True)
        assert program == "opc", "give the reason in NOT_RUN"
        for name in OWN_MODELS.keys() & words:
            if not Path(name).exists():
                OWN_MODELS[name](name)
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == (1 if "error:" in shown else 0), f"{line}\n{result.output}"
        assert "warning:" not in result.stderr
        if shown:
            assert result.output == shown


def test_the_example_of_the_text_format():
    (text,) = [text for page in PAGES for language, text in blocks(page) if language == "mlir"]
    assert str(opc.parse(text).outputs["y"]) == "f32[batch,steps]"


@each_page()
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
