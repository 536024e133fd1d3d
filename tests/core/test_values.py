"""Values that are not what they seem: codes, dust, footers, clocks, harmless categories and copies of the label."""

import warnings

import numpy as np
import pandas as pd
import pytest
from planted import KNOWN, known, planted

from everselect import Chunks, ContinualFeatureSelector, EverselectWarning, load


@pytest.fixture(autouse=True)
def findings_speak(no_stray_warnings):
    warnings.simplefilter("ignore", EverselectWarning)


def warned(selector):
    return [finding.columns for finding in selector.history_[-1].findings if not finding.news]


def assert_sound(selector, truth, selected=("a", "b", "n0")):
    """The known rows keep their classes, `leak` is one new class, and no other class or column has come."""
    is_known = np.isin(truth, KNOWN)
    assert np.mean(selector.labels_[is_known] == truth[is_known]) >= 0.9
    assert selector.classes_.tolist() == ["busy", "hot", "idle", *["new-1"] * ("leak" in truth)]
    assert "leak" not in truth or np.mean(selector.labels_[truth == "leak"] == "new-1") >= 0.9
    assert set(selector.get_feature_names_out()) == set(selected)


def coded(table, column, code, share, offset=0):
    X, y = table
    X[column] += offset
    X.loc[np.random.default_rng(len(X)).random(len(X)) < share, column] = code
    return X, y


CODES = [(-999, 0), (9999, 0), (1e30, 0), (-1, 60)]


@pytest.mark.parametrize("column", ["a", "n0"])
@pytest.mark.parametrize(("code", "offset"), CODES)
def test_a_code_in_the_history_is_a_missing_value(column, code, offset):
    selector = ContinualFeatureSelector().fit(*coded(planted(), column, code, 0.04, offset))
    assert warned(selector) == [[column]] and f"{code:g}" in selector.history_[0].warnings[0]
    X, truth = coded(planted(known(leak=60), seed=1), column, code, 0.03, offset)
    as_gaps = X.replace(code, np.nan)
    assert np.array_equal(selector.novelty_score(X), selector.novelty_score(as_gaps))
    assert_sound(selector.partial_fit(X), truth)
    assert warned(selector) == []


@pytest.mark.parametrize(("column", "share"), [("a", 0.05), ("n1", 0.05), ("n1", 0.3)])
@pytest.mark.parametrize(("code", "offset"), CODES[::3])
def test_a_code_may_first_come_in_a_batch(column, share, code, offset, tmp_path):
    selector = ContinualFeatureSelector().fit(*coded(planted(), column, code, 0, offset))
    X, truth = coded(planted(known(80, leak=60), seed=1), column, code, share, offset)
    assert_sound(selector.partial_fit(X), truth)
    assert warned(selector) == [[column]] and selector.novelty_[truth != "leak"].max() < 5
    selector.save(tmp_path / "plant.kb")
    assert np.array_equal(load(tmp_path / "plant.kb").predict(X), selector.predict(X.replace(code, np.nan)))


def test_a_code_too_rare_for_the_history_gives_its_scale_back():
    X, y = planted()
    X["n0"] += 70
    X.loc[0, "n0"] = 99
    selector = ContinualFeatureSelector().fit(X, y)
    batch, truth = coded(planted(known(80, leak=60), seed=1), "n0", 99, 0.05, 70)
    assert_sound(selector.partial_fit(batch), truth)
    assert selector.knowledge_.schema.columns[2].span < 20


@pytest.mark.parametrize("value", [0, 700.5, 3000])
def test_a_reading_that_drops_or_jumps_in_all_classes_is_no_code(value):
    selector = ContinualFeatureSelector().fit(*coded(planted(), "n0", value, 0, 1500))
    X, _ = coded(planted(seed=1), "n0", value, 0.1, 1500)
    assert not np.isin(selector.partial_fit(X).predict(X[X["n0"] == value]), KNOWN).any()
    history = coded(planted(), "n0", value, 0.1, 1500)
    assert value in ContinualFeatureSelector().fit(*history).export()["n0"].to_list()


def test_a_class_that_sits_on_one_value_is_no_code():
    def with_off(sizes, seed):
        X, y = planted(sizes, seed=seed)
        X["n0"] = np.where(y == "leak", 9999, X["n0"] + 500)
        return X, y

    assert warned(ContinualFeatureSelector().fit(*with_off(known(100, leak=30), 0))) == []
    selector = ContinualFeatureSelector().fit(*with_off(known(100), 0))
    for seed, n in ((1, 40), (2, 4)):
        X, truth = with_off(known(leak=n), seed)
        assert_sound(selector.partial_fit(X), truth)
        assert warned(selector) == []


