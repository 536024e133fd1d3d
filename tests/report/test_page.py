import base64
import html
import json
import re
import shutil
import subprocess
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from typing import get_args
from unittest.mock import patch
from xml.etree import ElementTree

import numpy as np
import pytest
import sklearn
from click.testing import CliRunner
from matplotlib.figure import Figure
from planted import known, planted
from sklearn.exceptions import NotFittedError

from everselect import ContinualFeatureSelector, load
from everselect.cli import main
from everselect.cli.summaries import period_lines
from everselect.knowledge.findings import Advice, Finding
from everselect.knowledge.reasons import ClassReason
from everselect.knowledge.sentences import FindingKind
from everselect.learning.columns.curve import CurvePoint
from everselect.report import plot_drift, plot_subset_size, write_report
from everselect.report.questions import questions
from everselect.report.reader import Reader
from everselect.report.text import prose
from everselect.wording import gain, percent, spelled, sureness


def written(selector, folder, drawn=False, **options):
    """Drawing takes most of the time, and few tests look at the plots."""
    with nullcontext() if drawn else patch("everselect.report.page.as_image", return_value="data:,"):
        write_report(selector, folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def words(page):
    page = re.sub("</?bdi>", "", page.replace("</bdi><", "</bdi> <"))
    return " ".join(html.unescape(re.sub(r"<(style|script).*?</\1>|<[^>]*>", " ", page, flags=re.S)).split())


def sections(selector, folder, **options):
    parts = written(selector, folder, **options).split("<section>")
    return {"head": words(parts[0])} | {re.search(r'<h2 id="(\w+)"', part)[1]: words(part) for part in parts[1:]}


def noted(selector, period, *findings):
    """Return a copy in which a period has these findings."""
    kb, other = selector.knowledge_, copy(selector)
    records = [replace(r, findings=list(findings)) if r.period == period else r for r in kb.records]
    other._state = replace(other._state, kb=replace(kb, records=tuple(records)))
    return other


def test_it_answers_its_questions_in_order(plant, tmp_path):
    page = sections(plant, tmp_path, kb_path="plant.kb")
    assert list(page) == ["head", "decide", "last", "columns", "classes", "drift", "stream", "log"]
    assert "holds real rows" in page["head"]
    assert "1 class to name · 10 rows to label No warning." in page["decide"]
    assert "in place of NAME everselect rename plant.kb new-1 NAME" in page["decide"]
    assert re.findall(r"p\dr\d+-\w+", page["decide"]) == [query.row for query in plant.suggest()]
    assert "Period 1 brought 1 new class and added 1 column." in page["last"]
    assert f"{plant.history_[1].n_unknown} rows of no class" in page["last"]
    assert re.search(r"pressure period 1 .*idle vs new-1", page["columns"])
    assert "new-1 60 rows · found in period 1 · nearest to idle" in page["classes"]
    assert "everselect reject plant.kb new-1" in page["classes"]
    assert re.search(
        r"1 [-\d]+ [:\d]+ period 1, 180 rows New class: 'new-1'.* 0 .* the first fit, 120 rows", page["log"]
    )


def test_it_gives_the_figures_that_the_terminal_gives(eventful, tmp_path):
    page = sections(load(eventful), tmp_path)
    shown, curve = (CliRunner().invoke(main, [name, str(eventful)]).stdout for name in ("show", "curve"))
    gains, accuracies = re.findall(r"\+\d+\.\d\b", shown), re.findall(r"\S+%(?= +\S+%)", curve)
    assert len(gains) >= 3
    assert sorted(re.findall(r"\+\d+\.\d\b", page["columns"])) == sorted(gains)
    assert len(accuracies) == 6
    assert re.findall(r"\S+%(?= \d)", page["columns"].partition("With each further column")[2]) == accuracies
    assert re.search(r"is \S+, against [\d.]+", shown)[0] in page["decide"]
    assert [percent(share) for share in (0, 1e-5, 0.1909, 0.99999, 1)] == ["0.0%", "<0.1%", "19.1%", ">99.9%", "100.0%"]
    assert [gain(share) for share in (0.0002, 0.123)] == ["0.0", "+12.3"]


def test_the_columns_add_up(eventful, tmp_path):
    page, n = sections(load(eventful), tmp_path), len(load(eventful).knowledge_.selected)
    assert f"{n} of 6 columns selected" in page["head"]
    assert f"{6 - n} columns not selected" in page["columns"]
    assert "1 further column not on offer Ignored: shift" in page["columns"]


def test_the_top_has_the_warning_of_an_update_s_earlier_table_until_it_is_answered(eventful, tmp_path):
    selector = load(eventful)
    top = sections(selector, tmp_path, kb_path="p.kb")["decide"]
    assert """1 warning · """ in top
    assert """Period 1, week 1.csv Column 'Bob's "p" $HOME' is stuck at 777""" in top
    assert [finding.kind for finding in selector.standing_findings_] == ["sensor"]
    assert "No warning." in sections(selector.retire(selector.feature_names_in_[3]), tmp_path)["decide"]


def test_an_older_warning_stays_at_the_top_and_one_that_recurs_is_told_once(plant, tmp_path):
    advice = [Advice("Else", "retire", ("speed",))]
    broken = Finding("sensor", "Column 'speed' has gone empty.", columns=["speed"], advice=advice)
    top = sections(noted(plant, 0, broken), tmp_path)["decide"]
    assert "No new warning." in top
    assert "1 earlier warning that no edit has answered, 1 about a broken sensor" in top
    top = sections(noted(noted(plant, 0, broken), 1, broken), tmp_path)["decide"]
    assert top.count("has gone empty") == 1
    assert "Period 1 · also in period 0" in top


def test_advice_follows_the_edits_since(make_plant, tmp_path):
    advice = [Advice("If they are one", "merge", ("idle", "new-1")), Advice("If not", "undo")]
    alike = Finding("labels", "They look alike.", ["idle", "new-1"], advice=advice, class_ids=[0, 2])
    selector = noted(make_plant(), 1, alike).rename("new-1", "leak")
    top = sections(selector, tmp_path, kb_path="p.kb")["decide"]
    assert "everselect merge p.kb idle leak" in top
    assert "any later step too) everselect undo p.kb --to 0" in top
    assert "They look alike" not in sections(selector.merge("idle", "leak"), tmp_path)["decide"]


def test_the_notice_and_the_drift_table_tell_one_move_under_today_s_names(eventful, tmp_path):
    page = sections(load(eventful).rename("خامل", "idle").rename_column("heat", "temp"), tmp_path)
    way, size = re.search(
        r"Class 'idle' has moved: 'temp' (from \S+ to \S+), by \S+ \((\S+ sd)\)", page["decide"]
    ).groups()
    assert [float(word) for word in way.split()[1::2]] == pytest.approx([50, 53], abs=0.4)
    assert "1 class has been reported to move" in page["drift"]
    assert " idle " + 2 * f"period 2: {size} in temp, {way} " in page["drift"]


def test_a_class_that_stays_where_it_moved_to_has_not_recovered(tmp_path):
    selector = ContinualFeatureSelector("gbnrs").fit(*planted())
    for seed in (1, 2):
        X, y = planted(seed=seed)
        selector.partial_fit(X.assign(n0=X["n0"] + 6 * (y == "busy")), y)
    assert list(plot_drift(selector, Figure().subplots()).lines[0].get_ydata()) == pytest.approx([6, 6], abs=0.6)
    latest = re.search(
        r"busy period 2: (\S+) sd in n0, from (\S+) to (\S+) period 1", sections(selector, tmp_path)["drift"]
    )
    assert [float(part) for part in latest.groups()] == pytest.approx([6, 0, 6], abs=0.6)


def test_what_labels_did_is_not_laid_to_the_period_before_them(tmp_path):
    selector = ContinualFeatureSelector("gbnrs").fit(*planted()).partial_fit(*planted(seed=1))
    page = sections(selector.label(*planted({"leak": 60})), tmp_path)
    assert "Period 1 brought no new class and added no column. Rows 300" in page["last"]
    assert (
        "New classes 0 Columns added 0 Then step 2, labelling 60 rows. The labels started the class 'leak'"
        in page["last"]
    )
    assert "n0 step 2, labelling" in page["columns"]
    assert "period 1" not in page["columns"]
    assert re.search("labelling 60 rows .* Added to the selection: .*n0", page["log"])


def test_each_step_s_undo_goes_back_to_just_before_it_whenever_it_is_pasted(make_plant, tmp_path):
    selector = make_plant().rename("new-1", "leak").rename("idle", "off")
    offers = re.findall(
        r"To take back this step(.*?) and any made since this report (\S+)", sections(selector, tmp_path)["log"]
    )
    assert [others for others, _ in offers] == ["", ", step 3", ", steps 2 to 3"]
    selector.rename("running", "on")
    assert [len(eval(call, {"selector": copy(selector)}).log_) for _, call in offers] == [3, 2, 1]


def test_the_surest_classes_and_doubts_come_first_in_the_page_and_the_terminal(tmp_path):
    selector = ContinualFeatureSelector().fit(*planted()).partial_fit(planted(known(leak=50, jam=50), seed=1)[0])
    kb = selector.knowledge_
    first, second = (replace(item, confidence=c) for item, c in zip(kb.classes.items[3:], (0.7, 0.999), strict=True))
    sample = kb.sample._replace(doubts=np.arange(kb.sample.n_rows))
    selector._state = replace(selector._state, kb=replace(kb, classes=kb.classes.put(first).put(second), sample=sample))
    doubts = [
        Finding("doubt", f"{n} rows lie apart ({sureness(n / 100)}).", confidence=n / 100, doubt=n) for n in (45, 21)
    ]
    selector = noted(selector, 1, *doubts)
    selector.save(tmp_path / "k.kb")
    shown, as_json = (CliRunner().invoke(main, ["show", str(tmp_path / "k.kb"), *f]).stdout for f in ([], ["--json"]))
    top = sections(selector, tmp_path)["decide"]
    for text in (shown, "\n".join(period_lines(selector.knowledge_)), top):
        assert re.findall(r"(high|medium|low) confidence", text) == ["high", "high", "medium", "low"]
        assert re.search(r"new-2 ?: 50 rows.*high.*45 rows lie apart", text, re.S)
    assert "2 classes to name · 2 groups in doubt" in top
    document = json.loads(as_json)
    assert [item["confidence"] for item in document["classes"]] == [None, None, None, 0.7, 0.999]
    assert [finding["confidence"] for finding in document["periods"][1]["findings"]] == [0.45, 0.21]


def test_the_budget_is_the_fewest_columns_within_a_point_of_the_best(plant):
    curve = [
        CurvePoint("a", 1, n, n < 5, recall=share, columns=["a"])
        for n, share in enumerate([0.6, 0.93, 0.955, 0.96, 0.94, 0.99])
    ]
    assert Reader(plant.knowledge_, kb_path="p.kb").budget_commands(curve) == [
        (
            "To allow at most 3 columns (a mean recall of 95.5%, against 94.0% now)",
            "everselect set p.kb --max-features 3",
        ),
    ]


def test_a_question_s_figures_and_neighbours_are_those_of_the_rows():
    def runs(seed):
        X, y = planted(known(150), seed=seed)
        return X.iloc[np.argsort(y, kind="stable")].reset_index(drop=True), np.sort(y)

    week, _ = runs(1)
    selector = ContinualFeatureSelector().fit(*runs(0)).partial_fit(week)
    stored, asked = selector.export(), questions(selector.knowledge_)
    assert len(asked) == 10
    for query, _, comparisons, _ in asked:
        assert query.runner_up not in (None, query.guess)
        for item in comparisons:
            assert float(item.value) == pytest.approx(week[item.column][query.position], rel=1e-3)
            assert item.point in item.trace and len(item.trace) > 8
            for name, usual, band in zip((query.guess, query.runner_up), item.usual, item.bands, strict=True):
                low, high = map(float, usual.split(" to "))
                assert stored.filter(label=name)[item.column].is_between(low, high).mean() == pytest.approx(
                    0.9, abs=0.02
                )
                assert (band[0] <= item.place <= band[1]) == (low <= float(item.value) <= high)
    shuffled = ContinualFeatureSelector().fit(*planted()).partial_fit(planted(seed=1)[0])
    assert not any(item.trace for question in questions(shuffled.knowledge_) for item in question.comparisons)


@pytest.mark.parametrize(("edit", "fate"), [(("reject", "new-1"), "rejected"), (("merge", "idle", "new-1"), "merged")])
def test_a_period_still_brought_the_class_that_was_taken_away(make_plant, tmp_path, edit, fate):
    page = sections(getattr(make_plant(), edit[0])(*edit[1:]), tmp_path)
    assert f"brought 1 new class (1 since {fate})" in page["last"]
    assert "No discovered class is left" in page["classes"]


def test_a_column_whose_class_was_rejected_says_so_until_it_is_pruned(make_plant, tmp_path):
    selector = make_plant()
    assert "prune" not in sections(selector, tmp_path)["columns"]
    text = sections(selector.reject("new-1"), tmp_path, kb_path="p.kb")["columns"]
    assert re.search("pressure period 1 .*Came with a class that is gone .*everselect prune p.kb", text)
    assert not re.search("is gone|prune", sections(selector.prune(), tmp_path)["columns"])


def test_the_curve_has_a_cost_only_if_columns_have_prices(plant, eventful, tmp_path):
    assert "Recall Cost" in sections(load(eventful), tmp_path)["columns"]
    assert "Cost" not in sections(plant, tmp_path)["columns"]


def test_a_row_to_label_shows_the_column_that_its_reason_cites():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(800, 3)), np.arange(800) % 2
    X[:, 0] += 10 * y
    X[200:, 2] += 12 * (rng.random(600) < 0.5) * y[200:]
    selector = ContinualFeatureSelector().fit(X[:200], y[:200]).partial_fit(X[200:]).merge(1, -2).prune()
    mixed = [question for question in questions(selector.knowledge_) if "by 'x2'" in question.query.reason]
    assert list(selector.get_feature_names_out()) == ["x0"]
    assert {tuple(item.column for item in question.comparisons) for question in mixed} == {("x2", "x0")}


