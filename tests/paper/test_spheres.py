import numpy as np
import pytest
from reference_data import scaled
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel

from everselect.methods.published.hnrs import Intrusions, Surfaces
from everselect.methods.published.method import Loss
from everselect.methods.published.svdd import SLACK, fit_sphere


def test_equations_4_to_7_count_the_rows_inside_foreign_spheres():
    # Class 0 spans [0, 0.5], class 1 spans [0.3, 1], and class 2 is one point on the surface of class 1.
    points, labels = np.array([[0.3, 0, 0.4, 0.5, 1, 1]]).T, np.array([1, 0, 1, 0, 1, 2])
    assert Intrusions(points, labels, 2).counts.tolist() == [[0, 1, 0], [2, 0, 1], [0, 1, 0]]


def test_equation_8_keeps_an_axis_that_is_constant_within_each_class():
    region = Intrusions(np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 0, 1, 1]), 2)
    assert region.narrow(np.array([0])).counts.sum() == 0
    assert region.narrow(np.array([1])) == Loss(1.0, ((0, 1),))


@pytest.mark.parametrize("sigma", [0.3, 2])
def test_counts_and_places_match_the_formula(sigma):
    X, y = scaled("wine")
    X = X[:, :3]
    spheres = [fit_sphere(X[y == c], sigma) for c in range(3)]
    vectors = [X[y == c][sphere.support] for c, sphere in enumerate(spheres)]
    ratios = np.empty((len(X), 3))
    for c, (sphere, support) in enumerate(zip(spheres, vectors, strict=True)):
        norm = sphere.weights @ rbf_kernel(support, gamma=0.5 / sigma**2) @ sphere.weights
        ratios[:, c] = np.sqrt((1 - 2 * rbf_kernel(X, support, 0.5 / sigma**2) @ sphere.weights + norm) / (1 - norm))
    expected = [[(ratios[y == c, k] <= 1).sum() * (c != k) for k in range(3)] for c in range(3)]
    assert Intrusions(X, y, sigma).counts.tolist() == expected

    owners = np.repeat(range(3), [len(support) for support in vectors])
    weights, norms = np.concatenate([s.weights for s in spheres]), np.array([s.norm for s in spheres])
    held, found = Surfaces(np.vstack(vectors), weights, owners, norms).place(X, sigma)
    assert held.tolist() == ratios.argmin(axis=1).tolist()
    assert found == pytest.approx(ratios.min(axis=1))
    assert found.max() <= 1


@pytest.mark.parametrize(("scale", "sigma"), [(1, 0.01), (1, 0.1), (1, 2), (1, 1000), (1e30, 1e30), (1e-30, 1e-30)])
def test_rough_counts_equal_exact_ones_where_many_rows_lie_on_foreign_surfaces(scale, sigma):
    rng = np.random.default_rng(0)
    X, y = scale * rng.integers(0, 3, (300, 4)) / 3, np.sort(rng.integers(0, 5, 300))
    region = Intrusions(X, y, sigma)
    for k, sphere in enumerate(region.spheres):
        kernel = np.exp(-cdist(X, X[y == k][sphere.support], "sqeuclidean") / (2 * sigma**2))
        inside = (kernel @ sphere.weights >= sphere.norm - SLACK / 2) & (y != k)
        assert region.counts[:, k].tolist() == np.bincount(y[inside], minlength=5).tolist()
    assert region.counts.any()
