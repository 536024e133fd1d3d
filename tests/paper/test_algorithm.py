"""The paper's Algorithm 1 on its own, and each departure of the authors' code."""

import numpy as np
import pytest
from sklearn.datasets import make_classification

from everselect import GBNRS, HNRS, ContinualFeatureSelector, InputError
from everselect.experiments import open_stream
from everselect.paper.algorithm import Departures, PaperSelector

both_methods = pytest.mark.parametrize("kind", [GBNRS, HNRS])


def rows(*corners, each=12):
    return np.repeat(np.array(corners, float), each, axis=0)


def started(method, departures, *corners):
    return PaperSelector(method, departures).fit(rows(*corners), np.repeat(range(len(corners)), 12))


def subset(selector):
    return selector.get_support(indices=True).tolist()


@both_methods
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.filterwarnings("ignore::everselect.EverselectWarning")
def test_the_text_selects_what_the_selector_does(kind, seed):
    X, y = make_classification(
        600, 8, n_informative=5, n_classes=6, n_clusters_per_class=1, class_sep=3, flip_y=0, random_state=seed
    )
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    first, *later = open_stream(X, y, returning=0.3, random_state=seed)
    whole = ContinualFeatureSelector(
        kind(), ranges=dict.fromkeys(range(8), (0, 1)), sample_size=None, random_state=seed
    )
    bare = PaperSelector(kind(), random_state=seed)
    start = subset(whole.fit(first.X, first.y))
    assert subset(bare.fit(first.X, first.y)) == start
    for period in later:
        assert subset(bare.partial_fit(period.X)) == subset(whole.partial_fit(period.X))
        assert len(bare.classes_) == len(whole.classes_)
    assert len(subset(bare)) > len(start)


@both_methods
def test_noise_waits_in_the_text_and_is_one_class_in_the_code(kind):
    text, code = (started(kind(), Departures(one_label=flag), (0, 0), (1, 0)) for flag in (False, True))
    few = rows((0, 1), (1, 1), each=6)
    assert (len(text.partial_fit(few).classes_), subset(text)) == (2, [0])
    assert (len(text.partial_fit(few).classes_), subset(text)) == (4, [0, 1])
    assert (len(code.partial_fit(few).classes_), subset(code)) == (3, [0, 1])
    assert len(code.partial_fit(rows((0, 0))).classes_) == 4  # Nothing is unknown, so everything is.


@both_methods
@pytest.mark.parametrize(("forgets", "expected"), [(False, [0, 1]), (True, [0])])
def test_the_code_does_not_tell_a_class_from_an_earlier_discovered_one(kind, forgets, expected):
    selector = started(kind(), Departures(forgets=forgets), (0, 0), (0.5, 0))
    assert subset(selector.partial_fit(rows((1, 0))).partial_fit(rows((1, 0.4)))) == expected


@both_methods
@pytest.mark.parametrize(("adds_last", "expected"), [(False, [0]), (True, [0, 2, 3])])
def test_the_code_adds_the_last_column_in_every_period(kind, adds_last, expected):
    selector = started(kind(), Departures(adds_last=adds_last), (0, 0, 0, 0), (0.1, 0, 0, 0))
    assert subset(selector.partial_fit(rows((0.5, 0, 0, 0))).partial_fit(rows((1, 0, 0, 0)))) == expected


@pytest.mark.parametrize(("kind", "one_pass", "expected"), [(GBNRS, 0, [0, 2]), (GBNRS, 1, [0]), (HNRS, 1, [0, 2])])
def test_the_code_of_gbnrs_drops_both_copies_of_a_needed_column(kind, one_pass, expected):
    selector = started(kind(), Departures(one_pass=one_pass), (0, 0, 0), (1, 0, 0))
    assert subset(selector.partial_fit(rows((1, 1, 1)))) == expected


@pytest.mark.parametrize(("mean_purity", "expected"), [(False, [0, 1]), (True, [0])])
def test_a_mean_purity_of_three_quarters_fails_at_first_and_passes_later(mean_purity, expected):
    method, departures = GBNRS(), Departures(mean_purity=mean_purity)
    assert subset(started(method, departures, (0, 0), (1, 0), (1, 1))) == [0, 1]
    assert subset(started(method, departures, (0, 0), (1, 0)).partial_fit(rows((1, 1)))) == expected
    assert method.threshold is None


def test_mistakes_are_explained():
    with pytest.raises(InputError, match="Choose from text, released"):
        started(HNRS(), "code", (0,), (1,))
    with pytest.raises(InputError, match="Give GBNRS"):
        started("hnrs", "text", (0,), (1,))
    with pytest.raises(InputError, match="NaN"):
        started(HNRS(), "text", (0,), (np.nan,))
    with pytest.raises(InputError, match="has 2 features"):
        started(HNRS(), "text", (0,), (1,)).partial_fit(rows((0, 0)))
