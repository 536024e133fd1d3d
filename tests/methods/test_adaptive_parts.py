"""The compiled parts of `adaptive`, each beside a plain version."""

import numpy as np
import pytest
from scipy import stats

from everselect.geometry.statistics import class_evidence, distinct, extent, group_means
from everselect.methods.adaptive.space.covering import complete
from everselect.methods.adaptive.space.metric import Metric


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_metric_has_one_slope_inside_the_range_and_another_outside(rng):
    points = rng.normal(0.5, 1, (50, 3))
    points[0, 0] = np.nan
    slopes, idle = (np.array([0.1, 2, 0]), np.array([3, 2, 0.0])), np.array([2, 1, 0.0])
    metric = Metric(np.zeros(3), np.ones(3), *slopes, np.array([0, 0, 4.0]), np.full(3, 0.5), idle, np.array([0.7]))
    held = points.clip(0, 1)
    expected = metric.inside * held + metric.outside * (points - held) + metric.step * (points != held)
    offsets = np.nan_to_num((held - 0.5) * idle)
    expected += offsets * np.maximum(0, 1 - 0.7 / np.linalg.norm(offsets, axis=1, keepdims=True))
    np.testing.assert_allclose(metric(points), expected, atol=1e-5)


def test_gaps_are_filled_from_the_donor_nearest_in_the_other_axes(rng):
    points, donors = rng.random((40, 6), np.float32), rng.random((25, 6), np.float32)
    points[:, 1:][rng.random((40, 5)) < 0.3] = np.nan
    nearest = np.nansum((points[:, None] - donors) ** 2, axis=2).argmin(axis=1)
    assert np.array_equal(complete(points.copy(), donors), np.where(np.isnan(points), donors[nearest], points))


@pytest.mark.parametrize("labelled", [False, True])
def test_distinct_rows_are_those_of_a_dictionary(rng, labelled):
    points, labels = rng.choice([-1, 0.5, 1], (300, 4)), rng.integers(2, size=300) * labelled
    keys = [(*row, label) for row, label in zip(points, labels, strict=True)]
    order = list(dict.fromkeys(keys))
    found = distinct(points, labels if labelled else None)
    assert found.firsts.tolist() == [keys.index(key) for key in order]
    assert found.copy_of.tolist() == [order.index(key) for key in keys]
    assert found.counts.tolist() == [keys.count(key) for key in order]


def test_the_extent_leaves_a_stray_value_out():
    points = np.column_stack([np.linspace(0, 1, 101), np.full(101, 3.0)])
    points[-1] = 999
    limits = extent(points)
    assert (limits.low[0], limits.high[0], limits.median[0]) == pytest.approx((0, 1.48, 0.5))
    assert limits.flat.tolist() == [False, True]


def test_class_evidence_is_the_normal_score_of_an_f_test(rng):
    labels = np.arange(120) % 4
    points = rng.normal(size=(120, 6)) + labels[:, None] * np.linspace(0, 0.4, 6)
    within = (points - group_means(points, labels)[labels]).var(axis=0)
    expected = stats.norm.isf(stats.f_oneway(*(points[labels == id] for id in range(4))).pvalue)
    assert class_evidence(points.var(axis=0), within, 120, 4) == pytest.approx(expected, abs=0.02, rel=0.04)