def test_the_user_can_say_that_a_value_is_real():
    table = coded(planted(), "n1", -999, 0.1)
    assert warned(ContinualFeatureSelector(verbatim="n1").fit(*table)) == []
    selector, batch = ContinualFeatureSelector().fit(*planted()), coded(planted(seed=1), "n1", -999, 0.1)[0]
    assert selector.partial_fit(batch).history_[-1].warnings[0].endswith("selector.take_verbatim('n1')")
    selector.undo().take_verbatim("n1").partial_fit(batch)
    assert selector.unknown_[batch["n1"] == -999].all() and -999 in selector.knowledge_.stored.values


DUST = {
    "a sum": (0.3, 0.1 + 0.2),
    "float32": (0.3, float(np.float32(0.3))),
    "back from float32": (float(np.float32(123456.789)), 123456.789),
    "a difference": (0.0, 0.1 + 0.2 - 0.3),
    "a whole number": (3.0, 0.1 * 3 * 10 + 4e-16),
}


@pytest.mark.parametrize("in_history", [False, True])
@pytest.mark.parametrize("spellings", DUST.values(), ids=DUST)
def test_rounding_dust_is_no_difference(spellings, in_history):
    (X, y), (batch, truth) = planted(), planted(known(leak=60), seed=1)
    X["e"] = np.where((y == "hot") & in_history, *spellings[::-1])
    selector = ContinualFeatureSelector().fit(X, y)
    batch["e"] = np.resize(spellings, len(batch))
    assert np.array_equal(selector.novelty_score(batch), selector.novelty_score(batch.assign(e=spellings[0])))
    assert_sound(selector.partial_fit(batch), truth)
    assert warned(selector) == []


def test_a_table_of_few_values_survives_float32(method):
    X = np.tile([[0.1, 0.7], [0.3, 0.7], [0.3, 0.9]], (30, 1))
    selector = ContinualFeatureSelector(method).fit(X, np.tile([0, 1, 2], 30))
    assert np.array_equal(selector.novelty_score(X.astype(np.float32)), selector.novelty_score(X))


@pytest.mark.parametrize("change", [lambda X: X + 1e9, lambda X: (X + 1.5e9).round(), lambda X: 1 + X * 1e-9])
def test_small_variation_on_a_large_value_is_no_dust_and_no_clock(change):
    (X, y), (batch, truth) = planted(), planted(known(leak=60), seed=1)
    assert_sound(ContinualFeatureSelector().fit(change(X), y).partial_fit(change(batch)), truth)


def with_sites(table, *sites):
    X, y = table
    return X.assign(site=np.random.default_rng(len(X)).choice(sites, len(X))), y


def test_a_new_category_in_all_classes_is_harmless():
    selector = ContinualFeatureSelector().fit(*with_sites(planted(), "north", "south"))
    X, truth = with_sites(planted({"idle": 90, "busy": 90}, seed=1), "north", "south", "west")
    assert_sound(selector.partial_fit(X), truth, "ab")
    assert warned(selector) == [["site"]]
    X, truth = with_sites(planted(known(90, leak=60), seed=2), "north", "west", "west")
    assert_sound(selector.partial_fit(X), truth)
    assert warned(selector) == []


@pytest.mark.parametrize("own", [{"site": "c"}, {"n2": -999.0}])
def test_a_new_class_between_two_known_ones_keeps_its_own_category_or_value(own):
    centers = {"idle": {}, "busy": {"a": 6}, "between": {"a": 3, "n0": 2.5}}
    X, y = planted({"idle": 200, "busy": 200}, centers=centers)
    selector = ContinualFeatureSelector().fit(X.assign(site="a"), y)
    X, y = planted({"idle": 100, "busy": 100, "between": 100}, seed=1, centers=centers)
    X = X.assign(site="a")
    X.loc[y == "between", list(own)] = list(own.values())
    assert np.mean(selector.partial_fit(X).labels_[y == "between"] == "new-1") > 0.9
    assert warned(selector) == []


def test_a_new_category_in_one_class_is_news():
    selector = ContinualFeatureSelector().fit(*with_sites(planted(), "north", "south"))
    X, y = with_sites(planted(known(90), seed=1), "north", "south")
    X.loc[(y == "idle") & (X.index % 2 == 0), "site"] = "west"
    assert set(selector.partial_fit(X).labels_[X["site"] == "west"]) == {"new-1"} and warned(selector) == []


