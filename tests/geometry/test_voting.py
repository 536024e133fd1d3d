import numpy as np
import pytest

from everselect.geometry.compute import threads
from everselect.geometry.splitting import small_balls
from everselect.methods.adaptive.selection.voting import Vote

SOFTNESS = 0.01


def table(n_rows=200, n_axes=24):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=n_rows)
    points = (rng.random((4, n_axes))[labels] / 4 + rng.random((n_rows, n_axes))).astype(np.float32)
    return points, *small_balls(points, labels, rng.uniform(1, 3, n_rows), 4)


def plain_squares(points, balls, axes):
    return ((points[:, None, axes].astype(float) - balls.centers[None, :, axes]) ** 2).sum(axis=2)


def plain_shares(points, balls, homes, axes):
    votes = balls.sizes / (plain_squares(points, balls, axes) + SOFTNESS) ** 8
    votes[np.arange(len(points)), homes] = 0
    return (votes * (balls.labels == balls.labels[homes, None])).sum(axis=1) / votes.sum(axis=1)


@pytest.mark.parametrize("n_chosen", [0, 1, 3, 18])
def test_trials_and_changes_give_the_shares_of_the_formula(n_chosen):
    points, balls, homes = table()
    vote, chosen, rows = Vote(points, balls, homes, SOFTNESS), list(range(n_chosen)), np.arange(3, 200, 7)
    assert vote.change(np.arange(n_chosen)) == pytest.approx(plain_shares(points, balls, homes, chosen), abs=1e-3)

    trials = [[20], [21, 22, 23], [], [23], [19]]
    expected = [plain_shares(points, balls, homes, chosen + trial)[rows] for trial in trials]
    assert vote.shares(rows, [np.array(trial, int) for trial in trials]) == pytest.approx(np.array(expected), abs=1e-3)

    without = plain_shares(points, balls, homes, chosen[2:])
    assert vote.shares(rows, [np.array(chosen[:2], int)], -1)[0] == pytest.approx(without[rows], abs=1e-3)
    assert vote.change(np.array(chosen[:2], int), -1) == pytest.approx(without, abs=1e-3)


def test_the_rival_is_the_class_of_the_nearest_foreign_ball():
    points, balls, homes = table()
    vote = Vote(points, balls, homes, SOFTNESS)
    vote.change(np.arange(5))
    squares = np.where(balls.labels == balls.labels[homes, None], np.inf, plain_squares(points, balls, range(5)))
    assert vote.rivals(np.arange(200)).tolist() == balls.labels[squares.argmin(axis=1)].tolist()


def test_shares_do_not_depend_on_the_threads():
    points, balls, homes = table(3000)
    results = []
    for n_jobs in (1, 3):
        with threads(n_jobs):
            vote = Vote(points, balls, homes, SOFTNESS)
            results.append([vote.change(np.arange(20)), *vote.shares(np.arange(3000), [[20], [21, 22]])])
    assert np.array_equal(*results)
