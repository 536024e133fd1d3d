import numpy as np
import pytest
from reference_data import scaled

from everselect.baselines import GIRM, NSI, ThreeWayRAR
from everselect.paper.baselines import bandwidth


@pytest.mark.parametrize(
    ("name", "radius", "order", "first", "last"),
    [
        ("iris", 0.05, [2, 3, 0, 1], 1.322659, 0),
        ("iris", 0.2, [2, 3, 1], 6.404927, 3.060624),
        ("wine", 0.05, [9, 6, 11, 2], 12.320693, 0),
        ("wine", 0.1, [9, 12, 6, 0, 4], 14.270929, 0.005593),
        ("wine", 0.15, [9, 12, 6, 0, 4, 1], 17.173267, 0.002483),
    ],
)
def test_nsi_reference_values(name, radius, order, first, last):
    nsi = NSI(radius).fit(*scaled(name))
    assert nsi.order_.tolist() == order
    assert nsi.information_[[0, -1]] == pytest.approx([first, last], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "radius", "order", "n_positive"),
    [
        ("iris", 0.05, [2, 3, 1, 0], 150),
        ("iris", 0.19, [3, 2, 0, 1], 109),
        ("wine", 0.05, [9, 12, 5], 178),
        ("wine", 0.11, [12, 9, 6, 3, 1], 178),
        ("wine", 0.15, [12, 9, 6, 4, 10, 0], 178),
    ],
)
def test_girm_reference_values(name, radius, order, n_positive):
    girm = GIRM(radius).fit(*scaled(name))
    assert (girm.order_.tolist(), girm.n_positive_) == (order, n_positive)


@pytest.mark.parametrize(
    ("name", "radius", "order"), [("iris", 0.05, [1]), ("iris", 0.2, [3, 0]), ("wine", 0.05, [5, 3, 4])]
)
def test_three_way_reference_values(name, radius, order):
    assert ThreeWayRAR(radius).fit(*scaled(name)).order_.tolist() == order


@pytest.mark.parametrize(("radius", "authors"), [(0.1, [9, 12, 6, 8]), (0.15, [9, 12, 5, 1, 10, 8])])
def test_three_way_starts_as_the_authors_do_where_their_approximate_sample_differs(radius, authors):
    assert ThreeWayRAR(radius).fit(*scaled("wine")).order_[:3].tolist() == authors[:3]


def test_three_way_samples():
    for name, widths in {"iris": [1.059862, 1.764282, 1.221801], "wine": [0.402457, 0.367088, 0.336404]}.items():
        X, y = scaled(name)
        assert [bandwidth(X[y == c]) for c in range(3)] == pytest.approx(widths, abs=1e-6)
    assert ThreeWayRAR().fit(*scaled("iris")).sample_.tolist() == [15, 41, 50, 60, 106, 118, 131]
    # The authors' approximate solver keeps 17 rows of class 0; a one-class SVM keeps these 19.
    assert np.bincount(y[ThreeWayRAR().fit(X, y).sample_]).tolist() == [19, 35, 25]


def test_three_way_keeps_one_row_of_a_constant_class():
    assert ThreeWayRAR().fit([[0, 0], [0, 0], [1, 1], [1, 1]], [0, 0, 1, 1]).sample_.tolist() == [0, 2]


def test_girm_breaks_an_empty_positive_region_by_the_fewest_foreign_pairs():
    X = np.array([[7, 0, 0], [7, 1, 1], [7, 0, 1], [7, 1, 0]])
    assert GIRM().fit(X, [0, 0, 1, 1]).order_.tolist() == [1, 2]


def test_girm_stops_at_identical_rows_of_different_classes():
    girm = GIRM().fit([[0, 0], [0, 0], [1, 1]], [0, 1, 1])
    assert (girm.order_.tolist(), girm.n_positive_) == ([0], 1)
