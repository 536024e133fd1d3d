"""The report's plots. Each takes a fitted selector and optional axes, and returns the axes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from everselect.knowledge.classes import Name
from everselect.report.ballmap import draw_map
from everselect.report.canvas import BLUE, INK, ORANGE, period_axes
from everselect.report.projection import project_balls
from everselect.report.text import shortened
from everselect.selector import ContinualFeatureSelector

_MOST_BARS = 40


def plot_unknown_share(selector: ContinualFeatureSelector, ax: Axes | None = None) -> Axes:
    """Plot the share of each period's rows that was of no class known before. Triangles mark warnings.

    Parameters
    ----------
    selector : ContinualFeatureSelector
        Fitted.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.
    """
    history = selector._kb.history
    shares = [record.n_unknown / record.n_rows for record in history]
    warned = [record.period for record in history if record.warnings]
    ax = period_axes(ax, "Unknown rows" + "  (▼ warning)" * bool(warned), len(history) - 1)
    _bars(ax, shares)
    top = 1.15 * max(0.05, *shares)
    ax.plot(warned, [0.96 * top] * len(warned), "v", color=INK, markersize=4)
    ax.set_ylim(0, top)
    ax.set_yticks([tick for tick in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, top) if tick <= min(1, top)])
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return ax


def plot_class_count(selector: ContinualFeatureSelector, ax: Axes | None = None) -> Axes:
    """Plot the number of classes after each period. The parameters are those of `plot_unknown_share`."""
    return _staircase(ax, "Classes", [record.n_classes for record in selector._kb.history])


def plot_subset_size(selector: ContinualFeatureSelector, ax: Axes | None = None) -> Axes:
    """Plot the number of selected columns after each period. The parameters are those of `plot_unknown_share`."""
    kb = selector._kb
    return _staircase(ax, f"Selected columns, of {len(kb.schema.columns):,}", [r.n_selected for r in kb.history])


def plot_class_size(selector: ContinualFeatureSelector, name: Name, ax: Axes | None = None) -> Axes:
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
    kb = selector._kb
    item = kb.classes.require(name)
    gained = [dict(record.class_rows).get(item.id, 0) for record in kb.history]
    ax = period_axes(ax, f"Rows that joined {shortened(item.name, 20)}", len(gained) - 1)
    _bars(ax, gained)
    _count_axis(ax, gained)
    return ax


def plot_balls(selector: ContinualFeatureSelector, ax: Axes | None = None) -> Axes:
    """Map the largest balls of each class, so that those that are near in the selected columns lie near.

    A dot's area grows with its ball's rows. Given classes are grey-blue, and discovered ones have colours. The axes
    have no unit: the layout is by t-SNE, or by principal components for few balls or columns. The parameters are those
    of `plot_unknown_share`.
    """
    return draw_map(selector._kb, project_balls(selector._kb), ax)


def _bars(ax: Axes, heights: Sequence[float]) -> None:
    if len(heights) <= _MOST_BARS:
        ax.bar(range(len(heights)), heights, min(0.7, 0.1 * len(heights)), color=ORANGE)
    else:  # One outline is lighter than hundreds of bars, and keeps a lone period visible.
        ax.stairs(heights, np.arange(len(heights) + 1) - 0.5, fill=True, color=ORANGE, linewidth=0.4)


def _staircase(ax: Axes | None, title: str, counts: Sequence[int]) -> Axes:
    ax = period_axes(ax, title, len(counts) - 1)
    ax.plot(counts, drawstyle="steps-mid", color=BLUE, marker="o" if len(counts) <= _MOST_BARS else "", markersize=4)
    _count_axis(ax, counts)
    return ax


def _count_axis(ax: Axes, counts: Sequence[int]) -> None:
    ax.set_ylim(0, 1.12 * max(1, *counts))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(EngFormatter(sep=""))
