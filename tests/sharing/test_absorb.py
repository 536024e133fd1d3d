import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import METHODS, planted

from everselect import ContinualFeatureSelector, EverselectWarning, InputError, load
from everselect.io.tables import summaries
from everselect.report import write_report

pytestmark = pytest.mark.filterwarnings("error::everselect.EverselectWarning")
OLD = Path(__file__).parent / "old"  # Summaries that the release of format 3 wrote.


def batch(names, seed=5):
    return planted(dict.fromkeys(names.split(), 80), seed=seed)


def sizes(selector):
    return {item.name: item.size for item in selector.knowledge_.classes.items}


def test_a_summary_alone_predicts_discovers_selects_and_learns(site, recalls):
    site("idle busy hot").share("a.csv")
    ContinualFeatureSelector().absorb("a.csv").save("b.kb")
    selector = load("b.kb")
    assert list(selector.get_feature_names_out()) == ["a", "b"]
    assert recalls(selector, "idle busy hot") > 0.93
    assert (selector.suggest(), selector.export().height) == ([], 0)
    write_report(selector, "report.html")
    assert "Typical rows" not in Path("report.html").read_text(encoding="utf-8")

    X, y = batch("idle busy hot leak")
    period = selector.partial_fit(X).history_[-1]
    assert (period.new_classes, period.added_features) == (["new-1"], ["n0"])
    asked = selector.suggest(1000)
    assert {query.period for query in asked} == {1}
    selector.label({query.row: y[query.position] for query in asked[:10]})
    assert recalls(selector, "idle busy hot leak") > 0.9
    exported = selector.export()
    assert (exported["source"] == "given").sum() == 10
    assert np.isin(exported["a"], X["a"]).all()


@pytest.mark.parametrize("method", METHODS)
def test_two_sites_join_by_name_and_undo_takes_it_back(site, recalls, method):
    site("idle hot leak", 1).share("b.parquet")
    selector = site("idle busy", method=method)
    before = selector.export()
    selector.absorb("b.parquet").save("a.kb")
    assert sizes(selector) == {"busy": 100, "idle": 200, "hot": 100, "leak": 100}
    assert recalls(selector, "idle busy hot leak") > (0.93 if method == "adaptive" else 0.5)
    assert selector.export().equals(before)
    selector = load("a.kb").undo()
    assert sizes(selector) == {"busy": 100, "idle": 100}
    assert selector.knowledge_.sample.n_rows == 200
    assert len(selector.absorb("b.parquet").classes_) == 4


def test_what_was_absorbed_is_not_shared_on(site):
    site("idle hot", 1).share("b.csv")
    with pytest.warns(EverselectWarning, match="site's own: 'hot'"):
        site("idle busy").absorb("b.csv").share("a.csv")
    assert pd.read_csv("a.csv").groupby("class")["count"].sum().to_dict() == {"busy": 100, "idle": 100}
    with pytest.raises(InputError, match="site's own"):
        ContinualFeatureSelector().absorb("b.csv").share("c.csv")


def test_drawn_rows_stay_drawn_through_labels_and_splits(site):
    site("idle busy", 1).partial_fit(batch("idle leak")[0]).share("b.csv")
    selector = site("idle busy").absorb("b.csv")
    X, y = batch("leak", 6)
    selector.label(X[:5], y[:5])
    assert list(selector.classes_) == ["busy", "idle", "leak"]
    findings = selector.split("leak", 2).log_[-1].findings
    assert all(int(f.message.split(" given to ")[1].split()[0]) <= 5 for f in findings if "a person" in f.message)
    assert selector.export().height == 205
    assert len(selector.suggest(100)) <= 5


def test_one_stray_label_does_not_take_over_an_absorbed_class(site, recalls):
    site("idle hot", 1).share("b.csv")
    selector = ContinualFeatureSelector().absorb("b.csv")
    with pytest.warns(EverselectWarning, match="held back"):
        selector.label(batch("hot")[0][:1], ["idle"])
    assert recalls(selector, "idle hot") > 0.9


