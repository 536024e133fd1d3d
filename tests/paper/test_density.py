import numpy as np
import pytest
from sklearn.cluster import DBSCAN

from everselect.methods.published.density import dbscan


@pytest.mark.parametrize(
    ("n_rows", "n_axes", "levels", "radius", "min_rows"),
    [
        (4500, 2, 1024, 0.015, 5),
        (700, 3, 16, 0.125, 10),
        (900, 6, 1024, 0.3, 4),
        (300, 2, 2, 0.3, 10),
        (9, 1, 1, 1, 10),
    ],
)
def test_labels_are_those_of_scikit_learn(n_rows, n_axes, levels, radius, min_rows):
    points = np.random.default_rng(0).integers(levels, size=(n_rows, n_axes)) / levels
    expected = DBSCAN(radius, min_samples=min_rows).fit_predict(points)
    assert dbscan(points, radius, min_rows).tolist() == expected.tolist()
