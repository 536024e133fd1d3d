"""The trees on plain arrays, against a walk in plain Python."""

import numpy as np
import pytest

from everselect.knowledge.folds import N_FOLDS, folds
from everselect.model import trees as kernels
from everselect.model.training import Examples, Training


def training_on(points, labels, own_folds=None, seed=0, n_trees=16):
    """Every tree gets every row, unless folds are given."""
    own_folds = np.full(len(labels), N_FOLDS) if own_folds is None else own_folds
    return Training(
        points, Examples(labels.astype(np.int32), own_folds, np.ones(len(labels))), seed, n_trees // N_FOLDS
    )


def forest(points, labels, n_trees=16, seed=0):
    return training_on(points, labels, None, seed, n_trees).model().trees


def vote(trees, points):
    votes = kernels.vote(trees, points, 0.0, np.ones((len(points), len(trees.class_weights)), np.float32))
    return votes / votes.sum(axis=1, keepdims=True)


def leaf_class(axes, thresholds, children, point, node=0):
    while axes[node] >= 0:
        node = children[node] + (point[axes[node]] > thresholds[node])
    return -1 - axes[node]


def plain_vote(trees, points):
    votes = np.zeros((len(points), len(trees.class_weights)))
    for tally, point in zip(votes, points, strict=True):
        for root, weight in zip(trees.roots, trees.weights, strict=True):
            label = leaf_class(trees.axes, trees.thresholds, trees.children, point, root)
            tally[label] += weight * trees.class_weights[label]
    return votes / votes.sum(axis=1, keepdims=True)


def overlapping(seed, n_rows=300, n_classes=4):
    rng = np.random.default_rng(seed)
    labels = np.append(np.arange(n_classes), rng.geometric(0.5, n_rows - n_classes) % n_classes)
    return rng.normal(size=(n_classes, 5))[labels] + rng.normal(size=(n_rows, 5)), labels


@pytest.mark.parametrize("n_asked", [0, 1, 64, 150])
def test_the_kernel_votes_as_a_plain_walk_does(n_asked):
    trees, asked = forest(*overlapping(0)), overlapping(1)[0][:n_asked]
    np.testing.assert_allclose(vote(trees, asked), plain_vote(trees, asked))


@pytest.mark.parametrize("seed", range(3))
def test_stopping_early_gives_the_same_class(seed):
    model, asked = training_on(*overlapping(seed), n_trees=64).model(), overlapping(seed, 3000)[0]
    whole, early = model.odds(asked), model.odds(asked, until_decided=True)
    assert (early.argmax(axis=1) == whole.argmax(axis=1)).all()
    assert not np.allclose(early, whole), "no row stopped early, so nothing was tested"


@pytest.mark.parametrize("n_classes", [1, 2, 7, 100])
def test_leaves_are_pure_on_the_training_rows(n_classes):
    rng = np.random.default_rng(n_classes)
    points, labels = rng.normal(size=(400, 3)), rng.permutation(400) % n_classes
    assert (vote(forest(points, labels), points) == np.eye(n_classes)[labels]).all()


def test_a_tree_reads_only_its_own_rows_and_axes():
    points, labels = overlapping(0)
    rows = np.flatnonzero(labels != 1)
    axes = kernels.grow(points.T.copy(), labels.astype(np.int32), rows, np.array([1, 3]), 0)[0]
    assert set(axes[axes >= 0]) == {1, 3}
    assert set(-1 - axes[axes < 0]) == {0, 2, 3}


def test_identical_rows_with_conflicting_labels_go_to_the_most_common():
    points = np.repeat([[0.0, 0.0], [0.0, 1.0]], [40, 200], axis=0)
    labels = np.repeat([0, 1, 0, 1], [30, 10, 40, 160])
    trees = forest(points, labels)
    assert vote(trees, points[[0, -1]]).tolist() == [[1, 0], [0, 1]]
    assert len(trees.axes) == 3 * len(trees.roots)


def test_constant_columns_give_a_single_leaf():
    trees = forest(np.ones((50, 4)), np.repeat([0, 1], [10, 40]))
    assert trees.axes.tolist() == [-2] * len(trees.roots)
    assert vote(trees, np.zeros((1, 4))).tolist() == [[0, 1]]


def test_one_telling_column_is_found_among_constant_ones():
    labels = np.arange(200) % 2
    points = np.zeros((200, 100))
    points[:, 57] = labels
    assert vote(forest(points, labels), points)[np.arange(200), labels].min() > 0.8


def test_sparse_columns_are_learned():
    """Each row has one of its class's twenty words, so two rows of different classes agree in nearly all columns."""
    labels = np.arange(600) % 3
    points = np.eye(60)[20 * labels + np.random.default_rng(0).integers(20, size=600)]
    assert np.mean(vote(forest(points, labels), points).argmax(axis=1) == labels) > 0.99


def test_held_out_votes_come_from_trees_that_never_saw_the_row():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(400, 3)), rng.integers(2, size=400)
    training = training_on(points, labels, np.arange(400) % N_FOLDS, n_trees=32)
    trees = training.model().trees
    assert np.mean(vote(trees, points).argmax(axis=1) == labels) == 1
    assert 0.4 < np.mean(training.held_out_odds(np.arange(400)).argmax(axis=1) == labels) < 0.6


def test_folds_are_stretches_of_each_class_and_keep_groups_whole():
    labels, periods = np.repeat([0, 1, 2], [80, 80, 1]), np.append(np.tile(np.arange(4), 40), [0])
    groups = np.where(labels == 1, np.arange(161) % 8, -1)
    own = folds(labels, periods, np.arange(161), groups)
    assert (own[labels == 0] == periods[labels == 0]).all()
    assert [len(set(own[groups == group])) for group in range(8)] == [1] * 8
    assert np.bincount(own[labels == 1]).tolist() == [20] * N_FOLDS
    assert (own[labels == 2] == N_FOLDS).all()


def test_a_tree_without_axes_is_a_single_leaf():
    """That is so when no column is selected."""
    trees = forest(np.empty((50, 0)), np.arange(50) % 2)
    assert len(trees.axes) == len(trees.roots) and (trees.axes < 0).all()