@pytest.mark.parametrize("theirs", ["leak", "jam"])
def test_unnamed_classes_never_join_by_name(site, theirs):
    """The two sites even began with the same table."""
    ours = site("idle busy").partial_fit(batch("idle leak")[0])
    site("idle busy").partial_fit(batch(f"idle {theirs}", 6)[0]).share("b.csv")
    if theirs == "leak":
        with pytest.warns(EverselectWarning, match=r"'new-2'.* looks like 'new-1'.*merge\('new-1', 'new-2'\)"):
            ours.absorb("b.csv")
    else:
        assert np.mean(ours.absorb("b.csv").predict(batch("jam", 7)[0]) == "new-2") > 0.9
    assert list(ours.classes_) == ["busy", "idle", "new-1", "new-2"]


def test_the_same_summary_changes_nothing_and_a_newer_one_replaces_it(site):
    other = site("idle hot jam", 1).partial_fit(batch("idle leak")[0])
    for name in ("old.csv", "old.parquet", "old.xlsx"):
        other.share(name)
    pd.read_csv("old.csv")[::-1].to_csv("resaved.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    selector = site("idle busy").absorb("old.csv").rename("hot", "warm")
    for name in ("old.csv", "old.parquet", "old.xlsx", "resaved.csv"):
        assert len(selector.absorb(name).log_) == 3

    other.rename("new-1", "leak").reject("jam").partial_fit(batch("hot", 8)[0]).share("new.csv")
    selector.absorb("new.csv")
    theirs = pd.read_csv("new.csv").groupby("class")["count"].sum()
    assert sizes(selector) == {"busy": 100, "idle": 100 + theirs["idle"], "warm": theirs["hot"], "leak": theirs["leak"]}
    assert selector.knowledge_.sample.n_rows == 200 + theirs.sum()
    with pytest.warns(EverselectWarning, match="step 4 .* is absorbed already"):
        assert len(selector.absorb("old.csv").log_) == 4
    with pytest.warns(EverselectWarning, match="shared from this knowledge base"):
        assert len(other.absorb("old.csv").log_) == 5


def test_a_class_that_was_rejected_stays_out_of_a_newer_summary(site):
    other = site("idle hot", 1)
    other.share("b.csv")
    selector = site("idle busy").absorb("b.csv").reject("hot")
    other.partial_fit(batch("idle hot")[0]).share("b.csv")
    assert list(selector.absorb("b.csv").classes_) == ["busy", "idle"]


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_sites_that_began_alike_are_told_apart_and_each_replaces_only_its_own(site, order):
    a, b = (site("idle busy").partial_fit(*batch(new)) for new in ("leak", "jam"))
    a.share("a.csv")
    b.partial_fit(batch("idle", 6)[0]).share("b.csv")
    selector = ContinualFeatureSelector().absorb(f"{order[0]}.csv").absorb(f"{order[1]}.csv")
    assert list(selector.classes_) == ["busy", "idle", "jam", "leak"]
    a.rename("leak", "drip").partial_fit(*batch("hot")).share("a.csv")
    assert (sizes(selector.absorb("a.csv"))["busy"], len(selector.knowledge_.absorbed)) == (200, 2)
    assert {"jam", "drip", "hot"} <= set(selector.classes_)


def test_summaries_of_the_release_without_histories_are_absorbed_and_told_apart():
    selector = ContinualFeatureSelector().absorb(OLD / "a.csv").absorb(OLD / "b.csv").absorb(OLD / "a.csv")
    assert sizes(selector) == {"TRUE": 50, "idle": 50, "leak": 15, "jam": 15}


def test_drawn_rows_leave_labelled_ones_in_the_sample(site):
    site("idle hot", 1).share("b.csv")
    selector = ContinualFeatureSelector(sample_size=150).fit(*planted({"idle": 100, "busy": 100, "hot": 40}))
    kept = selector.absorb("b.csv").export()["label"].to_list()
    assert [kept.count(name) for name in ("hot", "idle", "busy")] == [40, 45, 50]


def test_a_code_for_missing_values_carries_over():
    X, y = planted()
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.1, -999)
    with warnings.catch_warnings(action="ignore"):
        first = ContinualFeatureSelector().fit(X, y)
    first.share("a.csv")
    assert ContinualFeatureSelector().absorb("a.csv").score(X, y) > 0.85
    assert not ContinualFeatureSelector(verbatim="a").absorb("a.csv").knowledge_.schema.columns[0].missing_codes


