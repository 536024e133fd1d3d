import numpy as np
import pytest
from scipy.spatial.distance import cdist

from everselect.geometry.compute import threads
from everselect.methods.published.kmeans import k_means, split_until_pure


def plain_k_means(points, groups, iterations):
    for _ in range(iterations + 1):
        centers = [points[groups == group].mean(axis=0) for group in np.unique(groups)]
        groups = cdist(points, centers, "sqeuclidean").argmin(axis=1)
    return np.unique(groups, return_inverse=True)[1]


def split(points, labels, purity=1.0):
    draws = np.random.default_rng(0).random((len(points), 2))
    return split_until_pure(np.array(points, float), np.array(labels), purity, draws)


@pytest.mark.parametrize("iterations", [0, 1, 100])
@pytest.mark.parametrize(("n_rows", "n_axes", "n_groups"), [(300, 1, 60), (400, 20, 30), (4500, 3, 25)])
def test_k_means_matches_lloyd(iterations, n_rows, n_axes, n_groups):
    rng = np.random.default_rng(0)
    points, groups = rng.random((n_rows, n_axes)), rng.integers(n_groups, size=n_rows)
    with threads(2):
        found = k_means(points, groups, iterations)
    assert found.tolist() == plain_k_means(points, groups, iterations).tolist()


def test_groups_on_the_same_spot_merge():
    points = np.tile(np.random.default_rng(0).random(37), (50, 1))
    assert k_means(points, np.repeat([0, 1, 2], [30, 13, 7]), 0).tolist() == [0] * 50


def test_a_row_midway_goes_to_the_lower_group():
    assert k_means(np.array([[0.0], [1.0], [3.0]]), np.array([0, 1, 1]), 0).tolist() == [0, 0, 1]


def test_one_split_is_a_fixed_point_of_two_means():
    points = np.random.default_rng(0).random((200, 2)) * [3, 1]
    groups = split(points, (points[:, 0] > 1.5).astype(int), purity=0.8)
    assert groups.max() == 1
    assert groups.tolist() == plain_k_means(points, groups, 0).tolist()


@pytest.mark.parametrize("purity", [0.65, 1.0])
def test_every_ball_reaches_the_purity(purity):
    rng = np.random.default_rng(0)
    points, labels = rng.integers(5, size=(500, 3)), rng.integers(3, size=500)
    groups = split(points, labels, purity)
    for group in range(groups.max() + 1):
        counts = np.bincount(labels[groups == group])
        assert counts.max() / counts.sum() >= purity


def test_identical_rows_leave_one_by_one_until_the_rest_is_pure():
    assert split(np.ones((5, 2)), [0, 0, 1, 1, 1]).tolist() == [0, 1, 2, 2, 2]
