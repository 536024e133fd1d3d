"""What a stored row knows about itself."""

import numpy as np
import polars as pl
import pytest
from planted import animals, known, planted

from everselect import GBNRS, Chunks, ContinualFeatureSelector, EverselectWarning, InputError, load
from everselect.knowledge.rows import Source


def keyed(X, first=0):
    serials = np.arange(first, first + len(X))
    return X.assign(run=serials // 50, serial=[f"{serial:06}" for serial in serials])


def test_a_stored_row_has_its_address_group_and_id_however_the_batch_is_cut(tmp_path, content):
    X, y = planted()
    batches = [keyed(X), keyed(planted(known(900, leak=50), seed=1)[0], 1000)]
    whole, cut = (ContinualFeatureSelector(group="run", row_id="serial").fit(batches[0], y) for _ in range(2))
    cut.partial_fit(Chunks(lambda: pl.from_pandas(batches[1]).iter_slices(700)))
    assert content(whole.partial_fit(batches[1])) == content(cut)
    assert whole.get_feature_names_out().tolist() == ["a", "b", "n0"]

    whole.save(tmp_path / "plant.kb")
    rows = load(tmp_path / "plant.kb").knowledge_.stored
    for period, batch in enumerate(batches):
        own = rows.take(rows.periods == period)
        given = batch.iloc[own.positions]
        np.testing.assert_array_equal(own.values[:, :5], given.iloc[:, :5])
        assert own.ids.tolist() == given.serial.tolist()
        assert len(set(zip(own.groups, given.run, strict=True))) == len(set(own.groups)) == given.run.nunique()


def test_a_method_sees_the_keys_and_a_batch_may_lack_its_group():
    class Spy(GBNRS):
        def discover(self, batch, known, cover, context):
            seen.extend([batch, known, context])
            return super().discover(batch, known, cover, context)

    X, y = planted()
    X.insert(0, "run", np.arange(300) // 100)
    for table, lacking in [(X, X.iloc[:, 1:]), (X.to_numpy(), X.to_numpy()[:, 1:])]:
        seen = []
        ContinualFeatureSelector(Spy(), group=0, alarm_rate=0.05, min_class_size=7).fit(table, y).partial_fit(
            lacking, force=True
        )
        batch, members, context = seen
        assert (set(batch.groups), batch.given.any(), batch.positions.tolist()) == ({-1}, False, list(range(300)))
        assert (len(set(members.groups) - {-1}), members.given.all()) == (3, True)
        assert (context.alarm_rate, context.min_class_size, set(context.source)) == (0.05, 7, {1, 2, 3, 4, 5})


def test_a_batch_without_its_row_ids_says_so():
    X, y = planted()
    selector = ContinualFeatureSelector(group="run", row_id="serial").fit(keyed(X), y)
    assert len(selector.predict(X)) == 300
    with pytest.warns(EverselectWarning, match="'serial', is absent"):
        selector.partial_fit(X + 0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"group": "nope"}, "no column 'nope'"),
        ({"group": "a", "keep": "a"}, "both `keep` and `group`"),
        ({"group": "a", "row_id": 0}, "both `group` and `row_id`"),
        ({"group": ["a", "b"]}, "group must be None or one column"),
        ({"row_id": ["a", "b"]}, "row_id must be None or one column"),
        ({"alarm_rate": 0}, "alarm_rate must"),
        ({"alarm_rate": "1%"}, "alarm_rate must"),
        ({"min_class_size": 2.5}, "min_class_size must"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        ContinualFeatureSelector(**arguments).fit(*planted())


def test_a_label_has_its_source(fitted):
    X, y = planted(known(leak=60), seed=1)
    told = np.flatnonzero(y == "leak")[:5]
    rows = fitted.partial_fit(X, np.where(np.isin(np.arange(len(y)), told), y, None)).knowledge_.sample
    assert set(rows.sources[rows.periods == 0]) == {Source.GIVEN}
    rows = rows.take(rows.periods == 1)
    assert rows.positions[rows.sources == Source.GIVEN].tolist() == told.tolist()
    assert set(y[rows.positions[rows.sources == Source.PROPAGATED]]) == {"leak"}
    assert set(y[rows.positions[rows.sources == Source.INFERRED]]) == set(known())


def test_a_small_group_waits_until_it_has_min_class_size_rows(method):
    selector = ContinualFeatureSelector(method, min_class_size=50).fit(*animals("Dog", "Bird"))
    X = animals("Dog", "Swan", n=25)[0]
    first, second = selector.partial_fit(X).partial_fit(X).history_[1:]
    assert (first.new_classes, first.n_pending, second.new_classes, second.n_pending) == ([], 25, ["new-1"], 0)


def test_what_stands_in_for_a_broken_column_is_neither_stored_nor_shown(fitted):
    with pytest.warns(EverselectWarning, match="'n2' is stuck"):
        fitted.partial_fit(planted(known(leak=50), seed=1)[0].assign(n2=1000.0))
    rows = fitted.knowledge_.sample
    leaks = rows.take(rows.labels == 3)
    assert leaks.n_rows >= 45
    assert np.isnan(leaks.values).mean(axis=0).tolist() == leaks.unmeasured.mean(axis=0).tolist() == [0, 0, 0, 0, 1]
    assert [difference.column for difference in fitted.class_reasons_[0].differences] == ["n0"]

    X, y = planted(known(leak=50), seed=2)
    assert fitted.partial_fit(X).history_[-1].findings == []
    assert (fitted.labels_[y == "leak"] == "new-1").mean() > 0.9
