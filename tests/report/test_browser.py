"""The page in headless Chromium: on screens, on paper, and with its commands copied into a shell."""

import base64
import re
import shutil
import subprocess
from contextlib import chdir
from functools import partial
from itertools import combinations

import polars as pl
import pypdfium2
import pytest
from click.testing import CliRunner

from everselect import load
from everselect.cli import main
from everselect.experiments import replay_table
from everselect.learning.columns.curve import CurvePoint
from everselect.learning.columns.estimate import ClassRecall, Recall
from everselect.report import write_report
from everselect.report.canvas import as_image
from everselect.report.page import render_page
from everselect.report.plots import draw_curve
from everselect.report.reader import Reader
from everselect.report.text import isolated

WIDTHS = [360, 600, 768, 1024, 1280]
PAGES = ["eventful", "first_fit", "one_class", "odd", "large", "replay"]
UNFOLD = "document.querySelectorAll('details').forEach((details) => (details.open = true))"

HIDDEN = """() => {
  const width = document.documentElement.clientWidth;
  const isCut = (e) => getComputedStyle(e).overflow != "visible" && !e.matches("img, .es-bar, input, select");
  const spills = (e) => e.matches("td, th, dd, p") && e.scrollWidth > e.clientWidth + 1;
  return [...document.querySelectorAll("main *")]
    .filter((e) => e.getBoundingClientRect().right > width + 1 || isCut(e) || spills(e))
    .map((e) => e.outerHTML.slice(0, 80));
}"""
FACTS = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  return {
    images: all("img").map((image) => [image.naturalWidth, image.width, image.alt]),
    intruders: all("script:not(#es-form, #es-form + script), .intruder").length,
    addresses: all("[src], [href]").map((e) => e.getAttribute("src") ?? e.getAttribute("href"))
      .filter((to) => !to.startsWith("data:") && !document.getElementById(to.slice(1))),
  };
}"""
LEFT_EDGES = """(element, names) => {
  const nodes = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = new Range(), edges = [];
  while (nodes.nextNode())
    for (const found of nodes.currentNode.data.matchAll(new RegExp(names.join("|"), "g"))) {
      range.setStart(nodes.currentNode, found.index);
      range.setEnd(nodes.currentNode, found.index + found[0].length);
      edges.push(range.getBoundingClientRect().left);
    }
  return edges;
}"""
TEXT_BOXES = """(texts) => texts.map((text) => {
  const box = text.getBoundingClientRect(), whole = text.ownerSVGElement.getBoundingClientRect();
  const isInside = box.left >= whole.left && box.right <= whole.right;
  return [text.textContent, box.left, box.right, (box.top + box.bottom) / 2, isInside];
})"""
LOOKS = """(elements) => elements.map((element) => ["font", "color", "background", "margin", "padding", "border",
  "display", "box-sizing", "text-align"].map((name) => getComputedStyle(element).getPropertyValue(name)).join())"""
CONTRASTS = """() => {
  const linear = (c) => (c <= 10 ? c / 3294 : ((c / 255 + 0.055) / 1.055) ** 2.4);
  const light = (color) => color.match(/\\d+/g).slice(0, 3)
    .reduce((sum, c, i) => sum + [0.21, 0.72, 0.07][i] * linear(c), 0);
  const ground = (e) => ((color) => (color.endsWith(", 0)") ? ground(e.parentElement) : light(color)))(
    getComputedStyle(e).backgroundColor);
  const ratio = (a, b) => (Math.max(a, b) + 0.05) / (Math.min(a, b) + 0.05);
  const hasText = (e) => e.checkVisibility() && [...e.childNodes].some((node) => node.data?.trim());
  const faint = [...document.querySelectorAll("main *")]
    .filter((e) => hasText(e) && ratio(light(getComputedStyle(e).color), ground(e)) < 4.5);
  return [ground(document.querySelector("h1")), faint.map((e) => e.outerHTML.slice(0, 80))];
}"""
HOST = """<!DOCTYPE html><div id="host"><section><h1>a</h1><h2>b</h2><p class="es-note">c <a>d</a> <code>e</code></p>
<table><tr><th>f</th><td>g</td></tr></table><details><summary>h</summary></details><img><nav></nav></section></div>"""


def point(column, recall, cost, selected):
    classes = [ClassRecall.of("fault 0", Recall.of(recall, 50), Recall.of(1, 50))]
    return CurvePoint(column, recall, cost, selected, column, 0.5, 0.5, recall, classes, 0.75, [column])


@pytest.fixture(scope="module")
def report_file(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")

    def written(name):
        path = folder / f"{name}.html"
        if path.exists():
            return path
        if name == "replay":
            names = ['<img class="intruder">', "W" * 200, "مضخة", "تسرب", "e"]
            selector = type(request.getfixturevalue("plant"))("gbnrs")
            replay_table([[0, 0], [1, 0], [1, 1], [0, 1], [3, 3]] * 40, names * 40, selector).write_report(path)
        elif name == "eventful":
            kb = request.getfixturevalue(name)
            with chdir(kb.parent):
                CliRunner().invoke(main, ["report", kb.name, "-o", str(path)], catch_exceptions=False)
        elif name == "large":  # Its true curve would take seconds.
            kb = request.getfixturevalue(name).knowledge_
            curve = [point(c, n / 305, 9.5 * n, n < 300) for n, c in enumerate(kb.schema.names[:305])]
            path.write_text(render_page(Reader(kb, kb_path="plant.kb"), name, curve), encoding="utf-8")
        else:
            write_report(request.getfixturevalue(name), path, kb_path="plant.kb")
        return path

    return written


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


@pytest.mark.parametrize("name", PAGES)
def test_at_any_width_nothing_is_hidden_cut_or_loaded(page, report_file, name):
    page.goto(report_file(name).as_uri())
    assert page.evaluate("document.documentElement.scrollHeight") < 9000  # Folded, even 200 periods are a short read.
    page.evaluate(UNFOLD)
    for width in [390, 1280] if name == "large" else WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(HIDDEN) == [], width
        facts = page.evaluate(FACTS)
        assert (facts["intruders"], facts["addresses"]) == (0, [])
        assert len(facts["images"]) >= 4
        assert all(0 < 0.7 * natural <= shown and alt for natural, shown, alt in facts["images"]), width
        for cell in page.locator("td.es-number:text-matches('^[\\\\d.]+%$')").all()[:3]:
            assert cell.bounding_box()["width"] > 30, width


def test_a_trial_shows_every_cell_on_a_phone_and_suggests_no_command(page, report_file):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(report_file("replay").as_uri())
    cells = page.locator("section:has(#trial) td:not(:empty)")
    assert page.locator("td[data-label^=Found]:not(:empty)").count() > 0
    assert cells.evaluate_all("(cells) => cells.every((cell) => cell.checkVisibility() && cell.offsetWidth > 30)")
    assert not re.search(r"selector\.|NAME", page.locator("main").text_content().partition("Trial run")[2])


@pytest.mark.parametrize("name", ["eventful", "replay"])
def test_paper_has_every_word_of_the_folded_parts_and_tables(page, report_file, name):
    page.goto(report_file(name).as_uri())
    sheets = pypdfium2.PdfDocument(page.pdf(format="A4"))
    printed = "".join(sheet.get_textpage().get_text_bounded() for sheet in sheets)
    folded = page.locator("details:not([open]) :is(td, p)").all_text_contents()
    texts = folded + page.locator("td, dd:visible").all_text_contents()
    assert len(folded) > 10
    for sheet in sheets:  # A printer cannot reach the edge.
        left, _, right, _ = sheet.get_textpage().get_charbox(0)
        assert 30 < left < right < sheet.get_width() - 30
    joined = re.sub(r"[^a-zA-Z0-9]", "", printed)
    assert [word for text in texts for word in re.findall("[a-zA-Z0-9]+", text) if word[:8] not in joined] == []
    assert printed.count("given in period 0") == sum("given in period 0" in text for text in folded) > 0


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_every_command_works_as_a_click_selects_it(page, report_file, eventful, tmp_path):
    page.goto(report_file("eventful").as_uri())
    page.evaluate(UNFOLD)
    commands = {}
    for code in page.locator("dd code:visible").all():
        code.click()
        selected = page.evaluate("getSelection().toString()")
        commands[selected.split()[1]] = selected
    commands.pop("prune", None)  # It follows the budget only if fewer columns would do.
    assert list(commands) == ["retire", "update", "rename", "merge", "reject", "suggest", "label", "set", "undo"]
    shutil.copytree(eventful.parent, tmp_path, dirs_exist_ok=True)
    logs = {}
    for name, command in commands.items():
        # The shell parses the line, and this process runs it, which spares each command the seconds of starting.
        script = "everselect() { printf '%s\\0' \"$@\"; }\n" + command
        arguments = subprocess.check_output(["bash", "-c", script], text=True).split("\0")[:-1]
        shutil.copy(eventful, tmp_path)
        with chdir(tmp_path):
            result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, result.output
        if name == "suggest":
            sheet = pl.read_csv(tmp_path / "ask.csv")
            assert sheet["row"].to_list() == page.locator(".es-row").all_text_contents()
            sheet.with_columns(label=pl.col("guess").replace("new-1", "leak")).write_csv(tmp_path / "ask.csv")
        logs[name] = load(tmp_path / eventful.name).log_[-1].text
    assert repr("""Bob's "p" $HOME""") in logs["retire"]
    assert logs["update"].endswith("from week 1.csv")
    assert logs["merge"].startswith("merging 'new-1' into")
    assert logs["undo"].startswith("the first fit")
    assert "max_features" in logs["set"]


