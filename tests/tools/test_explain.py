"""`opc explain`, and a module in a notebook."""

import html
import random
import re
import shutil
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

import opc
from opc.cli.main import main
from opc.drawing.layout import MAX_SPAN, lay_out

HOSTILE = "</script></title></pre><img src=x onerror=alert(1)>\"' {{ 7*7 }} 名\n*/"


def block(name="scores"):
    g = opc.Graph("block")
    x = g.input("x", "f32[n,32]")
    scaled = g.multiply(g.exp(x, name="grow"), 0.5, name="halve")
    scores = g.matmul(scaled, np.ones((32, 48), np.float32), name=name)
    g.output("y", g.softmax(g.cumsum(scores, 1, name="running"), name="weights"))
    return g.build()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def explain(module, *options, status=0):
    module.save("model.mlir")
    result = CliRunner().invoke(main, ["explain", "model.mlir", *options], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output if status else Path("model.html").read_text(encoding="utf-8")


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.replace("<wbr>", ""))).split())


@pytest.mark.parametrize("target", ["cpp", "interp", "aicpu"])
def test_the_page_tells_what_fused_and_why(target):
    text = words(explain(block(), "-t", target, "--dim", "n=1000"))
    assert "exp, multiply f32[n,32] is stored because a product reads each element many times" in text
    assert "f32[n,48] is stored because it is a result" in text
    assert "Sizes are for n = 1000" in text
    assert f"Outputs {1000 * 48 * 4 / 1024} KiB" in text
    assert "opc-fuse" in text and "opc.fusion" in text
    assert ("opc.kernel" if target == "interp" else "void kernel0(") in text


def test_the_example_may_be_larger_than_this_machine():
    assert "Inputs 128.0 TiB" in words(explain(block(), "-t", "interp", "--dim", f"n={2**40}"))


@pytest.mark.parametrize("shape", [(), (5, 31)])
def test_an_example_of_the_wrong_shape_is_refused(shape):
    np.save("x.npy", np.ones(shape, np.float32))
    assert "input 'x' must be" in explain(block(), "x.npy", status=1)


def test_an_example_that_breaks_a_guard_gives_no_byte_counts():
    g = opc.Graph()
    g.output("y", g.reshape(g.input("x", "f32[n]"), [-1, 2]))
    text = words(explain(g.build(), "-t", "interp", "--dim", "n=3"))
    assert "the example does not fit" in text and "Inputs 4*n B" in text


def test_the_code_is_the_code_that_is_compiled():
    from tests.stages import emit_stage

    listings = re.findall(r"<summary>C\+\+</summary><pre>(.*?)</pre>", explain(block()), re.DOTALL)
    source = emit_stage(opc.load("model.mlir"), "cpp")
    assert len(listings) == len(set(re.findall(r"void kernel\d+", source))) > 2
    assert all(html.unescape(listing).partition("{")[2] in source for listing in listings)


def test_ascend_shows_the_unified_buffer_and_the_counts():
    g = opc.Graph()
    x, y = g.input("x", "f32[n]"), g.input("y", "f32[n]")
    g.output("order", g.argsort(g.input("keys", "f64[n]")))
    g.output("sum", x + y)
    text = words(explain(g.build(), "-t", "ascendc", "--dim", "n=4096", "--tiles", "n=512,cores=3"))
    assert "Phase Cores Tile 1 3 n = 512 (walked)" in text and f"Least possible bytes {3 * 4096 * 4}" in text
    assert "It needs --fallback aicpu" in text
    # Two tensors are read and one is written, and the last tile may overlap the one before it.
    assert 1 <= int(re.search(r"Bytes moved (\d+)", text)[1]) / (3 * 4096 * 4) < 1.1
    assert re.search(r"uses [\d.]+ K?i?B of 192.0 KiB", text)
    assert "VECIN queue" in text and "__aicore__" in text and "not device times" in text


def test_a_model_that_only_a_call_settles_still_has_its_graph():
    g = opc.Graph()
    g.output("y", g.squeeze(g.input("x", "f32[n,3]"), name="thin"))
    text = words(explain(g.build()))
    assert "not known until the call" in text and "squeeze thin" in text


def test_another_file_is_replaced_only_by_force():
    Path("model.html").write_text("mine")
    assert "--force" in explain(block(), status=1)
    assert Path("model.html").read_text() == "mine"
    assert explain(block(), "--force") == explain(block())


def test_a_notebook_gets_a_picture_in_which_names_are_text():
    view = ElementTree.fromstring(block(HOSTILE)._repr_html_())
    titles = [title.text for title in view.findall(".//{*}title")]
    assert titles[0] == "input x\nf32[n,32]"
    assert titles[3] == f"matmul {HOSTILE}\nf32[n,48]"
    assert (len(titles), len(view.findall(".//{*}path"))) == (7, 6)


def test_boxes_never_overlap_and_edges_run_down():
    rng = random.Random(0)
    for count in (1, 2, 30, 200):
        sources = [
            sorted({rng.randrange(max(k - 40, 0), k) for _ in range(rng.randrange(4) * (k > 0))})
            for k in range(count)
        ]
        layout = lay_out([rng.uniform(40, 200) for _ in sources], sources)
        for a, b in combinations(layout.boxes, 2):
            assert a.row != b.row or abs(a.x - b.x) >= (a.width + b.width) / 2
        for target, source in ((target, source) for target, own in enumerate(sources) for source in own):
            rows = range(layout.boxes[source].row, layout.boxes[target].row + 1)
            assert len(rows) > MAX_SPAN + 1 or [p.row for p in layout.routes[source, target]] == list(rows)
            assert len(rows) >= 2


def test_the_page_works_in_a_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("it needs Chromium")
    from opc.targets.table import target_for
    from opc.tools.explain import explain

    module = block(HOSTILE)
    module.name = HOSTILE
    (tmp_path / "page.html").write_bytes(explain(module, target_for()))
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    with playwright.sync_playwright() as driver:
        page, events = driver.chromium.launch(executable_path=chromium, args=flags).new_page(), []
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda found: events.append(found))
        page.on("request", lambda request: request.is_navigation_request() or events.append(request))
        page.goto((tmp_path / "page.html").as_uri())
        expect = playwright.expect

        page.locator("[data-node]", has_text="halve").click()
        expect(page.locator("aside > div:visible")).to_contain_text("a product reads each element many times")
        page.locator("aside .badge:visible").click()
        expect(page.locator(".kernel[open] pre:visible")).to_contain_text("void kernel")
        page.go_back()
        expect(page.locator("#canvas")).to_be_visible()

        page.fill("#search", "matmul")
        page.press("#search", "Enter")
        expect(page.locator("aside > div:visible")).to_contain_text(HOSTILE)
        page.click("nav >> text=Shapes")
        expect(page.locator("#shapes [data-filtered]:visible")).to_have_count(1)
        page.click("nav >> text=Passes")
        page.click(".stage >> text=opc-fuse")
        expect(page.locator(".stage pre:visible")).to_contain_text("opc.fusion")

        assert (page.locator("img").count(), page.locator("script").count(), events) == (0, 1, [])


def test_the_page_names_no_folder(tmp_path):
    from opc.targets.table import target_for
    from opc.tools.explain import explain

    page = explain(opc.trace(lambda x, y: x + y, "f32[n]", "f32[m]"), target_for("interp")).decode()
    assert "test_explain.py" in page and str(Path(__file__).parent) not in page
