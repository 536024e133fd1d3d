"""What holds in every period, whichever method runs it."""

import pickle

import numpy as np
import pytest
from planted import animals, known, planted

from everselect import GBNRS, Chunks, ContinualFeatureSelector, EverselectWarning, InputError, load


def stream(seed):
    sizes = [known(leak=60), known(10, jam=2), known(leak=20, jam=60), known(20, both=50)]
    return [planted(part, seed=10 * seed + 1 + i)[0] for i, part in enumerate(sizes)]


def in_chunks(X, y, size):
    starts = range(0, len(X), size)
    return Chunks(lambda: (X[i : i + size] if y is None else (X[i : i + size], y[i : i + size]) for i in starts))


def test_the_motivating_example(method):
    selector = ContinualFeatureSelector(method).fit(*animals("Dog", "Bird"))
    assert selector.get_feature_names_out().tolist() in (["wing"], ["mammal"])
    X, y = animals("Dog", "Bird", "Swan")
    record = selector.partial_fit(X).history_[1]
    assert selector.labels_.tolist() == selector.predict(X).tolist() == [name.replace("Swan", "new-1") for name in y]
    assert selector.unknown_.tolist() == (y == "Swan").tolist()
    assert (record.n_rows, record.n_unknown, record.new_classes, record.added_features) == (
        90,
        30,
        ["new-1"],
        ["swims"],
    )


def test_known_rows_are_counted_into_balls_that_do_not_move():
    """Eq. (12), on balls of radius 0.1 around 0.1 and 0.9."""
    selector = ContinualFeatureSelector("gbnrs").fit([[0.0], [2.0], [8.0], [10.0]], ["a", "a", "b", "b"])
    balls = selector.partial_fit([[0.5], [1.5], [1.9], [9.5], [5.0]]).knowledge_.cover.balls
    order = np.argsort(balls.labels)
    assert selector.labels_.tolist() == ["a", "a", "a", "b", "unknown"]
    np.testing.assert_allclose(balls.centers[order, 0], [0.1, 0.9])
    np.testing.assert_allclose(balls.radii, [0.1, 0.1])
    assert balls.sizes[order].tolist() == [5, 3]


def test_the_balls_of_a_new_class_join_the_old_ones():
    """Eq. (13): five rows each at 1.9 and 2.1 make a ball of radius 0.1 around 2."""
    selector = ContinualFeatureSelector("gbnrs").fit([[0.0], [2.0], [8.0], [10.0]], ["a", "a", "b", "b"])
    before = selector.knowledge_.cover.balls
    balls = selector.partial_fit([[19.0], [21.0]] * 5).knowledge_.cover.balls
    assert all(np.array_equal(part[:2], old) for part, old in zip(balls, before, strict=True))
    np.testing.assert_allclose([*balls.centers[2:, 0], *balls.radii[2:], *balls.sizes[2:]], [2, 0.1, 10])


def test_every_method_counts_each_row_into_one_class(method):
    selector = ContinualFeatureSelector(method).fit(*planted()).partial_fit(stream(0)[0])
    for item in selector.knowledge_.classes.items:
        assert item.size == 100 * (not item.discovered) + (selector.labels_ == item.name).sum()
    assert set(selector.knowledge_.cover.balls.labels) == {0, 1, 2, 3}
    assert selector.history_[1].n_pending == (selector.labels_ == "unknown").sum()


def test_pending_rows_form_a_class_later(method):
    selector = ContinualFeatureSelector(method).fit(*animals("Dog", "Bird"))
    swans = animals("Swan", n=2)[0]
    assert selector.partial_fit(swans).labels_.tolist() == ["unknown"] * 2
    for _ in range(11):
        selector.partial_fit(swans)
    assert selector.labels_.tolist() == ["new-1"] * 2
    assert (selector.history_[-1].n_pending, selector.class_reasons_[0].size) == (0, 24)


@pytest.mark.parametrize("seed", range(3))
def test_the_subset_only_grows_by_columns_that_are_needed(method, seed):
    selector = ContinualFeatureSelector(method, random_state=seed).fit(*planted(seed=seed))
    for X in stream(seed):
        before = selector.get_support()
        added = np.flatnonzero(selector.partial_fit(X).get_support() & ~before).tolist()
        assert selector.get_support()[before].all()
        assert sorted(selector.history_[-1].added_features) == X.columns[added].tolist()
        kb = selector.knowledge_
        period = selector._state.period()
        for column in added:  # Eq. (14): beside all the others, the method still asks for it.
            others = [j for j in kb.selected if j != column]
            assert period.method.select(period.members(kb), others, [column], period.context(kb))
    assert {"a", "b", "n0"} <= set(selector.get_feature_names_out())


def test_predict_changes_nothing_and_answers_each_row_on_its_own(method):
    selector = ContinualFeatureSelector(method).fit(*planted()).partial_fit(stream(0)[0])
    before, X = pickle.dumps(selector), planted(known(5, leak=5, jam=5), seed=9)[0]
    for answer in (selector.predict, selector.novelty_score):
        assert answer(X).tolist() == [answer(X[i : i + 1])[0] for i in range(len(X))] == answer(X[::-1])[::-1].tolist()
    assert ((selector.novelty_score(X) > 1) == (selector.predict(X) == "unknown")).all()
    assert pickle.dumps(selector) == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: (X.drop(columns="n1"), None), "lacks the column 'n1'.*retire"),
        (lambda X: (X.to_numpy()[:, 1:], None), "4 features.*expecting 5"),
        (lambda X: (X.assign(b=np.where(X.index == 7, np.inf, X.b)), None), "'b' holds an infinite"),
        (lambda X: (X.assign(b=X.b.astype(object).mask(X.index == 7, "oops")), None), "'b' holds numbers.*'oops'"),
        (lambda X: (X[:0], None), "no rows"),
        (lambda X: (X, ["idle"] * 3), "3 labels for 180 rows"),
        (lambda X: (X, np.zeros((180, 2))), "1d array"),
        (lambda X: (X.rename(columns={"n1": "a"}), None), "More than one column is named 'a'"),
        (lambda X: (X.a, None), "Reshape"),
    ],
)
def test_a_refused_batch_changes_nothing(leaking, spoil, message):
    before = pickle.dumps(leaking)
    with pytest.raises(InputError, match=message):
        leaking.partial_fit(*spoil(stream(1)[0]))
    assert pickle.dumps(leaking) == before


