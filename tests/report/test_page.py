import base64
import html
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import sklearn
from click.testing import CliRunner
from sklearn.exceptions import NotFittedError

from everselect import ContinualFeatureSelector, EverselectWarning, load
from everselect.cli import main
from everselect.knowledge.reasons import ClassReason
from everselect.report import write_report
from everselect.report.commands import suggested_commands
from everselect.report.text import spelled, without_values


def written(selector, folder, **options):
    write_report(selector, folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def words(page):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.S)).split())


def test_it_answers_the_four_questions_in_order(plant, tmp_path):
    sections = [words(section) for section in written(plant, tmp_path, kb_path="plant.kb").split("<section>")]
    head, last, columns, classes, stream = sections
    assert "holds real rows" in head
    assert "Period 1 brought 1 new class and added 1 column. No warning." in last
    assert f"{plant.history_[1].n_unknown} rows of no class" in last
    assert re.search(r"pressure period 1 .*idle vs new-1", columns)
    assert "new-1 60 rows · found in period 1 · nearest to idle" in classes
    assert re.search(r"pressure ✓ 4,\d{3} 7,\d{3}", classes)
    assert "everselect rename plant.kb new-1 NAME" in classes
    assert "everselect reject plant.kb new-1" in classes
    assert stream.startswith("How did the stream go?")


def test_typical_rows_are_real_rows_of_the_class(plant, tmp_path):
    table = re.search(r'class="es-typical".*?</table>', written(plant, tmp_path), re.S)[0]
    names, *rows = (words(row).split() for row in re.findall(r"<tr>.*?</tr>", table, re.S))
    kb = plant.knowledge_
    own = kb.sample.values[kb.sample.labels == kb.classes.require("new-1").id, kb.schema.position("pressure")]
    assert len(rows) == 3
    for row in rows:
        shown = float(row[names.index("pressure")].replace(",", ""))
        assert np.abs(own - shown).min() <= 0.5
        assert abs(shown - np.median(own)) < own.std()


def test_without_rows_no_value_of_the_table_is_left(plant, tmp_path):
    values = r"4,?[01]\d\d|7,?[67]\d\d|manual"
    assert re.search(values, words(written(plant, tmp_path)))
    text = words(written(plant, tmp_path, rows=False))
    assert not re.search(values, text)
    assert "Real rows are left out" in text
    assert "pressure ✓ lower" in text


def test_without_rows_a_warning_keeps_its_column_and_loses_its_readings(tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    X = 5 * y[:, None] + rng.normal(size=(400, 6))
    selector = ContinualFeatureSelector("gbnrs").fit(X[:200], y[:200])
    X[:, 3] = 987.25
    with pytest.warns(EverselectWarning, match="987.25"):
        selector.partial_fit(X[200:])
    text = words(written(selector, tmp_path, rows=False))
    assert "Column 'x3' is stuck" in text
    assert "987" not in text
    assert without_values("""Column "it's 7" (mostly -1.5e+07 to 2)""") == """Column "it's 7" (mostly … to …)"""


def test_the_same_selector_gives_the_same_page(plant, tmp_path):
    assert written(plant, tmp_path) == written(plant, tmp_path)


def test_an_edit_since_the_period_is_mentioned(make_plant, tmp_path):
    text = words(written(make_plant().rename("new-1", "leak"), tmp_path))
    assert "Edited since this period, most recently by renaming 'new-1' to 'leak'." in text
    assert "not named yet" not in text


def test_a_discovered_class_that_is_left_alone_can_only_be_named(make_plant, tmp_path):
    text = words(written(make_plant().reject("idle").reject("running"), tmp_path))
    assert "There is no other class" in text
    assert "selector.rename('new-1', 'NAME')" in text
    assert "selector.reject" not in text


def test_names_stay_text_in_the_page_and_in_its_images(odd, tmp_path):
    page = written(odd, tmp_path, kb_path="<b>.kb")
    assert not re.search(r'<script|<img class="intruder"|<b>\.kb|[\x00\x1b\u202e]', page)
    assert "温度 &amp; {{ 7 * 7 }}" in words(page)
    images = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]*)"', page)]
    texts = {text.text for image in images for text in image.iter("{http://www.w3.org/2000/svg}text")}
    assert "Rows that joined _hidden" in texts
    assert any("$\\frac{$ costs $5" in text for text in texts)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("name", ["new-1", -2, "--json", "it's $HOME `true`; *", "a\nb\x1b\u202e é", "a\xa0b"])
def test_a_shell_passes_on_the_very_name(name):
    command = suggested_commands(ClassReason(0, name, 1, 1, "other", []), "my plant.kb")["Reject it"]
    script = "everselect() { printf '%s\\0' \"$@\"; }; " + command
    arguments = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")
    assert arguments[:-1] == ["reject", *["--"] * str(name).startswith("-"), "my plant.kb", str(name)]


def test_the_suggested_command_names_a_class_with_a_negative_number(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    selector = ContinualFeatureSelector("gbnrs").fit([[0, 0], [1, 0]] * 30, [0, 1] * 30)
    selector.partial_fit([[0, 0], [1, 0], [1, 1]] * 30).save("n.kb")
    result = CliRunner().invoke(main, ["report", "n.kb", "--no-rows"])
    assert result.exit_code == 0, result.output
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Typical rows" not in page
    command = re.search(r"<code>everselect (rename .*?)</code>", page)[1]
    assert CliRunner().invoke(main, command.split()).exit_code == 0
    assert load("n.kb").classes_.tolist() == [0, 1, "NAME"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["none.kb"], "no knowledge base"),
        (["p.kb", "-o", "p.kb"], "would overwrite"),
        (["p.kb", "-o", "week.csv"], "end the name in .html"),
        (["p.kb", "-o", "nowhere/r.html"], "no folder"),
    ],
)
def test_the_command_refuses_a_slip_and_writes_nothing(plant, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    plant.save("p.kb")
    before = (tmp_path / "p.kb").read_bytes()
    result = CliRunner().invoke(main, ["report", *arguments])
    assert (result.exit_code, cause in result.stderr) == (1, True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_a_notebook_shows_the_summary_once_fitted(plant, tmp_path):
    shown = plant._repr_mimebundle_()
    assert shown["text/plain"] == repr(plant)
    assert "selector.reject('new-1')" in words(shown["text/html"])
    assert not re.search(r"<html|<body| id=", shown["text/html"])
    assert "sk-container" in ContinualFeatureSelector()._repr_mimebundle_()["text/html"]
    with sklearn.config_context(display="text"):
        assert list(plant._repr_mimebundle_()) == ["text/plain"]
        assert not hasattr(plant, "_repr_html_")
    with pytest.raises(NotFittedError):
        write_report(ContinualFeatureSelector(), tmp_path / "report.html")


def test_values_get_the_digits_that_tell_them_apart():
    assert spelled([1013.251, 1013.254]) == ["1,013.251", "1,013.254"]
    assert spelled([0.123456, 1234567.0, None, 1e-9]) == ["0.1235", "1,234,567", "missing", "1e-09"]
