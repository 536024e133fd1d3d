"""The `drift` finding. Most batches have labels, so that little here depends on how a method places rows."""

import warnings

import numpy as np
import pytest
from planted import known, planted
from scipy.signal import lfilter

from everselect import ContinualFeatureSelector, EverselectWarning, load


def drifts(selector):
    return [finding for finding in selector.history_[-1].findings if finding.kind == "drift"]


def moved(seed, names=(), n=60, **shifts):
    X, y = planted(known(n), seed=seed)
    X.loc[np.isin(y, names), list(shifts)] += list(shifts.values())
    return X, y


def test_a_move_is_told_once_in_the_users_units(method, tmp_path):
    def in_units(X, y):
        return X * 50 + 1000, y

    selector = ContinualFeatureSelector(method).fit(*in_units(*planted()))
    assert drifts(selector.partial_fit(*in_units(*moved(1)))) == []
    (finding,) = drifts(selector.partial_fit(*in_units(*moved(2, ["busy"], n1=-3, a=1.5))))
    assert (finding.classes, finding.columns, finding.news) == (["busy"], ["n1", "a"], True)
    words = finding.text.replace(",", "").split()
    assert [float(words[words.index(word) + 1]) for word in ("from", "to", "by")] == pytest.approx(
        [1000, 850, -150], abs=25
    )
    busy, *others = selector.history_[-1].drift
    assert (busy.class_id, busy.column_id, round(busy.size)) == (0, 3, 3) and max(d.size for d in others) < 1

    selector.save(tmp_path / "plant.kb")
    selector = load(tmp_path / "plant.kb").rename("busy", "running")
    for seed in (3, 4):
        assert drifts(selector.partial_fit(*in_units(*renamed(*moved(seed, ["busy"], n1=-3, a=1.5))))) == []
    (finding,) = drifts(selector.partial_fit(*in_units(*renamed(*moved(5)))))
    assert finding.classes == ["running"]


@pytest.mark.parametrize("column", ["a", "n0"])
def test_a_move_needs_no_labels(column):
    selector, told = ContinualFeatureSelector().fit(*planted(known(200))), []
    for seed in (10, 11, 12):
        X, y = moved(seed, ["busy"], **{column: 3})
        assert np.mean(selector.partial_fit(X).labels_ == y) > 0.9
        told.append([(finding.kind, finding.classes, finding.columns) for finding in selector.history_[-1].findings])
    assert told == [[("drift", ["busy"], [column])], [], []]


def renamed(X, y):
    return X, np.where(y == "busy", "running", y)


def test_classes_that_move_together_have_a_finding_each(fitted):
    X, y = moved(1, ["busy", "hot"], n0=2, n1=2)
    X.loc[y == "idle", "n2"] += 2.6
    told = {name: sorted(finding.columns) for finding in drifts(fitted.partial_fit(X, y)) for name in finding.classes}
    assert told == {"busy": ["n0", "n1"], "hot": ["n0", "n1"], "idle": ["n2"]}


def test_slow_drift_is_told_each_time_that_it_has_added_up():
    selector = ContinualFeatureSelector(sample_size=600).fit(*planted())
    told = [p for p in range(1, 25) if drifts(selector.partial_fit(*moved(p, ["hot"], n0=0.2 * p)))]
    assert len(told) == 2 and 8 <= told[0] <= 13 and 8 <= told[1] - told[0] <= 14


@pytest.mark.parametrize(("memory", "offset", "most"), [(0, 0, 0), (0.8, 0, 0), (0.95, 0, 1), (0, 0.6, 1)])
def test_restless_noise_is_no_drift(memory, offset, most):
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], 60)

    def batch():
        noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(380, 6)), axis=0)[200:]
        return noise + 12 * np.eye(6)[y] + rng.normal(0, offset, 6)

    warnings.simplefilter("ignore", EverselectWarning)  # The sensor check has tests of its own.
    selector = ContinualFeatureSelector().fit(batch(), y)
    assert sum(bool(drifts(selector.partial_fit(batch(), y))) for _ in range(12)) <= most


def test_strays_and_gaps_move_nothing(fitted):
    X, y = moved(1)
    X.loc[np.flatnonzero(y == "hot")[:2], "n0"] = [400, 500]
    X.loc[::3, "b"] = np.nan
    assert drifts(fitted.partial_fit(X, y)) == [] and max(d.size for d in fitted.history_[-1].drift) < 1
