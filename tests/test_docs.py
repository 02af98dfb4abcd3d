"""The manual's examples run and print what it shows, and its links, paths and names exist.

The blocks of a page run in order, in one folder and one namespace:

- `python`: it prints the `text` block that follows it, or nothing. An `OpcError` counts as printed.
- `console`: each `$ ` line prints what follows it.
- `sh`: each line succeeds.
- `c` and `mlir`: it is part of a file in `examples/`.

In shown output, `...` stands for any text.
"""

import contextlib
import doctest
import inspect
import io
import linecache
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
from opc.cli.main import main

ROOT = Path(__file__).parents[1]
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]

# How each block that is not run begins, and why it is not.
NOT_RUN = {
    "pip install": "it needs the network",
    "make test": "it installs packages and runs these tests",
    "python -m tests.suites": "it runs whole suites",
    "export ARRAY_API_TESTS_MODULE": "it needs the standard's test suite",
    "source /usr/local/Ascend": "it needs the CANN toolkit",
    "layer.eval()": "it needs Paddle",
    "def gradient(self": "it is one method of a class",
    "ONNX node Expand": "it is a diagram",
}


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(text):
    """Each block's language and text, and the output in a `text` block right after it."""
    found = re.findall(r"^```(\w*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", text, re.S | re.M)
    return [block for block in found if not block[1].startswith(tuple(NOT_RUN))]


def save_onnx(path, text):
    import onnx.parser

    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {text}'), path)


def save_paddle(path):
    with zipfile.ZipFile(ROOT / "tests" / "data" / "paddle" / "programs.zip") as saved:
        for suffix in (".json", ".pdiparams"):
            path.with_suffix(suffix).write_bytes(saved.read(f"cnn{suffix}"))
        np.save("x.npy", np.load(saved.open("cnn.npz"))["0/x0"])


DIMS = "batch_size, sequence_length"
VALID = f"g (float[{DIMS}] x) => (float[{DIMS}] y) {{ y = Tanh(x) }}"
BROKEN = """g (float[batch,1] x, float[batch,64] h, float[32,10] w, float[seq,64] s)
    => (float[?,?] a, float[?,?] b, float[?,?] c) <int64[2] shape = {-1, 64}> {
  [grow] a = Expand(x, shape)
  [proj] b = MatMul(h, w)
  [join] c = Concat<axis = 1>(h, s)
}"""
# The tests download nothing, so a model with the signature of all-MiniLM-L6-v2 stands in for it.
LIKE_MINILM = f"""g (int64[{DIMS}] input_ids, int64[{DIMS}] attention_mask, int64[{DIMS}] token_type_ids)
    => (float[{DIMS}, 384] last_hidden_state) <int64[2] size = {{30522, 384}}> {{
  table = ConstantOfShape(size)
  last_hidden_state = Gather(table, input_ids)
}}"""

# What the pages take the reader to have.
OWN_MODELS = {
    "model.onnx": lambda path: save_onnx(path, VALID),
    "onnx/model.onnx": lambda path: save_onnx(path, LIKE_MINILM),
    "broken.onnx": lambda path: save_onnx(path, BROKEN),
    "out/model.json": save_paddle,
}


def compare(example, shown, printed):
    is_same = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
    assert is_same, f"{example}\n--- the page shows\n{shown}--- it prints\n{printed}"


def run_python(source, shown, namespace):
    Path("example.py").write_text(source, encoding="utf-8")
    linecache.clearcache()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(compile(source, "example.py", "exec"), namespace)
        except opc.OpcError as error:
            print(error)
    compare(source, shown, printed.getvalue())


def run_command(line, shown=None):
    program, *words = shlex.split(line, comments=True)
    if program == "opc":
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        status, printed = result.exit_code, result.output
    else:
        result = subprocess.run(line, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        status, printed = result.returncode, result.stdout
    assert status == (1 if "error:" in (shown or "") else 0), f"{line}\n{printed}"
    assert ("warning:" in printed) == ("warning:" in (shown or "")), f"{line}\n{printed}"
    if shown is not None:
        compare(line, shown, printed)


def run_page(text):
    namespace = {"__name__": "__main__"}
    for language, source, shown in blocks(text):
        for name, save in OWN_MODELS.items():
            if name in re.split(r'[\s"]', source) and not Path(name).exists():
                Path(name).parent.mkdir(exist_ok=True)
                save(Path(name))
        if language == "python":
            run_python(source, shown, namespace)
        elif language == "console":
            for entry in re.split(r"(?m)^\$ ", source)[1:]:
                run_command(*entry.split("\n", 1))
        elif language == "sh":
            for line in source.splitlines():
                run_command(line)
        else:
            assert language in ("c", "mlir"), f"give the reason in NOT_RUN:\n{source}"
            assert any(source in read(file) for file in Path("examples").glob(f"*.{language}")), source


def each_page(has_examples=bool):
    return pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)


@each_page(lambda page: blocks(read(page)))
def test_examples_print_what_is_shown(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    if re.search(r"(?m)^@opc\.(register_|composite)", read(page)):
        # What it adds to opc would stay for the other tests.
        subprocess.run([sys.executable, "-P", __file__, page], check=True)
    else:
        run_page(read(page))


@pytest.mark.parametrize(
    "page",
    [
        "```python\nprint(1)\n```\n\n```text\n2\n```\n",
        "```python\nimport opc\nopc.parse('')\n```\n",
        "```console\n$ opc ops add\nsubtract(...\n```\n",
        "```sh\nopc verify missing.mlir\n```\n",
        "```c\nint nowhere;\n```\n",
        "```\nopc ops\n```\n",
    ],
)
def test_a_wrong_example_is_noticed(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError):
        run_page(page)


def links(page):
    found = re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", read(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


@each_page()
def test_links_lead_to_files_and_headings(page):
    for target, anchor in links(page):
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", read(target))
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@each_page()
def test_the_paths_that_a_page_names_exist(page):
    paths = re.findall(r"(?<![\w/.-])(?:opc|tests|examples|benchmarks|docs)/[\w./-]*[\w/]", read(page))
    assert [path for path in paths if "NAME" not in path and not (ROOT / path).exists()] == []


def test_the_readme_links_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {target for target, _ in links(README)}


def test_the_reference_has_every_public_name_and_no_other():
    assert set(re.findall(r"`opc\.(\w+)[`(]", read(DOCS / "api.md"))) - {"array_api", "onnx_backend"} == {
        *opc.__all__
    }


def test_the_reference_has_the_parameters_of_each_function():
    shown = dict(re.findall(r"(?m)^\| `opc\.(\w+)\((.*?)\)`", read(DOCS / "api.md")))
    for name in opc.__all__:
        if inspect.isfunction(function := getattr(opc, name)):
            parameters = re.findall(r"\w+", re.sub(r"=[^,]*", "", shown[name]))
            assert parameters == list(inspect.signature(function).parameters), name


def test_the_architecture_has_every_pass_of_the_cpu_and_every_folder():
    from opc.targets import pipeline
    from opc.targets.table import target_for

    names = {step.name.removeprefix("opc-") for step in pipeline.passes(target_for("cpp"), after=None)}
    names |= {f"opc/{file.parent.name}/" for file in ROOT.glob("opc/*/__init__.py")}
    assert names <= set(re.findall(r"`([\w/-]+)`", read(DOCS / "architecture.md")))


if __name__ == "__main__":
    run_page(read(Path(sys.argv[1])))
