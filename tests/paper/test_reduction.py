from functools import partial

import numpy as np
import pytest

from everselect.methods.published.gbnrs import Granulator
from everselect.methods.published.hnrs import Intrusions
from everselect.methods.published.method import Loss, reduce_columns

both_models = pytest.mark.parametrize(
    "build", [Granulator(1, None, 2, 0).build, partial(Intrusions, sigma=2)], ids=["gbnrs", "hnrs"]
)
LABELS = np.repeat([3, 5, 9], 4)


def needed(build, rows, held, candidates, source=None):
    points = np.repeat(np.array(rows, float), 4, axis=0)
    source = np.arange(points.shape[1]) if source is None else np.array(source)
    return reduce_columns(build, points, LABELS, source, held, candidates, until_stable=True)


@both_models
def test_equation_14_adds_one_of_two_copies_and_names_the_classes(build):
    losses = needed(build, [[0, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 1]], [0], [1, 2, 3])
    assert {column: loss.pairs for column, loss in losses.items()} == {3: ((5, 9),)}


@both_models
def test_held_columns_stay_and_unlisted_ones_are_not_read(build):
    rows = [[0, 0, 0], [1, 1, 0], [2, 1, 1]]
    assert list(needed(build, rows, [0], [1, 2])) == []
    assert list(needed(build, rows, [], [1, 2])) == [1, 2]


@both_models
def test_the_axes_of_a_column_go_or_stay_together(build):
    assert list(needed(build, [[0, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1]], [], [2, 7], source=[2, 7, 7, 7])) == [7]


@both_models
def test_one_class_keeps_the_last_column(build):
    points = np.random.default_rng(0).random((9, 3))
    assert list(reduce_columns(build, points, np.zeros(9, int), np.arange(3), [], range(3), until_stable=True)) == [2]


class Scripted:
    """Column 0 is needed only as long as column 1 is there."""

    def __init__(self, columns):
        self.columns = columns

    def narrow(self, axes):
        left = self.columns[axes]
        return Scripted(left) if left.tolist() in ([0, 2], [2]) else Loss(1.0, ())


@pytest.mark.parametrize(("until_stable", "expected"), [(False, [0, 2]), (True, [2])])
def test_a_second_visit_drops_what_a_later_removal_made_redundant(until_stable, expected):
    points, columns = np.tile([0, 1, 2], (12, 1)), np.arange(3)
    kept = reduce_columns(
        lambda rows, _: Scripted(rows[0]), points, LABELS, columns, [], columns, until_stable=until_stable
    )
    assert list(kept) == expected
