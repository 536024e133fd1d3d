import numpy as np
import pytest
from scipy.sparse import csr_array

from everselect.geometry.graph import between, communities


def planted(seed, sizes=(30, 12, 20, 8)):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    edges = rng.random((len(truth),) * 2) < np.where(truth == truth[:, None], 0.9, 0.01)
    weights = np.triu(edges * rng.uniform(0.5, 1, edges.shape), 1)
    return weights + weights.T, truth


@pytest.mark.parametrize("seed", range(3))
def test_planted_communities_are_recovered(seed):
    weights, truth = planted(seed)
    groups = communities(csr_array(weights), 1.0)
    assert np.array_equal(groups == groups[:, None], truth == truth[:, None])


def test_nodes_without_edges_stay_alone():
    assert communities(csr_array((3, 3)), 1.0).tolist() == [0, 1, 2]


def test_edges_between_groups_are_summed():
    weights, truth = planted(0)
    expected = [[weights[truth == a][:, truth == b].sum() for b in range(4)] for a in range(4)]
    assert between(csr_array(weights), truth).toarray() == pytest.approx(np.array(expected))
