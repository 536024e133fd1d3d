"""The function behind `Chunks`: what it may return, and what becomes of its readers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from planted import planted

from everselect import Chunks, ContinualFeatureSelector, InputError

frame, y = planted()
X = frame.to_numpy()


def parts(n_parts, kind=pd.DataFrame):
    return [(kind(X[rows]), y[rows]) for rows in np.array_split(np.arange(len(y)), n_parts)]


@pytest.fixture(params=["fit", "partial_fit"])
def learn(request):
    selector = ContinualFeatureSelector().fit(X + 0.1, y)
    return getattr(selector, request.param)


@pytest.mark.parametrize("n_parts", [1, 3])
@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("wrap", [iter, lambda shared: (part for part in shared)], ids=["bare", "wrapped"])
def test_a_generator_that_does_not_start_afresh_is_refused(learn, wrap, kind, n_parts):
    shared = (part for part in parts(n_parts, kind))
    with pytest.raises(InputError, match="must start afresh"):
        learn(Chunks(lambda: wrap(shared)))


def test_one_iterator_over_equal_parts_is_refused(learn):
    shared = iter(parts(1) * 3)
    with pytest.raises(InputError, match="must start afresh"):
        learn(Chunks(lambda: shared))


def test_parts_that_are_shuffled_anew_are_refused(learn):
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match="same order"):
        learn(Chunks(lambda: [(X[order], y[order]) for order in [rng.permutation(len(y))]]))


@pytest.mark.parametrize("given", [[X], iter([X]), X, "week.csv"])
def test_anything_but_a_function_is_refused(given):
    with pytest.raises(InputError, match=r"takes a function.*Chunks\(lambda"):
        Chunks(given)


@pytest.mark.parametrize("returned", [frame, X, None, "week.csv"])
def test_a_function_that_returns_no_parts_is_refused(learn, returned):
    with pytest.raises(InputError, match="must return or yield the table's parts"):
        learn(Chunks(lambda: returned))


class Reader:
    def __init__(self, parts):
        self.parts, self.closed = iter(parts), False

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.parts)

    def close(self):
        self.closed = True


@pytest.mark.parametrize("refused", [False, True])
def test_every_reader_is_closed(learn, refused):
    given, readers = parts(3), []
    if refused:
        given[1][0].iloc[0, 0] = np.inf

    def read():
        assert all(reader.closed for reader in readers)
        readers.append(Reader(given))
        return readers[-1]

    if refused:
        with pytest.raises(InputError, match="infinite") as _kept:  # Its traceback keeps the pass alive.
            learn(Chunks(read))
    else:
        assert learn(Chunks(read)).history_[-1].n_rows == len(y)
    assert len(readers) >= 2
    assert all(reader.closed for reader in readers)
