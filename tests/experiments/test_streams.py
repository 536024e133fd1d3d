import numpy as np
import pandas as pd
import polars as pl
import pytest

from everselect.errors import InputError
from everselect.experiments import open_stream


def table(n_classes, per_class=20):
    y = np.repeat(np.arange(n_classes), per_class)
    return np.arange(len(y))[:, None], y


@pytest.mark.parametrize(
    ("n_classes", "initial", "step", "expected"),
    [
        (7, 0.3, 0.1, [2, 1, 1, 1, 1, 1]),  # Zoo in the paper
        (6, 0.3, 0.4, [2, 3, 1]),  # Derm in the paper
        (26, 0.6, 0.4, [15, 11]),
        (25, 0.6, 0.28, [15, 7, 3]),
        (100, 0.29, 1, [29, 71]),
    ],
)
def test_class_counts_follow_the_schedule(n_classes, initial, step, expected):
    stream = open_stream(*table(n_classes), initial=initial, step=step)
    assert [len(period.new_classes) for period in stream] == expected


@pytest.mark.parametrize("returning", [0, 0.4, 0.99])
def test_every_row_arrives_once_and_not_before_its_class(returning):
    X, y = table(7)
    stream = open_stream(X, y, returning=returning)
    assert sorted(np.concatenate([period.rows for period in stream])) == list(range(len(y)))
    seen = set()
    for period in stream:
        assert set(period.y) - seen == set(period.new_classes)
        assert np.array_equal(period.is_new, [label not in seen for label in period.y])
        assert np.array_equal(period.X[:, 0], period.rows)
        assert np.array_equal(period.y, y[period.rows])
        seen |= set(period.y)
    assert sum((~period.is_new).sum() for period in stream) == 6 * int(returning * 20)


def test_the_seed_decides_the_stream():
    def rows(seed):
        return [period.rows.tolist() for period in open_stream(*table(7), returning=0.4, random_state=seed)]

    assert rows(1) == rows(1) != rows(2)


@pytest.mark.parametrize("kind", [pl.DataFrame, lambda data: pd.DataFrame(data, index=range(9, 0, -1))])
def test_a_frame_stays_a_frame(kind):
    X = kind({"position": range(9), "label": list("aaabbbccc")})
    for period in open_stream(X, X["label"]):
        assert type(period.X) is type(X)
        assert list(period.X["position"]) == list(period.rows)
        assert list(period.X["label"]) == list(period.y)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 0, 1, 1], {}, "three classes"),
        ([0, 1, 2, 3], {"initial": 1}, "all 4 classes"),
        ([0, 1, 2, 3], {"step": 10}, "step is 10"),
        ([0, 1, 2, 3], {"returning": 1}, "returning is 1"),
        ([0, 1, 2], {}, "one per row"),
        ([0, 1, 2, np.nan], {}, "missing"),
        (["a", "b", "c", None], {}, "missing"),
    ],
)
def test_bad_input_is_explained(y, options, message):
    with pytest.raises(InputError, match=message):
        open_stream(np.zeros((4, 1)), y, **options)
