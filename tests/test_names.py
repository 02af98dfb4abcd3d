"""A name from a model stays text in C++, CMake, shell, HTML and paths."""

import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import opc
from opc.cli.main import main
from opc.shapes.dims import symbol

# Where `HERE` shows outside a comment or a string, the name has become code.
NAMES = [
    'a"; HERE; "',
    "a*/ HERE /*",
    "a\n#error HERE\n",
    "a\r#error HERE\r",
    "../../HERE",
    "$(touch HERE)`touch HERE`${HERE}'",
    "<script>HERE</script>",
    "ends with\\",
    "??/",
    "%s%n\0",
    "int",
    "class",
    "main",
    "NULL",
    "输 入",
]
X = np.float32([1, 2, 3])
_CPP_TEXT = re.compile(
    r"""//(?:\\\r?\n|[^\r\n])*|/\*.*?\*/|"(?:\\.|[^"\\\r\n])*"|'(?:\\.|[^'\\\r\n])'""", re.S
)
_NEW_CODE = re.compile(r"; HERE|/ HERE|#error HERE|touch HERE|\$\{HERE|>HERE|\./HERE")


def model(title, names=NAMES):
    """The names are those of inputs, nodes and a result, and the title is also a dim's."""
    g = opc.Graph(title)
    total = 0
    for name in names:
        x = g.input(name, opc.TensorType(opc.DType.f32, (symbol(f"{title}n"),)))
        total = g.add(x, total, name=name)
    g.output(title, total)
    g.output("".join(NAMES), total * 2)
    return g.build()


def opc_command(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a" / "b")


def code_of(path):
    text = path.read_bytes().decode()
    if path.suffix in (".h", ".cc", ".cpp", ".c"):
        return _CPP_TEXT.sub("", text)
    is_script = path.suffix in (".sh", ".cmake", ".ini") or path.name == "CMakeLists.txt"
    return re.sub(r"(?m)^\s*#(?!error)[^\r\n]*", "", text) if is_script else ""


@pytest.mark.parametrize("target", ["cpp", "aicpu", "ascendc"])
def test_names_change_no_code_and_no_path(target, tmp_path):
    # Few inputs make few kernels, and so a short build.
    names = ["".join(NAMES[:10]), "class", "NULL"]
    run = opc.compile(model("".join(NAMES[:8]), names), target)
    run.save("out")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    for path in files:
        assert re.fullmatch(r"[\w./-]+", str(path.relative_to(Path("out").absolute())), re.ASCII)
        assert path.suffix in (".so", ".safetensors", ".bin", ".npy") or not _NEW_CODE.search(
            code_of(path)
        ), path
    assert sum(bool(code_of(path)) for path in files if path.suffix in (".cc", ".cpp", ".txt")) >= 2
    np.testing.assert_array_equal(opc.load_compiled("out")(**dict.fromkeys(names, X)), [3 * X, 6 * X])


@pytest.mark.parametrize("name", ["int", "../../up", "$(touch HERE)"])
def test_the_name_option_stays_in_the_folder(name, tmp_path):
    opc.trace(lambda x: x + 1, "f32[n]").save("m.mlir")
    opc_command("compile", "m.mlir", "--name", name, "-t", "aicpu", "-o", "out")
    outside = {p.name for p in tmp_path.rglob("*") if not p.is_relative_to(Path("out").absolute())}
    assert outside == {"a", "b", "m.mlir"}
    assert not any(
        _NEW_CODE.search(code_of(path)) for path in Path("out").rglob("*.*") if path.suffix != ".bin"
    )


def test_results_of_any_name_stay_in_the_archive_and_apart():
    g, names = opc.Graph(), ["../y", ".._y", "a/b", "a\\b", "file"]
    for number, name in enumerate(names):
        g.output(name, g.constant(np.int32(number)))
    g.build().save("m.mlir")
    opc_command("run", "m.mlir", "-t", "interp", "-o", "out.npz")
    with np.load("out.npz") as results:
        assert [int(results[name]) for name in results.files] == [*range(len(names))]
        assert not re.search(r"[/\\]", "".join(results.files))


def test_names_stay_text_in_a_report():
    model("<script>HERE</script>").save("m.mlir")
    opc_command("explain", "m.mlir", "-o", "report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "HERE" in page and "<script>HERE" not in page and "HERE</script>" not in page
