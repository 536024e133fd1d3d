import numpy as np
import pytest
from scipy.spatial.distance import cdist

from everselect.paper.neighborhoods import Contacts, count_foreign_pairs


def foreign_neighbours(points, labels, radius, euclidean):
    near = cdist(points, points) <= radius if euclidean else cdist(points, points, "chebyshev") < radius
    return near & (labels[:, None] != labels)


def table(levels):
    """Three overlapping classes; on a coarse grid there are copies, and distances of exactly 0.125."""
    rng = np.random.default_rng(levels)
    labels = rng.integers(3, size=700)
    points = np.round((rng.random((3, 4))[labels] / 2 + rng.normal(0, 0.2, (700, 4))) * levels) / levels
    return np.column_stack([points, np.zeros(700)]), labels


@pytest.mark.parametrize("levels", [8, 10**6])
@pytest.mark.parametrize("radius", [0.004, 0.125, 0.4])
@pytest.mark.parametrize(("euclidean", "every_class"), [(False, True), (True, True), (True, False)])
def test_counts_match_all_pairs(levels, radius, euclidean, every_class):
    points, labels = table(levels)
    contacts = Contacts(points, labels, radius, euclidean)
    for added in (2, 4, 0, 3, 1):
        touching, foreign = contacts.probe(every_class)
        for i, column in enumerate(contacts.candidates):
            near = foreign_neighbours(points[:, [*contacts.added, column]], labels, radius, euclidean)
            assert touching[i].tolist() == [near[labels == c].any(axis=1).sum() for c in range(3)]
            if every_class:
                assert foreign[i].tolist() == [near[:, labels == c].any(axis=1).sum() for c in range(3)]
        contacts.add(added)


@pytest.mark.parametrize("levels", [8, 10**6])
def test_foreign_pairs_match_all_pairs(levels):
    points, labels = table(levels)
    assert count_foreign_pairs(points, labels, 0.25) == foreign_neighbours(points, labels, 0.25, True).sum() // 2
