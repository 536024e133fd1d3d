import numpy as np
import pytest
from reference_data import scaled
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import OneClassSVM

from everselect.methods.published.svdd import SLACK, fit_sphere, kernel_sums


@pytest.mark.parametrize(
    ("name", "sigma", "radii"),
    [
        ("iris", 0.5, [0.643360, 0.605141, 0.698931]),
        ("iris", 2, [0.228170, 0.194259, 0.254343]),
        ("wine", 0.5, [0.833039, 0.930335, 0.862725]),
        ("wine", 1, [0.562347, 0.727974, 0.632968]),
        ("wine", 2, [0.311477, 0.452393, 0.367120]),
    ],
)
def test_reference_radii(name, sigma, radii):
    X, y = scaled(name)
    assert [(1 - fit_sphere(X[y == c], sigma).norm) ** 0.5 for c in range(3)] == pytest.approx(radii, abs=1e-6)


def test_equations_2_and_3_on_two_ends_and_a_middle():
    sphere = fit_sphere(np.array([[0.0], [0.4], [1.0]]), sigma=1)
    assert sphere.support.tolist() == [0, 2]
    assert sphere.weights == pytest.approx([0.5, 0.5])
    assert 1 - sphere.norm == pytest.approx((1 - np.exp(-0.5)) / 2)


def test_identical_rows_give_one_support_vector_and_no_radius():
    sphere = fit_sphere(np.full((3000, 3), 0.3), sigma=2)
    assert len(sphere.support) == 1
    assert 1 - sphere.norm < SLACK


@pytest.mark.parametrize("sigma", [0.1, 0.5, 2, 10])
@pytest.mark.parametrize(
    ("n_rows", "n_axes", "levels"), [(300, 8, 1000), (1100, 1, 10**6), (1100, 2, 10**6), (1100, 4, 4)]
)
def test_cold_and_warm_solutions_meet_the_conditions_of_optimality(sigma, n_rows, n_axes, levels):
    wider = np.random.default_rng(0).integers(levels, size=(n_rows, n_axes + 1)) / levels
    points = wider[:, 1:]
    for start in (None, fit_sphere(wider, sigma)):
        sphere = fit_sphere(points, sigma, start)
        similarity = rbf_kernel(points, points[sphere.support], gamma=0.5 / sigma**2) @ sphere.weights
        distances = 1 - 2 * similarity + sphere.weights @ similarity[sphere.support]
        assert sphere.weights.min() > 0
        assert sphere.weights.sum() == pytest.approx(1)
        assert distances.max() <= 1 - sphere.norm + SLACK
        assert distances[sphere.support] == pytest.approx(1 - sphere.norm, abs=SLACK)


def test_support_vectors_are_those_of_a_one_class_svm():
    X, y = scaled("wine")
    rows, sigma = X[y == 0], 0.402457
    svm = OneClassSVM(nu=1 / len(rows), gamma=0.5 / sigma**2, tol=1e-10).fit(rows)
    sphere = fit_sphere(rows, sigma)
    assert sphere.support.tolist() == svm.support_.tolist()
    assert sphere.weights == pytest.approx(svm.dual_coef_[0], abs=1e-5)


def test_kernel_sums_match_the_formula():
    rng = np.random.default_rng(0)
    points, vectors, weights = rng.random((700, 5)), rng.random((200, 5)), rng.random(200)
    expected = np.exp(-((points[:, None] - vectors) ** 2).sum(axis=2) / (2 * 0.7**2)) @ weights
    np.testing.assert_allclose(kernel_sums(points, vectors, weights, 0.7), expected, rtol=1e-12)