FOOTERS = {"a note": lambda X: {"site": "note"}, "totals": lambda X: {**X.sum(numeric_only=True), "site": "Total"}}


@pytest.mark.parametrize("footer", FOOTERS.values(), ids=FOOTERS)
def test_a_footer_teaches_nothing(footer):
    (X, y), (batch, truth) = (with_sites(t, "day", "night") for t in (planted(), planted(known(leak=100), seed=1)))
    clean = ContinualFeatureSelector().fit(X, y).partial_fit(batch)
    X, batch = (pd.concat([table, pd.DataFrame([footer(table)])]) for table in (X, batch))
    selector = ContinualFeatureSelector().fit(X, [*y, "Total"])
    assert "row 301." in selector.history_[0].warnings[0]
    assert selector.partial_fit(batch).labels_.tolist() == [*clean.labels_, "unknown"]
    assert selector.knowledge_.schema == clean.knowledge_.schema
    assert selector.knowledge_.pool.n_rows == clean.knowledge_.pool.n_rows
    assert_sound(clean, truth)


@pytest.mark.parametrize("n", [30, 3000])
def test_totals_subtotals_and_means_are_no_classes(n):
    X, y = planted(known(n))
    parts = [pd.concat([X[y == c].assign(y=c), X[y == c].sum().to_frame().T.assign(y="Subtotal")]) for c in KNOWN]
    ends = pd.DataFrame([X.sum(), X.mean()]).assign(y=["Total", "Average"])
    for table in (pd.concat([*parts, ends]), pd.concat([ends[:1], X.assign(y=y)])):
        selector = ContinualFeatureSelector().fit(table.drop(columns="y").round(2), table["y"])
        assert selector.classes_.tolist() == sorted(KNOWN)


def test_a_rare_class_at_the_end_of_a_centred_table_is_no_footer():
    for seed in range(5):
        X, y = planted(known(100), seed=seed)
        X = pd.concat([X, planted({"leak": 2}, seed=seed)[0]])
        assert warned(ContinualFeatureSelector().fit((X - X.mean()) / X.std(), [*y, "leak", "leak"])) == []


