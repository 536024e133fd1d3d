import io
from copy import copy
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from everselect import InputError, load, report
from everselect.geometry.balls import Balls
from everselect.report.ballmap import MOST_BALLS, Dots, pooled, project_balls

matplotlib.use("agg")


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_plots_by_period_show_the_records(plant):
    unknown, classes, subset, size = Figure().subplots(4)
    assert report.plot_unknown_share(plant, unknown) is unknown
    assert [bar.get_height() for bar in unknown.patches] == [0, plant.unknown_.mean()]
    assert report.plot_class_count(plant, classes).lines[0].get_ydata().tolist() == [2, 3]
    assert report.plot_subset_size(plant, subset).lines[0].get_ydata().tolist() == [1, 2]
    assert [bar.get_height() for bar in report.plot_class_size(plant, "new-1", size).patches] == [0, 60]
    assert not pyplot.get_fignums()


def test_the_drift_and_the_curve_show_the_selector_s_figures(eventful):
    selector = load(eventful)
    drift, by_count, by_cost = Figure().subplots(3)
    line, reported = report.plot_drift(selector, drift).lines[:2]
    id = selector.knowledge_.classes.require("خامل").id
    assert list(line.get_ydata()) == [
        d.overall.size for record in selector.history_ for d in record.drift if d.class_id == id
    ]
    assert list(reported.get_xdata()) == [2]
    points = selector.curve()
    assert list(report.plot_curve(selector, by_count).lines[0].get_ydata()) == [point.recall for point in points]
    costs = list(report.plot_curve(selector, by_cost, by_cost=True).lines[0].get_xdata())
    assert (costs, costs[-1]) == ([point.cost for point in points], 10)


def test_one_huge_drift_leaves_room_for_the_others(odd, ax):
    selector, records = copy(odd), odd.knowledge_.records
    last = replace(records[-1], drift=[replace(records[-1].drift[0], size=1e6), *records[-1].drift[1:]])
    selector._state = replace(odd._state, kb=replace(odd.knowledge_, records=(*records[:-1], last)))
    report.plot_drift(selector, ax)
    assert (ax.transData + ax.transAxes.inverted()).transform((0, 3))[1] > 0.3


def test_without_axes_a_plot_makes_a_figure(plant):
    ax = report.plot_balls(plant)
    assert pyplot.gcf() is ax.figure
    pyplot.close(ax.figure)
    assert {text.get_text() for text in ax.texts} == {"idle", "running", "new-1"}
    assert sum(len(line.get_xdata()) for line in ax.lines) == len(plant.knowledge_.cover.balls.labels)


def test_an_unknown_class_is_refused(plant, ax):
    with pytest.raises(InputError, match="no class 'nope'"):
        report.plot_class_size(plant, "nope", ax)


def test_dollar_signs_are_no_formula(odd, ax):
    report.plot_class_size(odd, "$\\frac{$ costs $5", ax).figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert ax.get_title("left").endswith("$\\frac{$ costs $5")


def test_the_map_keeps_every_class_and_its_neighbours_whatever_the_method_s_scale(odd):
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [900, 300, 4])
    shape = len(labels), len(odd.knowledge_.schema.source)
    centers = rng.random((3, shape[1]))[labels] + rng.normal(0, 0.02, shape)
    centers = 50 + 20 * centers
    centers[0, 0] = 1e9
    balls = Balls(centers, np.zeros(len(labels)), labels, np.ones(len(labels)))
    dots = project_balls(replace(odd.knowledge_, cover=replace(odd.knowledge_.cover, balls=balls)))
    assert len(dots.labels) == MOST_BALLS
    assert (dots.labels == 2).sum() == 4
    distances = np.linalg.norm(dots.positions[:, None] - dots.positions, axis=2) + 9 * np.eye(MOST_BALLS)
    assert (dots.labels[distances.argmin(axis=1)] == dots.labels).mean() > 0.99


def test_pooling_hides_lone_rows():
    positions = np.array([[0.101, 0.2], [0.099, 0.2], [0.9, 0.9], [0.1, 0.2]])
    dots = pooled(Dots(positions, np.array([0, 0, 0, 1]), np.array([3.0, 2, 1, 4])))
    assert (dots.positions.tolist(), dots.labels.tolist(), dots.sizes.tolist()) == ([[0.1, 0.2]], [0], [5])
