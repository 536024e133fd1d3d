"""Drawing what a knowledge base recorded period by period."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name
from everselect.report.canvas import BLUE, HUES, INK, ORANGE, name_lines, period_axes, share_axis
from everselect.report.changes import courses
from everselect.report.text import fitted

_MOST_BARS = 40
_FARTHEST = 100  # Between constant values, a distance in standard deviations has no bound.
_DRIFT_HUES = (BLUE, *HUES[:4], INK)


def draw_unknown_share(kb: KnowledgeBase, ax: Axes | None) -> Axes:
    history = kb.history
    shares = [record.n_unknown / record.n_rows for record in history]
    warned = [record.period for record in history if record.warnings]
    ax = period_axes(ax, "Unknown rows" + "  (▼ warning)" * bool(warned), len(history) - 1)
    _bars(ax, shares)
    top = 1.15 * max(0.05, *shares)
    ax.plot(warned, [0.96 * top] * len(warned), "v", color=INK, markersize=4)
    ax.set_ylim(0, top)
    share_axis(ax)
    return ax


def draw_class_count(kb: KnowledgeBase, ax: Axes | None) -> Axes:
    return _staircase(ax, "Classes", [record.n_classes for record in kb.history])


def draw_subset_size(kb: KnowledgeBase, ax: Axes | None) -> Axes:
    return _staircase(ax, f"Selected columns, of {len(kb.schema.read):,}", [r.n_selected for r in kb.history])


def draw_class_size(kb: KnowledgeBase, name: Name, ax: Axes | None) -> Axes:
    item = kb.classes.require(name)
    gained = [dict(record.class_rows).get(item.id, 0) for record in kb.history]
    ax = period_axes(ax, f"Rows that joined {fitted(item.name, 17)}", len(gained) - 1)
    _bars(ax, gained)
    _count_axis(ax, gained)
    return ax


def draw_drift(kb: KnowledgeBase, ax: Axes | None) -> Axes:
    """Colour and name the classes that went farthest, and draw the others in grey."""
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