CLOCKS = {
    "seconds": lambda n, rng: 1.7e9 + 20 * n,
    "uneven milliseconds": lambda n, rng: np.round(1.7e12 + np.cumsum(rng.exponential(5e4, len(n)))),
    "uneven nanoseconds": lambda n, rng: 1.7e18 + np.cumsum(rng.exponential(5e10, len(n))),
    "hours, with jitter": lambda n, rng: (n + rng.normal(0, 0.05, len(n))) / 60,
    "days of a spreadsheet": lambda n, rng: 45300 + n / 24,
    "three rows a tick": lambda n, rng: 0.5 * (n // 3),
    "serials with holes": lambda n, rng: 5000 + np.cumsum(rng.integers(1, 4, len(n))),
    "dates in digits": lambda n, rng: pd.to_datetime(19700 + n**1.1 // 3, unit="D").strftime("%Y%m%d").astype(int),
}


@pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)
def test_a_clock_is_left_out_in_any_unit_and_order(clock):
    X, y = planted()
    order = np.argsort(y, kind="stable")
    X["t"] = np.asarray(clock(np.arange(len(y)), np.random.default_rng(0)))[np.argsort(order)]
    for rows in (order, np.arange(len(y))):
        selector = ContinualFeatureSelector().fit(X.iloc[rows], y[rows])
        assert selector.get_feature_names_out().tolist() == ["a", "b"] and warned(selector) == [["t"]]
    assert ContinualFeatureSelector(verbatim="t").fit(X, y).knowledge_.schema.columns[-1].is_read


@pytest.mark.parametrize(
    "measure",
    [
        lambda y, rng: y + rng.random(len(y)),
        lambda y, rng: 100 * y + rng.integers(100, size=len(y)),
        lambda y, rng: 1.5e9 + 1e6 * (8 * y + rng.normal(size=len(y))),
        lambda y, rng: np.sort(8 * y + rng.normal(size=len(y))),
    ],
)
def test_a_measurement_that_parts_the_classes_is_no_clock(measure):
    y, rng = np.repeat([0, 1, 2], 100), np.random.default_rng(0)
    selector = ContinualFeatureSelector().fit(np.c_[measure(y, rng), rng.normal(size=(300, 2))], y)
    assert selector.get_support()[0] and warned(selector) == []


def with_repairs(table, repairs):
    X, y = table
    return X.assign(repair=pd.Series(y).map(dict(zip(KNOWN, repairs, strict=True)))), y


@pytest.mark.parametrize("repairs", [("none", "oil", "belt"), (0, 17, 4.5), (None, "oil", "belt")])
def test_a_copy_of_the_label_is_left_out_for_good_unless_it_is_kept(repairs):
    X, y = with_repairs(planted(), repairs)
    X[["a", "b"]] += np.random.default_rng(0).normal(0, 4, (len(X), 2))
    X.loc[0, "repair"] = repairs[1]
    selector = ContinualFeatureSelector().fit(X, y)
    assert warned(selector) == [["repair"]] and {"a", "b"} <= set(selector.get_feature_names_out())
    later = planted(known(leak=60), seed=1)[0]
    selector.partial_fit(later).partial_fit(*with_repairs(planted(seed=2), repairs)).prune()
    assert "repair" not in selector.get_feature_names_out()
    kept = ContinualFeatureSelector(keep="repair").fit(X, y)
    assert warned(kept) == [] and kept.knowledge_.schema.columns[-1].is_read


@pytest.mark.parametrize("blind", [["a", "b"], ["b"]])
def test_a_column_without_which_classes_are_alike_is_honest_unless_it_spells_the_label(blind):
    X, y = with_repairs(planted(), ("shut", "open", "ajar"))
    assert ContinualFeatureSelector().fit(X.drop(columns=blind), y).get_support()[-1]
    assert not ContinualFeatureSelector().fit(X.drop(columns=blind).assign(repair="was " + y), y).get_support()[-1]


def test_the_best_of_several_telling_flags_is_honest():
    X, y = planted({"idle": 100, "busy": 100})
    slips = np.random.default_rng(0).random((2, 200)) < [[0.05], [0.1]]
    X = X.assign(milk=y == "idle", hair=(y == "idle") ^ slips[0], eggs=(y == "busy") ^ slips[1])
    assert ContinualFeatureSelector().fit(X, y).knowledge_.schema.columns[-3].is_read
    assert (
        ContinualFeatureSelector().fit(X.drop(columns=["hair", "eggs"]), y).knowledge_.schema.columns[-1].kind == "copy"
    )


@pytest.mark.parametrize("n_values", [0, 1, 4])
@pytest.mark.parametrize("values", [lambda X: X["n1"] + 50, lambda X: np.where(X["n1"] > 0, "on", "off")])
def test_a_column_that_was_empty_and_fills_is_no_news(values, n_values):
    (X, y), (batch, truth) = planted(), planted(known(leak=60), seed=1)
    X["spare"], batch["spare"] = pd.Series(values(X))[:n_values], values(batch)
    selector = ContinualFeatureSelector().fit(X, y).partial_fit(planted(seed=3)[0].assign(spare=None))
    assert selector.score(batch[truth != "leak"], truth[truth != "leak"]) > 0.9
    assert_sound(selector.partial_fit(batch), truth)
    assert warned(selector) == [] and selector.knowledge_.schema.columns[-1].kind != "blank"


def test_chunks_and_dask_screen_a_large_batch_as_memory_does():
    dd = pytest.importorskip("dask.dataframe")
    history = with_sites(planted(), "north", "south")
    X, truth = with_sites(coded(planted(known(900, leak=200), seed=1), "n1", -999, 0.03), "north", "south", "west")
    X = pd.concat([X, pd.DataFrame([{"site": "note"}])], ignore_index=True)
    whole = ContinualFeatureSelector().fit(*history).partial_fit(X)
    assert ["n1"] in warned(whole) and ["site"] in warned(whole) and len(whole.classes_) == 4
    assert np.mean(whole.labels_[:-1] == np.where(truth == "leak", "new-1", truth)) > 0.95
    for batch in (Chunks(lambda: [X[:700], X[700:]]), dd.from_pandas(X, npartitions=3)):
        selector = ContinualFeatureSelector().fit(*history).partial_fit(batch)
        assert selector.history_ == whole.history_ and np.array_equal(np.asarray(selector.labels_), whole.labels_)


def test_counters_that_climb_together_are_not_oversampled():
    rng = np.random.default_rng(0)
    ramps = [rng.integers(500, size=4) + np.outer(np.arange(20), rng.integers(1, 9, size=4)) for _ in range(12)]
    X = rng.permutation(np.vstack(ramps))
    assert len(ContinualFeatureSelector().fit(np.vstack([X, X + 2000]), np.repeat([0, 1], 240)).export()) == 480
