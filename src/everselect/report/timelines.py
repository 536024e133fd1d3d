"""Drawing what a knowledge base recorded period by period."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from everselect.knowledge.base import KnowledgeBase
from everselect.knowledge.classes import Name
from everselect.report.canvas import BLUE, HUES, INK, ORANGE, period_axes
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
    ax.set_yticks([tick for tick in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, top) if tick <= min(1, top)])
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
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
        ax.plot(course.reported, [sizes[period] for period in course.reported], "D", markersize=6, **style)
    # The scale starts at a move worth reporting, so that noise looks small. The legend has the room above it.
    top = max([2.0, *(min(course.farthest, _FARTHEST) for course in measured)])
    names = [fitted(course.item.name, 11) for course in measured[: len(_DRIFT_HUES)]]
    ax.set_ylim(0, top * (1.1 + 0.13 * ((len(names) + 1) // 2)))
    ax.set_yticks([tick for tick in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, top) if tick <= 1.05 * top])
    if names:
        legend = ax.legend(lines[: len(names)], names, loc="upper left", ncols=2, frameon=False, fontsize="small")
        for text in legend.get_texts():
            text.set(parse_math=False, usetex=False)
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