def test_a_summary_may_be_wider_than_a_table_and_keeps_the_names_of_its_columns(site):
    site("idle busy").share("a.csv")
    table, names = pd.read_csv("a.csv"), [" A", "A", *map(str, range(10_000))]
    more = pd.DataFrame(1, table.index, [f"{figure}({name})" for name in names for figure in ("centre", "spread")])
    table.join(more).to_csv("a.csv", index=False)
    assert summaries.read_summary("a.csv").columns[5:] == names


def test_absorbed_classes_outlast_a_full_sample(site, recalls):
    site("idle hot", 1).share("b.csv")
    selector = site("idle busy", sample_size=180).absorb("b.csv")
    for seed in range(3):
        selector.partial_fit(batch("idle busy", seed + 10)[0])
    assert selector.knowledge_.sample.n_rows == 180
    assert recalls(selector, "idle busy hot") > 0.85


def test_other_columns_are_named_and_the_rest_is_used(site, recalls):
    site("idle hot", 1, lambda X: X.rename(columns={"n2": "N2"}).iloc[:, ::-1]).share("b.csv")
    with pytest.warns(EverselectWarning) as caught:
        selector = site("idle busy").absorb("b.csv")
    assert [finding.columns for finding in selector.log_[-1].findings if not finding.news] == [["N2"], ["n2"]]
    assert len(caught) == 2
    assert recalls(selector, "idle busy hot") > 0.9


@pytest.mark.parametrize(
    ("classes", "change"),
    [("idle hot", lambda v: 1.8 * v + 32), ("idle hot", lambda v: v / 100), ("hot leak", lambda v: 1000 * v)],
)
def test_another_unit_is_named(site, classes, change):
    site(classes, 1, lambda X: X.assign(n1=change(X["n1"]))).share("b.csv")
    with pytest.warns(EverselectWarning) as caught:
        site("idle busy").absorb("b.csv")
    assert "values of 'n1' in b.csv" in str(caught[0].message)


def test_one_name_for_two_classes_is_named(site):
    site("idle leak", 1).rename("leak", "busy").share("b.csv")
    with pytest.warns(EverselectWarning, match="'busy' in b.csv is unlike 'busy' here in 'a', 'n0'"):
        site("idle busy").absorb("b.csv")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X: X.assign(n1=np.where(X["n1"] > 0, "up", "down")), "'n1' holds numbers at one site"),
        (lambda X: X.add_prefix("s_"), "none of the columns"),
    ],
)
def test_columns_that_cannot_match_are_refused(site, change, cause):
    site("idle hot", 1, change).share("b.csv")
    selector = site("idle busy")
    with pytest.raises(InputError, match=cause):
        selector.absorb("b.csv")
    assert len(selector.log_) == 1


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda t: planted()[0], "lacks the column"),
        (lambda t: t[:0], "b.csv"),
        (lambda t: t.assign(count=-3), "'count' must be"),
        (lambda t: t.assign(count=900_000), "counts more than"),
        (lambda t: t.assign(step=range(len(t))), "one site and step"),
        (lambda t: t.assign(class_id=0), "two names"),
        (lambda t: t.drop(columns="spread(a)"), "'a' needs a centre and a spread"),
        (lambda t: t.assign(**{"centre(a)": "high"}), r"centre\(a\)"),
        (lambda t: t.assign(**{"shares(c)": "[1]"}), "no shares"),
        (lambda t: t.assign(**{"shares(c)": "[" * 20_000}), "not a summary"),
        (lambda t: t.assign(**{"missing(a)": "{}"}), "no list of numbers"),
        (lambda t: t.assign(named="perhaps"), "yes or no"),
    ],
)
def test_a_damaged_summary_is_refused(damage, cause):
    damage(pd.read_csv(OLD / "a.csv")).to_csv("b.csv", index=False)
    with pytest.raises(InputError, match=cause):
        ContinualFeatureSelector().absorb("b.csv")


