import numpy as np
import pytest
from reference_data import scaled

from everselect.baselines import StaticGBNRS, StaticHNRS
from everselect.errors import InputError


@pytest.mark.parametrize(
    ("name", "sigma", "subset"),
    [
        ("iris", 0.5, [2, 3]),
        ("iris", 2, [2, 3]),
        ("wine", 0.5, [0, 2, 3, 6, 10, 11, 12]),
        ("wine", 1, [0, 5, 9, 10, 11, 12]),
        ("wine", 2, [0, 5, 6, 8, 9, 10, 11, 12]),
    ],
)
def test_hnrs_reference_values(name, sigma, subset):
    assert StaticHNRS(sigma).fit(*scaled(name)).order_.tolist() == subset


def gbnrs_subsets(name, n_seeds, **settings):
    X, y = scaled(name)
    return [StaticGBNRS(random_state=seed, **settings).fit(X, y).order_.tolist() for seed in range(n_seeds)]


def test_gbnrs_tends_to_the_authors_subsets_at_their_threshold():
    assert gbnrs_subsets("iris", 10, threshold=0.95) == [[3]] * 10
    assert gbnrs_subsets("wine", 10, threshold=0.95).count([11, 12]) > 5


@pytest.mark.parametrize(("name", "fewest", "most"), [("iris", 2, 4), ("wine", 3, 8)])
def test_gbnrs_tends_to_the_reference_sizes_when_balls_must_stay_pure(name, fewest, most):
    assert sum(fewest <= len(subset) <= most for subset in gbnrs_subsets(name, 20)) >= 17


def test_a_lower_purity_keeps_fewer_features():
    loose, strict = (np.mean([len(subset) for subset in gbnrs_subsets("wine", 10, purity=p)]) for p in (0.65, 1))
    assert loose < strict


def test_a_bad_seed_is_refused():
    with pytest.raises(InputError, match="random_state is -1"):
        StaticGBNRS(random_state=-1).fit(*scaled("iris"))
