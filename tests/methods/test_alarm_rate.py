"""`alarm_rate` holds for new rows of the known classes, whatever the shape of the table and the kind of its columns."""

import numpy as np
import pytest

from everselect import Adaptive, ContinualFeatureSelector
from everselect.methods.protocol import Context, Members

pytestmark = pytest.mark.filterwarnings("ignore::everselect.EverselectWarning")


def table(kind, rng, n_rows, width):
    """Three classes that differ in the first five columns."""
    y = rng.permutation(np.arange(n_rows) % 3)
    signal, shape = y[:, None] * (np.arange(width) < 5), (n_rows, width)
    kinds = {
        "normal": lambda: rng.normal(size=shape) + 2 * signal,
        "skewed": lambda: rng.lognormal(size=shape) + 4 * signal,
        "yes or no": lambda: rng.random(shape) < rng.uniform(0.1, 0.4, width) + 0.25 * signal,
        "rare flags": lambda: rng.random(shape) < 10 ** rng.uniform(-3, -0.7, width) + 0.35 * signal,
        "counts": lambda: np.log1p(rng.poisson(rng.lognormal(-1, 1.2, width) * (1 + 3 * signal))),
    }
    return kinds[kind]().astype(float), y


@pytest.mark.parametrize("kind", ["normal", "skewed", "yes or no", "rare flags", "counts"])
@pytest.mark.parametrize(("n_rows", "width"), [(21, 30), (60, 6), (60, 1000), (600, 6), (600, 180)])
def test_the_rate_holds_at_every_shape(kind, n_rows, width):
    shares, method = [], Adaptive()
    for rng in map(np.random.default_rng, range(4)):
        X, y = table(kind, rng, n_rows + 300, width)
        members = Members(X[:n_rows], y[:n_rows], np.ones(n_rows), np.zeros(n_rows, int), np.ones(n_rows, bool))
        cover = method.cover(members, None, Context(np.arange(width), np.ones(width, bool), 0, rng, 0))
        shares.append(np.mean(method.identify(X[n_rows:], cover).novelty > 1))
    # One history gives the rate only roughly: thirty rows that calibrate it are 3% each.
    assert np.mean(shares) <= 0.02 + 2 / n_rows


@pytest.mark.parametrize(("kind", "n_rows", "width"), [("normal", 60, 3000), ("yes or no", 1000, 180)])
def test_a_quiet_period_keeps_to_it_too(kind, n_rows, width):
    X, y = table(kind, np.random.default_rng(0), n_rows + 300, width)
    selector = ContinualFeatureSelector(max_features=3).fit(X[:n_rows], y[:n_rows]).partial_fit(X[n_rows:])
    assert selector.unknown_.mean() <= 0.03


def test_classes_stay_apart_on_both_sides_of_a_vast_gap():
    rng, y = np.random.default_rng(0), np.arange(400) % 4
    X = rng.normal(size=(400, 2)) + np.array([[0, 0], [10, 0], [1e9, 0], [1e9 + 10, 0]])[y]
    members = Members(X[:200] / 1e9, y[:200], np.ones(200), np.zeros(200, int), np.ones(200, bool))
    cover = Adaptive().cover(members, None, Context(np.arange(2), np.ones(2, bool), 0, rng, 0))
    assert np.array_equal(cover.balls.labels[Adaptive().identify(X[200:] / 1e9, cover).balls], y[200:])
    assert (Adaptive().identify(np.array([[1 + 3e-8, 0], [0.5, 0]]), cover).novelty > 1).all()
