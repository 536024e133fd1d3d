import numpy as np
import pytest

from everselect.geometry.splitting import small_balls


@pytest.mark.parametrize("levels", [1, 3, 1000])
@pytest.mark.parametrize("most_rows", [1, 6])
def test_balls_are_pure_and_small_with_the_centre_and_radius_of_their_members(levels, most_rows):
    rng = np.random.default_rng(0)
    points = (rng.integers(levels, size=(300, 5)) / levels).astype(np.float32)
    labels, weights = rng.choice([0, 2, 5], 300, p=[0.9, 0.09, 0.01]), rng.random(300)
    balls, homes = small_balls(points, labels, weights, most_rows)
    assert balls.labels[homes].tolist() == labels.tolist()
    assert balls.labels.tolist() == sorted(balls.labels)
    for ball, (center, radius, label, size) in enumerate(zip(*balls, strict=True)):
        members = points[homes == ball]
        assert 1 <= len(members) <= min(most_rows, 1 + (labels == label).sum() // 10)
        assert center == pytest.approx(members.mean(axis=0), abs=1e-6)
        assert radius == pytest.approx(np.linalg.norm(members - center, axis=1).max(), abs=1e-6)
        assert size == pytest.approx(weights[homes == ball].sum())


def test_a_split_follows_the_gap():
    places = np.random.default_rng(0).permutation(np.repeat(np.arange(16), 5))
    points = (2.0**places + np.linspace(0, 0.01, 80))[:, None].astype(np.float32)
    homes = small_balls(points, np.zeros(80, int), np.ones(80), 5)[1]
    assert len(set(zip(places, homes, strict=True))) == len(set(homes)) == 16
