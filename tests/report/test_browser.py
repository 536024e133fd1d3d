"""Facts about the layout, measured in one run of headless Chromium that has each page in a frame of each width."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from everselect.experiments import replay_table
from everselect.report import write_report

PHONE, DESK = 375, 1200
PAGES = ["plant", "first_fit", "one_class", "odd", "large", "replay"]

MEASURE = """
const measure = (page) => {
  const all = (selector) => [...page.querySelectorAll(selector)];
  const folded = page.documentElement.scrollHeight;
  all("details").forEach((details) => (details.open = true));
  const width = page.documentElement.clientWidth;
  const look = (element) => {
    const style = page.defaultView.getComputedStyle(element);
    return ["font", "color", "background", "margin", "padding", "border", "display", "box-sizing", "text-align"]
      .map((name) => style.getPropertyValue(name)).join();
  };
  return {
    folded,
    overflow: page.documentElement.scrollWidth - width,
    outside: all("body :not(.es-scroll *)").filter((e) => e.getBoundingClientRect().right > width + 1).length,
    headings: all("h2").map((heading) => heading.textContent),
    images: all(".everselect img").map((image) => [image.naturalWidth, image.width]),
    intruders: all("script, .intruder").length,
    addresses: all("[src], [href]").map((e) => e.getAttribute("src") ?? e.getAttribute("href"))
      .filter((to) => !to.startsWith("data:") && !page.getElementById(to.slice(1))),
    host: all("html, body, #host *").map(look),
  };
};
onload = () => {
  const facts = [...document.querySelectorAll("iframe")].map((frame) => [frame.name, measure(frame.contentDocument)]);
  document.body.textContent = JSON.stringify(Object.fromEntries(facts));
};
"""
HOST = """<!DOCTYPE html><div id="host"><section><h1>a</h1><h2>b</h2><p class="es-note">c <a>d</a> <code>e</code></p>
<table><tr><th>f</th><td>g</td></tr></table><details><summary>h</summary></details><img><nav></nav></section></div>"""


@pytest.fixture(scope="module")
def facts(request, tmp_path_factory):
    chromium = shutil.which("chromium")
    if not chromium:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    folder = tmp_path_factory.mktemp("browser")
    for name in PAGES[:-1]:
        write_report(request.getfixturevalue(name), folder / f"{name}.html", kb_path="plant.kb")
    plant = request.getfixturevalue("plant")
    names = ['<img class="intruder">', "W" * 200, "c"]
    replay = replay_table([[0, 0], [1, 0], [1, 1]] * 40, names * 40, type(plant)("gbnrs"))
    replay.write_report(folder / "replay.html")
    pages = {name: (folder / f"{name}.html").read_text(encoding="utf-8") for name in PAGES}
    frames = [(f"{name} {width}", page, width) for name, page in pages.items() for width in (PHONE, DESK)]
    frames += [("host", HOST, DESK), ("notebook", HOST + plant._repr_html_(), DESK)]
    tags = (f'<iframe name="{n}" width="{w}" height="600" srcdoc="{html.escape(p)}"></iframe>' for n, p, w in frames)
    harness = folder / "harness.html"
    harness.write_text(f'<meta charset="utf-8"><script>{MEASURE}</script>{"".join(tags)}', encoding="utf-8")

    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync disable-dev-shm-usage hide-scrollbars dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    dom = subprocess.run([*command, harness.as_uri()], capture_output=True, check=True, text=True, timeout=180).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))


def test_pages_fit_the_screen_stay_short_load_nothing_and_leave_a_notebook_alone(facts):
    """One test, since each test process would start a browser of its own."""
    spills = {name: (page["overflow"], page["outside"]) for name, page in facts.items()}
    assert spills == dict.fromkeys(facts, (0, 0))
    assert len(facts) == 2 * len(PAGES) + 2
    for name in (f"{page} {width}" for page in PAGES for width in (PHONE, DESK)):
        page = facts[name]
        assert [heading.split()[0] for heading in page["headings"][-4:]] == ["What", "Which", "What", "How"], name
        assert (page["intruders"], page["addresses"]) == (0, []), name
        assert len(page["images"]) >= 4, name
        assert all(0 < 0.75 * natural <= shown for natural, shown in page["images"]), name
    assert facts[f"large {DESK}"]["folded"] < 4000
    assert facts[f"large {PHONE}"]["folded"] < 7000
    assert facts["notebook"]["host"] == facts["host"]["host"]
    assert len(facts["notebook"]["headings"]) == 5
