"""The report's plots. Each takes a fitted selector and optional axes, and returns the axes."""

from __future__ import annotations

from matplotlib.axes import Axes

from everselect.knowledge.classes import Name
from everselect.report.ballmap import draw_map
from everselect.report.projection import project_balls
from everselect.report.reader import Fitted
from everselect.report.timelines import (
    draw_class_count,
    draw_class_size,
    draw_drift,
    draw_subset_size,
    draw_unknown_share,
)
from everselect.report.tradeoff import draw_curve


def plot_unknown_share(selector: Fitted, ax: Axes | None = None) -> Axes:
    """Plot the share of each period's rows that was of no class known before. Triangles mark warnings.

    Parameters
    ----------
    selector : ContinualFeatureSelector
        Fitted.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.
    """
    return draw_unknown_share(selector.knowledge_, ax)


def plot_class_count(selector: Fitted, ax: Axes | None = None) -> Axes:
    """Plot the number of classes after each period.

    Parameters
    ----------
    selector : ContinualFeatureSelector
        Fitted.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.
    """
    return draw_class_count(selector.knowledge_, ax)


def plot_subset_size(selector: Fitted, ax: Axes | None = None) -> Axes:
    """Plot the number of selected columns after each period.

    Parameters
    ----------
    selector : ContinualFeatureSelector
        Fitted.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.
    """
    return draw_subset_size(selector.knowledge_, ax)


def plot_class_size(selector: Fitted, name: Name, ax: Axes | None = None) -> Axes:
    """Plot the rows that one class gained in each period.

    Parameters
    ----------
    selector : ContinualFeatureSelector
        Fitted.
    name : str or number
        A given or a discovered class.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.
    """
    return draw_class_size(selector.knowledge_, name, ax)


def plot_drift(selector: Fitted, ax: Axes | None = None) -> Axes:
    """Plot how far each class stood from its first rows in each period. Diamonds mark the moves that were reported.

    The six classes that went farthest are named.

    Parameters
    ----------
    selector : ContinualFeatureSelector
        Fitted.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.
    """
    return draw_drift(selector.knowledge_, ax)


def plot_curve(selector: Fitted, ax: Axes | None = None, *, by_cost: bool = False) -> Axes:
    """Plot the accuracy that `curve` estimates for the first column, the first two, and so on.

    Parameters
    ----------
    selector : ContinualFeatureSelector
        Fitted.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.
    by_cost : bool, default=False
        Plot it against what those columns cost, and not against their number.
    """
    return draw_curve(selector.curve(), ax, by_cost)


def plot_balls(selector: Fitted, ax: Axes | None = None) -> Axes:
    """Map the largest balls of each class, so that those that are near in the selected columns lie near.

    A dot's area grows with its ball's rows. Given classes are grey-blue, and discovered ones have colours. The axes
    have no unit: the layout is by t-SNE, or by principal components for few balls or columns.

    Parameters
    ----------
    selector : ContinualFeatureSelector
        Fitted.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.
    """
    return draw_map(selector.knowledge_, project_balls(selector.knowledge_), ax)
