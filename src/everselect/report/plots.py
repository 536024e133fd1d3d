"""The report's plots. Each public one takes a fitted selector and optional axes, and returns the axes."""

from collections.abc import Sequence
from itertools import accumulate, zip_longest
from statistics import mean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from everselect.knowledge.classes import Name
from everselect.learning.columns.curve import CurvePoint
from everselect.report.ballmap import draw_map, project_balls
from everselect.report.canvas import BLUE, HUES, INK, MUTED, ORANGE, gridded_axes, name_lines, period_axes, share_axis
from everselect.report.changes import courses, doer
from everselect.report.reader import Fitted, Learned
from everselect.report.text import fitted
from everselect.wording import reading

_MOST_BARS = 40
_FARTHEST = 100  # Between constant values, a distance in standard deviations has no bound.
_DRIFT_HUES = (BLUE, *HUES[:4], INK)


def plot_unknown_share(selector: Learned, ax: Axes | None = None) -> Axes:
    """Plot the share of each period's rows that was of no class known before. Triangles mark warnings.

    Parameters
    ----------
    selector : ContinualFeatureSelector
        Fitted.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.
    """
    history = selector.knowledge_.history
    shares = [record.n_unknown / max(record.n_rows, 1) for record in history]
    warned = [record.period for record in history if record.warnings]
    ax = period_axes(ax, "Unknown rows" + "  (▼ warning)" * bool(warned), len(history) - 1)
    _bars(ax, shares)
    top = 1.15 * max(0.05, *shares)
    ax.plot(warned, [0.96 * top] * len(warned), "v", color=INK, markersize=4)
    ax.set_ylim(0, top)
    share_axis(ax)
    return ax


def plot_class_count(selector: Learned, ax: Axes | None = None) -> Axes:
    """Plot the number of classes after each period.

    Parameters
    ----------
    selector : ContinualFeatureSelector
        Fitted.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.
    """
    return _staircase(ax, "Classes", [record.n_classes for record in selector.knowledge_.history])


def plot_subset_size(selector: Learned, ax: Axes | None = None) -> Axes:
    """Plot the number of selected columns after each period and its edits. Diamonds mark swaps.

    Parameters
    ----------
    selector : ContinualFeatureSelector
        Fitted.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.
    """
    kb = selector.knowledge_
    counts = [record.n_selected for record in kb.records]
    for step in kb.log:  # Only an edit has these itself.
        counts[step.period] += len(step.added_features) - len(step.dropped_features)
    swaps = [step.period for step in kb.log if any(finding.kind == "swap" for finding in doer(kb, step).findings)]
    ax = _staircase(ax, f"Selected columns, of {kb.schema.n_candidates:,}" + "  (◆ swap)" * bool(swaps), counts)
    ax.plot(swaps, [counts[period] for period in swaps], "D", color=ORANGE, markersize=5)
    return ax


def plot_class_size(selector: Learned, name: Name, ax: Axes | None = None) -> Axes:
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
    kb = selector.knowledge_
    item = kb.classes.require(name)
    gained = [dict(record.class_rows).get(item.id, 0) for record in kb.history]
    ax = period_axes(ax, f"Rows that joined {fitted(item.name, 17)}", len(gained) - 1)
    _bars(ax, gained)
    _count_axis(ax, gained)
    return ax


def plot_drift(selector: Learned, ax: Axes | None = None) -> Axes:
    """Plot how far each class stood from its first rows in each period. Diamonds mark the moves that were reported.

    The six classes that went farthest are named, and the others are grey.

    Parameters
    ----------
    selector : ContinualFeatureSelector
        Fitted.
    ax : matplotlib.axes.Axes, optional
        By default, those of a new pyplot figure.
    """
    kb = selector.knowledge_
    measured = courses(kb)
    title = "Drift since the first rows, in sd" + "  (◆ reported)" * any(course.reported for course in measured)
    ax, lines = period_axes(ax, title, len(kb.history) - 1), []
    for course, color in zip_longest(measured, _DRIFT_HUES[: len(measured)]):
        sizes = {period: min(move.size, _FARTHEST) for period, move in course.overall.items()}
        style: dict[str, Any] = {"color": color or "#b9c1ca", "zorder": 3 if color else 2}
        marker = "o" if len(kb.history) <= _MOST_BARS or len(sizes) == 1 else ""
        lines += ax.plot(list(sizes), list(sizes.values()), marker=marker, markersize=3, linewidth=1.3, **style)
        lines[-1].set_label(str(course.item.name))
        ax.plot(course.reported, [sizes[period] for period in course.reported], "D", markersize=6, **style)
    # Linear up to a move worth reporting, so that noise looks small, and logarithmic above, so that none dwarfs it.
    top = 1.2 * max([2.0, *(min(course.farthest, _FARTHEST) for course in measured)])
    ticks = [tick for tick in (0, 1, 2, 5, 10, 20, 50, 100) if tick <= top]
    ax.set_yscale("symlog", linthresh=2, linscale=0.6)
    ax.set_yticks(ticks, list(map(str, ticks)))
    ax.set_ylim(0, top)
    if lines:
        name_lines(ax, lines[: len(_DRIFT_HUES)])
    return ax


def plot_curve(selector: Fitted, ax: Axes | None = None, *, by_cost: bool = False) -> Axes:
    """Plot the mean recall that `curve` estimates for the first column, the first two, and so on.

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


def plot_balls(selector: Learned, ax: Axes | None = None) -> Axes:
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


def is_priced(points: Sequence[CurvePoint]) -> bool:
    """Whether the cost says more than the number of columns does."""
    return any(point.cost != n for n, point in zip(_sizes(points), points, strict=True))


def _sizes(points: Sequence[CurvePoint]) -> list[float]:
    return list(accumulate(len(point.columns) for point in points))


def draw_curve(points: Sequence[CurvePoint], ax: Axes | None, by_cost: bool = False) -> Axes:
    ax = gridded_axes(ax, f"Estimated mean recall by {'cost' if by_cost else 'number of columns'}")
    places = [point.cost for point in points] if by_cost else _sizes(points)
    shares, n_selected = [point.recall for point in points], sum(point.selected for point in points)
    size = 5 if len(points) <= 40 else 2
    ax.plot(places, shares, color=MUTED, linewidth=1)
    ax.plot(places[:n_selected], shares[:n_selected], "o", color=BLUE, markersize=size, label="selected")
    ax.plot(places[n_selected:], shares[n_selected:], "o", color=MUTED, mfc="white", markersize=size, label="others")
    with_all = [mean(item.all.value for item in point.classes if item.all) for point in points[:1]]
    for level in with_all:
        ax.axhline(level, color=MUTED, linewidth=1, linestyle=":", label="all columns")
    low = min([0.95, *shares, *with_all])
    ax.set(xlabel="cost" if by_cost else "columns", ylim=(low - 0.08 * (1 - low), 1 + 0.05 * (1 - low)))
    # A tick at the very edge would lose half of its label.
    last = max(places, default=0) or 1
    ticks = MaxNLocator(5, integer=not by_cost, steps=[1, 2, 5, 10], min_n_ticks=1).tick_values(0, last)
    inside = [tick for tick in ticks if tick <= last]
    ax.set_xticks(inside, [reading(tick) for tick in inside])
    ax.set_xlim(-0.03 * last, 1.1 * last)
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(loc="lower right", edgecolor="none", fontsize="small")
    return ax