def test_a_failed_refit_keeps_what_was_learned(leaking):
    before = pickle.dumps(leaking)
    with pytest.raises(InputError, match="requires y"):
        leaking.fit(planted()[0], [None] * 300)
    assert pickle.dumps(leaking) == before


def test_a_warning_turned_into_an_error_changes_nothing(fitted):
    with pytest.raises(EverselectWarning, match=r"Ignored.*'extra'"):
        fitted.partial_fit(stream(0)[0].assign(extra=1))
    assert len(fitted.history_) == 1


def test_saving_and_loading_between_periods_equals_never_stopping(method, tmp_path, content):
    running, stopping = (ContinualFeatureSelector(method, sample_size=200).fit(*planted()) for _ in range(2))
    for X in stream(0):
        stopping.save(tmp_path / "plant.kb")
        stopping = load(tmp_path / "plant.kb").partial_fit(X)
        assert running.partial_fit(X).labels_.tolist() == stopping.labels_.tolist()
        assert content(running) == content(stopping)
    assert running.history_ == stopping.history_
    assert running.history_[2].n_pending >= 2


def test_threads_change_no_result(method):
    one, two = (ContinualFeatureSelector(method, n_jobs=n).fit(*planted()) for n in (1, 2))
    X = planted(known(1500, leak=100), seed=1)[0]
    np.testing.assert_array_equal(one.partial_fit(X).novelty_, two.partial_fit(X).novelty_)
    assert one.history_ == two.history_


@pytest.mark.parametrize(("n", "size"), [(20, 1), (100, 37), (1700, 999)])
def test_any_chunking_equals_the_table_in_memory(n, size, content):
    def table(sizes, seed):
        X, y = planted(sizes, seed=seed)
        rng = np.random.default_rng(seed)
        text = np.where(X.index < 40, None, rng.choice(["x", "y"], len(X)))
        return X.assign(row=X.index, n2=X.n2.mask(X.index % 9 == 0), text=text), y

    (X, y), (batch, labels) = table(known(n), 0), table(known(n, leak=40), 1)
    labels = np.where((batch.index % 10 == 0) & (labels != "leak"), labels, None)
    whole, parts = ContinualFeatureSelector(sample_size=500), ContinualFeatureSelector(sample_size=500)
    with pytest.warns(EverselectWarning, match="'row'"):
        whole.fit(X, y), parts.fit(in_chunks(X, y, size))
    whole.partial_fit(batch, labels), parts.partial_fit(in_chunks(batch, labels, size))
    assert content(whole) == content(parts)
    assert whole.labels_.tolist() == parts.labels_.tolist()
    assert whole.predict(batch).tolist() == parts.predict(in_chunks(batch, None, size)).tolist()


def test_the_sample_and_the_pool_stay_bounded():
    class NoClusters:
        def fit_predict(self, points):
            return np.full(len(points), -1)

    selector = ContinualFeatureSelector(GBNRS(clusterer=NoClusters()), sample_size=150).fit(*planted())
    for seed in range(1, 6):
        selector.partial_fit(planted(known(100, leak=150), seed=seed)[0])
    assert np.bincount(selector.knowledge_.sample.labels).tolist() == [50, 50, 50]
    assert selector.knowledge_.pool.n_rows == 200


def test_without_a_sample_size_every_member_is_kept():
    selector = ContinualFeatureSelector("gbnrs", sample_size=None).fit(*planted(known(1500)))
    kb = selector.partial_fit(planted(known(1500, leak=50), seed=1)[0]).knowledge_
    assert kb.sample.n_rows + kb.pool.n_rows == 9050


@pytest.mark.parametrize("method", ["gbnrs", "hnrs"])
def test_max_features_names_the_column_that_it_holds_back(method):
    selector = ContinualFeatureSelector(method, max_features=1).fit(*animals("Dog", "Bird"))
    with pytest.warns(EverselectWarning, match="max_features=1 holds back 'swims'"):
        selector.partial_fit(animals("Dog", "Bird", "Swan")[0])
    assert selector.get_support().sum() == 1


def test_reasons_name_the_classes_and_give_the_users_units(method):
    def in_bar(X):
        return X.assign(n0=X.n0 * 100 + 5000)

    X, y = planted()
    selector = ContinualFeatureSelector(method).fit(in_bar(X), y).partial_fit(in_bar(stream(0)[0]))
    feature = next(reason for reason in selector.feature_reasons_ if reason.name == "n0")
    assert (feature.period, feature.kept) == (1, False)
    assert ("idle", "new-1") in feature.separates
    assert feature.gain > 0
    (found,) = selector.class_reasons_
    assert (found.name, found.nearest, found.size) == ("new-1", "idle", (selector.labels_ == "new-1").sum())
    (difference,) = found.differences
    assert difference.column == "n0"
    assert (difference.value, difference.nearest_value) == pytest.approx((6000, 5000), abs=50)
