"""Batches that are too large to be shown to a method whole."""

import tracemalloc

import numpy as np
import pytest
from planted import METHODS, planted
from scale.comparing import assert_same, follow, stream

from everselect import Chunks, ContinualFeatureSelector, InputError
from everselect.io.batches import sources


@pytest.mark.parametrize("method", METHODS)
def test_neither_threads_nor_chunks_change_a_result(method, monkeypatch):
    X, y, batch = stream()
    plain = follow(X, y, batch, method=method, n_jobs=1)
    answers = plain.predict(batch), plain.novelty_score(batch)
    assert_same(follow(X, y, batch, method=method, n_jobs=3), plain)
    parts = Chunks(lambda: [batch[:1], batch[:0], batch[1:2999], batch[2999:]])
    assert_same(follow(Chunks(lambda: [(X[:7], y[:7]), (X[7:], y[7:])]), None, parts, method=method), plain)

    monkeypatch.setattr(sources, "_CHUNK_CELLS", 1500)  # So many chunks that the threads share runs of them.
    threaded = follow(X, y, batch, method=method, n_jobs=2)
    assert_same(threaded, plain)
    np.testing.assert_array_equal(threaded.predict(batch), answers[0])
    np.testing.assert_array_equal(threaded.novelty_score(batch), answers[1])


@pytest.mark.parametrize("second", [lambda rows: [rows[:3000]], lambda rows: [rows[:3000], rows[3000:], rows[:5]]])
def test_chunks_that_change_between_passes_are_refused(second):
    X, y, batch = stream()
    selector = ContinualFeatureSelector(sample_size=100).fit(X, y)
    readings = iter([[batch], [batch[:3000], batch[3000:]], second(batch)])
    with pytest.raises(InputError, match="changed between two passes"):
        selector.partial_fit(Chunks(lambda: next(readings)))
    assert len(selector.history_) == 1


def test_the_first_fit_reads_the_rows_once():
    (X, y, _), n_read = stream(), []
    parts = Chunks(
        lambda: (n_read.append(start) or (X[start:][:500], y[start:][:500]) for start in range(0, 4500, 500))
    )
    np.testing.assert_array_equal(ContinualFeatureSelector(sample_size=600).fit(parts).labels_, y)
    assert n_read.count(500) == 1


def clouds(n_rows, seed):
    """Rows of three classes in eight columns, of which the first two tell them apart."""
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((n_rows, 8), np.float32), rng.integers(3, size=n_rows)
    X[:, :2] += 10 * (y[:, None] == [1, 2])
    return X, y


@pytest.mark.parametrize("method", METHODS)
def test_fifty_new_rows_among_very_many_are_found(method):
    selector = ContinualFeatureSelector(method).fit(*clouds(6000, seed=0))
    batch, y = clouds(1_000_000 if method == "adaptive" else 200_000, seed=1)
    new = np.random.default_rng(2).choice(np.flatnonzero(y == 0), 50, replace=False)
    batch[new, 5] += 20
    (found,) = selector.partial_fit(batch).history_[-1].new_classes
    assert (selector.labels_[new] == found).sum() >= (45 if method == "adaptive" else 20)  # DBSCAN calls a rim noise.
    assert (selector.labels_ == found).sum() <= 75


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_of_only_new_rows_stays_in_bounded_memory(method):
    """One distance per pair of rows would take 40 GB. Only the results, a few numbers per row, may grow."""
    X, y = planted()
    shift = np.array([-40, 40, 0, 0, 0])

    def peak(n_parts):
        selector = ContinualFeatureSelector(method, n_jobs=1).fit(X, y)
        rows = Chunks(lambda: (np.random.default_rng(i).normal(shift, 0.5, (20_000, 5)) for i in range(n_parts)))
        tracemalloc.start()
        try:
            assert selector.partial_fit(rows).unknown_.all()
            assert selector.history_[-1].new_classes
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    few, many = peak(1), peak(5)
    assert many < 100e6
    assert many < few + 50 * 100_000