def test_a_message_is_worded_for_its_reader():
    message = f"""Name {"`keep` a'b" + chr(34)!r} in `keep`, as this batch's max_features=3 allows."""
    assert words(prose(message)) == """Name '`keep` a'b"' in keep , as this batch's max_features=3 allows."""
    assert "<code>--keep</code>, as this batch&#39;s <code>--max-features</code> 3" in prose(message, flags=True)


def test_typical_rows_are_real_rows_of_the_class(plant, tmp_path):
    table = re.search(r'class="es-typical".*?</table>', written(plant, tmp_path), re.S)[0]
    (cells,) = (row[1:] for row in (words(row).split() for row in table.split("<tr>")) if "pressure" in row)
    kb = plant.knowledge_
    own = kb.sample.values[kb.sample.labels == kb.classes.require("new-1").id, kb.schema.position("pressure")]
    assert len(cells) == 3
    for shown in map(float, cells):
        assert np.abs(own - shown).min() <= 0.5
        assert abs(shown - np.median(own)) < own.std()


def test_without_rows_no_value_of_the_table_is_left(plant, tmp_path):
    values = r"4,?[01]\d\d|7,?[67]\d\d|manual|p\dr\d"
    assert re.search(values, words(written(plant, tmp_path)))
    text = words(written(plant, tmp_path, rows=False))
    assert not re.search(values, text)
    assert "Real rows are left out" in text
    assert "pressure ✓ lower" in text