@pytest.mark.parametrize(
    "names",
    [
        [3, 7],
        [0.5, 2],
        ["007", "NA"],
        ["null", 'é,"x'],
        [True, False],
        ["TRUE", "1.0"],
        ["=1+1", '"B"'],
        ["0", "SEPT2"],
    ],
)
def test_names_of_classes_and_a_table_without_column_names_come_back_as_they_were(names):
    X, y = batch("idle busy")
    X, y = X.to_numpy(), np.array(names, object)[(y == "busy").astype(int)]
    first = ContinualFeatureSelector(ignore=[2, 4]).fit(X, y)
    first.share("a.csv")
    pd.read_csv("a.csv").assign(named="Yes").to_csv("a.csv", index=False)  # It retypes cells, as a spreadsheet does.
    second = ContinualFeatureSelector().absorb("a.csv")
    assert (second.classes_.tolist(), second.unknown_label_) == (first.classes_.tolist(), first.unknown_label_)
    assert second.score(X, y) > 0.95


def test_text_gaps_and_settings_carry_over():
    X, y = batch("idle busy hot")
    X["a"], X["b"] = np.where(y == "busy", "on", "off"), np.where(y == "hot", np.nan, X["b"])
    X["key"], X["day"] = [f"k{i}" for i in range(len(X))], "Monday"
    ContinualFeatureSelector(row_id="key", ignore="day").fit(X, y).share("a.csv")
    selector = ContinualFeatureSelector(row_id="key", ignore="day", keep="n0").absorb("a.csv")
    assert list(selector.get_feature_names_out()) == ["a", "b", "n0"]
    assert selector.score(X, y) > 0.95
    assert selector.partial_fit(X).suggest(1)[0].id in set(X["key"])


def test_two_sites_come_within_three_points_of_all_their_rows(shared_data, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.quality.streams import read_labelled
    from benchmarks.sharing import sites

    with warnings.catch_warnings(action="ignore"):
        found = sites(*read_labelled(shared_data.parent / "streams" / "tep.csv.gz"), Path())
    assert min(found.values()) > found["both rows"] - 3


def test_a_partner_knows_the_rows_of_a_sparse_table_whose_rare_values_the_balls_hide():
    rng, y = np.random.default_rng(0), np.arange(900) % 3
    X = np.hstack([rng.normal(4 * np.eye(3)[y]), (rng.random((900, 200)) < 0.02) * rng.uniform(1, 2, (900, 200))])
    with warnings.catch_warnings(action="ignore"):
        ContinualFeatureSelector().fit(X[:600], y[:600]).share("a.csv")
    assert pd.read_csv("a.csv")["tails"][0] > 0.3
    assert ContinualFeatureSelector().absorb("a.csv").score(X[600:], y[600:]) > 0.85


def test_the_rare_categories_of_a_column_that_tells_nothing_are_no_news_to_a_partner():
    X, y = planted()
    X["town"] = [f"town {i}" for i in np.random.default_rng(0).zipf(1.5, len(X))]
    with warnings.catch_warnings(action="ignore"):
        ContinualFeatureSelector().fit(X, y).share("a.csv")
    assert ContinualFeatureSelector().absorb("a.csv").score(X, y) > 0.95