def test_no_line_ends_inside_a_flag(page, report_file):
    page.goto(report_file("eventful").as_uri())
    command = page.locator("dd code", has_text="--accept")
    for width in range(320, 900, 45):
        page.set_viewport_size({"width": width, "height": 800})
        dashes, word = command.evaluate(LEFT_EDGES, ["--", "accept"])
        assert dashes < word, width


def test_arabic_names_leave_the_order_around_them_alone(page, report_file):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(report_file("eventful").as_uri())
    checked = [page.locator("dd code", has_text="merge").first.evaluate(LEFT_EDGES, ["خامل|مشغول", "new-1"])]
    checked += [page.locator(".es-pair", has_text=re.compile("(خامل|مشغول).*(خامل|مشغول)")).first]
    checked[1] = checked[1].evaluate(LEFT_EDGES, ["خامل", "مشغول"])
    for text in ("everselect merge a.kb 'مضخة' 'تسرب' 7", "مضخة, تسرب, 7", "new-1 (مضخة), تسرب (7)"):
        page.set_content(f"<p>{isolated(text)}</p>")
        checked.append(page.locator("p").evaluate(LEFT_EDGES, ["مضخة", "تسرب", "7"]))
    assert all(len(edges) > 1 and edges == sorted(edges) for edges in checked), checked