def test_without_rows_no_stored_sentence_is_shown_whatever_its_kind(make_plant, tmp_path):
    advice = [Advice("If SECRET is a reading", "retire", ("SECRET",))]
    findings = [
        Finding(kind, "It holds SECRET.", ["idle"], ["speed"], advice, news)
        for kind in get_args(FindingKind)
        for news in (False, True)
    ]
    selector = noted(make_plant().rename("new-1", "leak"), 1, *findings)
    kb = selector.knowledge_
    log = (*kb.log[:-1], replace(kb.log[-1], text="renaming SECRET", findings=tuple(findings)))
    selector._state = replace(selector._state, kb=replace(kb, log=log))
    assert written(selector, tmp_path).count("SECRET") > 2 * len(findings)
    for page in (selector._repr_html_(), written(selector, tmp_path, rows=False, kb_path="p.kb")):
        assert "SECRET" not in page
        assert "A sensor may be broken. Classes: 'idle'. Columns: 'speed'." in words(page)
    assert "everselect show p.kb" in page


def test_neither_a_split_nor_a_move_shows_a_value_without_rows_or_in_a_notebook(tmp_path):
    def rows(seed, shift):
        X, y = planted(known(100), seed=seed)
        X = X.assign(n0=X["n0"] + shift * (y == "hot")) + 777_000
        return X.assign(note=np.where(y == "busy", "SECRET-A", "SECRET-B")), np.where(y == "busy", "idle", y)

    selector = ContinualFeatureSelector().fit(*rows(0, 0)).partial_fit(*rows(1, 6)).split("idle", 2)
    assert {"SECRET", "777,0"} == set(re.findall("SECRET|777,0", written(selector, tmp_path)))
    for page in (selector._repr_html_(), written(selector, tmp_path, rows=False)):
        assert not re.search("SECRET|77[67],", words(page))


