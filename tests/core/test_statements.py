"""What the product says, checked against the rows' own numbers. Batches have labels wherever that leaves the point."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from planted import KNOWN, known, planted

from everselect import ContinualFeatureSelector, EverselectWarning, load
from everselect.knowledge.reasons import Contrasts
from everselect.knowledge.undo import effects
from everselect.methods.published.gbnrs import GBNRS
from everselect.wording import reading

NUMBER = r"([-+]?[\d,]*\.?\d+)"


def numbers(pattern, text):
    return [float(part.replace(",", "")) for part in re.search(pattern.replace("#", NUMBER), text).groups()]


def said(selector, kind, period=-1):
    return [finding for finding in selector.history_[period].findings if finding.kind == kind]


def shifted(seed, n=60, **by_class):
    X, y = planted(known(n), seed=seed)
    for name, shift in by_class.items():
        X.loc[y == name, "n0"] += shift
    return X, y


def test_each_class_that_moves_is_given_its_own_figures():
    def batch(seed, **shifts):
        X, y = shifted(seed, **shifts)
        X["n0"] = 42_000 + X["n0"] * np.where(y == "idle", 1, 300)
        return X, y

    old, new = batch(0), batch(1, idle=2.8, busy=2.8)
    selector = ContinualFeatureSelector().fit(*old).partial_fit(*new)
    assert sorted(finding.classes for finding in said(selector, "drift")) == [["busy"], ["idle"]]
    for finding in said(selector, "drift"):
        before, after = (X["n0"][y == finding.classes[0]] for X, y in (old, new))
        start, end, change, size = numbers(r"'n0' from # to #, by # \(# sd\)", finding.message)
        sd = np.sqrt((before.var() + after.var()) / 2)
        assert [start, end] == pytest.approx([before.mean(), after.mean()], abs=0.1 * sd)
        assert (change, size) == (pytest.approx(end - start), pytest.approx(change / sd, rel=0.15))


def test_a_move_has_today_s_names_and_lasts_until_the_class_is_back(tmp_path):
    selector = ContinualFeatureSelector().fit(*shifted(0))
    for seed, shift in enumerate([6, 6, 0], 1):
        selector.partial_fit(*shifted(seed, busy=shift))
    selector.rename("busy", "running").rename_column("n0", "hum").save(tmp_path / "k.kb")
    selector = load(tmp_path / "k.kb")
    assert said(selector, "drift", 1)[0].message.startswith("Class 'running' has moved: 'hum' from")
    assert said(selector, "drift", 3)[0].message.startswith("Class 'running' has moved since period 1: 'hum' from")
    _, stayed, back = (record.drift[0] for record in selector.history_[1:])
    assert (stayed.overall.before, stayed.overall.after, stayed.overall.size) == pytest.approx((0, 6, 6), abs=0.7)
    assert max(stayed.size, back.overall.size) < 1 < 5 < back.size


@pytest.mark.parametrize(("truth", "stands"), [("leak", False), ("idle", True)])
def test_labels_that_refute_a_move_withdraw_it(truth, stands):
    X, y = shifted(1, idle=5)
    selector = ContinualFeatureSelector().fit(*shifted(0)).partial_fit(X, y)
    assert [finding.classes for finding in said(selector, "drift")] == [["idle"]]
    with warnings.catch_warnings(action="ignore", category=EverselectWarning):
        selector.label(X[y == "idle"], [truth] * 60)
    idle = selector.knowledge_.classes.require("idle").id
    assert bool(said(selector, "drift")) == (idle in [d.class_id for d in selector.history_[1].drift]) == stands
    assert any("move of 'idle' in period 1 is withdrawn" in f.message for f in selector.log_[-1].findings) != stands
    if not stands:  # Its baseline is the history again, so its usual rows are no move back.
        assert said(selector.partial_fit(*shifted(2)), "drift") == []
        assert len(said(selector.undo(1), "drift")) == 1


@pytest.mark.parametrize("offsets", [3 * np.sin(np.arange(1, 9) * np.pi / 4), [4, 0]])
def test_a_cycle_is_told_at_first_and_then_only_what_goes_beyond_it(offsets):
    selector, told = ContinualFeatureSelector("gbnrs", sample_size=900).fit(*shifted(0, 150)), []
    for seed, offset in enumerate([*np.tile(offsets, 4), 9], 1):
        told.append(bool(said(selector.partial_fit(*shifted(seed, busy=offset)), "drift")))
    assert (any(told[: len(offsets)]), any(told[3 * len(offsets) : -1]), told[-1]) == (True, False, True)


def test_a_class_that_differs_in_spread_is_said_to_and_a_like_one_has_no_reason():
    X, y = planted({"idle": 300, "busy": 300})
    y[np.flatnonzero(y == "idle")[:100]] = "twin"
    y[np.flatnonzero(y == "busy")[:100]] = "shaky"
    X.loc[y == "shaky", "n1"] *= 12
    X.loc[y == "shaky", "n2"] += 0.25
    kb = ContinualFeatureSelector("gbnrs").fit(X, y).knowledge_
    contrasts, ids = Contrasts(kb.schema, kb.sample), {item.name: item.id for item in kb.classes.items}
    (difference,) = contrasts.differences(ids["shaky"], ids["busy"])
    sds = [X["n1"][y == name].std() for name in ("shaky", "busy")]
    assert numbers("n1 varies more: its sd is #, against #", difference.text) == pytest.approx(sds, rel=0.06)
    assert contrasts.differences(ids["twin"], ids["idle"]) == []
    (difference,) = contrasts.differences(ids["busy"], ids["idle"])
    busy, idle = (X["a"][y == name] for name in ("busy", "idle"))
    assert numbers("a is #, against #", difference.text) == pytest.approx([busy.median(), idle.median()], rel=1e-3)
    assert difference.effect == pytest.approx(10, rel=0.1)


def test_a_column_tells_apart_only_classes_whose_rows_differ_in_it():
    class Boastful(GBNRS):
        def select(self, *arguments):
            pairs = [(a, b) for a in range(5) for b in range(a + 1, 5)]
            return [choice._replace(pairs=pairs) for choice in super().select(*arguments)]

    X, y = planted(known(80, leak=80, both=80))
    for method in ("adaptive", Boastful()):
        for reason in ContinualFeatureSelector(method).fit(X, y).feature_reasons_:
            means = X[reason.name].groupby(y).mean()
            assert all(abs(means[a] - means[b]) > 5 for a, b in reason.separates)
            assert reason.separates or np.ptp(means) < 1


def test_the_log_says_which_step_merged_a_class_and_which_added_a_column():
    X, y = planted(known(60, leak=60), seed=1)
    selector = ContinualFeatureSelector().fit(*planted()).partial_fit(X, np.where(y == "leak", "idle", y))
    with warnings.catch_warnings(action="ignore", category=EverselectWarning):
        selector.label(X[y == "leak"], ["leak"] * 60).label(X[y == "leak"], ["idle"] * 60).prune()
    kb = selector.knowledge_
    period, started, merged, pruned = (" ".join(f.message for f in effects(kb, step)) for step in kb.log[1:])
    assert (period, pruned) == ("", "Dropped from the selection: 'n0'.")
    assert re.fullmatch("The labels started the class 'leak'.* Added to the selection: 'n0'.", started)
    assert "The labels merged leak into idle." in merged


def test_advice_to_undo_names_its_step_for_as_long_as_that_can_be_reached():
    X, y = planted(seed=1)
    selector = ContinualFeatureSelector("gbnrs").fit(*planted()).partial_fit(planted(seed=2)[0])
    with pytest.warns(EverselectWarning, match="swapped"):
        selector.partial_fit(X, pd.Series(y).replace({"busy": "hot", "hot": "busy"}))
    (finding,) = said(selector.rename("idle", "off"), "labels", 2)
    assert finding.text.endswith("(this takes back any later step too): selector.undo(to=1)")
    assert said(selector.drop_undo(), "labels", 2)[0].advice == []


def test_a_shift_is_shown_by_figures_that_differ():
    def batch(seed, swapped):
        X, y = planted(known(100), seed=seed)
        level = np.select([y == "idle", y == "busy"], [0.8, 0.2] if swapped else [0.2, 0.8], 0.5)
        return X.assign(valve=level + np.random.default_rng(seed).normal(0, 0.01, 300) + 0.06 * swapped), y

    selector, (X, y) = ContinualFeatureSelector().fit(*batch(0, False)), batch(1, True)
    with pytest.warns(EverselectWarning):
        (finding,) = said(selector.partial_fit(X), "sensor")
    low, high, old_low, old_high = numbers(r"in one class mostly # to #, before # to #\)", finding.message)
    assert low > old_high or high < old_low
    old, old_y = batch(0, False)
    shares = [
        min(X["valve"][y == c].between(low, high).mean(), old["valve"][old_y == c].between(old_low, old_high).mean())
        for c in KNOWN
    ]
    assert max(shares) > 0.7


def with_calendar(periods, values, n):
    parts = [planted(known(n), seed=t) for t in periods]
    X = pd.concat([X.assign(when=values[t % len(values)]) for t, (X, _) in zip(periods, parts, strict=True)])
    return X.reset_index(drop=True), np.concatenate([y for _, y in parts])


@pytest.mark.parametrize("values", [range(1, 13), ["mon", "tue", "wed", "thu", "fri"]])
def test_a_calendar_column_is_no_broken_sensor_and_no_move(values):
    selector = ContinualFeatureSelector().fit(*with_calendar(range(24), values, 20))
    for t in (24, 29, 35):
        assert selector.partial_fit(with_calendar([t], values, 60)[0]).history_[-1].findings == []


def test_a_calendar_s_new_value_is_set_aside():
    X, y = with_calendar(range(6), range(1, 13), 20)
    with pytest.warns(EverselectWarning, match="'when' is stuck at 12"):
        selector = ContinualFeatureSelector().fit(X, y).partial_fit(with_calendar([11], range(1, 13), 60)[0])
    assert selector.history_[-1].new_classes == []


def test_readings_are_spelled_without_powers_of_ten():
    values = [42960.2, 1234.56, 0.000123456, -0.0, 999.96, 1e-9, 2e20]
    assert [reading(value) for value in values] == ["42,960", "1235", "0.0001235", "0", "1000", "1e-09", "2e+20"]