@pytest.mark.parametrize("name", ["odd", "large"])
def test_the_map_names_every_class_and_no_plot_clips_a_text(page, report_file, request, name):
    images = re.findall(r'base64,([^"]*)" alt="(Map|Drift|Rows)', report_file(name).read_text(encoding="utf-8"))
    for data, kind in images if name == "odd" else images[-2:]:
        page.set_content(base64.b64decode(data).decode())
        boxes = page.locator("text").evaluate_all(TEXT_BOXES)
        assert [text for text, *_, is_inside in boxes if not is_inside] == []
        if kind == "Map":
            assert len(boxes) == 1 + len(request.getfixturevalue(name).classes_)
            assert not any(a[1] < b[2] and b[1] < a[2] and abs(a[3] - b[3]) < 12 for a, b in combinations(boxes, 2))
    assert kind == "Map"


def test_the_cost_plot_shows_its_last_tick_whole(page):
    for top in (10, 98_000, 2_000_000):
        curve = [point("a", 0.9, top * n / 4, True) for n in range(1, 5)]
        image = as_image(partial(draw_curve, curve, by_cost=True), 2.6)
        page.set_content(base64.b64decode(image.partition(",")[2]).decode())
        boxes = page.locator("text").evaluate_all(TEXT_BOXES)
        assert [text for text, *_, is_inside in boxes if not is_inside or "e+" in text] == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_in_either_scheme_all_text_stands_out_from_its_ground(page, report_file, scheme):
    page.emulate_media(color_scheme=scheme)
    page.goto(report_file("eventful").as_uri())
    page.evaluate(UNFOLD)
    page.locator(".es-answer button").first.click()
    ground, faint = page.evaluate(CONTRASTS)
    assert (ground < 0.05, faint) == (scheme == "dark", [])


def test_the_display_leaves_a_notebook_alone(page, plant):
    looks = []
    for content in (HOST, HOST + plant._repr_html_()):
        page.set_content(content)
        looks.append(page.locator("html, body, #host *").evaluate_all(LOOKS))
    assert looks[0] == looks[1]
    assert page.locator(".everselect h2").count() == 7
