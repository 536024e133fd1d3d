import numpy as np
import pytest

from everselect.geometry.compute import threads
from everselect.geometry.nearest import nearest, neighbors, rough_distances


def plain_neighbors(points, centers, k):
    points, centers = (part.astype(np.float32).astype(float) for part in (points, centers))
    distances = np.array([np.sqrt(((centers - point) ** 2).sum(axis=1)) for point in points])
    indices = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return indices, np.take_along_axis(distances, indices, axis=1)


@pytest.mark.parametrize("k", [1, 5, 100])
@pytest.mark.parametrize(("n_centers", "n_axes"), [(1, 3), (7, 1), (64, 2), (65, 17), (700, 5), (300, 200)])
def test_ties_and_duplicates_go_to_the_lowest_index(n_centers, n_axes, k):
    rng = np.random.default_rng(0)
    points, centers = (rng.integers(4, size=(n, n_axes)).astype(float) for n in (250, n_centers))
    indices, distances = neighbors(points, centers, k)
    expected_indices, expected_distances = plain_neighbors(points, centers, k)
    np.testing.assert_array_equal(indices, expected_indices)
    np.testing.assert_allclose(distances, expected_distances, rtol=1e-6)


@pytest.mark.parametrize("k", [1, 8])
@pytest.mark.parametrize(("scale", "offset", "stray"), [(1, 0, 0), (1e-4, 1, 0), (1, 1e4, 0), (1e-6, 0, 1e12)])
def test_rounding_in_the_shortlist_loses_no_neighbour(scale, offset, stray, k):
    rng = np.random.default_rng(1)
    points, centers = (rng.normal(size=(n, 12)) * scale + offset * rng.integers(2, size=(n, 1)) for n in (200, 500))
    points[0, 0] += stray
    centers[0, 1] += stray
    np.testing.assert_allclose(neighbors(points, centers, k)[1], plain_neighbors(points, centers, k)[1], rtol=1e-5)


def test_a_centre_is_at_distance_zero_from_itself():
    centers = np.random.default_rng(2).normal(size=(200, 30)) + 100
    indices, distances = nearest(centers, centers)
    assert indices.tolist() == list(range(200))
    assert not distances.any()


def test_an_answer_depends_on_neither_the_other_rows_nor_the_threads():
    rng = np.random.default_rng(3)
    points, centers = rng.normal(size=(3000, 40)), rng.normal(size=(1000, 40))
    with threads(2):
        together = neighbors(points, centers, 3)
    for i in range(0, 3000, 300):
        alone = neighbors(points[i : i + 1], centers, 3)
        assert all((one[0] == many[i]).all() for one, many in zip(alone, together, strict=True))


def test_huge_values_and_no_points_are_fine():
    centers = np.array([[0.0], [1e300]])
    indices, distances = nearest(np.array([[1e200], [-1e300]]), centers)
    assert indices.tolist() == [1, 0]
    assert np.isfinite(distances).all()
    assert nearest(np.empty((0, 1)), centers)[0].shape == (0,)


def test_rough_distances_are_near_the_true_ones_far_from_the_origin():
    rng = np.random.default_rng(0)
    points, cloud = (1e4 + rng.normal(size=(n, 20)).astype(np.float32) for n in (300, 50))
    cloud[7] = 0
    np.testing.assert_allclose(rough_distances(points, cloud), nearest(points, cloud)[1], rtol=1e-4)