def test_a_doubt_links_to_its_card_until_a_label_settles_it(tmp_path):
    selector = ContinualFeatureSelector(max_new_classes=0).fit(*planted())
    selector.partial_fit(planted(known(leak=50), seed=1)[0]).partial_fit(planted(seed=2)[0])
    page = written(selector, tmp_path)
    notice, anchor = re.search(r'<p>(A group of .*?)<a href="#(doubt-\d+)">', page).groups()
    card = words(page.partition(f'id="{anchor}"')[2].partition("</table>")[0])
    assert "differ from it in 'n0'" in words(notice) and " n0 " in card
    value, usual_top = map(float, re.search(r" n0 (\S+) \S+ to (\S+)", card).groups())
    assert value > usual_top + 4
    selector.label({re.search(r"p1r\d+-\w+", card)[0]: "leak"})
    assert "may be new" not in written(selector, tmp_path)


@pytest.mark.parametrize("by_labels", [False, True])
def test_a_swap_shows_what_came_and_what_went(tmp_path, by_labels):
    selector = ContinualFeatureSelector(max_features=2, tolerance=0).fit(*planted({"idle": 100, "busy": 100}, noise=9))
    (went,) = set(selector.get_feature_names_out()) - {"a"}
    batch = planted({"idle": 40, "hot": 80}, seed=1, noise=9)
    selector.label(*batch) if by_labels else selector.partial_fit(batch[0])
    assert went != "b" and list(selector.get_feature_names_out()) == ["a", "b"]
    for rows in (False, True):
        page = sections(selector, tmp_path, rows=rows)
        assert "1 swap of columns" in page["decide"] and "2 of 11 columns" in page["head"]
        assert f"Dropped from the selection: {went} Added to the selection: b" in page["log"]
    assert f"Swapped in 'b' for '{went}'" in page["decide"]
    if not by_labels:
        assert re.search(f"swapped in 1 column for 1.*Columns added 1 b Columns dropped 1 {went}", page["last"])
        assert f"b for {went} Swapped in" in page["stream"]
    sizes, swaps = plot_subset_size(selector, Figure().subplots()).lines
    assert set(sizes.get_ydata()) == {2} and list(swaps.get_xdata()) == [0 if by_labels else 1]


