import numpy as np
import pytest
from scipy.spatial.distance import cdist

from everselect.methods.published.placing import least_scaled


def grid(n_rows, seed, offset):
    """Points with exact squared distances, so that many tie."""
    points = np.random.default_rng(seed).integers(8, size=(n_rows, 4)) / 8
    points[::2] += offset
    return points


@pytest.mark.parametrize("offset", [0, 2.0**14, 2.0**30])
def test_the_least_scaled_distance_is_that_of_measuring_every_pair(offset):
    points, centers = grid(600, 0, offset), grid(150, 1, offset)
    scales = 4.0 ** np.random.default_rng(2).choice([-3, 0, 1, 40], 150)
    scaled = cdist(points, centers, "sqeuclidean") * scales
    best, least = least_scaled(points, centers, scales)
    assert best.tolist() == scaled.argmin(axis=1).tolist()
    assert least.tolist() == scaled.min(axis=1).tolist()
