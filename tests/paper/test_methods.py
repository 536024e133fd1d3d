"""GBNRS and HNRS, through the method protocol and in the selector."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import DBSCAN, HDBSCAN, AgglomerativeClustering, KMeans
from sklearn.datasets import make_blobs, make_classification

from everselect import ContinualFeatureSelector
from everselect.errors import InputError
from everselect.methods.protocol import UNKNOWN, Context, Members, Method
from everselect.methods.published.gbnrs import GBNRS
from everselect.methods.published.hnrs import HNRS

both_methods = pytest.mark.parametrize("kind", [GBNRS, HNRS])


def members(points, labels, fresh=False):
    n_rows = len(points)
    points, labels = np.array(points, float), np.array(labels)
    return Members(points, labels, np.ones(n_rows), np.zeros(n_rows, int), np.broadcast_to(fresh, n_rows))


def context(n_axes, seed=0):
    return Context(np.arange(n_axes), np.ones(n_axes, bool), 1, np.random.default_rng(seed), 0.0)


def classes_of(method, cover, points):
    verdict = method.identify(np.array(points, float), cover)
    return np.where(verdict.novelty > 1, UNKNOWN, cover.balls.labels[verdict.balls]).tolist()


def discover(method, points, labels):
    known = members([[9.0]], [0])
    return method.discover(members(points, labels), known, None, context(1)).tolist()


@both_methods
def test_equations_10_and_11_with_rows_on_the_surface_and_a_zero_radius(kind):
    method = kind()
    assert isinstance(method, Method)
    cover = method.cover(members([[0], [0.2], [0.7], [0.7], [0.7]], [2, 2, 5, 5, 5]), None, context(1))
    points = [[0], [0.1], [0.2], [0.21], [0.7], [0.701], [-40]]
    assert classes_of(method, cover, points) == [2, 2, 2, UNKNOWN, 5, UNKNOWN, UNKNOWN]


@both_methods
def test_equation_13_adds_balls_and_leaves_the_old_ones(kind):
    method = kind()
    old = method.cover(members([[0], [0.2], [0.7], [0.8]], [0, 0, 1, 1]), None, context(1))
    grown = members([[0], [0.8], [2], [2.2], [3], [3.4]], [0, 1, 2, 2, 3, 3], fresh=np.arange(6) > 1)
    new = method.cover(grown, old, context(1))
    for before, after in zip(old.balls, new.balls, strict=True):
        assert after[:2].tolist() == before.tolist()
    assert new.balls.sizes.tolist() == [2, 2, 2, 2]
    assert classes_of(method, new, [[0.2], [0.7], [2.1], [2.6], [3.3]]) == [0, 1, 2, UNKNOWN, 3]


def test_stray_rows_of_a_known_class_do_not_make_a_ball_across_another():
    method, points, labels = GBNRS(), [[0], [0.1], [1], [1.1], [-1], [-1.1], [3], [3.1]], [0, 0, 1, 1, 0, 0, 0, 0]
    old = method.cover(members(points[:4], labels[:4]), None, context(1))
    new = method.cover(members(points, labels, fresh=np.arange(8) > 3), old, context(1))
    assert classes_of(method, new, [[-1.05], [1.1], [2], [3.05]]) == [0, 1, UNKNOWN, 0]
    assert new.balls.sizes.sum() == 8


def test_a_sphere_widens_around_fresh_rows_and_rows_that_left_the_sample():
    method = HNRS()
    old = method.cover(members([[0], [0.2], [2], [2.1]], [0, 0, 1, 1]), None, context(1))
    new = method.cover(members([[0.2], [2], [0.5]], [0, 1, 0], fresh=[False, False, True]), old, context(1))
    assert new.balls.sizes.tolist() == [3, 2]
    assert classes_of(method, new, [[0], [0.5], [0.6], [2.1]]) == [0, 0, UNKNOWN, 1]


@both_methods
def test_clusters_become_classes_and_noise_waits(kind):
    points, labels = np.repeat([[0.0], [1], [2], [3]], [10, 9, 12, 20], axis=0), [UNKNOWN] * 31 + [0] * 20
    assert discover(kind(), points, labels) == [-2] * 10 + [UNKNOWN] * 9 + [-3] * 12 + [0] * 20
    assert discover(kind(clusterer=DBSCAN(1.5, min_samples=2)), points, labels) == [-2] * 31 + [0] * 20


@pytest.mark.parametrize("clusterer", [None, KMeans(3), HDBSCAN(copy=True), AgglomerativeClustering(4)])
@pytest.mark.parametrize("n_rows", [0, 1, 2])
def test_too_few_rows_for_the_clusterer_wait(clusterer, n_rows):
    labels = [0] + [UNKNOWN] * n_rows
    assert discover(GBNRS(clusterer=clusterer), np.arange(n_rows + 1)[:, None], labels) == labels


def test_an_unseeded_clusterer_is_seeded_and_left_untouched():
    clusterer, points = KMeans(8), np.random.default_rng(0).random((60, 1))
    first, second = (discover(HNRS(clusterer=clusterer), points, [UNKNOWN] * 60) for _ in range(2))
    assert first == second
    assert vars(clusterer) == vars(KMeans(8))


@pytest.mark.parametrize(
    "method", [GBNRS(purity=2), GBNRS(clusterer="dbscan"), HNRS(sigma=0), HNRS(clusterer=DBSCAN)], ids=repr
)
def test_bad_settings_are_refused_at_the_first_fit(method):
    with pytest.raises(InputError, match=r"(purity|sigma|clusterer) is .* Give"):
        method.cover(members([[0], [1]], [0, 1]), None, context(1))


def test_a_clusterer_that_fails_is_named():
    with pytest.raises(InputError, match=r"clusterer failed on 20 unknown rows.*eps"):
        discover(GBNRS(clusterer=DBSCAN(-1)), np.zeros((20, 1)), [UNKNOWN] * 20)


@pytest.mark.parametrize("method", [GBNRS(), GBNRS(0.85), GBNRS(threshold=0.95), HNRS(), HNRS(0.5)], ids=repr)
@pytest.mark.parametrize("seed", range(8))
def test_no_added_feature_is_redundant(method, seed):
    X, y = make_classification(120, 10, n_informative=4, n_classes=4, class_sep=2, random_state=seed)
    X = X / np.ptp(X, axis=0)
    added = [choice.column for choice in method.select(members(X, y), [0], range(1, 10), context(10, seed))]
    assert 0 < len(added) < 10
    for column in added:
        others = [0, *(other for other in added if other != column)]
        assert [choice.column for choice in method.select(members(X, y), others, [column], context(10, seed))] == [
            column
        ]


@pytest.mark.parametrize("method", ["gbnrs", "hnrs"])
@pytest.mark.parametrize("cells", [("No", "Yes"), (False, True), (0.1, 0.7)], ids=str)
def test_swans_add_swimming_alone(method, cells):
    def table(*animals):
        rows = [[cells[trait] for trait in animal] for animal in animals for _ in range(30)]
        return pd.DataFrame(rows, columns=["wing", "jump", "mammal", "swims"])

    dog, bird, swan = (0, 1, 1, 0), (1, 1, 0, 0), (1, 1, 0, 1)
    selector = ContinualFeatureSelector(method=method).fit(table(dog, bird), ["Dog"] * 30 + ["Bird"] * 30)
    assert selector.get_feature_names_out().tolist() == ["mammal"]
    selector.partial_fit(table(dog, bird, swan))
    assert selector.labels_.tolist() == ["Dog"] * 30 + ["Bird"] * 30 + ["new-1"] * 30
    assert list(selector.history_[-1].added_features) == ["swims"]


@both_methods
def test_a_period_with_nothing_new_does_not_reduce_again(kind):
    periods = []

    class Watched(kind):
        def select(self, members, selected, candidates, context):
            periods.append(context.period)
            return super().select(members, selected, candidates, context)

    X, y = make_blobs(200, 6, centers=3, random_state=0)
    ContinualFeatureSelector(method=Watched()).fit(X, y).partial_fit(X, force=True).partial_fit(X + 100)
    assert periods == [0, 2]