def test_the_same_selector_gives_the_same_page(plant, tmp_path):
    assert written(plant, tmp_path, drawn=True) == written(plant, tmp_path, drawn=True)


def test_an_edit_since_the_period_is_mentioned(make_plant, tmp_path):
    text = words(written(make_plant().rename("new-1", "leak"), tmp_path))
    assert "Then step 2, renaming 'new-1' to 'leak'." in text
    assert "not named yet" not in text


def test_a_discovered_class_that_is_left_alone_can_only_be_named(make_plant, tmp_path):
    text = words(written(make_plant().reject("idle").reject("running"), tmp_path))
    assert "There is no other class" in text
    assert "selector.rename('new-1', 'NAME')" in text
    assert "selector.reject" not in text


def test_names_stay_text_in_the_page_and_in_its_images(odd, tmp_path):
    page = written(odd, tmp_path, drawn=True, kb_path="<b>.kb")
    assert not re.search(r'<script>document|<img class="intruder"|<b>\.kb|[\x00\x1b\u202e]', page)
    assert "温度 &amp; {{ 7 * 7 }}" in words(page)
    images = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]*)"', page)]
    texts = {text.text for image in images for text in image.iter("{http://www.w3.org/2000/svg}text")}
    assert "Rows that joined _hidden" in texts
    assert any("$\\frac{$ costs $5" in text for text in texts)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("name", ["new-1", -2, "--json", "it's $HOME `true`; *", "a\nb\x1b\u202e é", "a\xa0b"])
def test_a_shell_passes_on_the_very_name(plant, name):
    reader = Reader(plant.knowledge_, kb_path="my plant.kb")
    command = reader.class_commands(ClassReason(0, name, 1, 1, "other", []))[-1][1]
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
    assert load("n.kb").classes_.tolist() == ["0", "1", "NAME"]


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


def test_a_notebook_shows_the_summary_once_fitted(plant, tmp_path, monkeypatch):
    for slow in ("everselect.selector.curve", "everselect.report.questions.suggest"):
        monkeypatch.delattr(slow)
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
    assert spelled([1013.251, 1013.254]) == ["1013.251", "1013.254"]
    assert spelled([0.123456, 1234567.0, None, 1e-9]) == ["0.1235", "1,234,567", "empty", "1e-09"]


def test_a_name_keeps_its_quotes():
    assert words(prose('The labels renamed new-1 to side "B".')) == 'The labels renamed new-1 to side "B".'
