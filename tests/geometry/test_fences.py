import numpy as np
import pytest

from everselect.geometry import fences
from everselect.geometry.nearest import nearest


def _clouds(rng, apart, n_axes):
    means = rng.normal(scale=apart, size=(6, n_axes))
    groups = np.repeat([0, 2, 3, 4, 7, 9], [1, 99, 50, 50, 150, 50])
    centers = means[np.unique(groups, return_inverse=True)[1]] + rng.normal(size=(400, n_axes))
    points = means[rng.integers(6, size=3000)] + rng.normal(size=(3000, n_axes)) * rng.choice([1, 1, 1, 9], (3000, 1))
    return points, centers, groups


@pytest.mark.parametrize("n_axes", [1, 3, 40])
@pytest.mark.parametrize("apart", [0, 2, 10])
@pytest.mark.parametrize("unit", [np.asarray, np.round, lambda x: x + 1e6, lambda x: x * 1e-22, np.zeros_like])
def test_fences_change_no_answer(n_axes, apart, unit):
    points, centers, groups = _clouds(np.random.default_rng(n_axes), apart, n_axes)
    points, centers = (unit(part).astype(np.float32) for part in (points, centers))
    np.testing.assert_equal(fences.nearest_in_groups(points, centers, groups), nearest(points, centers))


def test_fences_spare_most_pairs_of_groups_that_lie_apart(monkeypatch):
    points, centers, groups = _clouds(np.random.default_rng(0), 10, 40)
    pairs = []
    monkeypatch.setattr(fences, "nearest", lambda a, b: pairs.append(len(a) * len(b)) or nearest(a, b))
    fences.nearest_in_groups(points.astype(np.float32), centers.astype(np.float32), groups)
    assert sum(pairs) < len(points) * len(centers) / 2
