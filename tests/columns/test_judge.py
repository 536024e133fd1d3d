"""The judge's two models, against plain versions that start afresh for each set of axes."""

import numpy as np
import pytest
from scipy.special import softmax

from everselect.methods import Members
from everselect.methods.adaptive.selection.judge import Judge
from everselect.methods.adaptive.selection.sample import Sample

UNITS = [(j,) for j in range(5)]


@pytest.fixture(scope="module")
def judge():
    rng, labels = np.random.default_rng(0), np.arange(150) % 3
    points = (rng.uniform(-1, 1, (150, 5)) + rng.normal(scale=0.4, size=(3, 5))[labels]) @ (np.eye(5) + 0.15)
    members = Members(points, labels, np.ones(150), np.zeros(150, int), np.zeros(150, bool), np.arange(150))
    return Judge.of(Sample(members, np.arange(5), [], UNITS))


def plain_normal(sample, row, axes):
    others = sample.folds != sample.folds[row]
    classes = [sample.scores[others & (sample.labels == label)][:, axes].astype(float) for label in range(3)]
    covariances, deviances = [np.atleast_2d(np.cov(rows.T)) for rows in classes], []
    for rows, own in zip(classes, covariances, strict=True):
        share = 0.25 * (len(rows) - 1) / (len(rows) + 3)
        covariance = share * own + (1 - share) * np.mean(covariances, axis=0) + 0.02 * np.eye(len(axes))
        offset = sample.scores[row, axes] - rows.mean(axis=0)
        deviances.append(offset @ np.linalg.solve(covariance, offset) + np.linalg.slogdet(covariance)[1])
    return softmax(-0.5 * np.array(deviances) / (1 + 0.1 * len(axes)))[sample.labels[row]]


def plain_vote(sample, row, axes):
    others = sample.folds != sample.folds[row]
    squares = np.square(sample.scores[others][:, axes] - sample.scores[row, axes]).sum(axis=1).astype(float)
    votes = np.bincount(sample.labels[others], (squares + 1 + 0.3 * len(axes)) ** -8) / np.bincount(
        sample.labels[others]
    )
    return votes[sample.labels[row]] / votes.sum()


def plain_credits(judge, axes):
    rows = judge.rows[judge.weights > 0]
    return [
        (plain_normal(judge.sample, row, axes) ** 0.75 + plain_vote(judge.sample, row, axes) ** 0.75) / 2
        for row in rows
    ]


def test_adding_trying_and_removing_give_the_plain_credits(judge):
    real, two = judge.weights > 0, judge.plus([(3,), (0,)])
    tried = two.normal_credits_with(UNITS[1:3]) + two.vote_credits_with(UNITS[1:3])
    for credits, axes in [
        (two.credits, [3, 0]),
        (tried[1], [3, 0, 2]),
        (two.plus([(2,)]).credits, [3, 0, 2]),
        (two.plus([(2,), (4,)]).credits_without([(0,), (4,)])[0], [3, 2, 4]),
    ]:
        np.testing.assert_allclose(credits[real], plain_credits(judge, axes), atol=5e-3)


def test_without_columns_the_recall_is_that_of_chance(judge):
    assert judge.recall == pytest.approx(1 / 3)
