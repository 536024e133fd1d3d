"""Methods and clusterers that users bring."""

import numpy as np
import pytest
from planted import known, planted
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN, AgglomerativeClustering

from everselect import GBNRS, HNRS, Adaptive, ContinualFeatureSelector, InputError, load
from everselect.methods import UNKNOWN, Balls, Choice, Cover, Verdict, registry


class Centroids:
    """One ball per class, and one new class per period."""

    def cover(self, members, previous, context):
        ids, sizes = np.unique(members.labels, return_counts=True)
        centers = np.array([members.points[members.labels == id].mean(axis=0) for id in ids])
        balls = Balls(centers, np.full(len(ids), 0.8), ids, sizes.astype(float))
        return Cover(balls, {"slack": np.array(1.1)})

    def identify(self, points, cover):
        ratios = cdist(points, cover.balls.centers) / (cover.balls.radii * cover.state["slack"])
        return Verdict(ratios.argmin(axis=1), ratios.min(axis=1))

    def discover(self, batch, known, cover, context):
        return np.where(batch.labels == UNKNOWN, -2, batch.labels)

    def select(self, members, selected, candidates, context):
        means = [members.points[members.labels == id].mean(axis=0) for id in np.unique(members.labels)]
        return [Choice(j) for j in candidates if np.ptp(means, axis=0)[context.source == j].max() > 0.4]


def test_an_own_method_runs_saves_and_loads(tmp_path):
    X, y = planted(known(leak=50), seed=1)
    ContinualFeatureSelector(Centroids()).fit(*planted()).save(tmp_path / "own.kb")
    with pytest.raises(InputError, match=r"Centroids.*load\(path, method="):
        load(tmp_path / "own.kb")
    selector = load(tmp_path / "own.kb", method=Centroids()).partial_fit(X)
    assert selector.labels_.tolist() == np.where(y == "leak", "new-1", y).tolist()
    assert selector.get_feature_names_out().tolist() == ["a", "b", "n0"]
    assert ("idle", "new-1") in selector.feature_reasons_[-1].separates


def test_a_method_says_whether_the_search_or_its_own_select_chooses():
    class Searching(Centroids):
        uses_search, select = True, lambda *_: [Choice(4)]

    class Choosing:
        select = Searching.select

    class Stubborn(Choosing, Adaptive):
        pass

    assert ContinualFeatureSelector(Searching()).fit(*planted()).get_feature_names_out().tolist() == ["a", "b"]
    assert ContinualFeatureSelector(Stubborn()).fit(*planted()).get_feature_names_out().tolist() == ["n2"]


def test_an_own_method_sees_costs_and_takes_added_and_absent_columns():
    class Thrifty(Centroids):
        def select(self, members, selected, candidates, context):
            cheap = [j for j in candidates if context.costs.extra([j], selected) < 5]
            return super().select(members, selected, cheap, context)

    X, y = planted()
    selector = ContinualFeatureSelector(Thrifty(), costs={"twin": 9}).fit(X.drop(columns="n0").assign(twin=X.a), y)
    X, y = planted(known(), seed=1)
    assert selector.partial_fit(X[["a", "b", "n0"]], add="n0", partial=True).labels_.tolist() == y.tolist()
    selector.partial_fit(planted(known(leak=50), seed=2)[0][["a", "b", "n0"]], partial=True)
    assert selector.get_feature_names_out().tolist() == ["a", "b", "n0"]


@pytest.mark.parametrize(
    ("step", "answer"),
    [
        ("cover", lambda *_: Cover(Balls(np.zeros((1, 5)), np.ones(1), np.array([9]), np.ones(1)))),
        ("identify", lambda points, _: Verdict(np.zeros(len(points), int), np.full(len(points), np.nan))),
        ("discover", lambda batch, *_: np.full(len(batch.labels), 9)),
        ("select", lambda *_: [Choice(0), Choice(0)]),
    ],
)
def test_a_step_that_breaks_the_protocol_is_named(step, answer):
    method = Centroids()
    setattr(method, step, answer)
    with pytest.raises(InputError, match=f"Centroids.{step}"):
        ContinualFeatureSelector(method).fit(*planted()).partial_fit(planted(seed=1)[0])


def test_our_methods_and_scikit_learns_clusterers_are_stored_with_their_settings(tmp_path):
    method = GBNRS(purity=np.float64(0.85), clusterer=DBSCAN(0.5, min_samples=4))
    arguments = {"keep": ["n1"], "ranges": {0: (-5, 15)}, "max_features": 4, "random_state": 3}
    ContinualFeatureSelector(method, **arguments).fit(*planted()).save(tmp_path / "plant.kb")
    params = load(tmp_path / "plant.kb").get_params()
    assert (params["method__purity"], params["method__clusterer__min_samples"]) == (0.85, 4)
    assert {name: params[name] for name in arguments} == arguments


def test_an_own_clusterer_is_never_stored(tmp_path):
    class Mine(DBSCAN):
        pass

    ContinualFeatureSelector(GBNRS(clusterer=Mine())).fit(*planted()).save(tmp_path / "plant.kb")
    with pytest.raises(InputError, match="Pass the method again"):
        load(tmp_path / "plant.kb")
    assert len(load(tmp_path / "plant.kb", method=GBNRS(clusterer=Mine())).classes_) == 3


@pytest.mark.parametrize(("saved", "given"), [("adaptive", "gbnrs"), (GBNRS(), HNRS()), (Centroids(), "adaptive")])
def test_another_kind_of_method_cannot_carry_on(saved, given, tmp_path):
    ContinualFeatureSelector(saved).fit(*planted()).save(tmp_path / "plant.kb")
    with pytest.raises(InputError, match="cannot carry it on"):
        load(tmp_path / "plant.kb", method=given)


def test_a_file_cannot_point_a_clusterer_at_a_folder_of_pickles(tmp_path):
    described = registry.describe(GBNRS(clusterer=AgglomerativeClustering(3, memory=str(tmp_path))))
    clusterer = registry.revive(described).clusterer
    assert (clusterer.n_clusters, clusterer.memory) == (3, None)
