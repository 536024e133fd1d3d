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


CODES = [(-999, 0), (9999, 0), (1e30, 0), (-1, 60), (0, 1000), (-4321.5, 0)]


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
@pytest.mark.parametrize(("code", "offset"), CODES[::2])
def test_a_code_may_first_come_in_a_batch(column, share, code, offset, tmp_path):
    selector = ContinualFeatureSelector().fit(*coded(planted(), column, code, 0, offset))
    X, truth = coded(planted(known(80, leak=60), seed=1), column, code, share, offset)
    assert_sound(selector.partial_fit(X), truth)
    assert warned(selector) == [[column]] and selector.novelty_[truth != "leak"].max() < 5
    selector.save(tmp_path / "plant.kb")
    assert np.array_equal(load(tmp_path / "plant.kb").predict(X), selector.predict(X.replace(code, np.nan)))


def test_a_code_too_rare_for_the_history_gives_its_scale_back():
    X, y = planted()
    X["n0"] += 1000
    X.loc[0, "n0"] = 0
    selector = ContinualFeatureSelector().fit(X, y)
    batch, truth = coded(planted(known(80, leak=60), seed=1), "n0", 0, 0.05, 1000)
    assert_sound(selector.partial_fit(batch), truth)
    assert selector.knowledge_.schema.columns[2].span < 20


@pytest.mark.parametrize("value", [0, 9999])
def test_a_class_that_sits_on_one_value_is_no_code(value):
    def with_off(sizes, seed):
        X, y = planted(sizes, seed=seed)
        X["n0"] = np.where(y == "leak", value, X["n0"] + 500)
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


@pytest.mark.parametrize("repairs", [("none", "oil", "belt"), (0, 17, 4.5), (None, "oil", "belt")])
def test_a_copy_of_the_label_is_named_and_hides_no_column(repairs):
    X, y = planted()
    X["repair"] = pd.Series(y).map(dict(zip(KNOWN, repairs, strict=True)))
    X.loc[0, "repair"] = repairs[1]
    selector = ContinualFeatureSelector().fit(X, y)
    assert warned(selector) == [["repair"]] and {"a", "b"} <= set(selector.get_feature_names_out())
    assert warned(ContinualFeatureSelector(keep="repair").fit(X, y)) == []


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
